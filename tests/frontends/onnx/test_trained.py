"""Trained networks on their test sets."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import accel
from tests.support.models import runtime, snr

MODELS = {
    "mnist-8": ("mnist_test_10000", lambda x: (x[:, None] / 255).astype(np.float32)),
    "resnet8_cifar10": ("cifar10_test_1000", lambda x: x.astype(np.float32)),
    "resnet8_cifar10_int8": ("cifar10_test_1000", lambda x: (x.astype(np.int16) - 128).astype(np.int8)),
    "dscnn_kws": ("kws_test_1000", lambda x: (x.astype(np.float32) - 83) * np.float32(0.5847029)),
    "dscnn_kws_int8": ("kws_test_1000", lambda x: x),
}


def load(data, name):
    test_set, prepare = MODELS[name]
    with np.load(data / "onnx" / f"{test_set}.npz") as arrays:
        return data / "onnx" / f"{name}.onnx", prepare(arrays["x"]), arrays["y"]


@pytest.mark.parametrize("name", MODELS)
def test_top_1_is_close_to_onnxruntime(data, name):
    path, x, labels = load(data, name)
    theirs = np.mean(runtime(path, x).argmax(1) == labels)
    for bits, points in ((16, 0.3), (8, 1.5)):
        target = accel.import_onnx(path, x[:100], bits=bits)
        (scores,) = accel.run_target(target.on(x), accel.open_device("numpy")).outputs.values()
        ours = np.mean(scores.argmax(1) == labels)
        print(f"{name}: {ours:.2%} at {bits} bits, against {theirs:.2%}")
        assert abs(ours - theirs) * 100 <= points + 1e-9


@pytest.mark.full
@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("backend", "count"), [("cpu", 1000), ("rtl", 3)])
def test_backends_agree(data, devices, name, bits, backend, count):
    path, x, _ = load(data, name)
    target = accel.import_onnx(path, x[:100], bits=bits).on(x[:count])
    expected, result = (accel.run_target(target, devices(each, "de2i150")) for each in ("numpy", backend))
    assert (result.digest, result.saturated) == (expected.digest, expected.saturated)


@pytest.mark.full
def test_resnet18(devices, tmp_path):
    pytest.importorskip("huggingface_hub")
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "resnet18.py"))["write"](tmp_path)
    photographs = np.load(tmp_path / "photographs.npy")
    target = accel.import_onnx(tmp_path / "resnet18.onnx", tmp_path / "calibration.npy")
    logits = accel.run_target(target.on(photographs), devices("numpy")).outputs["logits"]
    ratios = [snr(*pair) for pair in zip(logits, runtime(tmp_path / "resnet18.onnx", photographs))]
    print(f"logits are {min(ratios):.1f} to {max(ratios):.1f} dB above their error")
    assert min(ratios) > 40
    for backend in ("cpu", "rtl"):
        result = accel.run_target(target.on(photographs[:1]), devices(backend, "de2i150"))
        assert np.array_equal(result.outputs["logits"], logits[:1])
