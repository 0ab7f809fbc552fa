"""Pooling in two steps and gathers as slices are kernels of the same meaning."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.compiler.tiling.windows import as_slices, in_two_steps
from accel.engine.config import PRESETS
from accel.ir.axes import coalesced
from accel.ir.validate import validate
from accel.layers.window import Window
from accel.timing import predict
from tests.support.checks import BoundsSession, assert_identical


def rewritten(program, rewrite):
    """The program with each kernel that has another form in that form, as often as it has one."""

    def expanded(kernel):
        pieces = rewrite(coalesced(kernel))
        return [each for piece in pieces for each in expanded(piece)] if pieces else [kernel]

    return replace(program, steps=tuple(each for kernel in program.steps for each in expanded(kernel)))


def assert_same(y, x, rewrite, expected):
    program = accel.Graph({"y": y}).compile()
    other = rewritten(program, rewrite)
    assert len(other.steps) > len(program.steps)
    validate(other)
    session = BoundsSession(other)
    session(x=x)
    np.testing.assert_array_equal(session.read("y"), expected)
    return program


@pytest.mark.parametrize(
    ("size", "stride", "fold"),
    [((5, 5), 1, "max"), ((13, 4), 1, "max"), ((9, 9), 2, "max"), ((1, 23), 1, "max"), ((6, 7), 1, "sum")],
)
def test_a_window_is_reduced_in_steps(size, stride, fold, devices):
    x = np.random.default_rng(0).integers(-128, 128, (2, 31, 60))
    windows = np.lib.stride_tricks.sliding_window_view(x, size, (1, 2))[:, ::stride, ::stride]
    tensor = accel.input("x", x.shape, accel.Format(8))
    y = Window.over(tensor, size, stride, 1, 0).slide(tensor)
    program = assert_same(getattr(y, fold)((-2, -1)), x, in_two_steps, getattr(windows, fold)((-2, -1)))
    assert_identical(devices("rtl"), program, [{"x": x}])


@pytest.mark.parametrize(("old", "new"), [(16, 32), (10, 30), (30, 20), (12, 42), (40, 15)])
def test_the_gathers_of_a_resize_are_slices(old, new, devices):
    x = np.random.default_rng(0).integers(-128, 128, (5, old))
    below = np.floor((np.arange(new) + 0.5) * old / new - 0.5).astype(int)
    left, right = np.clip(below, 0, old - 1), np.clip(below + 2, 0, old - 1)
    tensor, weights = accel.input("x", x.shape, accel.Format(8)), np.arange(new)
    y = tensor.take(left, 1) * weights + tensor.take(right, 1)
    program = assert_same(y, x, as_slices, x[:, left] * weights + x[:, right])
    assert_identical(devices("rtl"), program, [{"x": x}])


def test_a_gather_with_no_pattern_stays_one():
    x = accel.input("x", (5, 100), accel.Format(8))
    program = accel.Graph({"y": x.take(np.random.default_rng(0).permutation(100), 1)}).compile()
    assert as_slices(program.steps[-1]) is None


def test_a_large_window_costs_its_sides_and_not_its_area():
    x = accel.input("x", (16, 44, 44), accel.Format(16))
    program = accel.Graph({"y": accel.layers.max_pool(x, (13, 13), stride=1)}).compile()
    config = PRESETS["de2i150"]
    assert predict(compile_program(program, config)).cycles < 16 * 32 * 32 * 3 * 13 / config.lanes
