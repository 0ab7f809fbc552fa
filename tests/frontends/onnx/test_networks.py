"""Seeded layers and small networks against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

import accel
from accel.frontends.onnx import Model
from accel.ir.program import kernels
from tests.support.models import Builder, classifier, fixed, runtime, snr

FLOOR_DB = {16: 60, 8: 28}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def agree(builder, output, x, bits=16, device=None, floor=None):
    model = builder.model(output)
    assert snr(fixed(model, x, bits, device), runtime(model, x)) > (floor or FLOOR_DB[bits])


def geometry(random, *, dilated):
    """Attributes of a window, and the extents of an input that it fits."""
    rank = int(random.integers(1, 4))
    size, dilations = random.integers(1, 5, rank), random.integers(1, 3 if dilated else 2, rank)
    settings = {"kernel_shape": size.tolist(), "strides": random.integers(1, 4, rank).tolist()}
    if random.random() < 0.3:
        settings["auto_pad"] = str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        # onnxruntime pads by a negative amount where the stride is longer than the window.
        settings["strides"] = np.minimum(settings["strides"], size).tolist()
    else:
        settings |= {"pads": random.integers(0, np.tile(size, 2)).tolist(), "dilations": dilations.tolist()}
    return settings, ((size - 1) * dilations + random.integers(2, 8, rank)).tolist()


@pytest.mark.parametrize("seed", range(60))
def test_random_convolutions(seed):
    random, b = np.random.default_rng(seed), Builder()
    settings, extents = geometry(random, dilated=True)
    groups, depth, filters = random.integers(1, 5, 3).tolist()
    x = normal(3, groups * depth, *extents)
    if seed % 3:
        kind, shape = "Conv", (groups * filters, depth)
    else:
        kind, shape = "ConvTranspose", (groups * depth, filters)
        settings["output_padding"] = random.integers(0, settings["strides"]).tolist()
        settings["output_padding"] = (
            [0] * len(extents) if "auto_pad" in settings else settings["output_padding"]
        )
        x = np.pad(x, [(0, 0)] * 2 + [(0, 4)] * len(extents), "wrap")
    weights, bias = normal(*shape, *settings["kernel_shape"], seed=1), normal(groups * filters)
    y = getattr(b, kind)(b.input(["n", *x.shape[1:]]), weights, bias, group=groups, **settings)
    agree(b, y, x, bits=(16, 8)[seed % 2])


@pytest.mark.parametrize("seed", range(60))
def test_random_pooling(seed):
    random, b = np.random.default_rng(seed), Builder()
    kind, counted = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})][
        seed % 3
    ]
    settings, extents = geometry(random, dilated=True)
    # With all three of these, onnxruntime and the standard's own tests disagree.
    if "pads" in settings and not (counted and max(settings["dilations"]) > 1):
        settings["ceil_mode"] = seed % 2
    x = normal(2, 3, *extents) - 2
    agree(b, getattr(b, kind)(b.input(x.shape), **settings, **counted), x)


@pytest.mark.parametrize("seed", range(60))
def test_random_resizing(seed):
    random, b = np.random.default_rng(seed), Builder()
    x = normal(1, 2, *random.integers(2, 9, 2))
    kinds = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    settings = {
        "mode": ("nearest", "nearest", "linear")[seed % 3],
        "coordinate_transformation_mode": str(random.choice(kinds)),
        "nearest_mode": str(random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])),
    }
    scales, sizes = [1.0, 1.0, *random.choice([0.5, 1, 1.5, 2, 3], 2)], [1, 2, *random.integers(2, 17, 2)]
    agree(b, b.Resize(b.input(x.shape), "", *([scales] if seed % 2 else ["", sizes]), **settings), x)


def test_a_dilated_convolution_is_dilated(device):
    b, x = Builder(), normal(1, 2, 11, 12)
    agree(b, b.Conv(b.input(x.shape), normal(3, 2, 3, 3), dilations=[2, 3]), x, device=device)


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_pooling_with_a_stride_longer_than_its_window(device, kind):
    b, x = Builder(), normal(1, 2, 11, 13)
    agree(b, getattr(b, kind)(b.input(x.shape), kernel_shape=[2, 2], strides=[3, 5]), x, device=device)


def test_the_average_of_a_whole_image_does_not_overflow(device):
    b, x = Builder(), np.full((1, 2, 400, 360), 32767, np.int16)
    x[:, 1] = -32768
    y = b.GlobalAveragePool(b.Cast(b.input(x.shape, dtype=np.int16), to=TensorProto.FLOAT))
    assert fixed(b.model(y), x, device=device).ravel() == pytest.approx([32767, -32768], abs=2)


@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [0, 0, 2, 1], [2, 1, 0, 0]])
def test_padding_goes_on_the_sides_that_it_names(device, pads):
    b, x = Builder(), normal(1, 2, 7, 8) - 3
    agree(b, b.MaxPool(b.input(x.shape), kernel_shape=[3, 3], strides=[2, 2], pads=pads), x, device=device)


def test_the_first_input_of_a_new_session_is_not_dropped(device):
    x = normal(3, 3, 9, 8)
    model = classifier()[0].model("y")
    result, expected = fixed(model, x, device=device), runtime(model, x)
    assert min(snr(*rows) for rows in zip(result, expected)) > FLOOR_DB[16]
    assert np.array_equal(result, fixed(model, x))


def test_255_output_channels(device):
    b, x = Builder(), normal(1, 5, 3, 3)
    agree(b, b.Conv(b.input(x.shape), normal(255, 5, 1, 1), normal(255)), x, device=device)


@pytest.mark.parametrize("bits", [16, 8])
def test_each_layer_is_one_narrow_kernel(bits):
    x = normal(20, 3, 9, 8)
    builder, y = classifier()
    agree(builder, y, x, bits)
    steps = accel.import_onnx(Model(builder.model(y)), x, bits=bits).program.steps
    assert [kernel.name for kernel in steps] == ["x", "stem", "depthwise", "pointwise", "pool", "head"]
    assert {view.buffer.dtype.itemsize for kernel in steps[:-1] for view in kernel.writes} == {bits // 8}


def test_a_channels_last_model_keeps_its_tensors_channels_first():
    b, x = Builder(), normal(2, 6, 7, 3)
    y = b.input(["n", 6, 7, 3])
    for layer in range(3):
        z = b.Conv(b.Transpose(y, perm=[0, 3, 1, 2]), normal(3, 3, 1, 1, seed=layer), name=f"conv{layer}")
        y = b.Relu(b.Add(b.Add(b.Transpose(z, perm=[0, 2, 3, 1]), normal(3)), y))
    agree(b, y, x)
    steps = accel.import_onnx(Model(b.model(y)), x).program.steps
    assert [kernel.shape for kernel in steps[:2]] == [(3, 6, 7)] * 2
    assert len(steps) == 3


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("groups", [1, 8])
def test_channels_of_very_different_sizes_all_count(bits, groups):
    b, x, sizes = Builder(), normal(30, 3, 8, 8), np.logspace(-3, 2, 8)
    y = b.Relu(b.Conv(b.input(["n", 3, 8, 8]), normal(8, 3, 3, 3) * sizes.reshape(8, 1, 1, 1)))
    undoing = normal(8, 8 // groups, 2, 2, seed=1) / sizes.reshape(groups, -1, 1, 1)
    y = b.Conv(b.MaxPool(y, kernel_shape=[2, 2]), undoing, group=groups)
    agree(b, y, x, bits, floor={16: 45, 8: 28}[bits])


def test_coordinates_leave_precision_to_the_probabilities_beside_them():
    b, x = Builder(), normal(1, 6, 50)
    boxes, scores = b.Split(b.Sigmoid(b.input(x.shape)), [4, 2], axis=1, outputs=2)
    model = b.model(b.Concat(b.Mul(boxes, 640.0), scores, axis=1))
    assert snr(fixed(model, x)[:, 4:], runtime(model, x)[:, 4:]) > 60


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantised_model_is_followed_step_for_step(bits, dtype):
    random, b, x = np.random.default_rng(0), Builder(), normal(4, 3, 8, 8)

    def rounded(value, scale, zero):
        zero = dtype(zero + 128 * (dtype is np.uint8))
        return b.DequantizeLinear(b.QuantizeLinear(value, scale, zero), scale, zero)

    def weights(*shape):
        integers = random.integers(-100, 101, shape).astype(np.int8)
        return b.DequantizeLinear(integers, random.uniform(0.001, 0.004, shape[0]), axis=0)

    first = rounded(b.input(["n", 3, 8, 8]), 0.031, 5)
    y = rounded(b.Conv(first, weights(3, 3, 3, 3), pads=[1] * 4), 0.023, -17)
    y = rounded(b.Relu(b.Add(y, first)), 0.019, -128)
    y = rounded(
        b.Conv(rounded(b.MaxPool(y, kernel_shape=[2, 2]), 0.019, -128), weights(4, 3, 1, 1)), 0.011, 3
    )
    steps = np.round((fixed(b.model(y), x, bits) - runtime(b.model(y), x)) / 0.011)
    assert np.abs(steps).max() <= 2
    assert np.mean(steps == 0) > 0.97


def test_a_dead_quantised_filter_keeps_its_bias():
    b, x = Builder(), normal(4, 2, 5, 5)
    weights = b.DequantizeLinear((normal(3, 2, 3, 3) * 40).astype(np.int8), [0.01, 1e-9, 3e-6], axis=0)
    agree(b, b.Conv(b.input(["n", 2, 5, 5]), weights, [0.5, 2.0, -3.0]), x)


def test_shape_arithmetic_is_folded():
    b, x = Builder(opset=11), normal(5, 2, 3, 4)
    y = b.Relu(b.input(["n", 2, "height", 4]))
    rows = b.Unsqueeze(b.Gather(b.Shape(y), 0), axes=[0])
    y = b.Reshape(y, b.Concat(rows, [-1], axis=0))
    agree(b, b.Softmax(b.Add(y, b.ConstantOfShape(b.Shape(y)))), x)


@pytest.mark.parametrize("kind", ["Softmax", "ReduceMean"])
def test_a_model_that_mixes_its_samples_sees_them_together(kind):
    b, x = Builder(opset=13), normal(6, 4)
    agree(b, getattr(b, kind)(b.input(["n", 4]), **({"axis": 0} if kind == "Softmax" else {"axes": [0]})), x)


def test_a_function_written_as_several_nodes():
    b, x = Builder(), normal(3, 50)
    y = b.input(["n", 50])
    agree(b, b.Where(b.Greater(y, 9.0), y, b.Log(b.Add(b.Pow(2.0, y), 1.0))), x)


def test_every_kernel_is_named_after_a_node():
    builder, scores = classifier()
    target = accel.import_onnx(Model(builder.model(builder.Softmax(scores, name="chances"))))
    names = {kernel.name for kernel, _ in kernels(target.program.steps)}
    assert {"stem", "head", "chances"} <= names <= {"x", *(node.name for node in builder.nodes)}


def test_old_opsets():
    b, x = Builder(opset=7), normal(2, 3, 4, 5)
    y = b.Upsample(
        b.Pad(b.input(x.shape), pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.3), scales=[1.0, 1.0, 2.0, 3.0]
    )
    y = b.Clip(b.Slice(y, starts=[1], ends=[-1], axes=[3]), min=-1.0, max=1.5)
    agree(b, b.Softmax(b.Dropout(b.ReduceMean(y, axes=[3], keepdims=0), ratio=0.5)), x, floor=50)

    b = Builder(opset=6)
    y = b.PRelu(b.Add(b.input(x.shape), [1.0, 2.0, 3.0], broadcast=1, axis=1), [0.1, 0.2, 0.3])
    shifted = x + np.reshape([1, 2, 3], (3, 1, 1))
    assert (
        snr(fixed(b.model(y), x), np.maximum(shifted, shifted * np.reshape([0.1, 0.2, 0.3], (3, 1, 1)))) > 60
    )


@pytest.mark.parametrize(
    "kind", ["Gelu", "Mish", "HardSwish", "Elu", "Softplus", "Softsign", "Sigmoid", "Tanh"]
)
def test_activations_stay_accurate_near_zero_over_a_wide_range(kind):
    b, x = Builder(opset=20), np.append(np.arange(-4, 4, 1 / 64), [-60, 60]).astype(np.float32)[None]
    model = b.model(getattr(b, kind)(b.input(x.shape)))
    assert np.abs(fixed(model, x) - runtime(model, x)).max() < 0.005
