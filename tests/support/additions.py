"""A user's multipliers and units, made to be awkward."""

import math
import runpy
from pathlib import Path

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import wiring

import accel
from accel.compiler.tiling.kinds import KINDS
from accel.compiler.tiling.tilings import ArrayTiling, GroupTiling, LaneTiling
from accel.compiler.tiling.unit_search import unit_tilings
from accel.ir.expr import Load
from accel.ir.primitives import ADD

EXAMPLES = Path(__file__).parents[2] / "examples" / "codesign"
PACKED_PRODUCT = runpy.run_path(str(EXAMPLES / "packed_product.py"))["UNIT"]


def _skewed(a, b):
    return a * (b & -4) + (b >> 3) + 5


def _skewed_bounds(a, b):
    products = [x * (y & -4) for x in a for y in b]
    return min(products) + (b[0] >> 3) + 5, max(products) + (b[1] >> 3) + 5


SKEWED = accel.Multiplier(
    "skewed",
    _skewed,
    "{0} * ({1} & ({T})-4) + ({1} >> 3) + ({T})5",
    _skewed,
    bits=16,
    bounds=_skewed_bounds,
)
"""It does not commute, and a zero on either side gives no zero."""


def _coarse(a, b):
    return (a * b) & -8


COARSE = accel.Multiplier("coarse", _coarse, "({0} * {1}) & ({T})-8", _coarse)
"""It commutes and keeps zeros, so the compiler has all its choices."""

SLOW_CYCLES, COUNT_BITS = 3, 12


class RowSums(wiring.Component):
    """Takes a vector in every few cycles. Its setting has the terms of a sum, and the sums in a row."""

    def __init__(self, lanes):
        self.lanes = lanes
        super().__init__(ROW_SUMS.ports(lanes))

    def elaborate(self, platform):
        m, given, rest = Module(), self.i.payload, Signal(range(SLOW_CYCLES))
        term, column, partial = Signal(COUNT_BITS), Signal(COUNT_BITS), Signal(signed(32))
        terms, width = given.setting[:COUNT_BITS], given.setting[COUNT_BITS:]
        m.d.comb += self.i.ready.eq((rest == 0) & ~self.o.valid)
        with m.If(rest != 0):
            m.d.sync += rest.eq(rest - 1)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.i.valid & self.i.ready):
            total = partial + sum(Mux(term + place < terms, x, 0) for place, x in enumerate(given.data))
            m.d.sync += [rest.eq(SLOW_CYCLES - 1), partial.eq(total), term.eq(term + self.lanes)]
            with m.If(term + self.lanes >= terms):
                place, row_ends = column % self.lanes, column + 1 == width
                m.d.sync += [partial.eq(0), term.eq(0), column.eq(Mux(row_ends, 0, column + 1))]
                m.d.sync += [
                    self.o.payload[place].eq(total),
                    self.o.valid.eq(row_ends | (place == self.lanes - 1)),
                ]
        return m


def _is_row_sum(kernel, lanes):
    body = kernel.reduction.body
    if kernel.reduction.primitive is not ADD or not isinstance(body, Load) or body.view.dynamic:
        return False
    has_one_loop = len(kernel.reduction.extents) == 1 and 1 < kernel.extents[-1] < 4000
    return has_one_loop and body.bits <= 16 and all(body.view.strides)


def _rows(kernel, lanes):
    width = math.prod(kernel.shape[-1:])
    return [accel.Feed(kernel.reduction.body.view, width << COUNT_BITS | kernel.extents[-1])]


ROW_SUMS = accel.CustomUnit(
    "row_sums",
    RowSums,
    _is_row_sum,
    _rows,
    results=32,
    setting_bits=2 * COUNT_BITS,
    latency=0,
    cycles=lambda vectors, setting: SLOW_CYCLES * vectors,
)


def prefer_units(monkeypatch):
    """Have the compiler give a unit all that it takes, even if it is slower."""
    for tiling in (ArrayTiling, GroupTiling, LaneTiling):
        kind = KINDS[tiling]

        def takes(config, kernel, kind=kind):
            is_taken = kernel.reduction and any(unit_tilings(config, kernel, None))
            return not is_taken and kind.takes(config, kernel)

        monkeypatch.setitem(KINDS, tiling, kind._replace(takes=takes))


EXTENDED = accel.load_engine("tiny").with_multiplier(SKEWED).with_units(ROW_SUMS, PACKED_PRODUCT)
"""One engine with all of them, so that the quick tests build one simulator."""
