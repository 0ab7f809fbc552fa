"""A design's AXI4-Lite port. `accel.dataflow.ports` has its addresses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal

from accel.dataflow.ports import SATURATIONS, STATUS, WORD_BYTES, StateRange
from accel.hdl.dataflow.state import StateMemory

OKAY, SLAVE_ERROR = 0b00, 0b10
WORD_BITS = 8 * WORD_BYTES


def serve(
    m: Module, bus: Any, states: Mapping[StateRange, StateMemory], running: Any, busy: Any, saturations: Any
) -> Any:
    """Answer one access at a time. Returns whether one is under way, which keeps a run from starting.

    A state answers with an error during a run, and so does a write of less than a whole word.
    """
    address, word, low_word = Signal.like(bus.awaddr), Signal(WORD_BITS), Signal(WORD_BITS)
    is_write, is_whole, is_answered = Signal(), Signal(), Signal()
    found, is_known = Signal(WORD_BITS), Signal()
    for place, value in ((STATUS, Cat(running, busy)), (SATURATIONS, saturations)):
        with m.If(address // WORD_BYTES == place // WORD_BYTES):
            m.d.comb += [found.eq(value), is_known.eq(~is_write)]
    for own, memory in states.items():
        index, is_wide = (
            address[own.element_bytes.bit_length() - 1 : own.address_bits],
            own.element_bytes > WORD_BYTES,
        )
        is_high = address[WORD_BYTES.bit_length() - 1] if is_wide else 0
        m.d.comb += [memory.index.eq(index), memory.written.eq(Cat(low_word, word) if is_wide else word)]
        with m.If((address >> own.address_bits == own.address >> own.address_bits) & (index < own.elements)):
            m.d.comb += found.eq(Mux(is_high, memory.element >> WORD_BITS, memory.element))
            m.d.comb += is_known.eq(~running & is_whole)
            m.d.comb += memory.writes.eq(is_answered & is_write & is_known & (is_high if is_wide else 1))

    response = Signal(2)
    m.d.comb += [bus.bresp.eq(response), bus.rresp.eq(response), bus.rdata.eq(word)]
    with m.FSM() as machine:
        with m.State("idle"):
            with m.If(bus.awvalid & bus.wvalid):
                m.d.sync += [address.eq(bus.awaddr), is_write.eq(1), is_whole.eq(bus.wstrb.all())]
                m.next = "accept"
            with m.Elif(bus.arvalid):
                m.d.sync += [address.eq(bus.araddr), is_write.eq(0), is_whole.eq(1)]
                m.next = "accept"
        with m.State("accept"):
            m.d.comb += [bus.awready.eq(is_write), bus.wready.eq(is_write), bus.arready.eq(~is_write)]
            m.d.sync += word.eq(bus.wdata)
            m.next = "fetch"
        with m.State("fetch"):
            # A run that was ending has left the memory's output alone by now.
            m.d.sync += response.eq(Mux(is_known, OKAY, SLAVE_ERROR))
            m.next = "answer"
        with m.State("answer"):
            m.d.comb += is_answered.eq(response == OKAY)
            m.d.sync += word.eq(Mux(is_answered, found, 0))
            with m.If(is_write):
                m.d.sync += low_word.eq(word)
            m.next = "respond"
        with m.State("respond"):
            m.d.comb += [bus.bvalid.eq(is_write), bus.rvalid.eq(~is_write)]
            with m.If(Mux(is_write, bus.bready, bus.rready)):
                m.next = "idle"
    return ~machine.ongoing("idle")
