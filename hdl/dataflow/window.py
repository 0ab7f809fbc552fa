"""A line buffer, or any other memory that changes a stream's order. See `planning.windows`."""

from __future__ import annotations

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from accel.dataflow.circuits.circuit import Op, Walk, Wire
from accel.dataflow.planning.windows import Window
from accel.hdl.dataflow.loops import Loops
from accel.hdl.dataflow.memories import ram
from accel.hdl.dataflow.pipeline import Pipeline, shape_of
from accel.hdl.dataflow.streams import beats_of, moves


class WindowBuffer(wiring.Component):
    """Takes a word a beat at `input`, and gives at `output` the elements of each beat of a stage.

    A beat comes `1 + window.circuit.latency` cycles after the last word that it waits for.
    """

    def __init__(self, window: Window) -> None:
        self._window = window
        taken = beats_of(shape_of(window.stream.low, window.stream.high), window.word)
        super().__init__(
            {"input": In(taken), "output": Out(beats_of(shape_of(*window.bounds), len(window.picks)))}
        )

    def elaborate(self, platform: Any) -> Module:
        m, window = Module(), self._window
        banks = [
            ram(window.word * window.stream.bits, window.depth, window.bank) for _ in range(window.bank_count)
        ]
        for number, bank in enumerate(banks):
            m.submodules[f"bank{number}"] = bank
        has_come = Signal()
        pipeline = Pipeline(m, window.circuit, has_come)

        def read(wire: Wire, address: Value) -> Value:
            port = banks[wire.detail].read_port()
            m.d.comb += [port.addr.eq(address), port.en.eq(pipeline.enable)]
            return port.data

        pipeline.finish(read, self.output, [self.output.payload])
        self._write(m, banks)
        self._keep_apart(m, pipeline, has_come)
        return m

    def _write(self, m: Module, banks: list[Memory]) -> None:
        window, writes = self._window, moves(self.input)
        counts = Loops(m, [window.rows, *(axis.words for axis in window.inner)], writes).counts
        cuts = [axis.banks.bit_length() - 1 for axis in window.axes[window.ring :]]
        address = Cat([count[min(cut, len(count)) :] for count, cut in zip(counts, cuts, strict=True)][::-1])
        for bank, place in zip(banks, np.ndindex(window.bank_counts), strict=True):
            is_own = Cat(
                count[:cut] == own for count, cut, own in zip(counts, cuts, place, strict=True)
            ).all()
            port = bank.write_port()
            m.d.comb += [port.addr.eq(address), port.data.eq(self.input.payload), port.en.eq(writes & is_own)]

    def _keep_apart(self, m: Module, pipeline: Pipeline, has_come: Signal) -> None:
        """The reader waits for words that have not come, and the writer for rows still to be read."""
        window, reach, size = self._window, self._window.reach, self._window.stream.size
        position, writes = unsigned(window.position_bits), moves(self.input)
        written = Signal(position)
        with m.If(writes):
            m.d.sync += written.eq(written + window.word)

        # The position runs on past the end of a run, so a run that has come whole needs no more.
        has_written = writes & Loops(m, [size // window.word], writes).is_last
        has_read = pipeline.fire & pipeline.loops.is_last
        runs_ahead = self._difference(m, has_written, has_read)
        needed = pipeline.loops.walk(Walk(reach.moves, reach.ahead, size), position, "needed")
        m.d.comb += has_come.eq(~(written - needed)[position.width - 1] | (runs_ahead > 0))

        # `ready` is a register, so it promises room for two words: this cycle's and the next.
        room = window.capacity - reach.behind - 2 * window.word
        limit = pipeline.loops.walk(Walk(reach.moves, room, size), position, "limit")
        has_room = Signal(init=1)
        m.d.sync += has_room.eq(~(self._at_banks(m, pipeline, limit) - written)[position.width - 1])
        if size <= window.capacity < size + reach.behind + 2 * window.word:
            # One run just fits, so the writer can go on for as long as all earlier runs have been read.
            has_left = pipeline.enable & self._at_banks(m, pipeline, has_read)
            m.d.comb += self.input.ready.eq(has_room | (self._difference(m, has_written, has_left) <= 0))
        else:
            m.d.comb += self.input.ready.eq(has_room)

    def _difference(self, m: Module, up: Value, down: Value) -> Signal:
        """By how many runs the writer is ahead."""
        count = Signal(signed((self._window.capacity // self._window.stream.size + 2).bit_length() + 1))
        with m.If(up != down):
            m.d.sync += count.eq(count + Mux(up, 1, -1))
        return count

    def _at_banks(self, m: Module, pipeline: Pipeline, value: Value) -> Value:
        """A value that goes along with the beats, until they have read the banks."""
        stages = (wire.stage for wire in self._window.circuit.used_wires() if wire.op is Op.READ)
        for _ in range(max(stages, default=0)):
            earlier, value = value, Signal.like(value, name="delayed")
            with m.If(pipeline.enable):
                m.d.sync += value.eq(earlier)
        return value
