"""Each operator against LiteRT's reference kernel, in each kind of number that the kernel has."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import accel
from accel.frontends.tflite.network import OPERATORS
from accel.ir.program import kernels
from tests.support.tflite import Builder, LiteRT, results

TYPES = {"f": np.float32, "b": np.int8, "u": np.uint8, "w": np.int16}
FIXED_SCALES = {"LOGISTIC": (0, 1), "SOFTMAX": (0, 1), "TANH": (-1, 1), "L2_NORMALIZATION": (-1, 1)}
FIXED_SCALES["LOG_SOFTMAX"] = (-255 / 16, 1 / 16)
WORD_STEPS = {"DEPTHWISE_CONV_2D": 2, "LOGISTIC": 2, "SOFTMAX": 5, "TRANSPOSE_CONV": 9, "TANH": 13}
"""Factors and tables have 16 bits, so a 16-bit result can be more than one step from LiteRT's."""


@dataclass
class X:
    """A computed operand, with values between the two ends."""

    shape: tuple = (1, 5, 6, 4)
    low: float = -2.5
    high: float = 3.5
    dtype: type | None = None


@dataclass
class Weights:
    shape: tuple
    axis: int = 0


@dataclass
class Bias:
    length: int


@dataclass
class Case:
    """`kinds` has a letter of `TYPES` for each kind of number. Lists and integers are int32 constants."""

    kind: str
    kinds: str
    operands: list
    options: str = ""
    settings: dict = field(default_factory=dict)
    outputs: tuple = (None,)
    """The type of each, unless it is the model's kind of number."""


def case(kind, kinds, *operands, options="", outputs=(None,), **settings):
    return Case(kind, kinds, list(operands) or [X()], options, settings, outputs)


POSITIVE, FLAGS, BOOL = X(low=0.3), X(low=0, high=1, dtype=np.bool_), (np.bool_,)
STRIDES, POOL = {"strideW": 1, "strideH": 2}, {"options": "Pool2D", "filterWidth": 2, "filterHeight": 3}
PADS = [[0, 0], [1, 2], [2, 0], [0, 0]]
CASES = [
    case(
        "CONV_2D",
        "fbuw",
        X(),
        Weights((3, 3, 2, 4)),
        Bias(3),
        options="Conv2D",
        fusedActivationFunction=3,
        **STRIDES,
    ),
    case(
        "CONV_2D",
        "fb",
        X(),
        Weights((6, 2, 2, 2)),
        Bias(6),
        options="Conv2D",
        padding=1,
        dilationWFactor=2,
        **STRIDES,
    ),
    case(
        "DEPTHWISE_CONV_2D",
        "fbuw",
        X(),
        Weights((1, 3, 3, 8), 3),
        Bias(8),
        options="DepthwiseConv2D",
        depthMultiplier=2,
        **STRIDES,
    ),
    case(
        "CONV_3D",
        "f",
        X((1, 3, 4, 5, 2)),
        Weights((2, 3, 2, 2, 3)),
        Bias(3),
        options="Conv3D",
        strideD=1,
        **STRIDES,
    ),
    case(
        "TRANSPOSE_CONV",
        "fbuw",
        [1, 10, 6, 3],
        Weights((3, 3, 3, 4)),
        X(),
        Bias(3),
        options="TransposeConv",
        **STRIDES,
    ),
    case(
        "TRANSPOSE_CONV",
        "fb",
        [1, 12, 8, 3],
        Weights((3, 4, 3, 4)),
        X(),
        options="TransposeConv",
        padding=1,
        **STRIDES,
    ),
    case(
        "FULLY_CONNECTED",
        "fbuw",
        X(),
        Weights((7, 24)),
        Bias(7),
        options="FullyConnected",
        fusedActivationFunction=1,
    ),
    case("FULLY_CONNECTED", "fb", X(), Weights((7, 4)), None, options="FullyConnected", keepNumDims=True),
    case("BATCH_MATMUL", "fbw", X((2, 3, 4)), X((2, 5, 4)), options="BatchMatMul", adjY=True),
    case("BATCH_MATMUL", "fb", X((2, 4, 3)), X((4, 5)), options="BatchMatMul", adjX=True),
    case("MAX_POOL_2D", "fbuw", fusedActivationFunction=2, **POOL, **STRIDES),
    case("AVERAGE_POOL_2D", "fbuw", **POOL, **STRIDES),
    case("L2_POOL_2D", "f", padding=1, **POOL, **STRIDES),
    *(
        case(kind, kinds, X(), size, options=options, **setting)
        for kind, options, kinds in (
            ("RESIZE_BILINEAR", "ResizeBilinear", "fbu"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", "fbw"),
        )
        for size, setting in (
            ([10, 4], {}),
            ([9, 8], {"alignCorners": True}),
            ([7, 12], {"halfPixelCenters": True}),
        )
    ),
    *(
        case(x.upper(), "fbuw", X(), X((6, 1), -1, 1), options=x, fusedActivationFunction=1)
        for x in ("Add", "Mul")
    ),
    case("SUB", "fbu", X(), X((4,)), options="Sub"),
    case("DIV", "fu", X(), POSITIVE, options="Div"),
    case("SQUARED_DIFFERENCE", "fb", X(), X()),
    *(case(kind, "fbw", X(), X()) for kind in ("MAXIMUM", "MINIMUM")),
    *(case(kind, "f", X(), X(low=1, high=2)) for kind in ("FLOOR_DIV", "FLOOR_MOD", "ATAN2")),
    case("POW", "f", POSITIVE, np.float32(3)),
    case("POW", "f", POSITIVE, X(low=-1, high=1)),
    case("PRELU", "fb", X(), X((4,), -0.5, 0.5)),
    case("ADD_N", "f", X(), X(), X()),
    *(
        case(kind, "fb", X(), X(), outputs=BOOL)
        for kind in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    ),
    *(case(kind, "f", FLAGS, FLAGS, outputs=BOOL) for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", "f", FLAGS, outputs=BOOL),
    case("SELECT", "fb", X((5,), 0, 1, np.bool_), X((5, 5)), X((5, 5))),
    case("SELECT_V2", "fb", FLAGS, X(), X((4,))),
    case("CAST", "f", outputs=(np.int32,)),
    case("CAST", "f", X(low=0, high=255, dtype=np.uint8)),
    case("QUANTIZE", "buw"),
    case("QUANTIZE", "buw", X(dtype=np.float32)),
    case("DEQUANTIZE", "buw", outputs=(np.float32,)),
    *(case(kind, "fbuw") for kind in ("RELU", "RELU6", "LOGISTIC", "TANH")),
    *(
        case(kind, "fb")
        for kind in ("RELU_N1_TO_1", "RELU_0_TO_1", "ABS", "ELU", "HARD_SWISH", "EXP", "LOG_SOFTMAX")
    ),
    *(
        case(kind, "f")
        for kind in ("NEG", "SIGN", "FLOOR", "CEIL", "ROUND", "SQUARE", "SIN", "COS", "ZEROS_LIKE")
    ),
    *(case(kind, "fb", POSITIVE) for kind in ("RSQRT", "LOG")),
    case("SQRT", "f", POSITIVE),
    case("LEAKY_RELU", "fbuw", options="LeakyRelu", alpha=0.1),
    *(case("GELU", "fb", options="Gelu", approximate=by_tanh) for by_tanh in (False, True)),
    case("SOFTMAX", "fbuw", options="Softmax", beta=0.7),
    case("L2_NORMALIZATION", "fbu", options="L2Norm"),
    *(case(kind, "fbw", X(), [1, -2, 1], options="Reducer", keepDims=True) for kind in ("MEAN", "SUM")),
    *(case(kind, "fb", X(), [3], options="Reducer") for kind in ("REDUCE_MAX", "REDUCE_MIN")),
    case("REDUCE_PROD", "f", X(low=0.5, high=1.5), [1], options="Reducer"),
    *(case(kind, "f", FLAGS, [3], options="Reducer", outputs=BOOL) for kind in ("REDUCE_ANY", "REDUCE_ALL")),
    case("ARG_MAX", "fb", X(), 2, options="ArgMax", outputType=2, outputs=(np.int32,)),
    case("ARG_MIN", "fb", X(), -1, options="ArgMin", outputType=2, outputs=(np.int32,)),
    case("CUMSUM", "f", X(), 2, options="Cumsum", exclusive=True, reverse=True),
    case("TOPK_V2", "fb", X(), 2, outputs=(None, np.int32)),
    case("RESHAPE", "fb", X(), [2, -1]),
    case("RESHAPE", "f", options="Reshape", newShape=[-1, 8]),
    case("SQUEEZE", "fb", options="Squeeze"),
    case("EXPAND_DIMS", "fb", X(), -1),
    case("TRANSPOSE", "fb", X(), [0, 3, 1, 2]),
    case("BROADCAST_TO", "fb", X((6, 1)), [2, 6, 3]),
    case("TILE", "fb", X(), [2, 1, 3, 1]),
    case("REVERSE_V2", "fb", X(), [2]),
    case("SLICE", "fb", X(), [0, 1, 2, 0], [1, -1, 3, 2]),
    case(
        "STRIDED_SLICE",
        "fb",
        X(),
        [0, 4, 1, -1],
        [1, 0, 0, 0],
        [1, -2, 2, 1],
        options="StridedSlice",
        endMask=4,
        shrinkAxisMask=8,
    ),
    case(
        "STRIDED_SLICE",
        "f",
        X(),
        [0, 0, 1],
        [0, 0, 3],
        [1, 1, 1],
        options="StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    case("SPLIT", "fb", 2, X(), options="Split", numSplits=2, outputs=(None, None)),
    case("SPLIT_V", "fb", X(), [-1, 2], 1, options="SplitV", numSplits=2, outputs=(None, None)),
    case("UNPACK", "fb", X((3, 2, 4)), options="Unpack", num=2, axis=1, outputs=(None, None)),
    case("CONCATENATION", "fbuw", X(), X(), options="Concatenation", axis=-1),
    case("PACK", "fb", X(), X(), options="Pack", valuesCount=2, axis=2),
    case("PAD", "fbuw", X(), PADS),
    case("PADV2", "f", X(), PADS, np.float32(1.5)),
    *(case("MIRROR_PAD", "fb", X(), PADS, options="MirrorPad", mode=mode) for mode in (0, 1)),
    case("SPACE_TO_DEPTH", "fb", X((1, 4, 6, 3)), options="SpaceToDepth", blockSize=2),
    case("DEPTH_TO_SPACE", "fb", X((1, 2, 3, 8)), options="DepthToSpace", blockSize=2),
    case("SPACE_TO_BATCH_ND", "fb", X((2, 5, 6, 2)), [2, 3], [[1, 0], [1, 2]]),
    case("BATCH_TO_SPACE_ND", "fb", X((12, 3, 2, 2)), [2, 3], [[1, 0], [1, 2]]),
    case("GATHER", "fb", X(), [[4, 0], [1, 1]], options="Gather", axis=2),
    case("GATHER", "fb", X((9, 4)), X((2, 5), 0, 8, np.int32), options="Gather"),
    case("EMBEDDING_LOOKUP", "f", X((5,), 0, 8, np.int32), Weights((9, 4))),
    case("GATHER_ND", "fb", X((4, 5, 3)), X((6, 2), 0, 3, np.int32)),
    case(
        "ONE_HOT", "f", X((2, 5), 0, 3, np.int32), 4, np.float32(2), np.float32(-1), options="OneHot", axis=1
    ),
    case("FILL", "f", [2, 3], X(())),
]


def scale_for(low, high, dtype):
    """The step and the zero point. 16 bits are symmetric."""
    limits, low, high = np.iinfo(dtype), min(low, 0), max(high, 0)
    if dtype == np.int16:
        return max(-low, high) / limits.max, 0
    step = (high - low) / (limits.max - limits.min)
    return step, round(limits.min - low / step)


def integers(values, dtype, step, zero):
    return np.clip(np.rint(values / step) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def operands_of(case, builder, dtype):
    """The operands' indices, the inputs' values, and the scale of the first quantised input."""
    random, indices, inputs, scales = np.random.default_rng(0), [], {}, []
    for each in case.operands:
        if isinstance(each, X):
            own = each.dtype or dtype
            # A grid of 1/32 keeps floors and comparisons away from fixed point's rounding.
            values = np.rint(random.uniform(each.low, each.high, each.shape) * 32) / 32
            scale = () if each.dtype or own == np.float32 else scale_for(each.low, each.high, own)
            if case.kind in ("TANH", "LOGISTIC") and own == np.int16:
                scale = 2.0**-12, 0
            scales += [scale] if scale else []
            indices.append(builder.input(own, each.shape, *scale))
            values = (
                integers(values, own, *scale) if scale else values if own == np.float32 else np.rint(values)
            )
            inputs[f"t{indices[-1]}"] = np.asarray(values, own)
        elif isinstance(each, Weights):
            values = random.normal(size=each.shape).astype(np.float32) / 3
            others = tuple(axis for axis in range(values.ndim) if axis != each.axis)
            step = np.abs(values).max(others, keepdims=True) / 127
            if dtype == np.float32:
                indices.append(builder.constant(values))
            elif dtype == np.uint8:
                step, zero = scale_for(values.min(), values.max(), dtype)
                indices.append(builder.constant(integers(values, dtype, step, zero), step, zero))
            else:
                indices.append(builder.constant(integers(values, np.int8, step, 0), step, 0, each.axis))
        elif isinstance(each, Bias):
            values = random.normal(size=each.length).astype(np.float32)
            if dtype == np.float32:
                indices.append(builder.constant(values))
            else:
                steps, wide = np.ravel(step) * scales[0][0], np.int64 if dtype == np.int16 else np.int32
                indices.append(builder.constant(integers(values, wide, steps, 0), steps))
        else:
            array = np.asarray(each, getattr(each, "dtype", np.int32)) if each is not None else None
            indices.append(-1 if array is None else builder.constant(array))
    return indices, inputs, scales[0] if scales else None


def output_scale(case, dtype, first, path):
    """What a converter would give the result: a fixed scale, its operand's, or its range in float."""
    if case.kind in FIXED_SCALES:
        low, high = FIXED_SCALES[case.kind]
        step = (high - low) / 256
        return (2.0**-15, 0) if dtype == np.int16 else (step, round(np.iinfo(dtype).min - low / step))
    if case.kind == "QUANTIZE":
        return scale_for(-3, 2, dtype)
    keeps = case.kind in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR", "MAXIMUM", "MINIMUM")
    if keeps or OPERATORS[case.kind].moves:
        return first
    inputs = write(case, np.float32, path)
    (values,) = LiteRT(path)(*inputs.values()).values()
    return scale_for(float(values.min()), float(values.max()), dtype)


def write(case, dtype, path):
    builder = Builder()
    operands, inputs, first = operands_of(case, builder, dtype)
    scale = () if dtype == np.float32 or case.outputs[0] else output_scale(case, dtype, first, path)
    outputs = [builder.tensor(own) if own else builder.tensor(dtype, (), *scale) for own in case.outputs]
    builder.add(case.kind, operands, outputs, case.options, **case.settings)
    builder.save(path)
    return inputs


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(x, TYPES[k], id=f"{x.kind}-{TYPES[k].__name__}") for x in CASES for k in x.kinds],
)
def test_operator(case, dtype, tmp_path):
    path = tmp_path / "m.tflite"
    inputs = write(case, dtype, path)
    expected = LiteRT(path)(*inputs.values())
    found = results(path, inputs, calibrate=dtype == np.float32)
    for own, (name, right) in zip(case.outputs, expected.items(), strict=True):
        assert found[name].shape == right.shape
        if right.dtype == np.float32:
            allowed = np.abs(right).max() * 2.0**-10
        else:
            is_exact = own or (OPERATORS[case.kind].moves and case.kind not in ("QUANTIZE", "MAX_POOL_2D"))
            allowed = 0 if is_exact else WORD_STEPS.get(case.kind, 1) if dtype == np.int16 else 1
        assert np.abs(found[name] - right.astype(np.float64)).max() <= allowed


def test_shapes_that_the_model_computes(tmp_path):
    b = Builder()

    def whole(kind, *operands, **options):
        inputs = [x if isinstance(x, int) else b.constant(np.array(x[0], np.int32)) for x in operands]
        return b.add(kind, inputs, [b.tensor(np.int32)], **options)

    x = b.input(np.float32, (1, 2, 3), shapeSignature=[-1, 2, 3])
    shape = whole("BROADCAST_ARGS", whole("SHAPE", x, options="Shape", outType=2), [[1]])
    backwards = whole("RANGE", whole("SUB", whole("RANK", x), [1], options="Sub"), [0], [-1])
    wanted = whole(
        "CONCATENATION",
        b.constant(np.array([-1], np.int32)),
        whole("GATHER", shape, backwards, options="Gather"),
        options="Concatenation",
    )
    b.add("RESHAPE", [x, wanted], [b.tensor()])
    values = np.arange(24.0).reshape(4, 2, 3)
    (found,) = results(b.save(tmp_path / "m.tflite"), {"t0": values}, calibrate=True).values()
    assert np.array_equal(found, values.reshape(4, 3, 2))


@pytest.mark.parametrize(("time_major", "limit"), [(False, 10.0), (True, 0.4)])
def test_lstm(tmp_path, time_major, limit):
    b, random = Builder(), np.random.default_rng(0)

    def gates(*shape):
        return [b.constant(random.normal(size=shape).astype(np.float32) / 2) for _ in range(4)]

    shape = (7, 2, 3) if time_major else (2, 7, 3)
    x, states = b.input(np.float32, shape), [b.tensor(shape=(2, 5), isVariable=True) for _ in range(2)]
    operands = [x, *gates(5, 3), *gates(5, 5), -1, -1, -1, *gates(5), -1, -1, *states, -1, -1, -1, -1]
    settings = {"fusedActivationFunction": 4, "cellClip": limit, "timeMajor": time_major}
    b.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [b.tensor()], "UnidirectionalSequenceLSTM", **settings)
    path, values = b.save(tmp_path / "m.tflite"), random.normal(size=shape)
    ((name, right),) = LiteRT(path)(values).items()
    assert np.abs(results(path, {"t0": values}, calibrate=True)[name] - right).max() < 2e-3


@pytest.mark.parametrize("stored", [np.float16, np.int8])
def test_float_layers_with_smaller_weights(tmp_path, stored):
    b, random = Builder(), np.random.default_rng(0)
    weights, x = random.integers(-127, 127, (4, 9)).astype(stored), random.normal(size=(20, 9))
    step = 1 / 50 if stored == np.int8 else None
    held = b.constant(weights, step)
    held = held if step else b.add("DEQUANTIZE", [held], [b.tensor(shape=(4, 9))])
    b.add("FULLY_CONNECTED", [b.input(np.float32, (1, 9)), held, -1], [b.tensor()], "FullyConnected")
    (found,) = results(b.save(tmp_path / "m.tflite"), {"x": x}, calibrate=True).values()
    right = x @ weights.T.astype(np.float64) * (step or 1)
    assert np.abs(found - right).max() < 1e-3 * np.abs(right).max()


def test_weights_of_four_bits(tmp_path):
    b, weights = Builder(), np.array([[-8, 7, 1], [-1, 0, 5]])
    packed = b.constant((weights.ravel()[::2] % 16 + weights.ravel()[1::2] % 16 * 16).astype(np.uint8), 1.0)
    b.graph.tensors[packed].shape, b.graph.tensors[packed].type = [2, 3], 17
    x = b.input(np.int8, (1, 3), 1.0)
    b.add("FULLY_CONNECTED", [x, packed, -1], [b.tensor(np.int8, (), 1.0)], "FullyConnected")
    (found,) = results(b.save(tmp_path / "m.tflite"), {"x": np.eye(3)}).values()
    assert np.array_equal(found, weights.T)


def test_an_index_out_of_range_is_refused(tmp_path):
    (lookup,) = (x for x in CASES if x.kind == "EMBEDDING_LOOKUP")
    inputs = write(lookup, np.float32, tmp_path / "m.tflite")
    target = accel.import_tflite(tmp_path / "m.tflite", inputs)
    with pytest.raises(accel.InputError, match="index"):
        accel.run_target(target.on(np.array([0, 1, 9, 2, 3])), accel.open_device("numpy"))


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
def test_both_factors_stay_bytes(tmp_path, kind):
    write(next(x for x in CASES if x.kind == kind), np.int8, tmp_path / "m.tflite")
    program = accel.import_tflite(tmp_path / "m.tflite").program
    (layer,) = (kernel for kernel, _ in kernels(program.steps) if kernel.macs)
    factors = sorted({view.buffer for view in layer.reads}, key=lambda buffer: buffer.size)[-2:]
    assert all(buffer.low >= -128 and buffer.high <= 127 for buffer in factors)


def test_the_manual_lists_every_operator():
    manual = (Path(__file__).parents[3] / "docs" / "tflite.md").read_text()
    assert [kind for kind in OPERATORS if f"`{kind}`" not in manual] == []


def test_every_operator_is_tested():
    elsewhere = {"SHAPE", "RANK", "RANGE", "BROADCAST_ARGS", "UNIDIRECTIONAL_SEQUENCE_LSTM"}
    assert {x.kind for x in CASES} | elsewhere == set(OPERATORS)
