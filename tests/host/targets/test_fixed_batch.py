"""A batch that a model fixes takes any number of samples, if its rows are separate."""

import numpy as np
import pytest

import accel
from accel.frontends.onnx import Model
from tests.support.models import Builder

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(20, 16)), RANDOM.normal(size=(16, 4))


def run(target):
    return accel.run_target(target, accel.open_device("numpy")).outputs["y"]


@pytest.mark.parametrize("calibrated_on", [3, 16, 20])
def test_any_number_of_samples(tmp_path, calibrated_on):
    b = Builder()
    model = Model(b.model(b.MatMul(b.input([8, 16]), WEIGHTS, output="y")))
    accel.save_program(tmp_path / "m.accel", accel.import_onnx(model, X[:calibrated_on]))
    stored = accel.load_target(tmp_path / "m.accel")
    for count in (1, 7, 8, 9, 20):
        assert stored.on(X[:count]).sample_count == count
        np.testing.assert_allclose(run(stored.on(X[:count])), X[:count] @ WEIGHTS, atol=0.01, strict=False)
        assert run(stored.on(X[:count])).shape == (count, 4)
    np.testing.assert_array_equal(run(stored.on(X[0])), run(stored.on(X))[:1])


@pytest.mark.parametrize(
    "mixing",
    [
        lambda b, x: b.Softmax(x, axis=0, output="y"),
        lambda b, x: b.Sub(x, b.ReduceMax(x, [0]), output="y"),
        lambda b, x: b.MatMul(np.eye(8) + np.eye(8, k=1), x, output="y"),
        lambda b, x: b.ReduceSum(x, [0], output="y"),
    ],
)
def test_rows_that_mix_are_not_filled_up(mixing):
    b = Builder()
    model = Model(b.model(mixing(b, b.input([8, 16]))))
    with pytest.raises(accel.InputError, match="give a multiple of 8"):
        accel.import_onnx(model, X)
    with pytest.raises(accel.InputError, match="give a multiple of 8"):
        accel.import_onnx(model, X[:16]).on(X[:5])


def test_several_inputs_need_as_many_samples():
    b = Builder()
    model = Model(b.model(b.Add(b.input([8, 16], "a"), b.input([8, 16], "b"), output="y")))
    target = accel.import_onnx(model, {"a": X, "b": X[::-1]})
    np.testing.assert_allclose(run(target), X + X[::-1], atol=0.01)
    for count in (19, 24, 8, 3):
        with pytest.raises(accel.InputError, match="samples, but another input has"):
            target.on({"a": X, "b": np.resize(X, (count, 16))})
