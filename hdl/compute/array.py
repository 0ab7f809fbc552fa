"""The output-stationary array of multipliers."""

from __future__ import annotations

from typing import Any

from amaranth.hdl import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.engine.config import EngineConfig
from accel.hdl.buffer import ELEMENT
from accel.hdl.parts import named, registered


class Array(wiring.Component):
    """Adds the outer product of `a` and `b` to its accumulators on each `valid` cycle.

    With `last`, the sums move to holding registers, where they stand from `delay` cycles later, and the
    accumulators start again from zero. `sums` is the held cells from `cell * lanes` on, in row-major order, a
    cycle after `cell`.

    Ports:
        a: A value for each row.
        b: A value for each column.
        valid: With `last`, what to do with their products in this cycle.
        cell: Which group of held sums to read.
        sums: One for each lane.
    """

    delay = 2

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        self.sum_shape = signed(config.accumulator_bits)
        super().__init__(
            {
                "a": In(ELEMENT).array(config.rows),
                "b": In(ELEMENT).array(config.columns),
                "valid": In(1),
                "last": In(1),
                "cell": In(range(config.multipliers // config.lanes)),
                "sums": Out(self.sum_shape).array(config.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # `clear` is also set by reset, so that the accumulators' only multiplexer is their reset pin.
        add, capture, clear = Signal(), Signal(), Signal(init=1)
        m.d.sync += [add.eq(self.valid), capture.eq(self.valid & self.last), clear.eq(self.valid & self.last)]
        held = []
        for row, a in enumerate(self.a):
            for column, b in enumerate(self.b):
                product = registered(m, a * b, f"product_{row}_{column}")
                accumulator = Signal(self.sum_shape, name=f"accumulator_{row}_{column}", reset_less=True)
                total = named(m, accumulator + product, f"total_{row}_{column}", self.sum_shape)
                with m.If(clear):
                    m.d.sync += accumulator.eq(0)
                with m.Elif(add):
                    m.d.sync += accumulator.eq(total)
                with m.If(capture):
                    held.append(registered(m, total, f"held_{row}_{column}"))
        for lane, output in enumerate(self.sums):
            chosen = Signal(self.sum_shape, name=f"chosen{lane}", reset_less=True)
            with m.Switch(self.cell):
                for cell, value in enumerate(held[lane :: self.config.lanes]):
                    with m.Case(cell):
                        m.d.sync += chosen.eq(value)
            m.d.comb += output.eq(chosen)
        return m
