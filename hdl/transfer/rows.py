"""The address side of a transfer: a command's loop nest becomes rows, and rows become bursts."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import Descriptor
from accel.engine.config import EngineConfig
from accel.hdl.buffer import write_signature
from accel.hdl.parts import named, ram, registered
from accel.hdl.sequencer import Sequencer
from accel.hdl.transfer.port import ENDING, burst_signature

PASSED_ON = ("length", "stride", "wide", "pitch", "signed", "negative", "memory")
"""The fields that the data side needs, of those that a descriptor has."""


def row_layout(config: EngineConfig, descriptor: Descriptor) -> data.StructLayout:
    fields = {
        name: descriptor.fields[name].bits for name in ("chip", *PASSED_ON) if name in descriptor.fields
    }
    return data.StructLayout({"byte": exact_log2(config.port_bytes), "last": 1, **fields})


class Rows(wiring.Component):
    """Emits a row every two cycles, or three if indexed, and its bursts from two cycles behind it.

    The index memory holds byte offsets as pairs of halves, low half first. `sequencer` is the parent's to
    feed and to clear.

    Ports:
        index: Writes into the index memory.
        rows: Each row's place on chip and in its first port word, for the `Walker`.
        bursts: Its port words, for the port.
    """

    def __init__(self, config: EngineConfig, descriptor: Descriptor) -> None:
        self.config = config
        self.sequencer = Sequencer(
            descriptor, streams=("address", "chip", "index"), queue_words=config.queue_words
        )
        super().__init__(
            {
                "index": In(write_signature((config.index_words - 1).bit_length())).array(2),
                "rows": Out(stream.Signature(row_layout(config, descriptor))),
                "bursts": Out(burst_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.sequencer = sequencer = self.sequencer
        now, row = sequencer.now, self.rows.payload

        halves = []
        for half, slot in enumerate(self.index):
            write, read = ram(m, f"index{half}", 16, self.config.index_words // 2)
            m.d.comb += [write.en.eq(slot.enable), write.addr.eq(slot.address[1:]), write.data.eq(slot.data)]
            m.d.comb += read.addr.eq(sequencer.at.index)
            halves.append(read.data)
        offset = registered(m, Mux(now.indexed, Cat(halves), 0), "offset")
        address = named(m, sequencer.at.address + offset, "address", self.config.address_bits)
        if self.config.deals and hasattr(now, "pitch"):
            odd = Mux(now.pitch[0], 0, Cat(1, now.wide))
            address = named(m, Cat(address[:2] & ~odd, address[2:]), "even_address")

        start, span = Signal.like(address, reset_less=True), Signal.like(now.span, reset_less=True)
        ends, held, released = Signal(ENDING, reset_less=True), Signal(), Signal()
        # Deciding a cycle ahead keeps the paths short. An offset takes one cycle more to read.
        going, index_read = Signal(), Signal()
        m.d.sync += index_read.eq(sequencer.active & ~going)
        known = sequencer.active & ~going & (index_read | ~now.indexed)
        m.d.sync += going.eq(known & self.rows.ready & (~held | released))
        m.d.comb += [
            self.rows.valid.eq(going),
            sequencer.advance.eq(going),
            row.byte.eq(address),
            row.chip.eq(sequencer.at.chip),
            row.last.eq(sequencer.ending),
            *(row[name].eq(getattr(now, name)) for name in PASSED_ON if hasattr(now, name)),
        ]
        m.d.sync += held.eq(going | (held & ~released))
        with m.If(going):
            m.d.sync += [start.eq(address), span.eq(now.span)]
            m.d.sync += [ends.command.eq(row.last), ends.kernel.eq(row.last & getattr(now, "mark", 0))]
        self._split(m, start, span, ends, held, released)
        return m

    def _split(
        self, m: Module, start: Signal, span: Signal, ends: Any, held: Signal, released: Signal
    ) -> None:
        """Cut at multiples of the longest burst, which also keeps bursts within their 4 KiB page."""
        burst, byte_bits = self.bursts.payload, exact_log2(self.config.port_bytes)
        burst_bits = len(burst.length)
        reach = named(m, (start[: byte_bits + burst_bits] + span)[byte_bits:], "reach")
        word, row_ends = Signal.like(burst.word, reset_less=True), Signal(ENDING, reset_less=True)
        last_word = Signal(burst_bits, reset_less=True)
        blocks, final = Signal(len(reach) - burst_bits, reset_less=True), Signal(reset_less=True)
        m.d.comb += [
            burst.word.eq(word),
            burst.length.eq(Mux(final, last_word - word[:burst_bits], ~word[:burst_bits])),
            burst.ends.eq(Mux(final, row_ends, 0)),
            released.eq(~self.bursts.valid | (self.bursts.ready & final)),
        ]
        with m.If(released):
            m.d.sync += [self.bursts.valid.eq(held), word.eq(start[byte_bits:]), row_ends.eq(ends)]
            m.d.sync += [Cat(last_word, blocks).eq(reach), final.eq(reach[burst_bits:] == 0)]
        with m.Elif(self.bursts.ready):
            m.d.sync += [
                word.eq((word[burst_bits:] + 1) << burst_bits),
                blocks.eq(blocks - 1),
                final.eq(blocks == 1),
            ]
