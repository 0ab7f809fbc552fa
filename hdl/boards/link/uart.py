"""Bytes on a wire: eight data bits, no parity, one stop bit."""

from __future__ import annotations

import itertools
import math
from typing import Any

from amaranth.hdl import Array, Cat, Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

BITS = 10
"""A start bit, eight data bits and a stop bit."""


class Uart(wiring.Component):
    """A bit lasts `divisor` cycles, which need not be a whole number. Receiving cannot be held up."""

    def __init__(self, *, divisor: float) -> None:
        self.divisor = divisor
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "received": Out(stream.Signature(8, always_ready=True)),
                "send": In(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._receive(m)
        self._send(m)
        return m

    def _waits(self, first: float) -> list[int]:
        """Timer values between a byte's events: one `first` bits after its start, then one each bit."""
        times = [0, *(math.floor((first + bit) * self.divisor + 1e-3) for bit in range(BITS))]
        return [later - earlier - 1 for earlier, later in itertools.pairwise(times)]

    def _receive(self, m: Module) -> None:
        level, before = Signal(init=1), Signal(init=1)
        m.submodules.synchroniser = cdc.FFSynchronizer(self.rx, level, init=1)
        timer, left = Signal(range(math.ceil(self.divisor))), Signal(range(BITS + 1))
        first, *later = self._waits(0.5)
        m.d.sync += [before.eq(level), timer.eq(timer - 1), self.received.valid.eq(0)]
        with m.If(left == 0):
            with m.If(before & ~level):
                m.d.sync += [left.eq(BITS), timer.eq(first)]
        with m.Elif(timer == 0):
            m.d.sync += [left.eq(left - 1), timer.eq(Array([0, 0, *reversed(later)])[left])]
            with m.If(left == 1):
                m.d.sync += self.received.valid.eq(level)
            with m.Elif((left == BITS) & level):
                # The start bit did not last, so it was a glitch.
                m.d.sync += left.eq(0)
            with m.Else():
                m.d.sync += self.received.payload.eq(Cat(self.received.payload[1:], level))

    def _send(self, m: Module) -> None:
        timer, left, bits = Signal(range(math.ceil(self.divisor))), Signal(range(BITS)), Signal(8)
        first, *later = self._waits(1)
        with m.If(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Elif(left != 0):
            m.d.sync += [Cat(self.tx, bits).eq(Cat(bits, 1)), left.eq(left - 1)]
            m.d.sync += timer.eq(Array([0, *reversed(later)])[left])
        with m.Else():
            m.d.comb += self.send.ready.eq(1)
            with m.If(self.send.valid):
                m.d.sync += [self.tx.eq(0), bits.eq(self.send.payload), left.eq(BITS - 1), timer.eq(first)]
