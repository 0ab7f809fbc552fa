"""Pooling in two steps and gathers as slices are kernels of the same meaning."""

from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.compiler.tiling.tilings import ArrayTiling
from accel.compiler.tiling.windows import as_slices, in_two_steps
from accel.engine.config import PRESETS
from accel.engine.disassemble import decode
from accel.ir.axes import coalesced
from accel.ir.validate import validate
from accel.layers.resizing import picked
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


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize(("old", "new"), [(16, 32), (10, 70), (50, 21), (23, 37)])
def test_interpolation_is_a_product_with_a_band(old, new, axis, devices):
    shape = (3, old, 18) if axis == 1 else (3, 5, old)
    x = np.random.default_rng(0).integers(-128, 128, shape)
    places = np.linspace(0, old - 1, new)
    left, right = np.floor(places).astype(int), np.ceil(places).astype(int)
    part = np.rint(places % 1 * 64).astype(int).reshape(-1, *[1] * (2 - axis))

    def resized(image):
        return image.take(left, axis) * 64 + (image.take(right, axis) - image.take(left, axis)) * part

    program = accel.Graph({"y": resized(accel.input("x", shape, accel.Format(8)))}).compile()
    assert on_array(program, devices("rtl").config)
    with devices("rtl").load(program) as session:
        assert np.array_equal(session(x=x)["y"], resized(x))


def test_repeating_is_a_product_too(devices):
    x, device = np.random.default_rng(0).integers(-128, 128, (8, 10, 16)), devices("rtl", "de2i150")
    y = picked(accel.input("x", x.shape, accel.Format(16)), 2, np.arange(48) // 3)
    program = accel.Graph({"y": y}).compile()
    assert on_array(program, device.config)
    with device.load(program) as session:
        assert np.array_equal(session(x=x)["y"], x.repeat(3, 2))


def on_array(program, config):
    tilings = compile_program(program, config).tilings
    return any(isinstance(tiling, ArrayTiling) for each in tilings for tiling in each)


@pytest.mark.parametrize("pool", [accel.layers.max_pool, accel.layers.average_pool])
def test_the_first_step_leaves_out_the_border(pool, devices):
    x = accel.input("x", (4, 13, 13), accel.Format(8))
    program = accel.Graph({"y": pool(x, (9, 9), stride=1, padding=4)}).compile()
    tilings = compile_program(program, devices("rtl").config).tilings
    assert sum(tiling.kernel.operations for each in tilings for tiling in each) < 4 * 13 * 13 * 21
    assert_identical(devices("rtl"), program, [{"x": np.random.default_rng(0).integers(-128, 128, x.shape)}])


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    ("shape", "size", "start"), [((3, 20, 38), 2, 0), ((5, 21, 37), 3, 0), ((2, 9, 40), 4, 1)]
)
def test_a_window_with_stride_2_loads_its_rows_once(shape, size, start, bits, devices):
    random, device = np.random.default_rng(0), devices("rtl", "de2i150")
    x = accel.input("x", shape, accel.Format(bits))
    weights = random.integers(-99, 99, (8, shape[0], size, size)) / 512
    sample = {"x": random.integers(-128, 128, shape)}
    part = x[..., start:]
    for y in (
        accel.layers.conv(part, weights, stride=2),
        accel.layers.max_pool(part, (size, size), stride=2),
    ):
        program = accel.Graph({"y": y}).compile()
        commands = decode(device.config, compile_program(program, device.config).code)
        assert any(command.fields.get("pitch", 1) % 2 == 0 for command in commands)
        assert_identical(device, program, [sample])


def test_a_gather_with_no_pattern_stays_one():
    x = accel.input("x", (5, 100), accel.Format(8))
    program = accel.Graph({"y": x.take(np.random.default_rng(0).permutation(100), 1)}).compile()
    assert as_slices(program.steps[-1]) is None


def test_a_large_window_costs_its_sides_and_not_its_area():
    x = accel.input("x", (16, 44, 44), accel.Format(16))
    program = accel.Graph({"y": accel.layers.max_pool(x, (13, 13), stride=1)}).compile()
    config = PRESETS["de2i150"]
    assert predict(compile_program(program, config)).cycles < 16 * 32 * 32 * 3 * 13 / config.lanes
