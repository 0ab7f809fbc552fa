"""Cutting a model at named tensors."""

import numpy as np
import pytest

import accel
from tests.support.models import Builder

X = np.random.default_rng(0).normal(size=(6, 4))


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """What follows `doubled` cannot be imported, and is all that reads the second input."""
    monkeypatch.chdir(tmp_path)
    b = Builder()
    doubled = b.Mul(b.Relu(b.input(["batch", 4]), output="/body/Relu:0"), 2.0, output="doubled")
    b.save("m.onnx", b.NoSuchOperator(doubled, b.input([1], "threshold")))
    np.save("x.npy", X)


@pytest.mark.parametrize("option", ["/body/Relu:0,doubled", "/body/Relu:0 --outputs doubled"])
def test_what_follows_the_cut_does_not_matter(command, option):
    assert "NoSuchOperator" in command("import m.onnx --calibrate x.npy -o m.accel", 2)["error"]
    command(f"import m.onnx --calibrate x.npy --outputs {option} -o m.accel")
    stored = command("run m.accel --input x.npy -o y.npz --backend numpy")
    np.testing.assert_allclose(np.load("y.npz")["doubled"], 2 * np.maximum(X, 0), atol=1e-3)
    direct = command("run m.onnx:outputs=/body/Relu:0,doubled,bits=16 --input x.npy --backend numpy")
    assert list(direct["outputs"]) == ["/body/Relu:0", "doubled"] and direct["digest"] == stored["digest"]


def test_one_name_needs_no_list():
    assert list(accel.import_onnx("m.onnx", X, outputs="doubled").program.named("output")) == ["doubled"]


@pytest.mark.parametrize(("wrong", "nearest"), [("dubled", "doubled"), ("Relu", "/body/Relu:0")])
def test_a_wrong_name_gets_the_nearest(wrong, nearest):
    with pytest.raises(accel.InputError, match=f"has no tensor '{wrong}'; the nearest are '{nearest}'"):
        accel.import_onnx("m.onnx", X, outputs=["doubled", wrong])


def test_no_names_are_refused():
    with pytest.raises(accel.InputError, match="at least one tensor"):
        accel.load_target("m.onnx:outputs=")
