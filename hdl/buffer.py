"""A banked on-chip memory that reads a vector starting at any address."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accel.engine.commands import PHASE_BITS
from accel.hdl.parts import delayed, multiple, named, ram, registered, rotated, steered

ELEMENT = signed(16)
DEEPEST_BLOCK = 2048
"""Deeper banks are many RAM blocks across the chip, and the way to them leaves no time for an adder."""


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
    addresses are multiples of `banks` and there is no rotator. With `skipping`, there are outputs for half
    the banks, and `skip` gives them the elements at `address + 2 * i`. With `by_bank`, each element
    comes out at its bank's place, for a user that has a crossbar anyway. With `pitched`, the elements are
    those at `address + pitch * i`, for a `pitch` that is 1 modulo the banks.

    Ports:
        write: One element a cycle through each of `slots` ports.
        enable: Low holds the whole read pipeline still.
        address: With `phase_pitch`, `same` and `skip`, what to read.
        data: The elements, `delay` cycles later.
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
        skipping: bool = False,
        by_bank: bool = False,
        pitched: bool = False,
    ) -> None:
        self.words, self.banks, self.shape = words, banks, shape
        self.phased, self.broadcast, self.aligned, self.skipping = phased, broadcast, aligned, skipping
        self.rotates, self.pitched = not (aligned or by_bank), pitched
        self.bits = (words - 1).bit_length()
        super().__init__(
            {
                "write": In(write_signature(self.bits, shape)).array(slots),
                "enable": In(1, init=1),
                "address": In(self.bits + PHASE_BITS * phased),
                "phase_pitch": In(self.bits),
                "same": In(1),
                "skip": In(1),
                **({"pitch": In(self.bits)} if pitched else {}),
                "data": Out(shape).array(banks // 2 if skipping else banks),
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
        if self.words // self.banks > DEEPEST_BLOCK:
            with m.If(self.enable):
                next_row = registered(m, (address + self.banks)[bank_bits:], "next_row", len(row))
        else:
            next_row = named(m, row + 1, "next_row", len(row))
        further = self._further_rows(m, address) if self.pitched else []

        banks = []
        for bank in range(self.banks):
            write, read = ram(m, f"bank{bank}", self.shape, self.words // self.banks)
            slot = self.write[bank % len(self.write)]
            shared = exact_log2(len(self.write))
            own_row = row if self.aligned else Mux(start[:bank_bits] > bank, next_row, row)
            m.d.comb += [
                write.en.eq(slot.enable & (slot.address[shared:bank_bits] == bank >> shared)),
                write.addr.eq(slot.address[bank_bits:]),
                write.data.eq(slot.data),
                read.en.eq(self.enable),
                read.addr.eq(own_row + further[bank] if further else own_row),
            ]
            with m.If(self.enable):
                banks.append(registered(m, read.data, f"word{bank}"))

        if self.skipping:
            banks = self._halved(m, banks, start)
        elif self.broadcast:
            amounts = [Mux(same, first - i, first)[:bank_bits] for i in range(self.banks)]
            banks = rotated(m, banks, amounts, "turned")
        elif self.rotates:
            banks = rotated(m, banks, [first] * self.banks, "turned")
        with m.If(self.enable):
            banks = [registered(m, value, f"element{i}") for i, value in enumerate(banks)]
        m.d.comb += [output.eq(value) for output, value in zip(self.data, banks)]
        return m

    def _further_rows(self, m: Module, address: Any) -> list[Signal]:
        """For each bank, a cycle later, the rows that the pitch adds before its element."""
        bank_bits = exact_log2(self.banks)
        step = self.pitch[bank_bits:]
        multiples = [named(m, multiple(step, place), "multiple", len(step)) for place in range(self.banks)]
        turned = rotated(m, multiples, [(-address[:bank_bits])[:bank_bits]] * self.banks, "further")
        with m.If(self.enable):
            return [registered(m, rows, "further") for rows in turned]

    def _halved(self, m: Module, banks: list[Any], start: Any) -> list[Any]:
        """The half of the banks that a read reaches, in order. Choosing them first halves the rotator."""
        half = self.banks // 2
        bits = exact_log2(half)
        with m.If(self.enable):
            skip = delayed(m, self.skip, 2, "skip")
            first = registered(m, start[: bits + 1], "early")
            amount = registered(m, Mux(skip, first[1:], first[:bits]), "amount")
            seconds = [
                registered(m, Mux(skip, first[0], first[bits] ^ (first[:bits] > i)), f"second{i}")
                for i in range(half)
            ]
            skip = registered(m, skip, "skips")
        reached = [
            steered(m, second, [(~skip, *banks[i::half]), (skip, *banks[2 * i : 2 * i + 2])], f"reached{i}")
            for i, second in enumerate(seconds)
        ]
        return rotated(m, reached, [amount] * half, "turned")
