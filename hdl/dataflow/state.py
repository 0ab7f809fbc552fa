"""A state's memory."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.dataflow.circuits.technology import Technology
from accel.dataflow.network.nodes import State
from accel.dataflow.planning.stages import Stage
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.memories import ram
from accel.hdl.dataflow.pipeline import shape_of
from accel.hdl.dataflow.stage import stage_signature
from accel.hdl.dataflow.streams import beats_of, moves

CONTENT = "state_content"
"""The name of a state's memory, which is the only kind whose first zeros matter."""


class StateMemory(wiring.Component):
    """Gives its content at `output` once in each run, and takes the new content at `update`.

    A word is replaced only after it has been read. `has_given` is 1 from the last read until `running` falls.
    Between runs, the element at `index` is in `element` a cycle later, and `writes` sets it to `written`.
    """

    def __init__(self, stage: Stage, technology: Technology) -> None:
        self._stage, self._technology = stage, technology
        (stream,) = stage.node.streams
        self._element = element = shape_of(stream.low, stream.high)
        run = {"update": In(beats_of(element, stage.lanes)), "running": In(1), "has_given": Out(1)}
        host = {
            "index": In(range(stream.size)),
            "element": Out(element),
            "written": In(element),
            "writes": In(1),
        }
        super().__init__({**stage_signature(stage).members, **run, **host})

    def elaborate(self, platform: Any) -> Module:
        m, node, lanes, words = Module(), self._stage.node, self._stage.lanes, self._stage.beats
        assert isinstance(node, State)
        cells = self._technology.ram(self._element.width * lanes, max(words, 2))
        first = node.port.buffer.initial().reshape(words, lanes).tolist()
        m.submodules[CONTENT] = memory = ram(
            data.ArrayLayout(self._element, lanes), max(words, 2), cells, first
        )
        write, read = memory.write_port(granularity=1), memory.read_port()
        lane_bits = lanes.bit_length() - 1
        lane, word = self.index[:lane_bits], self.index[lane_bits:]

        is_free = ~self.output.valid | self.output.ready
        gives = self.running & ~self.has_given & is_free
        reading, writing = Loops(m, [words], gives), Loops(m, [words], moves(self.update))
        m.d.sync += self.has_given.eq(self.running & (self.has_given | (gives & reading.is_last)))
        with m.If(is_free):
            m.d.sync += self.output.valid.eq(gives)
        m.d.comb += [read.addr.eq(Mux(self.running, reading.counts[0], word)), read.en.eq(is_free)]
        m.d.comb += [
            self.output.payload.eq(read.data),
            self.element.eq(read.data[lane] if lane_bits else read.data[0]),
        ]

        is_read = Signal()
        m.d.comb += is_read.eq(self.has_given | (reading.counts[0] != writing.counts[0]))
        with m.If(self.running):
            m.d.comb += [self.update.ready.eq(is_read), write.en.eq(moves(self.update).replicate(lanes))]
            m.d.comb += [write.addr.eq(writing.counts[0]), write.data.eq(self.update.payload)]
        with m.Else():
            m.d.comb += [write.addr.eq(word), write.data.eq(self.written.replicate(lanes))]
            m.d.comb += write.en.eq(self.writes << lane)
        return m
