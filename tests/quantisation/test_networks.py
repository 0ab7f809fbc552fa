"""Networks whose values are far apart, against onnxruntime and scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import accel
from accel import layers
from accel.frontends.onnx import Model
from accel.quantisation import weights
from accel.quantisation.compiling import quantise
from accel.quantisation.search import MARGIN_DB
from tests.support.models import Builder, fixed, runtime, snr


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("bits", [16, 8])
def test_a_scaler_and_a_logistic_regression(bits):
    x, y = load_breast_cancer(return_X_y=True)
    scaler = StandardScaler().fit(x)
    fit, b = LogisticRegression().fit(scaler.transform(x), y), Builder()
    scaled = b.Div(b.Sub(b.input(["n", 30]), scaler.mean_), scaler.scale_)
    found = fixed(b.model(b.Sigmoid(b.Gemm(scaled, fit.coef_, fit.intercept_, transB=1))), x, bits)[:, 0]
    assert np.mean((found > 0.5) == fit.predict(scaler.transform(x))) >= {16: 1, 8: 0.99}[bits]


def test_the_logarithm_of_powers_40_db_apart():
    b, x = Builder(), normal(20, 1, 128) * np.logspace(-2, 0, 20, dtype=np.float32).reshape(-1, 1, 1)
    waves = b.Conv(b.input(["n", 1, 128]), normal(8, 1, 32, seed=1), strides=[16])
    model = b.model(b.Log(b.Conv(b.Mul(waves, waves), np.ones((1, 8, 1)))))
    assert np.abs(fixed(model, x) - runtime(model, x)).max() < 0.05


@pytest.mark.parametrize("centred", [True, False])
def test_a_normalisation_that_is_spelled_out(centred):
    b, x = Builder(opset=13), normal(4, 8, 96)
    x[:, 0, 7] = 250
    y = b.input(["n", 8, 96])
    y = b.Sub(y, b.ReduceMean(y, axes=[-1])) if centred else y
    root = b.Sqrt(b.Add(b.ReduceMean(b.Pow(y, 2.0), axes=[-1]), 1e-12))
    model = b.model(b.Div(y, root) if centred else b.Mul(y, b.Reciprocal(root)))
    design = accel.import_onnx(Model(model), x).precision.design
    assert "normalise" in [tensor.op.label for tensor in design.structure.tensors]
    assert np.abs(fixed(model, x) - runtime(model, x)).max() < 0.03


def test_outlier_channels_keep_eight_bits():
    b, x, sizes = Builder(), normal(80, 8, 8, 8), np.where(np.arange(24) < 2, 300.0, 1.0).reshape(-1, 1, 1, 1)
    y = b.HardSwish(b.Conv(b.input(["n", 8, 8, 8]), normal(24, 8, 1, 1, seed=1) / 2 * sizes))
    y = b.HardSwish(b.Conv(y, normal(24, 1, 3, 3, seed=2) / 2 / sizes, group=24, pads=[1] * 4))
    model = b.model(b.Conv(y, normal(8, 24, 1, 1, seed=3)))
    target = accel.import_onnx(Model(model), x[:40], bits=8)
    (found,) = accel.run_target(target.on(x[40:]), accel.open_device("numpy")).outputs.values()
    assert snr(found, runtime(model, x[40:])) > 26
    assert target.precision.eight_bit_share >= 0.85


@pytest.mark.parametrize("bits", [None, 16, 8])
def test_a_network_written_by_hand_gets_the_same(bits):
    sizes = np.logspace(-3, 3, 32)
    first, second = (
        normal(32, 8, 3, 3) * sizes.reshape(-1, 1, 1, 1),
        normal(32, 32, 3, 3, seed=1) / sizes[:, None, None],
    )
    hidden = accel.relu(layers.conv(accel.input("x", (8, 16, 16)), first, padding=1)).narrow()
    graph, x = accel.Graph({"y": layers.conv(hidden, second)}), normal(17, 8, 16, 16, seed=2)
    program = graph.compile([{"x": each} for each in x[:16]], bits=bits)
    found = accel.open_device("numpy").load(program)(x=x[16])["y"]
    assert snr(found, graph.evaluate({"x": x[16]})["y"]) > (22 if bits == 8 else 40)


@pytest.mark.parametrize("bits", [16, 8])
def test_one_wild_sample_does_not_ruin_the_rest(data, bits):
    with np.load(data / "onnx" / "kws_test_1000.npz") as arrays:
        x, labels = (arrays["x"][:100].astype(np.float32) - 83) * np.float32(0.5847029), arrays["y"][:100]
    path = data / "onnx" / "dscnn_kws.onnx"
    right = runtime(path, x).argmax(1) == labels
    x[7, 3, 2] = 1e6
    with pytest.warns(accel.InputWarning, match="leaves out sample 7"):
        target = accel.import_onnx(path, x, bits=bits)
    (found,) = accel.run_target(target, accel.open_device("numpy")).outputs.values()
    assert np.delete(found.argmax(1) == labels, 7).sum() >= np.delete(right, 7).sum() - (bits == 8)


def test_a_wild_sample_among_very_many_is_named_by_its_place_in_the_file(data):
    with np.load(data / "onnx" / "kws_test_1000.npz") as arrays:
        x = (arrays["x"].astype(np.float32) - 83) * np.float32(0.5847029)
    x[901, 3, 2] = 1e6
    with pytest.warns(accel.InputWarning, match="leaves out sample 901"):
        accel.import_onnx(data / "onnx" / "dscnn_kws.onnx", x)


def test_an_activation_that_slept_in_calibration_has_room_to_wake():
    x = accel.input("x", 4)
    hidden = np.diag([1.0, 1.1, 1.2, 1.3]) @ x
    graph = accel.Graph({"y": np.eye(4)[::-1] @ (hidden * accel.sigmoid(hidden))})
    asleep = np.random.default_rng(0).uniform(-6, -1, (16, 4))
    session = accel.open_device("numpy").load(graph.compile([{"x": each} for each in asleep], bits=16))
    awake = {"x": np.array([-2.0, 5, -3, -4])}
    assert snr(session(**awake)["y"], graph.evaluate(awake)["y"]) > 40


def test_adaptive_rounding_beats_the_nearest_on_correlated_inputs():
    random = np.random.default_rng(0)
    mixing, exact = random.normal(size=(6, 48)), random.normal(size=(1, 16, 48))
    moments = weights.Moments(accel.einsum("fc,c->f", exact[0], accel.input("x", 48)))
    rows, later = (
        random.normal(size=(2000, 6)) @ mixing + random.normal(size=(2000, 48)) / 10 for _ in range(2)
    )
    moments.add(rows[None])
    errors = []
    for known in (None, moments):
        held = weights.rounded(exact, np.ones((1, 1, 48)), accel.Format(8), known)
        errors.append(np.linalg.norm(later @ (held.integers * held.step - exact)[0].T))
    assert errors[1] < errors[0] / 1.5


def test_a_layer_that_is_all_of_the_work_is_raised_if_it_just_misses_the_aim():
    graph = accel.Graph({"y": accel.input("x", (64, 256), accel.Format(8, 5)) @ normal(256, 64)})
    samples = [{"x": each} for each in normal(4, 64, 256, seed=1)]
    in_bytes = quantise(graph, samples, 8)
    assert in_bytes.eight_bit_share == 1
    floor = in_bytes.snr_db - MARGIN_DB + 1
    assert quantise(graph, samples, 8, floor).snr_db >= floor + MARGIN_DB
