"""A memory that is read or written at addresses which the program calculates."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring

from accel.dataflow.circuits.technology import Technology
from accel.dataflow.network.nodes import Indexed
from accel.dataflow.planning.stages import Stage
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.memories import ram
from accel.hdl.dataflow.pipeline import shape_of
from accel.hdl.dataflow.stage import inputs_of, stage_signature
from accel.hdl.dataflow.streams import moves


class IndexedMemory(wiring.Component):
    """Is filled from `input0`, and then takes addresses at `input1`, one element a beat.

    A gather gives what it reads there, a cycle later. A scatter takes two cycles to put or add each value
    of `input2`, and gives the whole memory at the end.
    """

    def __init__(self, stage: Stage, technology: Technology) -> None:
        self._stage, self._technology = stage, technology
        super().__init__(stage_signature(stage))

    def elaborate(self, platform: Any) -> Module:
        m, node = Module(), self._stage.node
        assert isinstance(node, Indexed)
        (result,), (size, uses, *_) = node.streams, (link.stream.size for link in self._stage.links)
        cells = self._technology.ram(result.bits, max(size, 2))
        m.submodules.memory = memory = ram(shape_of(result.low, result.high), max(size, 2), cells)
        write, read = memory.write_port(), memory.read_port()
        content, addresses, *values = inputs_of(self)
        walks, gives = Signal(), Signal()
        place, use = Loops(m, [size], walks), Loops(m, [uses], moves(addresses))
        is_free = ~self.output.valid | self.output.ready
        m.d.comb += [
            self.output.payload.eq(read.data),
            read.en.eq(is_free),
            read.addr.eq(addresses.payload[0]),
        ]
        with m.If(is_free):
            m.d.sync += self.output.valid.eq(gives)

        with m.FSM():
            with m.State("fill"):
                m.d.comb += [content.ready.eq(1), walks.eq(content.valid), write.en.eq(content.valid)]
                m.d.comb += [write.addr.eq(place.counts[0]), write.data.eq(content.payload[0])]
                with m.If(walks & place.is_last):
                    m.next = "read"
            with m.State("read"):
                if values:
                    with m.If(addresses.valid & values[0].valid & is_free):
                        m.next = "store"
                else:
                    m.d.comb += [addresses.ready.eq(is_free), gives.eq(addresses.valid)]
                    with m.If(moves(addresses) & use.is_last):
                        m.next = "fill"
            if values:
                with m.State("store"):
                    m.d.comb += [addresses.ready.eq(1), values[0].ready.eq(1), write.en.eq(1)]
                    m.d.comb += write.addr.eq(addresses.payload[0])
                    m.d.comb += write.data.eq(
                        values[0].payload[0] + (read.data if node.action == "add" else 0)
                    )
                    with m.If(use.is_last):
                        m.next = "give"
                    with m.Else():
                        m.next = "read"
                with m.State("give"):
                    m.d.comb += [read.addr.eq(place.counts[0]), gives.eq(1), walks.eq(is_free)]
                    with m.If(walks & place.is_last):
                        m.next = "fill"
        return m
