"""Components that pass a stream on unchanged: the queue, the gearbox and the fork."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.dataflow.circuits.technology import Technology
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.memories import ram


def beats_of(element: Shape, lanes: int) -> stream.Signature:
    """A stream whose beats are so many elements, the first in the lowest bits."""
    return stream.Signature(data.ArrayLayout(element, lanes))


def moves(beats: Any) -> Value:
    return beats.valid & beats.ready


class Queue(wiring.Component):
    """Holds `depth` beats from `input` for `output`, and one more that is on offer. Its latency is 2."""

    def __init__(self, element: Shape, lanes: int, *, depth: int, technology: Technology) -> None:
        self._depth, self._technology = depth, technology
        super().__init__({"input": In(beats_of(element, lanes)), "output": Out(beats_of(element, lanes))})

    def elaborate(self, platform: Any) -> Module:
        m, width, depth = Module(), len(Value.cast(self.input.payload)), self._depth
        m.submodules.memory = memory = ram(width, depth, self._technology.ram(width, depth))
        write, read, level = memory.write_port(), memory.read_port(), Signal(range(depth + 1))
        is_free = ~self.output.valid | self.output.ready
        m.d.comb += [self.input.ready.eq(level != depth), self.output.payload.eq(read.data)]
        m.d.comb += [write.en.eq(moves(self.input)), write.data.eq(self.input.payload)]
        m.d.comb += read.en.eq(is_free & (level != 0))
        for port in (write, read):
            m.d.comb += port.addr.eq(Loops(m, [depth], port.en).counts[0])
        with m.If(write.en != read.en):
            m.d.sync += level.eq(level + Mux(write.en, 1, -1))
        with m.If(is_free):
            m.d.sync += self.output.valid.eq(level != 0)
        return m


class Gearbox(wiring.Component):
    """Cuts each beat of `input` into several of `output`, or joins several into one. Its latency is 1."""

    def __init__(self, element: Shape, *, input_lanes: int, output_lanes: int) -> None:
        if max(input_lanes, output_lanes) % min(input_lanes, output_lanes):
            raise ValueError(f"neither of {input_lanes} and {output_lanes} lanes divides the other")
        ports = {"input": In(beats_of(element, input_lanes)), "output": Out(beats_of(element, output_lanes))}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m, taken, given = Module(), Value.cast(self.input.payload), Value.cast(self.output.payload)
        is_free, word = ~self.output.valid | self.output.ready, Signal(len(given), reset_less=True)
        step = self.input.valid & is_free
        parts = Loops(m, [max(len(taken), len(given)) // min(len(taken), len(given))], step)
        if len(taken) > len(given):
            following = _part(taken, parts.counts[0], len(given))
            is_whole, is_used_up = 1, parts.is_last
        else:
            following = Cat(word[len(taken) :], taken)
            is_whole, is_used_up = parts.is_last, 1
        m.d.comb += [given.eq(word), self.input.ready.eq(is_free & is_used_up)]
        with m.If(step):
            m.d.sync += word.eq(following)
        with m.If(is_free):
            m.d.sync += self.output.valid.eq(self.input.valid & is_whole)
        return m


def _part(whole: Value, number: Value, width: int) -> Value:
    """As `word_select`, but as a tree of multiplexers where that makes a shifter."""
    parts = [whole[start : start + width] for start in range(0, len(whole), width)]
    for bit in number:
        pairs = [Mux(bit, high, low) for low, high in zip(parts[::2], parts[1::2])]
        parts = pairs + parts[2 * len(pairs) :]
    return parts[0]


def fork(m: Module, source: Any, readers: Sequence[Any]) -> None:
    """Offer each beat to several streams, each of which takes it in its own time. Payloads are not wired."""
    if len(readers) == 1:
        m.d.comb += [readers[0].valid.eq(source.valid), source.ready.eq(readers[0].ready)]
        return
    has_taken = [Signal(name=f"has_taken{number}") for number in range(len(readers))]
    m.d.comb += source.ready.eq(Cat(done | reader.ready for done, reader in zip(has_taken, readers)).all())
    for done, reader in zip(has_taken, readers, strict=True):
        m.d.comb += reader.valid.eq(source.valid & ~done)
        m.d.sync += done.eq((done | moves(reader)) & ~moves(source))
