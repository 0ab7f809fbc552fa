"""Fetches the program and deals its words out to the units."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import (
    COUNTER_BITS,
    FETCH_AHEAD,
    PAYLOAD_BITS,
    Control,
    Unit,
    descriptors,
    fingerprint,
)
from accel.engine.config import FETCH_BURST, EngineConfig
from accel.engine.registers import Fault
from accel.hdl.parts import fires, kept, queue
from accel.hdl.sequencer import word_layout
from accel.hdl.transfer.port import reader_signature

WORD = data.StructLayout({"payload": PAYLOAD_BITS, "register": 8})


class Dispatcher(wiring.Component):
    """Starts at block 0 when it leaves reset, and runs until it raises `ended` or a `fault`.

    Each unit pulses `done` as it finishes a command, and `finished` counts those since the last jump.

    It deals a word a cycle. A control word takes two, and a jump first waits until every unit is idle.

    Ports:
        fetch: Bursts of command words from the port.
        words: A stream to each unit.
        done: A bit for each unit.
        finished: A count for each unit.
        repeat: How many times to run the program.
        ended: With `fault`, why the run is over.
    """

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        words = {
            unit.name.lower(): Out(stream.Signature(word_layout(descriptor)))
            for unit, descriptor in descriptors(config).items()
        }
        super().__init__(
            {
                "fetch": Out(reader_signature(config)),
                "words": Out(wiring.Signature(words)),
                "done": In(len(Unit)),
                "finished": Out(COUNTER_BITS).array(len(Unit)),
                "repeat": In(PAYLOAD_BITS),
                "ended": Out(1),
                "fault": Out(Fault),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, valid = Signal(WORD, reset_less=True), Signal()
        layouts = descriptors(self.config)
        # Each word is sorted as it is fetched, so that taking it depends on few signals.
        for_unit, acting, jump = Signal(len(Unit), reset_less=True), Signal(), Signal()
        queues = [getattr(self.words, unit.name.lower()) for unit in layouts]
        dealt = kept(m, (for_unit & Cat(words.ready for words in queues)).any(), "dealt")
        for words, layout, chosen in zip(queues, layouts.values(), for_unit):
            m.d.comb += words.valid.eq(valid & chosen)
            m.d.comb += [
                words.payload.payload.eq(word.payload),
                words.payload.register.eq(word.register - layout.first_register),
            ]
        coming = self._fetch(m, word, valid, dealt | acting, jump)
        with m.If(~valid | dealt | acting):
            m.d.sync += word.eq(coming)
            m.d.sync += for_unit.eq(
                Cat(
                    coming.register.matches(
                        *range(layout.first_register, layout.first_register + layout.words)
                    )
                    for layout in layouts.values()
                )
            )

        launched = Signal()
        m.d.sync += launched.eq(
            valid & dealt & word.register.matches(*(layout.first_register for layout in layouts.values()))
        )
        # Wide enough for a command in every word of every queue, and for all those in the units' pipelines.
        unfinished = Signal(range(8 * self.config.queue_words + 256))
        m.d.sync += unfinished.eq(unfinished + launched - sum(self.done))
        for count, done in zip(self.finished, self.done):
            with m.If(jump):
                m.d.sync += count.eq(0)
            with m.Elif(done):
                m.d.sync += count.eq(count + 1)

        m.d.sync += [acting.eq(0), jump.eq(0)]
        with m.If(valid & ~for_unit.any() & ~acting):
            self._control(m, word, acting, jump, (unfinished == 0) & ~launched)
        return m

    def _control(self, m: Module, word: Any, acting: Signal, jump: Signal, idle: Any) -> None:
        """Decide on a control word, which is then taken in the next cycle."""
        turns, runs = Signal(PAYLOAD_BITS), Signal(PAYLOAD_BITS, init=1)
        with m.Switch(word.register):
            with m.Case(Control.CHECK):
                with m.If(word.payload == fingerprint(self.config)):
                    m.d.sync += acting.eq(1)
                with m.Else():
                    m.d.sync += self.fault.eq(Fault.WRONG_CONFIGURATION)
            with m.Case(Control.COUNT):
                m.d.sync += [acting.eq(1), turns.eq(word.payload)]
            with m.Case(Control.LOOP), m.If(idle):
                m.d.sync += [acting.eq(1), jump.eq(turns[1:].any()), turns.eq(turns - 1)]
            with m.Case(Control.JUMP), m.If(idle):
                m.d.sync += [acting.eq(1), jump.eq(1)]
            with m.Case(Control.END), m.If(idle):
                with m.If(runs >= self.repeat):
                    m.d.sync += self.ended.eq(1)
                with m.Else():
                    m.d.sync += [acting.eq(1), jump.eq(1), runs.eq(runs + 1)]
            with m.Default():
                m.d.sync += self.fault.eq(Fault.ILLEGAL_COMMAND)

    def _fetch(self, m: Module, word: Any, valid: Signal, taken: Any, jump: Signal) -> Any:
        """Keep a queue of port words full, and return the next word. A jump drops all that is on its way."""
        request, burst_bits = self.fetch.bursts, exact_log2(FETCH_BURST)
        block = Signal(len(request.payload.word) - burst_bits)
        reserved, flushing = Signal(range(FETCH_AHEAD + 1)), Signal()
        into, fetched = queue(m, "fetched", self.config.port_bits, FETCH_AHEAD)
        wiring.connect(m, wiring.flipped(self.fetch.data), wiring.flipped(into))
        m.d.comb += [
            request.payload.word.eq(block << burst_bits),
            request.payload.length.eq(FETCH_BURST - 1),
        ]
        m.d.sync += reserved.eq(reserved + (fires(request) << burst_bits) - fires(fetched))
        m.d.sync += request.valid.eq(
            ~flushing & ~jump & ~fires(request) & (reserved <= FETCH_AHEAD - FETCH_BURST)
        )
        with m.If(fires(request)):
            m.d.sync += block.eq(block + 1)

        part = Signal(exact_log2(self.config.port_bits // WORD.size))
        with m.If(flushing):
            m.d.comb += fetched.ready.eq(1)
            m.d.sync += flushing.eq(reserved != 0)
        with m.Elif(~valid | taken):
            m.d.sync += valid.eq(fetched.valid)
            m.d.sync += part.eq(part + fetched.valid)
            m.d.comb += fetched.ready.eq(Cat(part).all())
        with m.If(jump):
            m.d.sync += [block.eq(word.payload), flushing.eq(1), valid.eq(0), part.eq(0)]
        return WORD(fetched.payload.word_select(part, WORD.size))
