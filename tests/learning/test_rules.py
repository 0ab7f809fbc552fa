"""Optimisers against their papers' equations in float64, and the random source against statistics."""

import numpy as np
import pytest
from scipy import stats

import accel
from accel import Format, learn
from accel.learning.pooling import pooling_first
from tests.support.checks import assert_identical
from tests.support.gradients import decibels

STEPS = 300


def plain_sgd(weights, gradients, rate=0.05, momentum=0.9, decay=0.01):
    velocity = 0
    for gradient in gradients:
        velocity = momentum * velocity + gradient + decay * weights
        weights = weights - rate * velocity
    return weights


def plain_adam(weights, gradients, rate=0.003, betas=(0.9, 0.999), decay=0.01):
    mean = square = 0
    for step, gradient in enumerate(gradients, 1):
        mean = betas[0] * mean + (1 - betas[0]) * gradient
        square = betas[1] * square + (1 - betas[1]) * gradient**2
        direction = mean / (1 - betas[0] ** step) / (np.sqrt(square / (1 - betas[1] ** step)) + 1e-12)
        weights = weights - rate * (direction + decay * weights)
    return weights


def stepping(optimiser, start):
    weights = learn.parameter("weights", start)
    gradient = accel.input("gradient", start.shape, Format(32, 27))
    return accel.Graph(updates=optimiser.updates([weights], [gradient])).compile()


@pytest.mark.parametrize(
    ("optimiser", "plain"),
    [
        (learn.SGD(0.05, weight_decay=0.01), plain_sgd),
        (learn.SGD(0.05, 0), lambda *given: plain_sgd(*given, momentum=0, decay=0)),
        (learn.Adam(0.003, weight_decay=0.01), plain_adam),
        (learn.Adam(0.003, (0, 0.9)), lambda *given: plain_adam(*given, betas=(0, 0.9), decay=0)),
        (learn.Adam(0.003, (0.99, 0.9999)), lambda *given: plain_adam(*given, betas=(0.99, 0.9999), decay=0)),
    ],
)
def test_an_optimiser_follows_float64_while_gradients_shrink_a_hundredfold(optimiser, plain):
    random = np.random.default_rng(0)
    start, scales = random.normal(size=(4, 16)), 10.0 ** -np.arange(4)[:, None]
    gradients = (
        (random.normal(size=(STEPS, 4, 16)) + 0.3) * scales * np.geomspace(1, 0.01, STEPS)[:, None, None]
    )
    with accel.open_device("numpy").load(stepping(optimiser, start)) as session:
        for gradient in gradients:
            session(gradient=gradient)
        assert session.saturations == 0
        for found, expected in zip(session.read("weights") - start, plain(start, gradients) - start):
            assert decibels(found, expected) > 40


def test_adam_leaves_alone_what_has_no_gradient():
    with accel.open_device("numpy").load(stepping(learn.Adam(), np.ones(3))) as session:
        session.write("gradient", [0, 1, -1e-4])
        session.run(10)
        assert session.read("weights") == pytest.approx([1, 0.99, 1.01], abs=2e-5)


def test_every_backend_takes_the_same_adam_steps_with_the_same_noise(device):
    weights, step = learn.parameter("weights", np.ones((4, 8))), accel.state("step", 40_000, Format(32))
    noise = learn.uniform((4, 8), step)
    graph = accel.Graph({"noise": noise}, learn.Adam().updates([weights], [noise - 0.5]) | {step: step + 1})
    assert_identical(device, graph.compile(), [{}] * 2)


@pytest.fixture(scope="module")
def draws():
    """(counter, seed, element). There are more elements, and higher counters, than one word holds."""
    counter = accel.input("counter", (), Format(32))
    graph = accel.Graph({str(seed): learn.uniform((70_000,), counter, seed) for seed in range(2)})
    with accel.open_device("numpy").load(graph.compile()) as session:
        found = [session(counter=count) for count in (0, 1, 2, 1 << 15)]
    assert np.array_equal(found[3]["1"], graph.evaluate({"counter": 1 << 15})["1"])
    return np.array([list(each.values()) for each in found])


def test_draws_are_uniform_and_independent(draws):
    rows = draws.reshape(-1, draws.shape[-1])
    lagged = [np.roll(rows[0], lag) for lag in (1, 2, 28, 256, 1 << 15)]
    for other in [*rows[1:], *lagged]:
        counts = np.histogram2d(rows[0], other, 16, [(0, 1), (0, 1)])[0]
        assert stats.chisquare(counts.ravel()).pvalue > 1e-4


def test_dropout_and_stochastic_rounding_keep_the_mean():
    x, noise = accel.input("x", 50_000, Format(16, 12)), learn.uniform((50_000,), 3)
    rounded = learn.round_stochastically(x, Format(8), noise)
    (slope,) = accel.grad(rounded.sum(), [x])
    graph = accel.Graph({"dropped": learn.dropout(x, 0.2, noise), "rounded": rounded, "slope": slope})
    with accel.open_device("numpy").load(graph.compile()) as session:
        found = session(x=np.full(50_000, -1.25))
    assert np.mean(found["dropped"] == 0) == pytest.approx(0.2, abs=0.01)
    assert set(found["rounded"]) == {-2, -1} and set(found["slope"]) == {1}
    assert [found["dropped"].mean(), found["rounded"].mean()] == pytest.approx([-1.25] * 2, abs=0.01)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: learn.Adam(-1),
        lambda: learn.Adam(betas=(0.9, 1)),
        lambda: learn.SGD(float("nan")),
        lambda: learn.parameter("weights", [np.inf]),
        lambda: learn.SGD().updates([accel.input("x", 1)], [accel.input("y", 1)]),
        lambda: learn.squared_error(accel.input("x", (4, 2)), accel.input("y", 4)),
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(accel.AccelError):
        mistake()


@pytest.mark.parametrize("border", [-np.inf, -5.0])
def test_pooling_before_a_relu_changes_neither_values_nor_gradients(border):
    x = accel.input("x", (3, 5, 5))
    written = accel.windows(accel.pad(accel.relu(x), [(2, 2)] * 2, value=border), (3, 3), stride=2).max(
        (-2, -1)
    )
    outputs = {}
    for name, y in {"written": written, "moved": pooling_first(written)}.items():
        outputs |= {name: y, f"by {name}": accel.grad((y * y).sum(), [x])[0]}
    found = accel.Graph(outputs).evaluate({"x": np.random.default_rng(0).normal(-1, 1, x.shape)})
    assert (outputs["moved"] is written) == np.isfinite(border)
    assert np.array_equal(found["moved"], found["written"])
    assert np.array_equal(found["by moved"], found["by written"])
