"""Quantised ONNX as QONNX's and onnxruntime's tools write it, against those tools' own executors."""

import warnings

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.custom_op.general import bipolar_quant, intquant, trunc
from qonnx.util.cleanup import cleanup_model

import accel
from accel.frontends.onnx import Model
from tests.support.models import Builder, fixed, runtime, snr

DOMAIN = "qonnx.custom_op.general"
QUARTERS = np.arange(-40, 40, dtype=np.float32).reshape(1, -1) / 4
MODELS = ["jet_tagging", "kws_mlp_w3a3", "tfc_2w2a"]


def quantised(kind, *operands, constant=False, **settings):
    """`QUARTERS` through one node, as an input or as a constant."""
    b = Builder()
    x = b.input(QUARTERS.shape)
    result = getattr(b, kind)(
        QUARTERS if constant else x, *map(np.float32, operands), domain=DOMAIN, **settings
    )
    return fixed(b.model(b.Add(result, b.Mul(x, 0.0)) if constant else result), QUARTERS)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "half_down"])
@pytest.mark.parametrize(
    ("bits", "signed", "narrow", "zero"), [(4, 1, 0, 0), (3, 1, 1, 1), (3, 0, 1, 2), (1, 1, 0, 0)]
)
def test_quant(bits, signed, narrow, zero, mode, constant):
    found = quantised(
        "Quant", 1, zero, bits, constant=constant, signed=signed, narrow=narrow, rounding_mode=mode
    )
    assert np.array_equal(
        found, intquant.int_quant(QUARTERS, 1, zero, np.float32(bits), signed, narrow, mode)
    )


@pytest.mark.parametrize("constant", [False, True])
def test_bipolar_quant(constant):
    assert np.array_equal(
        quantised("BipolarQuant", 0.75, constant=constant), bipolar_quant.binary_quant(QUARTERS, 0.75)
    )


@pytest.mark.parametrize("mode", ["FLOOR", "CEIL", "ROUND"])
def test_trunc(mode):
    first = quantised("Trunc", 0.25, 0, 7, 5, rounding_mode=mode)
    assert np.array_equal(first, trunc.trunc_v1(QUARTERS, 0.25, 0, 7, 5, mode))
    second = quantised("Trunc", 0.25, 2, 7, 1, 4, rounding_mode=mode, narrow=1)
    assert np.array_equal(second, trunc.trunc_v2(QUARTERS, 0.25, 2, 7, 1, 1, 1, np.float32(4), mode))


def samples_for(data, name, count):
    """Digits and speech. The jet tagger takes standardised features."""
    if name == "jet_tagging":
        return np.random.default_rng(0).normal(size=(count, 16)).astype(np.float32)
    is_digits = name == "tfc_2w2a"
    with np.load(data / "onnx" / ("mnist_test_10000.npz" if is_digits else "kws_test_1000.npz")) as arrays:
        x = arrays["x"][:count].astype(np.float32)
    return x[:, None] / 255 if is_digits else (x.transpose(0, 3, 2, 1) - 83) * np.float32(0.5847029)


def imported(data, name, x):
    """Only the jet tagger, whose input is not quantised, needs samples."""
    target = accel.import_onnx(data / "qonnx" / f"{name}.onnx", x if name == "jet_tagging" else None)
    assert not target.guessed
    return target.on(x)


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", MODELS)
def test_published_models_give_the_executors_classes(data, devices, name, count):
    x = samples_for(data, name, count)
    with warnings.catch_warnings(action="ignore"):
        model = cleanup_model(ModelWrapper(str(data / "qonnx" / f"{name}.onnx")))
        expected = np.concatenate([execute_onnx(model, {"global_in": row[None]})["global_out"] for row in x])
    (scores,) = accel.run_target(imported(data, name, x), devices("numpy")).outputs.values()
    assert np.array_equal(scores.argmax(1), expected.argmax(1))
    # Where every activation rounds as in the executor, the scores differ only by their own rounding.
    differing = np.mean(np.abs(scores - expected).max(1) > 0.005)
    print(f"{name}: the scores differ in {differing:.1%} of the samples")
    assert differing <= 0.1


@pytest.mark.parametrize(("name", "most"), [("tfc_2w2a", 1), ("kws_mlp_w3a3", 3), ("jet_tagging", 32)])
def test_narrow_weights_stay_narrow(data, name, most):
    program = imported(data, name, samples_for(data, name, 20)).program
    matrices = [x.data for x in program.buffers if x.data is not None and x.data.size >= 600]
    assert matrices
    assert all(np.abs(values).max() <= most for values in matrices)


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "opencl", "rtl"])
@pytest.mark.parametrize("name", MODELS)
def test_backends_agree(data, devices, name, backend):
    x = samples_for(data, name, 20)
    target = imported(data, name, x).on(x[:2])
    expected, result = (accel.run_target(target, devices(each, "de2i150")) for each in ("numpy", backend))
    assert (result.digest, result.saturated) == (expected.digest, expected.saturated)


def network(path):
    """With each operator that onnxruntime has a quantised form of."""
    b, random = Builder(17), np.random.default_rng(0)

    def weights(*shape):
        return random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    first = b.LeakyRelu(
        b.Conv(b.input([1, 3, 8, 8]), weights(6, 3, 3, 3), weights(6) / 4, pads=[1] * 4), alpha=0.1
    )
    gated = b.Mul(first, b.Sigmoid(b.Conv(first, weights(6, 6, 1, 1))))
    pooled = b.AveragePool(b.Concat(b.Add(first, gated), first, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    features = b.Flatten(b.GlobalAveragePool(b.MaxPool(pooled, kernel_shape=[2, 2])))
    b.Softmax(b.MatMul(b.Gemm(features, weights(9, 12), weights(9), transB=1), weights(9, 5)), output="y")
    model = b.model()
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 5]))
    onnx.save(model, path)
    return random.normal(size=(20, 3, 8, 8)).astype(np.float32)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.rows = iter(x)

    def get_next(self):
        return next(({"x": row[None]} for row in self.rows), None)


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [
        ("QOperator", "QUInt8", False),
        ("QOperator", "QUInt8", True),
        ("QDQ", "QInt16", True),
        ("QDQ", "QUInt16", False),
    ],
)
def test_static_forms_need_no_samples(tmp_path, devices, form, activations, per_channel):
    x, path = network(tmp_path / "float.onnx"), tmp_path / "m.onnx"
    quantization.quantize_static(
        tmp_path / "float.onnx",
        path,
        Reader(x),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        # Without VNNI, onnxruntime's sums of two products of bytes saturate unless the weights have 7 bits.
        reduce_range=form == "QOperator",
    )
    target = accel.import_onnx(path)
    assert not target.guessed
    found = accel.run_target(target.on(x), devices("numpy")).outputs["y"]
    assert snr(found, runtime(path, x)) > (40 if "8" in activations else 55)


def test_dynamic_form(tmp_path, devices):
    x, path = network(tmp_path / "float.onnx"), tmp_path / "m.onnx"
    quantization.quantize_dynamic(tmp_path / "float.onnx", path, weight_type=quantization.QuantType.QUInt8)
    found = accel.run_target(accel.import_onnx(path, x), devices("numpy")).outputs["y"]
    assert snr(found, runtime(path, x)) > 40


def test_a_dynamic_model_takes_any_number_of_samples(devices):
    b, random = Builder(), np.random.default_rng(0)
    whole, scale, zero = b.DynamicQuantizeLinear(b.input(["n", 16]), outputs=3)
    sums = b.MatMulInteger(whole, random.integers(0, 255, (16, 4), np.uint8), zero, np.uint8(120))
    model = b.model(b.Mul(b.Cast(sums, to=onnx.TensorProto.FLOAT), scale))
    x = random.normal(size=(30, 16)).astype(np.float32)
    (found,) = accel.run_target(
        accel.import_onnx(Model(model), x).on(x[:7]), devices("numpy")
    ).outputs.values()
    assert snr(found, np.concatenate([runtime(model, row[None]) for row in x[:7]])) > 45


def test_fused_dynamic_product():
    b, random = Builder(), np.random.default_rng(0)
    # The weights have 7 bits, as in `test_static_forms_need_no_samples`.
    weights, x = random.integers(-64, 64, (16, 4), np.int8), random.normal(size=(9, 16)).astype(np.float32)
    operands = weights, random.uniform(0.01, 0.02, 4), np.zeros(4, np.int8), random.normal(size=4)
    model = b.model(b.DynamicQuantizeMatMul(b.input([1, 16]), *operands, domain="com.microsoft"))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert snr(fixed(model, x), runtime(model, x)) > 45


@pytest.mark.parametrize(("kind", "domain"), [("DequantizeLinear", ""), ("Quant", DOMAIN)])
def test_weights_without_a_scale_are_named(kind, domain):
    b = Builder()
    model = b.model(b.Add(b.input([1, 4]), getattr(b, kind)(np.ones(4, np.int8), domain=domain)))
    model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
    with pytest.raises(accel.InputError, match="missing a required argument: 'scale'"):
        fixed(model, np.ones((1, 4), np.float32))
