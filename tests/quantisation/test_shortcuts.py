"""The forms that activations and attention take at 8 bits, against float64 on samples that chose nothing."""

import numpy as np
import pytest

import accel
from accel import layers
from accel.compiler.lanes.passes import Matcher
from accel.engine.extensions import ALU
from accel.ir.program import kernels
from accel.layers import activations
from accel.quantisation import shortcuts
from accel.quantisation.compiling import quantise
from accel.quantisation.structure import Structure
from tests.support.attention import attention
from tests.support.models import snr

SOFT_RECTIFIERS = {
    "quick gelu": lambda x: activations.swish(x, 1.702),
    "gelu": activations.gelu,
    "gelu by tanh": lambda x: activations.gelu(x, by_tanh=True),
    "twice gelu, from erf": lambda x: x * (activations.erf(x * 0.5**0.5) + 1),
}
OTHERS = {
    "silu, whose dent is too wide for one table": activations.swish,
    "hard swish, which needs no table": activations.hard_swish,
    "a slope for each channel": lambda x: x * accel.sigmoid(x * np.array([1.0, 2, 3])),
    "a gate that never opens fully": lambda x: x * accel.tanh(x),
    "a root": lambda x: x * accel.sqrt(x),
}


def rectifier_of(function):
    biased = accel.input("x", 3) + np.array([1.0, -2, 3])
    result = function(biased)
    return biased, shortcuts.SoftRectifier.of(result, Structure(accel.Graph({"y": result})))


@pytest.mark.parametrize("function", SOFT_RECTIFIERS.values(), ids=SOFT_RECTIFIERS)
def test_a_soft_rectifier_is_a_rectifier_and_a_table(devices, function):
    biased, rectifier = rectifier_of(function)
    assert rectifier.argument is biased
    x, points = accel.input("x", 4001, accel.Format(24, 17)), np.linspace(-40, 40, 4001)
    found = devices("numpy").load(accel.Graph({"y": rectifier.applied(x)}).compile())(x=points)["y"]
    expected = accel.Graph({"y": function(x)}).evaluate({"x": points})["y"]
    assert np.abs(found - expected / rectifier.slope).max() < shortcuts.CURVE_ERROR


@pytest.mark.parametrize("function", OTHERS.values(), ids=OTHERS)
def test_other_activations_stay_as_they_are(function):
    assert rectifier_of(function)[1] is None


def test_gelu_takes_the_lanes_four_passes():
    random = np.random.default_rng(0)
    hidden = activations.gelu(accel.input("x", (64, 32)) @ random.normal(size=(32, 32)) / 5 + 0.1)
    graph = accel.Graph({"y": hidden @ random.normal(size=(32, 8))})
    layer = next(x for x in graph.compile({"x": random.normal(size=(64, 32))}, bits=8).steps if x.macs)
    matcher = Matcher(layer.values, ALU, array=True)
    matcher.compute(*layer.values)
    assert len(matcher.passes) == 4


def held_out(graph, device, **options):
    """The compiled graph, and its dB on a further sample."""
    random = np.random.default_rng(1)
    *samples, last = ({"x": random.normal(size=graph.inputs["x"].shape)} for _ in range(9))
    result = quantise(graph, samples, 8, **options)
    return result, snr(device.load(result.program)(**last)["y"], graph.evaluate(last)["y"])


@pytest.mark.parametrize("size", [1, 1e-3])
def test_the_search_leaves_a_table_that_is_too_coarse(devices, size):
    """Near 0 the table's first segment is 2% off, which is far under 8 bits only beside larger values."""
    random, sizes = np.random.default_rng(0), np.where(np.arange(32) % 2, size, 1)
    hidden = accel.input("x", (64, 32)) @ (random.normal(size=(32, 32)) / 5 * sizes)
    graph = accel.Graph({"y": activations.gelu(hidden) @ (random.normal(size=(32, 8)) / sizes[:, None])})
    result, decibels = held_out(graph, devices("numpy"), min_snr=28)
    assert (result.design.levels == {}) == (size == 1)
    assert decibels > 30


@pytest.mark.parametrize("masked", [False, True])
def test_attention_has_only_bytes_and_no_pass_for_its_parts(device, masked):
    result, decibels = held_out(attention(tokens=48, masked=masked), device)
    assert result.eight_bit_share == 1
    assert decibels > 28
    assert not any(kernel.shape[-1] == 16 and not kernel.macs for kernel, _ in kernels(result.program.steps))


def test_attention_reaches_a_higher_floor_by_leaving_its_bytes(devices):
    result, decibels = held_out(attention(tokens=48), devices("numpy"), min_snr=45)
    assert result.eight_bit_share < 0.5
    assert decibels > 45


@pytest.mark.parametrize(
    ("product", "is_mean"),
    [
        (lambda p, v: p @ v, True),
        (lambda p, v: v.T @ p.T, True),
        (lambda p, v: p[::2, ::-1] @ v, True),
        (lambda p, v: p.T @ v, False),
        (lambda p, v: p[:, :4] @ v[:4], False),
        (lambda p, v: p.reshape(-1)[3:33].reshape(5, 6) @ v, False),
    ],
)
def test_only_sums_over_whole_rows_of_a_softmax_are_means(product, is_mean):
    result = product(layers.softmax(accel.input("x", (6, 6))), accel.input("v", (6, 3)))
    (contraction,) = (x for x in accel.Graph({"y": result}).tensors if x.op.label == "contract")
    assert (shortcuts.averaging_operand(contraction) is not None) == is_mean
