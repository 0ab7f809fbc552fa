"""The memories that each lane has to itself: its share of the sums, and its copy of the tables."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.commands import NARROW_SLOTS, Memory, address_bits, capacity
from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT, write_signature
from accel.hdl.compute.arithmetic import VALUE
from accel.hdl.parts import delayed, ram, registered
from accel.ir.format import VALUE_BITS


class Sums(wiring.Component):
    """One lane's part of half the sums. `data` follows `row` by `delay` cycles.

    Only the first rows keep all 48 bits. The others keep `sum_bits`, which is all that most sums need.
    """

    delay = 2

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        self.rows = config.sum_words // 2 // config.lanes
        bits = (self.rows - 1).bit_length()
        super().__init__({"write": In(write_signature(bits, VALUE)), "row": In(bits), "data": Out(VALUE)})

    def elaborate(self, platform: Any) -> Module:
        m, bits = Module(), self.config.sum_bits
        write, read = ram(m, "low", bits, self.rows)
        m.d.comb += [
            write.en.eq(self.write.enable),
            write.addr.eq(self.write.address),
            write.data.eq(self.write.data),
        ]
        low = registered(m, read.data, "low_word")
        m.d.comb += [read.addr.eq(self.row), self.data.eq(low.as_signed())]
        if bits < VALUE_BITS:
            wide_rows = self.config.wide_sum_words // 2 // self.config.lanes
            write_high, high = ram(m, "high", VALUE_BITS - bits, wide_rows)
            m.d.comb += [
                write_high.en.eq(self.write.enable & (self.write.address < wide_rows)),
                write_high.addr.eq(self.write.address),
                write_high.data.eq(self.write.data[bits:]),
                high.addr.eq(self.row),
            ]
            high_word = registered(m, high.data, "high_word")
            with m.If(delayed(m, self.row < wide_rows, self.delay, "is_wide")):
                m.d.comb += self.data.eq(Cat(low, high_word))
        return m


class Tables(wiring.Component):
    """`points` is the two ends of `segment` in the table at the even address `table`, two cycles later."""

    def __init__(self, config: EngineConfig) -> None:
        self.words = capacity(config, Memory.TABLE)
        bits = address_bits(config, Memory.TABLE)
        super().__init__(
            {
                "write": In(write_signature(bits)).array(NARROW_SLOTS),
                "table": In(bits),
                "segment": In(8),
                "points": Out(ELEMENT).array(2),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # Each bank has its own adder, since two in a row would set the clock.
        rows = [(Cat(1, self.table[1:]) + self.segment)[1:], self.table[1:] + self.segment[1:]]
        banks = []
        for parity, (slot, row) in enumerate(zip(self.write, rows)):
            write, read = ram(m, f"bank{parity}", ELEMENT, self.words // 2)
            m.d.comb += [write.en.eq(slot.enable), write.addr.eq(slot.address[1:]), write.data.eq(slot.data)]
            m.d.comb += read.addr.eq(row)
            banks.append(registered(m, read.data, f"word{parity}"))
        odd = delayed(m, self.segment[0], 2, "odd")
        m.d.comb += [self.points[0].eq(Mux(odd, banks[1], banks[0])), self.points[1].eq(Mux(odd, *banks))]
        return m
