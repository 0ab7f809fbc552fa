"""Between bytes and the words of checked frames."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET
from amaranth.lib.wiring import In, Out

from accel.hdl.boards.link.protocol import END, ESCAPE, ESCAPED, HEADER, QUEUE_WORDS, Flag
from accel.hdl.parts import fires, named, ram

HEADER_LAYOUT = data.StructLayout(HEADER)


def has(header: Any, flag: Flag) -> Any:
    return header.flags[flag.bit_length() - 1]


class Receiver(wiring.Component):
    """Passes on a request's words only once all have come and its checksum holds. Others leave no trace."""

    def __init__(self) -> None:
        super().__init__(
            {"line": In(stream.Signature(8, always_ready=True)), "words": Out(stream.Signature(32))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.checksum = checksum = CRC32_ETHERNET(data_width=8).create()
        ended = self._unescape(m, checksum.data, checksum.valid)
        word, place, whole = Signal(32), Signal(2), Signal()
        m.d.comb += checksum.start.eq(ended)
        m.d.sync += whole.eq(checksum.valid & place.all())
        with m.If(checksum.valid):
            m.d.sync += [word.eq(Cat(word[8:], checksum.data)), place.eq(place + 1)]

        # Words wait in a ring: checked ones from `taken` to `checked`, then this frame's up to `filled`.
        write, read = ram(m, "ring", 32, QUEUE_WORDS)
        taken, checked, filled = (
            Signal(range(QUEUE_WORDS), name=name) for name in ("taken", "checked", "filled")
        )
        begun, spoiled, due = Signal(), Signal(), Signal(range(QUEUE_WORDS))
        header = HEADER_LAYOUT(word)
        m.d.comb += [write.addr.eq(filled), write.data.eq(word), write.en.eq(whole)]
        with m.If(whole):
            m.d.sync += [begun.eq(1), due.eq(due - 1)]
            with m.If(~begun):
                # After the header come the address, a write's `extra + 1` words, and the checksum.
                m.d.sync += due.eq(Mux(has(header, Flag.WRITE), header.extra + 3, 2))
            with m.If(((filled + 1)[: len(filled)] == taken) | (begun & (due == 0))):
                m.d.sync += spoiled.eq(1)
            with m.Else():
                m.d.sync += filled.eq(filled + 1)
        with m.If(ended):
            m.d.sync += [begun.eq(0), spoiled.eq(0), place.eq(0), filled.eq(checked)]
            with m.If(begun & ~spoiled & (due == 0) & (place == 0) & checksum.match_detected):
                m.d.sync += [checked.eq(filled - 1), filled.eq(filled - 1)]

        fetched = Signal()
        fetching = named(m, ~self.words.valid & ~fetched & (taken != checked), "fetching")
        m.d.comb += [read.addr.eq(taken), read.en.eq(fetching)]
        m.d.sync += [fetched.eq(fetching), self.words.payload.eq(read.data)]
        with m.If(fetching):
            m.d.sync += taken.eq(taken + 1)
        with m.If(fetched):
            m.d.sync += self.words.valid.eq(1)
        with m.Elif(self.words.ready):
            m.d.sync += self.words.valid.eq(0)
        return m

    def _unescape(self, m: Module, byte: Signal, valid: Signal) -> Signal:
        """Drive a frame's own bytes, and return a pulse for its end."""
        line, escaped, ended = self.line.payload, Signal(), Signal()
        m.d.sync += [valid.eq(self.line.valid & ~line.matches(END, ESCAPE)), byte.eq(line)]
        m.d.sync += ended.eq(self.line.valid & (line == END))
        with m.If(self.line.valid):
            m.d.sync += escaped.eq(line == ESCAPE)
        for plain, substitute in ESCAPED.items():
            with m.If(escaped & (line == substitute)):
                m.d.sync += byte.eq(plain)
        return ended


class Sender(wiring.Component):
    """Frames the words up to one that is `last`, with a delimiter on both sides."""

    def __init__(self) -> None:
        words = stream.Signature(data.StructLayout({"word": 32, "last": 1}))
        super().__init__({"words": In(words), "line": Out(stream.Signature(8))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.checksum = checksum = CRC32_ETHERNET(data_width=8).create()
        word, place, last, closing, escaped = Signal(32), Signal(2), Signal(), Signal(), Signal()
        byte, line = word[:8], self.line
        m.d.comb += checksum.data.eq(byte)
        with m.If(fires(line)):
            m.d.sync += line.valid.eq(0)

        with m.If(~line.valid), m.FSM():
            with m.State("open"):
                m.d.comb += checksum.start.eq(1)
                m.d.sync += [line.payload.eq(END), line.valid.eq(self.words.valid), last.eq(0), closing.eq(0)]
                with m.If(self.words.valid):
                    m.next = "word"
            with m.State("word"):
                m.d.comb += self.words.ready.eq(~last)
                with m.If(closing):
                    m.d.sync += [line.payload.eq(END), line.valid.eq(1)]
                    m.next = "open"
                with m.Elif(last):
                    m.d.sync += [word.eq(checksum.crc), closing.eq(1)]
                    m.next = "byte"
                with m.Elif(self.words.valid):
                    m.d.sync += Cat(word, last).eq(self.words.payload)
                    m.next = "byte"
            with m.State("byte"):
                m.d.sync += [line.payload.eq(byte), line.valid.eq(1), escaped.eq(0)]
                with m.If(byte.matches(*ESCAPED) & ~escaped):
                    m.d.sync += [line.payload.eq(ESCAPE), escaped.eq(1)]
                with m.Else():
                    m.d.comb += checksum.valid.eq(1)
                    m.d.sync += [word.eq(word[8:]), place.eq(place + 1)]
                    with m.If(place.all()):
                        m.next = "word"
                with m.If(escaped):
                    m.d.sync += line.payload.eq(Mux(byte == END, ESCAPED[END], ESCAPED[ESCAPE]))
        return m
