"""A user's own multiplier, from a program to the array."""

import dataclasses
import runpy

import numpy as np
import pytest

import accel
from accel import Format, GraphError, InputError, InputWarning
from accel.compiler.image import compile_program
from accel.ir.program import kernels
from tests.support.additions import COARSE, EXAMPLES, EXTENDED, SKEWED
from tests.support.checks import BoundsSession, assert_identical
from tests.support.engines import UNEVEN
from tests.support.graphs import check_seeds

TINY = accel.load_engine("tiny")
RANDOM = np.random.default_rng(0)
FILTERS, IMAGE = RANDOM.integers(-100, 100, (5, 3, 3, 3)), RANDOM.integers(-128, 128, (3, 9, 11))
FILTERS[0, 0, 0, 0] = 127


def convolution(groups=False):
    image = accel.input("image", IMAGE.shape, Format(8))
    filters = accel.constant(FILTERS[:3, :1] if groups else FILTERS, Format(8))
    result = accel.layers.conv(accel.pad(image, ((0, 0), (1, 1), (1, 1))), filters, groups=3 if groups else 1)
    return accel.Graph({"y": result.named("conv")}).compile()


def by_hand(multiplier, groups):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(IMAGE, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2)
    )
    if groups:
        return multiplier.numpy(FILTERS[:3, 0, None, None], windows).sum((3, 4))
    return multiplier.numpy(FILTERS[:, :, None, None], windows).sum((1, 4, 5))


@pytest.mark.parametrize("groups", [False, True], ids=["dense", "depthwise"])
@pytest.mark.parametrize("backend", ["numpy", "cpu", pytest.param("opencl", marks=pytest.mark.full), "rtl"])
def test_every_product_of_a_layer_uses_it_with_the_weight_first(devices, backend, groups):
    with devices(backend, EXTENDED).load(SKEWED.applied_to(convolution(groups))) as session:
        np.testing.assert_array_equal(session(image=IMAGE)["y"], by_hand(SKEWED, groups))


def test_exact_products_stay_exact_on_its_engine(devices):
    assert_identical(devices("rtl", EXTENDED), convolution(), [{"image": IMAGE}])


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        (EXTENDED, range(12)),
        pytest.param(EXTENDED, range(12, 400), marks=pytest.mark.full),
        pytest.param(UNEVEN.with_multiplier(COARSE), range(400, 800), marks=pytest.mark.full),
    ],
    ids=["quick", "skewed", "coarse"],
)
def test_random_graphs_keep_their_bounds_and_their_bits(devices, engine, seeds):
    changed = []

    def check(case):
        program = engine.multiplier.applied_to(case.program)
        if any(each.reduction and each.reduction.multiplier for each, _ in kernels(program.steps)):
            changed.append(case)
            BoundsSession(program)(**case.samples[0])
            for backend in ("cpu", "rtl"):
                assert_identical(devices(backend, engine), program, case.samples)

    check_seeds(seeds, check)
    assert changed


def test_it_can_be_kept_to_some_layers():
    x = accel.input("x", (4,), Format(4))
    weights = accel.constant(np.arange(-7, 9).reshape(4, 4) % 7, Format(4))
    program = accel.Graph({"a": (weights @ x).named("first"), "b": (weights.T @ x).named("second")}).compile()
    with accel.open_device("numpy") as device:
        exact, mixed = (
            device.load(each)(x=[1, 3, 5, 7]) for each in (program, COARSE.applied_to(program, ["first"]))
        )
    assert (mixed["a"] != exact["a"]).any() and (mixed["b"] == exact["b"]).all()
    with pytest.raises(InputError, match="no kernel 'third' sums exact products of 9 bits or fewer"):
        COARSE.applied_to(program, ["third"])


def test_layers_that_are_too_wide_for_it_are_counted():
    with pytest.warns(InputWarning, match="1 of the program's sums of products have operands of over 9 bits"):
        accel.load_target("matmul:m=4,n=4,k=4").for_engine(TINY.with_multiplier(COARSE))


def test_two_of_one_name_do_not_share_compiled_code(devices):
    other = accel.Multiplier(
        "coarse", lambda a, b: (a * b) | 7, "({0} * {1}) | ({T})7", lambda a, b: (a * b) | 7
    )
    for multiplier in (COARSE, other):
        with devices("cpu").load(multiplier.applied_to(convolution())) as session:
            np.testing.assert_array_equal(session(image=IMAGE)["y"], by_hand(multiplier, False))
    with pytest.raises(InputError, match="no multiplier 'coarse'; add it with `with_multiplier`"):
        compile_program(other.applied_to(convolution()), TINY.with_multiplier(COARSE))


def test_mistakes_are_named():
    with pytest.raises(InputError, match="no multiplier 'coarse'"):
        compile_program(COARSE.applied_to(convolution()), TINY)
    with pytest.raises(InputError, match="has over 10 bits, so give its `bounds`"):
        dataclasses.replace(SKEWED, bounds=None)
    with pytest.raises(GraphError, match="correct its `bounds`"):
        dataclasses.replace(SKEWED, bounds=lambda a, b: (0, 9)).applied_to(convolution())
    with pytest.raises(InputError, match="needs packing 1"):
        accel.load_engine("edge").with_multiplier(COARSE).replace(packing=2)


@pytest.mark.full
def test_the_example_trades_accuracy_for_area_and_energy(data, capsys, devices):
    devices("rtl")
    main = runpy.run_path(str(EXAMPLES / "multipliers.py"))["main"]
    main(data / "tflite" / "resnet8_int8.tflite", data / "onnx" / "cifar10_test_1000.npz")
    rows = [
        line.replace(",", "").replace("%", "").split() for line in capsys.readouterr().out.splitlines()[1:]
    ]
    top, _, luts, energy = np.array([row[1:5] for row in rows], float).T
    assert top[0] == 87.7 and top[2] < top[0] and (np.diff(luts) < 0).all() and (np.diff(energy) < 0).all()
