"""The store unit: rows from the output memory to strided rows in memory."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import Unit
from accel.engine.config import EngineConfig
from accel.hdl.buffer import Buffer, write_signature
from accel.hdl.parts import delayed, either, named, registered, selected
from accel.hdl.transfer.local import choose_side
from accel.hdl.transfer.port import writer_signature
from accel.hdl.transfer.rows import Rows, row_layout
from accel.hdl.transfer.walker import Walker
from accel.hdl.unit import UnitComponent

PLACING_STAGES = 2


class Storer(UnitComponent):
    """Packs up to `slots` elements a cycle into port words, keeping the low 8 or 16 bits of each.

    If stores transpose, a row's elements lie `pitch` apart on chip, and so still in neighbouring banks.

    A command is finished when the bus has answered its last burst, which the port reports.

    A port word is on offer `Buffer.delay + 1` cycles after its last elements are addressed.

    Ports:
        results: Writes into the output memory, from the lanes.
        bus: Bursts and their data, to the port or, if `local`, to the local memory.
    """

    unit = Unit.STORE

    def __init__(self, config: EngineConfig) -> None:
        self._word = data.StructLayout({"data": config.port_bits, "strobes": config.port_bytes})
        results = In(write_signature((config.out_words - 1).bit_length())).array(config.lanes)
        super().__init__(config, {"results": results, "bus": Out(writer_signature(config)), "local": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m, config = Module(), self.config
        m.submodules.rows = rows = Rows(config, self.descriptor)
        m.submodules.walker = walker = Walker(config, row_layout(config, self.descriptor))
        m.submodules.out = out = Buffer(
            words=config.out_words,
            banks=config.lanes,
            slots=config.lanes,
            by_bank=True,
            pitched=config.stores_transpose,
        )
        wiring.connect(m, wiring.flipped(self.words), rows.sequencer.words)
        wiring.connect(m, rows.bursts, wiring.flipped(self.bus.bursts))
        wiring.connect(m, rows.rows, walker.rows)
        for outside, inside in zip([*self.results, *self.index], [*out.write, *rows.index]):
            wiring.connect(m, wiring.flipped(outside), inside)
        has_side = choose_side(m, rows.sequencer, self.done, self.local)
        m.d.comb += [
            rows.sequencer.clear.eq(self.has_waited(rows.sequencer.next) & has_side),
            self.done.eq(self.bus.completed.command),
            self.working.eq(self.bus.pending),
        ]

        word, full = Signal(self._word, reset_less=True), Signal()
        moving = self._send(m, word, full)
        m.d.comb += [
            walker.beats.ready.eq(moving),
            out.enable.eq(moving),
            out.address.eq(walker.beats.payload.chip),
        ]
        if config.stores_transpose:
            m.d.comb += out.pitch.eq(walker.beats.payload.pitch)
        early, valid = Signal.like(walker.beats.payload), Signal(out.delay)
        with m.If(moving):
            m.d.sync += valid.eq(valid << 1 | walker.beats.valid)
            late = delayed(m, walker.beats.payload.as_value(), out.delay - PLACING_STAGES, "beat")
        m.d.comb += early.eq(late)
        self._pack(m, early, moving, valid[-1], out.data, word, full)
        return m

    def _send(self, m: Module, word: Any, full: Signal) -> Signal:
        """A word that the bus does not take steps aside, so that the pipeline stops on a register."""
        bus, aside, moving = self.bus, Signal.like(word, reset_less=True), Signal(init=1)
        m.d.comb += [
            Cat(bus.data.payload, bus.strobes).eq(Mux(moving, word, aside)),
            bus.data.valid.eq(full | ~moving),
        ]
        m.d.sync += moving.eq(~bus.data.valid | bus.data.ready)
        with m.If(moving):
            m.d.sync += aside.eq(word)
        return moving

    def _pack(self, m: Module, beat: Any, moving: Any, valid: Any, banks: Any, word: Any, full: Any) -> None:
        """Put a beat's elements in their bytes. A word that has been sent starts again with no strobes.

        The beat comes `PLACING_STAGES` before its elements: one finds each byte's bank, and one selects it.
        """
        partial, bank_bits = Signal(), exact_log2(len(banks))
        with m.If(moving):
            wide, word_done = (
                delayed(m, flag, PLACING_STAGES, "late") for flag in (beat.wide, beat.word_done)
            )
            m.d.sync += full.eq(valid & word_done)
            with m.If(valid):
                m.d.sync += partial.eq(~word_done)
        lows = [bank[:8] for bank in banks]
        highs = [named(m, Mux(wide, bank[8:], bank[:8]), "high") for bank in banks]
        for byte in range(self.config.port_bytes):
            hits = [
                beat.used[j] & (place[1:] == byte >> 1) & (beat.wide | (place[0] == byte & 1))
                for j, place in enumerate(beat.bytes)
            ]
            element = either((hit, j) for j, hit in enumerate(hits))
            with m.If(moving):
                bank = registered(m, beat.chip[:bank_bits] + element, f"bank{byte}", bank_bits)
                is_hit = delayed(m, Cat(hits).any(), PLACING_STAGES, f"hit{byte}")
                value = selected(m, bank, highs if byte & 1 else lows, f"byte{byte}")
                with m.If(valid & is_hit):
                    m.d.sync += [word.data.word_select(byte, 8).eq(value), word.strobes[byte].eq(1)]
                with m.Elif(~partial):
                    m.d.sync += word.strobes[byte].eq(0)
