"""A function of a rounded byte, as a table, gives the same values in one pass."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.compiler.lanes.routine import epilogue
from accel.compiler.lanes.tabulate import tabulated
from accel.engine.extensions import ALU
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.validate import validate
from tests.support.checks import BoundsSession, assert_identical

EVERY_VALUE = np.arange(-(1 << 15), 1 << 15)


def program_of(function, low, high, shift):
    """`function(clamp(round(x * 3001, shift)))` of every 16-bit `x`."""
    x = accel.input("x", EVERY_VALUE.shape, accel.Format(16))
    program = accel.Graph({"y": (x * 2).narrow(accel.Format(16))}).compile()
    (kernel,) = program.steps
    rounded = ir.apply(p.ROUND, ir.apply(p.MUL, ir.load(kernel.reads[0]), 3001), shift)
    byte = ir.apply(p.MIN, ir.apply(p.MAX, rounded, low), high)
    return replace(program, steps=(kernel.storing([function(byte)]),))


def parabola(byte):
    return ir.apply(p.ADD, ir.apply(p.ROUND, ir.apply(p.MUL, byte, byte), 3), -77)


@pytest.mark.parametrize(
    ("low", "high", "shift"), [(-128, 127, 19), (0, 255, 18), (-200, 40, 8), (3, 9, 21), (-128, 127, 12)]
)
def test_every_value_is_kept(low, high, shift, devices):
    program = program_of(parabola, low, high, shift)
    kernel = tabulated(program.steps[0])
    assert len(epilogue(kernel, ALU, array=False).steps) == 1
    other = replace(program, steps=(kernel,))
    validate(other)
    session = BoundsSession(other)
    session(x=EVERY_VALUE)
    byte = np.clip(np.floor(EVERY_VALUE * 3001 / 2**shift + 0.5), low, high)
    np.testing.assert_array_equal(session.read("y"), np.floor(byte * byte / 8 + 0.5) - 77)
    assert_identical(devices("rtl"), program, [{"x": EVERY_VALUE}])


def test_a_saturation_keeps_its_count_and_a_wide_value_its_arithmetic():
    def saturated(byte):
        return ir.apply(p.SATURATE, byte, -5, 5)

    assert tabulated(program_of(saturated, -128, 127, 19).steps[0]) is None
    assert tabulated(program_of(parabola, -200, 200, 12).steps[0]) is None
