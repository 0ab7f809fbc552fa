"""A unit's front end: it queues words, assembles descriptors and steps through their loop nests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import PAYLOAD_BITS, Descriptor
from accel.hdl.parts import fires, kept, named, queue


def word_layout(descriptor: Descriptor) -> data.StructLayout:
    return data.StructLayout({"payload": PAYLOAD_BITS, "register": range(descriptor.words)})


class Sequencer(wiring.Component):
    """Runs one command after another, with no idle cycle between them if the next is ready.

    `next` is the launched descriptor that waits; the unit raises `clear` once it may start. While `active`,
    `now` is the running descriptor and `at` has the streams' addresses. `ending` says that every loop is in
    its last turn, and `group_ending` that those inside the descriptor's `depth` are. `advance` moves on.
    """

    def __init__(self, descriptor: Descriptor, *, streams: Sequence[str], queue_words: int) -> None:
        self.descriptor, self.streams, self.queue_words = descriptor, streams, queue_words
        self.levels = sum(name.startswith("count") for name in descriptor.fields)
        fields = {name: Out(Shape(field.bits, field.signed)) for name, field in descriptor.fields.items()}
        super().__init__(
            {
                "words": In(stream.Signature(word_layout(descriptor))),
                "next": Out(wiring.Signature(fields)),
                "now": Out(wiring.Signature(fields)),
                "at": Out(wiring.Signature({name: fields[name] for name in streams})),
                "clear": In(1),
                "advance": In(1),
                "starting": Out(1),
                "active": Out(1),
                "ending": Out(1),
                "group_ending": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pending, allowed = Signal(), Signal()
        self._assemble(m, pending)
        finishing = named(m, self.advance & self.ending, "finishing")
        m.d.comb += self.starting.eq(kept(m, allowed & (~self.active | finishing), "start"))
        m.d.sync += allowed.eq(pending & self.clear & ~self.starting)
        with m.If(self.starting):
            m.d.sync += [pending.eq(0), self.active.eq(1)]
        with m.Elif(finishing):
            m.d.sync += self.active.eq(0)
        self._step(m, self._count(m))
        return m

    def _assemble(self, m: Module, pending: Signal) -> None:
        """Collect words into the waiting descriptor. Its first register, written last, makes it `pending`."""
        into, words = queue(m, "queue", word_layout(self.descriptor), self.queue_words)
        wiring.connect(m, wiring.flipped(self.words), wiring.flipped(into))
        m.d.comb += words.ready.eq(~pending)
        with m.If(fires(words) & (words.payload.register == 0)):
            m.d.sync += pending.eq(1)
        waiting, running = [], []
        for index in range(self.descriptor.words):
            waiting.append(Signal(PAYLOAD_BITS, name=f"waiting{index}", reset_less=True))
            running.append(Signal(PAYLOAD_BITS, name=f"running{index}", reset_less=True))
            with m.If(fires(words) & (words.payload.register == index)):
                m.d.sync += waiting[index].eq(words.payload.payload)
        with m.If(self.starting):
            m.d.sync += [new.eq(old) for new, old in zip(running, waiting)]
        for name, field in self.descriptor.fields.items():
            first, shift = divmod(field.position, PAYLOAD_BITS)
            end = (field.position + field.bits - 1) // PAYLOAD_BITS + 1
            for port, source in ((self.next, waiting), (self.now, running)):
                m.d.comb += getattr(port, name).eq(Cat(source[first:end])[shift : shift + field.bits])

    def _count(self, m: Module) -> list[Signal]:
        """Whether each loop is in its last turn. All that `advance` decides on is ready a cycle ahead."""
        flags = [Signal(name=f"last{level}", reset_less=True) for level in range(self.levels)]
        at_start, after_turn = [], []
        for level, last in enumerate(flags):
            count = getattr(self.now, f"count{level}")
            turn = Signal(len(count), name=f"turn{level}", reset_less=True)
            moves = kept(m, Cat(flags[:level]).all(), f"moves{level}")
            at_start.append(kept(m, getattr(self.next, f"count{level}") == 0, f"single{level}"))
            after_turn.append(
                kept(m, Mux(moves, Mux(last, count == 0, turn == count), last), f"then_last{level}")
            )
            with m.If(kept(m, self.starting | (self.advance & moves & last), f"restart{level}")):
                m.d.sync += turn.eq(1)
            with m.Elif(self.advance & moves):
                m.d.sync += turn.eq(turn + 1)
        # The flags come from the next descriptor at a start, and from the running one at an advance.
        for branch, condition, values, fields in (
            (m.If, self.starting, at_start, self.next),
            (m.Elif, self.advance, after_turn, self.now),
        ):
            depth = getattr(fields, "depth", self.levels)
            with branch(condition):
                m.d.sync += [last.eq(value) for last, value in zip(flags, values)]
                m.d.sync += self.ending.eq(Cat(values).all())
                m.d.sync += self.group_ending.eq(
                    Cat(value | (level >= depth) for level, value in enumerate(values)).all()
                )
        return flags

    def _step(self, m: Module, last: list[Signal]) -> None:
        """Each stream's address, which moves by the step of the innermost loop that has turns left."""
        for name in self.streams:
            port = getattr(self.at, name)
            address, step = (
                Signal(len(port), name=f"{name}_{part}", reset_less=True) for part in ("at", "step")
            )
            m.d.comb += port.eq(address)
            for level in reversed(range(self.levels)):
                with m.If(~last[level] if level < self.levels - 1 else 1):
                    m.d.comb += step.eq(getattr(self.now, f"{name}_step{level}"))
            with m.If(self.starting):
                m.d.sync += address.eq(getattr(self.next, name))
            with m.Elif(self.advance):
                m.d.sync += address.eq(address + step)
