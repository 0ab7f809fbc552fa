import subprocess
import sys

import numpy as np
import pytest

import accel
from accel import layers, learn
from accel.host.learning.data import Batches
from accel.learning.step import TrainingStep
from tests.support.gradients import decibels

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.normal(size=(96, 1, 6, 6))
BRIGHTER_HALF = PICTURES[:, 0, :3].sum((1, 2)) > PICTURES[:, 0, 3:].sum((1, 2))
TOKENS = RANDOM.integers(0, 5, (96, 4))


def cnn(x, scope):
    x = accel.relu(scope.batch_norm(scope.conv(x, 4, 3, padding=1, bias=False)))
    x = accel.relu(scope.conv(x, 4, 3, padding=1, stride=2) + scope.conv(x, 4, 1, stride=2))
    return scope.dense(scope.dropout(x.reshape(len(x), -1), 0.1), 2)


def transformer(tokens, scope):
    x = scope.embedding(tokens, 5, 8) + scope.parameter("places", np.zeros((4, 8)))
    x = x + scope.attention(scope.layer_norm(x), 2, causal=True)
    return scope.dense(x, 5)


def tiny(x, scope):
    x = layers.max_pool(accel.relu(scope.conv(x, 2, 3)), (2, 2))
    return scope.dense(scope.dropout(x.reshape(len(x), -1), 0.1), 2)


@pytest.mark.parametrize(
    ("network", "x", "y"), [(cnn, PICTURES, BRIGHTER_HALF), (transformer, TOKENS, np.roll(TOKENS, 1, 1))]
)
def test_training_follows_float64(network, x, y):
    optimiser, batches = learn.SGD(0.05), Batches.of(x, y, 16, 0)
    trained = learn.fit(
        network, x, y, optimiser=optimiser, epochs=2, batch=16, schedule="constant", backend="numpy"
    )
    graph, states, losses = (
        TrainingStep(network, *batches.inputs, learn.cross_entropy, optimiser).graph,
        {},
        [],
    )
    for step in range(12):
        states = graph.evaluate(states | batches[step] | {"share": 1})
        losses.append(states["loss"].item())
    assert trained.losses == pytest.approx(losses, abs=0.01)
    for name, values in trained.parameters.items():
        first = graph.states[name].op.initial
        assert name.endswith("key.bias") or decibels(values - first, states[name] - first) > 20, name


def test_a_network_learns_and_its_saved_program_predicts(tmp_path):
    trained = learn.fit(cnn, PICTURES, BRIGHTER_HALF, optimiser=learn.Adam(0.02), epochs=20, backend="numpy")
    accel.save_program(tmp_path / "cnn.accel", trained.target())
    target = accel.load_target(str(tmp_path / "cnn.accel")).on(PICTURES)
    scores = accel.run_target(target, accel.open_device("numpy")).outputs["y"]
    assert np.mean(scores.argmax(1) == BRIGHTER_HALF) > 0.95


def growing(**options):
    """A regression whose values grow a thousandfold, so that it is compiled again on the way."""
    x = PICTURES.reshape(96, -1)[:, :3]

    def network(x, scope):
        return scope.dense(scope.dropout(scope.dense(x, 8), 0.01), 1)

    settings = {"loss": learn.squared_error, "optimiser": learn.Adam(0.5), "epochs": 40, "backend": "numpy"}
    return learn.fit(network, x, x @ [300, -200, 100], **settings | options)


def test_formats_follow_values_that_grow():
    losses = growing().losses
    assert losses[-10:].mean() < losses[0] / 200


def test_a_resumed_run_ends_on_the_same_bits(tmp_path):
    def interrupt(stage, done, total, remark):
        if done == 17:
            raise KeyboardInterrupt

    path = tmp_path / "run.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        growing(checkpoint=path, progress=interrupt)
    with pytest.raises(accel.InputError, match="add --resume"):
        growing(checkpoint=path)
    with pytest.raises(accel.InputError, match="the optimiser changed"):
        growing(checkpoint=path, resume=True, optimiser=learn.Adam(0.4))
    steps = []
    resumed = growing(checkpoint=path, resume=True, progress=lambda _, done, *rest: steps.append(done))
    unbroken = growing()
    assert steps[0] == 18 and resumed.digest == unbroken.digest
    assert np.array_equal(resumed.losses, unbroken.losses)


def test_every_backend_learns_the_same_bits(device):
    found, expected = (
        learn.fit(tiny, PICTURES[:8], BRIGHTER_HALF[:8], epochs=1, batch=4, backend=backend)
        for backend in (device, "numpy")
    )
    assert found.digest == expected.digest


def test_a_run_that_diverges_says_so():
    with pytest.raises(accel.InputError, match="diverged"):
        growing(optimiser=learn.SGD(10))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": BRIGHTER_HALF[:5]}, "96 examples, but y has 5"),
        ({"y": BRIGHTER_HALF + 1}, "classes 0 to 1, but y holds 2"),
        ({"y": ["left"] * 96}, "array of numbers"),
        ({"x": PICTURES * np.nan}, "NaN"),
        ({"epochs": 0}, "0 epochs"),
        ({"schedule": "steps"}, "no schedule"),
        ({"start": {"conv9.weight": 1}}, "no parameter 'conv9.weight'"),
        ({"resume": True}, "needs the checkpoint"),
        ({"network": lambda x, scope: x}, "no parameters"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(accel.AccelError, match=message):
        learn.fit(**{"network": tiny, "x": PICTURES, "y": BRIGHTER_HALF, "backend": "numpy"} | changes)


@pytest.mark.full
def test_the_digits_example_learns_mnist(data, tmp_path, pytestconfig):
    example = pytestconfig.rootpath / "examples" / "learning" / "digits.py"
    line = [sys.executable, example, data / "onnx" / "mnist_test_10000.npz"]
    printed = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert float(printed.partition("%")[0]) > 98.5 and (tmp_path / "digits.accel").exists()
