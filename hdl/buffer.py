"""A banked on-chip memory that reads a vector starting at any address."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Mux, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import PHASE_BITS
from accel.hdl.parts import delayed, named, pick, ram, registered, rotated

ELEMENT = signed(16)


def write_signature(address_bits: int, shape: Any = ELEMENT) -> wiring.Signature:
    """One slot of a write. Slot `i` of `n` only ever holds addresses that are `i` modulo `n`."""
    return wiring.Signature({"enable": Out(1), "address": Out(address_bits), "data": Out(shape)})


def fill(m: Module, slots: Any, writes: Any) -> None:
    """Join one of the load unit's `writes` to a memory's slots, whose addresses may be shorter."""
    for slot, write in zip(slots, writes, strict=True):
        m.d.comb += [slot.enable.eq(write.enable), slot.address.eq(write.address), slot.data.eq(write.data)]


class Buffer(wiring.Component):
    """`data[i]` is the element at `address + i`, four enabled cycles later.

    Element `e` lies in bank `e % banks`. With `phased`, the address ends in a phase that selects among planes
    `phase_pitch` apart. With `broadcast`, `same` gives every output the element at `address`. With `aligned`,
    addresses are multiples of `banks` and there is no rotator.

    Ports:
        write: One element a cycle through each of `slots` ports.
        enable: Low holds the whole read pipeline still.
        address: With `phase_pitch` and `same`, what to read.
        data: One element from each bank, `delay` cycles later.
    """

    delay = 4

    def __init__(
        self,
        *,
        words: int,
        banks: int,
        slots: int,
        shape: Any = ELEMENT,
        phased: bool = False,
        broadcast: bool = False,
        aligned: bool = False,
    ) -> None:
        self.words, self.banks, self.shape = words, banks, shape
        self.phased, self.broadcast, self.aligned = phased, broadcast, aligned
        self.bits = (words - 1).bit_length()
        super().__init__(
            {
                "write": In(write_signature(self.bits, shape)).array(slots),
                "enable": In(1, init=1),
                "address": In(self.bits + PHASE_BITS * phased),
                "phase_pitch": In(self.bits),
                "same": In(1),
                "data": Out(shape).array(banks),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bank_bits = exact_log2(self.banks)
        address = self.address
        if self.phased:
            planes = (Mux(address[bit], self.phase_pitch << bit, 0) for bit in range(PHASE_BITS))
            address = sum(planes, address[PHASE_BITS:])
        with m.If(self.enable):
            start = registered(m, address, "start", self.bits)
            first = delayed(m, start[:bank_bits], 2, "first")
            same = delayed(m, self.same, 3, "same")
        row = start[bank_bits:]
        next_row = named(m, row + 1, "next_row", len(row))

        banks = []
        for bank in range(self.banks):
            write, read = ram(m, f"bank{bank}", self.shape, self.words // self.banks)
            slot = self.write[bank % len(self.write)]
            shared = exact_log2(len(self.write))
            m.d.comb += [
                write.en.eq(slot.enable & (slot.address[shared:bank_bits] == bank >> shared)),
                write.addr.eq(slot.address[bank_bits:]),
                write.data.eq(slot.data),
                read.en.eq(self.enable),
                read.addr.eq(row if self.aligned else Mux(start[:bank_bits] > bank, next_row, row)),
            ]
            with m.If(self.enable):
                banks.append(registered(m, read.data, f"word{bank}"))

        if self.broadcast:
            banks = [pick(Mux(same, first, first + i)[:bank_bits], banks) for i in range(self.banks)]
        elif not self.aligned:
            banks = rotated(m, banks, first, "turned")
        with m.If(self.enable):
            banks = [registered(m, value, f"element{i}") for i, value in enumerate(banks)]
        m.d.comb += [output.eq(value) for output, value in zip(self.data, banks)]
        return m
