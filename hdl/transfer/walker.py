"""The data side of a transfer: which elements of each port word belong to a row."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import NARROW, NARROW_SLOTS
from accel.engine.config import OUTSTANDING, EngineConfig
from accel.hdl.parts import kept, multiple, named, pick, queue

CARRIED = ("wide", "pitch", "signed", "negative", "memory")
"""The fields of a row that go on with each of its beats."""


class Walker(wiring.Component):
    """Queues rows, and cuts each into beats of at most `slots` elements from one port word.

    Element `j` of a beat is `used[j]`, lies at byte `bytes[j]` of the word, and belongs on chip at
    `chip + j * pitch`. A beat a cycle, also from one row to the next, but a row every two at most.
    """

    def __init__(self, config: EngineConfig, row: data.StructLayout) -> None:
        self.config, self.row = config, row
        self.carried = [name for name in CARRIED if name in row.members]
        beat = {
            "used": config.port_elements,
            "bytes": data.ArrayLayout(exact_log2(config.port_bytes), config.port_elements),
            "word_done": 1,
            "last": 1,
            "chip": row.members["length"],
            **{name: row.members[name] for name in self.carried},
        }
        super().__init__(
            {"rows": In(stream.Signature(row)), "beats": Out(stream.Signature(data.StructLayout(beat)))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slots, word_bytes = self.config.port_elements, self.config.port_bytes
        into, rows = queue(m, "queue", self.row, OUTSTANDING + 2)
        wiring.connect(m, wiring.flipped(self.rows), wiring.flipped(into))

        row, active, first = Signal(self.row, reset_less=True), Signal(), Signal(reset_less=True)
        byte, left = Signal.like(row.byte, reset_less=True), Signal.like(row.length, reset_less=True)
        reaches = [
            Signal(range(j * word_bytes + 1), name=f"reach{j}", reset_less=True) for j in range(slots + 1)
        ]
        # Element `j` of a beat fits the word if the beat starts before `limits[j]`.
        limits = [Signal(range(word_bytes + 1), name=f"limit{j}", reset_less=True) for j in range(slots)]
        places = [named(m, byte + reach, f"place{j}") for j, reach in enumerate(reaches)]
        fits = [Const(1), *(named(m, byte < limits[j], f"fits{j}") for j in range(1, slots))]
        fitting = Signal(range(slots + 1), init=1)
        after = Signal(exact_log2(word_bytes) + 1)
        m.d.comb += after.eq(places[1])
        for j in range(1, slots):
            with m.If(fits[j]):
                m.d.comb += [fitting.eq(j + 1), after.eq(places[j + 1])]
        few = kept(m, left[exact_log2(slots) :] == 0, "few")
        tail = left[: exact_log2(slots)]
        tail_fits = kept(m, pick(tail, fits), "tail_fits")
        row_done = few & tail_fits
        moving = kept(m, ~self.beats.valid | self.beats.ready, "moving")
        takes_row = kept(m, moving & (~active | row_done), "takes_row")

        # A row leaves the queue in the cycle after it is taken.
        waiting = rows.valid & ~rows.ready
        m.d.sync += rows.ready.eq(0)
        beat = self.beats.payload
        previous = Signal.like(fitting, reset_less=True)
        with m.If(moving):
            m.d.sync += [
                self.beats.valid.eq(active),
                beat.used.eq(Cat(fits[j] & (~few | (tail >= j)) for j in range(slots))),
                *(beat.bytes[j].eq(places[j]) for j in range(slots)),
                beat.word_done.eq(row_done | after[-1]),
                beat.last.eq(row_done & row.last),
                *(beat[name].eq(row[name]) for name in self.carried),
                previous.eq(fitting),
                byte.eq(after),
                left.eq(left - fitting),
                first.eq(0),
            ]
            start = row.chip
            moved = multiple(beat.pitch, previous) if "pitch" in self.carried else previous
            if self.config.deals and "pitch" in self.carried:
                start, moved = Mux(row.pitch[0], start, start >> 1), Mux(beat.pitch[0], moved, previous >> 1)
            m.d.sync += beat.chip.eq(Mux(first, start, beat.chip + moved))
        with m.If(takes_row):
            new = rows.payload
            m.d.sync += rows.ready.eq(waiting)
            m.d.sync += [
                active.eq(waiting),
                first.eq(1),
                row.eq(new),
                byte.eq(new.byte),
                left.eq(new.length),
            ]
            m.d.sync += [reach.eq(multiple(new.stride, j)) for j, reach in enumerate(reaches)]
            narrow = new.memory.matches(*NARROW) if "memory" in self.carried else 0
            for j in range(1, slots):
                limit = pick(
                    new.stride, [max(word_bytes - j * stride, 0) for stride in range(word_bytes + 1)]
                )
                m.d.sync += limits[j].eq(Mux(narrow & (j >= NARROW_SLOTS), 0, limit))
        return m
