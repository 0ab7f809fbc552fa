"""Joins the engine's port to a wider memory, a beat a cycle.

LiteX's own converter takes only bursts that begin and end on a wide word, and LiteDRAM's waits for each word.
"""

from __future__ import annotations

from typing import Any

from litex.gen import LiteXModule
from litex.soc.interconnect import stream
from migen import Array, Cat, If, Mux, Signal

from accel.engine.config import OUTSTANDING


class Widener(LiteXModule):
    """Turns AXI bursts on `narrow` into bursts on `wide`. A *slot* is a beat's place in a word."""

    def __init__(self, narrow: Any, wide: Any) -> None:
        self.narrow, self.wide = narrow, wide
        self.slots = wide.data_width // narrow.data_width
        self.slot_bits = (self.slots - 1).bit_length()
        self._read()
        self._write()
        self.comb += wide.b.connect(narrow.b)

    def _bursts(self, narrow: Any, wide: Any, beats: Any) -> tuple[Any, Signal, Any]:
        """Pass addresses on, and follow the narrow `beats`.

        Returns whether a burst is under way, its next beat's slot, and whether it ends in that slot.
        """
        low = (self.narrow.data_width // 8).bit_length() - 1
        size = low + self.slot_bits
        first, last = narrow.addr[low:size], Signal(len(narrow.len) + 1)
        bursts = stream.SyncFIFO([("start", self.slot_bits), ("end", self.slot_bits)], 2 * OUTSTANDING, True)
        self.submodules += bursts
        begun, following, slot = Signal(), Signal(self.slot_bits), Signal(self.slot_bits)
        self.comb += [
            last.eq(first + narrow.len),
            narrow.connect(wide, keep={"burst", "id"}),
            wide.addr[size:].eq(narrow.addr[size:]),
            wide.len.eq(last[self.slot_bits :]),
            wide.size.eq(size),
            wide.valid.eq(narrow.valid & bursts.sink.ready),
            narrow.ready.eq(wide.ready & bursts.sink.ready),
            bursts.sink.valid.eq(narrow.valid & wide.ready),
            bursts.sink.start.eq(first),
            bursts.sink.end.eq(last),
            bursts.source.ready.eq(beats.valid & beats.ready & beats.last),
            slot.eq(Mux(begun, following, bursts.source.start)),
        ]
        self.sync += If(beats.valid & beats.ready, begun.eq(~beats.last), following.eq(slot + 1))
        return bursts.source.valid, slot, slot == bursts.source.end

    def _read(self) -> None:
        beats, words, bits = self.narrow.r, self.wide.r, self.narrow.data_width
        known, slot, at_end = self._bursts(self.narrow.ar, self.wide.ar, beats)
        self.comb += [
            words.connect(beats, keep={"resp", "id"}),
            beats.valid.eq(words.valid & known),
            beats.data.eq(Array(words.data[x * bits : (x + 1) * bits] for x in range(self.slots))[slot]),
            beats.last.eq(words.last & at_end),
            words.ready.eq(beats.ready & known & (beats.last | (slot == self.slots - 1))),
        ]

    def _write(self) -> None:
        beats, words = self.narrow.w, self.wide.w
        known, slot, _ = self._bursts(self.narrow.aw, self.wide.aw, beats)
        data, strobes = ([Signal.like(x) for _ in range(self.slots)] for x in (beats.data, beats.strb))
        self.comb += [
            beats.ready.eq(known & (~words.valid | words.ready)),
            words.data.eq(Cat(data)),
            words.strb.eq(Cat(strobes)),
        ]
        self.sync += If(words.valid & words.ready, words.valid.eq(0), Cat(strobes).eq(0))
        self.sync += If(
            beats.valid & beats.ready,
            Array(data)[slot].eq(beats.data),
            Array(strobes)[slot].eq(beats.strb),
            words.valid.eq(beats.last | (slot == self.slots - 1)),
            words.last.eq(beats.last),
        )
