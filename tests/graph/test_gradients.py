"""`accel.grad`, against differences of the loss itself and against PyTorch."""

import numpy as np
import pytest

import accel
from accel import layers
from accel.ir.primitives import AND
from tests.support.checks import assert_identical
from tests.support.gradients import NAMES, built, decibels, gradient_graph, is_at_a_kink

FLOOR_DB = 40
HELD_OUT_SEEDS = [pytest.param(seed, marks=pytest.mark.full) for seed in range(100, 105)]


def in_fixed_point(graph, sample):
    with accel.open_device("numpy").load(graph.compile(sample)) as session:
        return session(sample)


def test_a_gradient_predicts_how_the_loss_changes():
    random = np.random.default_rng(0)
    for name in NAMES:
        graph, sample = gradient_graph(name, 0)
        if any(tensor.op.label == "stop_gradient" for tensor in graph.all_tensors):
            continue
        moves = {leaf: random.normal(size=values.shape) * 1e-7 for leaf, values in sample.items()}
        after, before = (
            graph.evaluate({leaf: sample[leaf] + side * move for leaf, move in moves.items()})["loss"]
            for side in (1, -1)
        )
        found = graph.evaluate(sample)
        predicted = sum((found[f"by {leaf}"] * move).sum() for leaf, move in moves.items())
        assert predicted == pytest.approx((after - before) / 2, rel=1e-3), name


@pytest.mark.parametrize("seed", HELD_OUT_SEEDS)
@pytest.mark.parametrize("name", NAMES)
def test_fixed_point_gradients_match_pytorch(name, seed):
    torch = pytest.importorskip("torch", reason="PyTorch is optional")
    loss, build = built(name, seed, torch)
    loss.backward()
    graph, sample = gradient_graph(name, seed)
    found = in_fixed_point(graph, sample)
    for leaf, tensor in build.leaves.items():
        if tensor.grad is not None and tensor.grad.abs().max() > 1e-9:
            snr = decibels(found[f"by {leaf}"], tensor.grad.numpy())
            if snr < FLOOR_DB and is_at_a_kink(graph, sample):
                pytest.skip("the gradient jumps within one rounding of this sample")
            assert snr >= FLOOR_DB
        else:
            assert np.abs(found[f"by {leaf}"]).max() < 0.01


@pytest.mark.parametrize("name", ["convolution", "max_pool", "loop"])
def test_every_backend_gives_the_same_gradients(device, name):
    graph, sample = gradient_graph(name, 0)
    assert_identical(device, graph.compile(sample), [sample])


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES)
def test_every_backend_gives_the_same_gradient_of_every_operation(device, name):
    graph, sample = gradient_graph(name, 100)
    assert_identical(device, graph.compile(sample), [sample])


@pytest.mark.parametrize("shrink", [1.0, 2.0**-8, 2.0**-14])
def test_the_scale_follows_a_gradient_that_shrinks_after_calibration(shrink):
    random = np.random.default_rng(1)
    x, first, second = (accel.input(name, (8, 8)) for name in ("x", "first", "second"))
    slope = accel.input("slope", (8, 8), accel.Format(32, 28))
    loss = (accel.tanh(x @ first * 0.25) @ second * slope).sum()
    graph = accel.Graph({"by first": accel.grad(loss, [first])[0]})
    sample = {name: random.normal(size=(8, 8)) for name in graph.inputs}
    program, sample["slope"] = graph.compile(sample), sample["slope"] * shrink
    with accel.open_device("numpy").load(program) as session:
        session.saturate = True
        assert decibels(session(sample)["by first"], graph.evaluate(sample)["by first"]) > 55


def test_a_tied_maximum_gives_its_gradient_to_the_first_element():
    x = accel.input("x", (2, 4))
    (slope,) = accel.grad(layers.max_pool(x, (2, 2)).sum(), [x])
    found = accel.Graph({"slope": slope}).evaluate({"x": [[0, 0, 1, 2], [0, 0, 2, 1]]})["slope"]
    assert found.tolist() == [[1, 0, 0, 1], [0, 0, 0, 0]]


def test_gradients_by_inner_tensors_and_of_gradients():
    x, unused = accel.input("x", 3), accel.input("unused", 2)
    inner = x * x
    by_inner, by_x, by_unused = accel.grad((inner * x).sum(), [inner, x, unused])
    graph = accel.Graph({"inner": by_inner, "second": accel.grad(by_x.sum(), [x])[0], "none": by_unused})
    found = {name: values.tolist() for name, values in graph.evaluate({"x": [1, 2, 3]}).items()}
    assert found == {"inner": [1, 2, 3], "second": [6, 12, 18], "none": [0, 0]}


def test_what_cannot_be_differentiated_is_named():
    x = accel.input("x", 3)
    with pytest.raises(accel.GraphError, match="take its sum or mean"):
        accel.grad(x, [x])
    with pytest.raises(accel.GraphError, match="is a constant"):
        accel.grad(x.sum(), [accel.constant([1.0])])
    with pytest.raises(accel.GraphError, match="has no gradient"):
        accel.grad(accel.apply(AND, x, 3).sum(), [x])
