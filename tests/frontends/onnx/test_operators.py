"""Indices, logic, recurrent layers, attention and selection in small models, against onnxruntime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import TensorProto, helper

import accel
from accel.frontends.onnx import Model
from tests.support.models import Builder, runtime_outputs, snr

FLOOR_DB = {16: 45, 8: 22}
SAMPLES = 12


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def weights(*shape, seed=1):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(shape[-1]))


def whole(low, high, *shape, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape)


def lengths_mask(tokens):
    return np.arange(tokens) < whole(1, tokens + 1, SAMPLES, 1)


def builder(opset=19, **inputs):
    b = Builder(opset)
    for name, values in inputs.items():
        b.input(["n", *values.shape[1:]], name, values.dtype)
    return b


def run(model, inputs, bits=16):
    return accel.run_target(accel.import_onnx(Model(model), inputs, bits=bits), accel.open_device("numpy"))


def agree(model, inputs, bits=16):
    found, expected = run(model, inputs, bits).outputs, runtime_outputs(model, inputs)
    assert found.keys() == expected.keys()
    for name, right in expected.items():
        if right.dtype.kind == "f":
            assert snr(found[name], right) > FLOOR_DB[bits], name
        else:
            assert np.array_equal(found[name], right), name


def embedding():
    """Positions are counted from the tokens, as RoBERTa does, in tables too long for 16-bit indices."""
    inputs = {"x": whole(-40_000, 40_000, SAMPLES, 5) * lengths_mask(5)}
    b = builder(**inputs)
    is_token = b.Cast(b.Not(b.Equal("x", 0)), to=TensorProto.INT64)
    positions = b.Add(b.Mul(b.CumSum(is_token, 1), is_token), 33_001)
    total = b.Add(b.Gather(normal(40_000, 4), "x"), b.Gather(normal(33_010, 4), positions))
    return b.model(b.MatMul(total, weights(4, 3)), positions), inputs


def recurrent(kind="LSTM", direction="bidirectional", **settings):
    inputs = {"x": normal(SAMPLES, 6, 3), "lengths": whole(1, 7, SAMPLES).astype(np.int32)}
    b, ways = builder(**inputs), 1 + (direction == "bidirectional")
    rows = 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    parameters = weights(ways, rows, 3), weights(ways, rows, 4), weights(ways, 2 * rows)
    steps = b.Transpose("x", perm=[1, 0, 2])
    every, last = getattr(b, kind)(
        steps, *parameters, "lengths", hidden_size=4, direction=direction, outputs=2, **settings
    )
    head = b.MatMul(b.Transpose(last, perm=[1, 0, 2]), weights(4, 2))
    return b.model(b.Transpose(every, perm=[2, 0, 1, 3]), head), inputs


def guarded_attention():
    """As PyTorch exports it: the NaN of a query that may see no key becomes 0."""
    inputs = {"x": normal(SAMPLES, 5, 8), "mask": lengths_mask(5)}
    b = builder(**inputs)
    seen = b.And(b.Unsqueeze("mask", [1]), b.Unsqueeze("mask", [2]))
    queries, keys = (b.MatMul("x", weights(8, 8, seed=seed) / 2) for seed in range(2))
    chances = b.Softmax(b.Add(b.Einsum(queries, keys, equation="bqc,bkc->bqk"), b.Where(seen, 0.0, -np.inf)))
    return b.model(b.MatMul(b.Where(b.IsNaN(chances), 0.0, chances), "x")), inputs


def best_candidates():
    """A detector's head: the best pairs of box and class, taken apart by integer arithmetic."""
    scores = np.random.default_rng(0).permuted(np.tile(np.linspace(-3, 3, 700), (SAMPLES, 1)), axis=1)
    inputs = {"x": scores.astype(np.float32), "boxes": normal(SAMPLES, 100, 4)}
    b = builder(**inputs)
    values, places = b.TopK("x", [6], outputs=2)
    rows = b.Expand(b.Unsqueeze(b.Div(places, 7), [2]), [1, 1, 4])
    boxes = b.MatMul(b.GatherElements(b.MatMul("boxes", weights(4, 4)), rows, axis=1), weights(4, 2))
    return b.model(values, b.Mod(places, 7), boxes), inputs


def warp(**settings):
    inputs = {"x": normal(SAMPLES, 2, 5, 6), "grid": normal(SAMPLES, 3, 4, 2)}
    b = builder(**inputs)
    return b.model(b.Conv(b.GridSample("x", "grid", **settings), weights(3, 2, 1, 1))), inputs


def scattered(reduction="none"):
    inputs = {"x": normal(SAMPLES, 7), "at": whole(-7, 7, SAMPLES, 5), "new": normal(SAMPLES, 5)}
    b = builder(**inputs)
    return b.model(b.ScatterElements("x", "at", "new", axis=1, reduction=reduction)), inputs


MODELS = [embedding, recurrent, guarded_attention, best_candidates, warp, scattered]


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("make", MODELS)
def test_models_agree_with_onnxruntime(make, bits):
    agree(*make(), bits)


@pytest.mark.parametrize(
    ("kind", "direction", "settings"),
    [
        ("RNN", "reverse", {"activations": ["Relu"]}),
        ("GRU", "forward", {"linear_before_reset": 1}),
        ("GRU", "bidirectional", {}),
        ("LSTM", "forward", {"activations": ["HardSigmoid", "Tanh", "Softsign"], "activation_alpha": [0.3]}),
        ("LSTM", "reverse", {"clip": 0.7}),
    ],
)
def test_recurrent_variants(kind, direction, settings):
    agree(*recurrent(kind, direction, **settings))


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scattering_to_one_place_twice(reduction):
    agree(*scattered(reduction))


@pytest.mark.parametrize("padding_mode", ["border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_warping_beyond_the_picture(padding_mode, align_corners):
    agree(*warp(padding_mode=padding_mode, align_corners=align_corners))


@pytest.mark.parametrize("divisor", [7, -8, 50_021, None])
def test_integer_division_is_exact(divisor):
    inputs = {"x": whole(-30_000, 30_000, SAMPLES, 20) * 7}
    if divisor is None:
        inputs["y"] = whole(1, 50, SAMPLES, 20, seed=1) * (whole(0, 2, SAMPLES, 20) * 2 - 1)
    b, bottom = builder(**inputs), divisor or "y"
    agree(b.model(b.Div("x", bottom), b.Mod("x", bottom), b.Mod("x", bottom, fmod=1)), inputs)


def test_a_product_of_large_integers_is_exact_on_other_samples():
    calibration = {"x": whole(0, 30_000, SAMPLES, 8) * 2, "y": whole(0, 2, SAMPLES, 8)}
    b, other = builder(**calibration), calibration | {"x": calibration["x"] + 1}
    target = accel.import_onnx(Model(b.model(b.Mul("y", "x", output="z"))), calibration)
    found = accel.run_target(target.on(other), accel.open_device("numpy")).outputs["z"]
    assert np.array_equal(found, other["x"] * other["y"])


def test_narrow_integers_wrap():
    inputs = {"x": whole(0, 256, SAMPLES, 9).astype(np.uint8)}
    b = builder(**inputs)
    agree(b.model(b.Sub(b.Mul("x", "x"), np.uint8(200))), inputs)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,jk,kl->bli", [(3, 4), (4, 5), (5, 2)]),
        ("...ij,jk", [(2, 3, 4), (4, 5)]),
        ("bi,j->bji", [(3,), (4,)]),
        ("biij,jk->bk", [(3, 3, 4), (4, 2)]),
        ("bhwc,hkc->bhwk", [(3, 2, 4), (3, 5, 4)]),
    ],
)
@pytest.mark.parametrize("bits", [16, 8])
def test_einsum(equation, shapes, bits):
    inputs = {"x": normal(SAMPLES, *shapes[0])}
    b = builder(**inputs)
    agree(b.model(b.Einsum("x", *(weights(*shape) for shape in shapes[1:]), equation=equation)), inputs, bits)


def test_a_quiet_row_is_normalised_as_well_as_a_loud_one():
    inputs = {"x": normal(SAMPLES, 8)}
    b = builder(17, **inputs)
    length = b.Expand(b.Clip(b.ReduceL2("x", axes=[1]), 1e-12), b.Shape("x"))
    target = accel.import_onnx(Model(b.model(b.Div("x", length))), inputs)
    assert "normalise" in str(target.precision.design.calibration.computation)
    agree(b.model(b.Div("x", length)), {"x": inputs["x"] * np.float32([[0], [0.01], *[[1]] * 10])})


@pytest.mark.parametrize("token", [13, -14, 1 << 30])
@pytest.mark.parametrize("is_computed", [False, True])
def test_a_token_that_the_embedding_lacks_is_refused(tmp_path, token, is_computed):
    x = whole(0, 13, SAMPLES, 5)
    b = builder(x=x)
    y = b.Gather(normal(13, 4), b.Sub(b.Add("x", 1), 1) if is_computed else "x", name="words", output="y")
    accel.save_program(tmp_path / "m.accel", accel.import_onnx(Model(b.model(y)), x))
    target, device = accel.load_target(tmp_path / "m.accel"), accel.open_device("numpy")
    with device.load(target.program) as session:
        assert list(session(x=x[:1])) == ["y"]
        x[3, 2] = token
        with pytest.raises(accel.InputError, match="'words' is given an index that is out of range"):
            session(x=x[3:4])
    with pytest.raises(accel.InputError, match="out of range in run 3"):
        accel.run_target(target.on(x), device, saturate=True)


def detector(centred=0, classes=3, after=None):
    random = np.random.default_rng(centred)
    first, sides = random.integers(0, 60, (6, 30, 2)), random.integers(15, 50, (6, 30, 2))
    scores = random.permuted(np.tile(np.linspace(0, 1, 30), (6, classes, 1)), axis=2)
    scores[0] /= 4
    boxes = np.concatenate([first, sides if centred else first + sides], 2)
    inputs = {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}
    b = Builder()
    for name, values in inputs.items():
        b.input([1, *values.shape[1:]], name)
    kept = b.NonMaxSuppression(*inputs, [8], [0.3], [0.55], center_point_box=centred, output="kept")
    found = b.Gather(b.Squeeze("boxes", [0]), b.Squeeze(b.Gather(kept, [2], axis=1), [1]), output="found")
    return b.model(kept, after(b, found) if after else found), inputs


@pytest.mark.parametrize(("centred", "classes"), [(0, 1), (1, 3)])
def test_suppression_gives_onnxruntime_s_boxes_and_their_count(centred, classes):
    model, inputs = detector(centred, classes)
    found = run(model, inputs).outputs
    for image in range(6):
        expected = runtime_outputs(model, {name: x[[image]] for name, x in inputs.items()})
        for name, fill in (("kept", -1), ("found", 0)):
            count = int(found[f"{name}_count"][image])
            assert np.array_equal(found[name][image, :count], expected[name])
            assert (found[name][image, count:] == fill).all()
    assert found["kept_count"][0] == 0 < found["kept_count"][1]


@pytest.mark.parametrize(
    "after",
    [
        lambda b, x: b.ReduceMean(x, [0]),
        lambda b, x: b.Shape(x),
        lambda b, x: b.Softmax(x, axis=0),
        lambda b, x: b.Concat(x, x, axis=0),
        lambda b, x: b.Gather(x, -1),
        lambda b, x: b.TopK(x, [2], axis=0, outputs=2)[0],
    ],
)
def test_what_would_count_the_padding_as_boxes_is_refused(after):
    with pytest.raises(accel.InputError, match="needs the number of boxes"):
        run(*detector(after=after))


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
@pytest.mark.parametrize("make", [*MODELS, detector])
def test_backends_agree(devices, make, backend):
    model, inputs = make()
    target = accel.import_onnx(Model(model), inputs).on({name: x[1:2] for name, x in inputs.items()})
    found, expected = (accel.run_target(target, devices(each)) for each in (backend, "numpy"))
    assert (found.digest, found.saturated) == (expected.digest, expected.saturated)


BRANCHING = """
<ir_version: 8, opset_import: ["": 17]>
m (float[n, width] x) => (float[n, m] y) {
    y = Add(chosen, x)
    chosen = If(is_wide) <
        then_branch = wide () => (float[n, m] a) { a = Relu(doubled) },
        else_branch = narrow () => (float[n, m] a) { a = Det(x) }
    >
    is_wide = Greater(width, three)
    doubled = Add(x, x)
    width = Shape<start = 1>(x)
    three = Constant<value = int64[1] {3}>()
}
"""


def test_nodes_in_any_order_and_a_branch_on_a_shape():
    model, x = onnx.parser.parse_model(BRANCHING), normal(3, 4)
    assert snr(run(model, x).outputs["y"], x + 2 * np.maximum(x, 0)) > 60
    with pytest.raises(accel.InputError, match="Det 'a': the operator is not supported"):
        run(model, normal(3, 2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Greater(width, three)", "Greater(x, x)", "must follow from shapes and constants"),
        ("Add(x, x)", "Add(x, y)", "nothing before it gives"),
    ],
)
def test_a_branch_on_values_and_a_cycle_are_refused(old, new, message):
    with pytest.raises(accel.InputError, match=message):
        Model(onnx.parser.parse_model(BRANCHING.replace(old, new)))


def test_refusals_are_grouped_by_operator():
    b, x = builder(x=normal(1, 3, 3)), "x"
    for place in range(80):
        x = b.Relu(b.Det(x, name=f"det{place}"), name=f"relu{place}", **{f"odd{place}": 1})
    with pytest.raises(accel.InputError) as refusal:
        Model(b.model(x))
    lines = [line.strip() for line in str(refusal.value).splitlines()[1:]]
    assert lines[0] == "Det 'det0' and 79 more: the operator is not supported"
    assert lines[4:] == ["Relu: and 77 other reason(s)"]


def test_what_onnxruntime_s_optimiser_writes(tmp_path):
    inputs = {"x": normal(SAMPLES, 3, 4, 4)}
    b = builder(17, **inputs)
    x = b.LeakyRelu(b.Conv("x", weights(4, 3, 1, 1), normal(4)), alpha=0.2)
    x = b.Reshape(b.Clip(b.Conv(x, weights(4, 4, 1, 1)), -1.0, 2.0), [0, 4, 16])
    y = b.Add(b.MatMul(x, weights(16, 16)), normal(16))
    y = b.Mul(b.Mul(y, b.Add(b.Erf(b.Div(y, 2**0.5)), 1.0)), 0.5)
    y = b.LayerNormalization(b.Add(x, b.Mul(y, b.Sigmoid(y))), normal(16), normal(16, seed=1))
    y = b.Mul(b.MatMul(y, b.Transpose(x, perm=[0, 2, 1])), 0.25)
    y = b.HardSigmoid(b.Gemm(b.Flatten(y), weights(5, 16), normal(5), transB=1))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(b.model(y).SerializeToString(), options)
    model = onnx.load(tmp_path / "fused.onnx")
    assert {"FusedConv", "FusedGemm", "FusedMatMul", "BiasGelu"} <= {x.op_type for x in model.graph.node}
    agree(model, inputs)


@pytest.mark.parametrize("causal", [0, 1])
def test_what_onnxruntime_s_transformer_optimiser_writes(causal):
    inputs = {"x": whole(0, 9, SAMPLES, 5).astype(np.int32), "mask": lengths_mask(5).astype(np.int32)}
    b, own = builder(**inputs), {"domain": "com.microsoft"}
    scale, shift = normal(8), normal(8, seed=1)
    x, lengths = b.EmbedLayerNormalization(
        "x", "", normal(9, 8), normal(6, 8), "", scale, shift, "mask", outputs=2, **own
    )
    y = b.Attention(x, weights(8, 24), weights(24), lengths, num_heads=2, unidirectional=causal, **own)
    x = b.SkipLayerNormalization(x, b.FastGelu(y, shift, **own), scale, shift, weights(8), **own)
    y = b.MultiHeadAttention(x, b.Gelu(y, **own), x, weights(24), "mask", num_heads=4, **own)
    x = b.SkipSimplifiedLayerNormalization(x, y, scale, **own)
    model = b.model(b.SimplifiedLayerNormalization(x, scale, axis=-1, epsilon=1e-5))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    agree(model, inputs)


def test_a_spectrogram():
    inputs = {"x": normal(SAMPLES, 64, 1)}
    b = builder(**inputs)
    agree(b.model(b.ReduceL2(b.STFT("x", 4, np.hanning(16), 16), [-1])), inputs)


def test_a_float16_model_with_its_casts_listed_last():
    inputs = {"x": normal(SAMPLES, 6)}
    b = builder(**inputs)
    scores = b.Add(b.MatMul("half", weights(6, 4).astype(np.float16)), np.float16([0, 0, 0, -65504]))
    y = b.Cast(b.Softmax(scores), to=TensorProto.FLOAT)
    b.Cast("x", to=TensorProto.FLOAT16, output="half")
    agree(b.model(y), inputs)


def test_a_mask_of_integers_costs_the_scores_no_bits():
    x, mask = normal(SAMPLES, 8) * 8, np.ones((SAMPLES, 8), np.int64)
    b = builder(x=x, mask=mask)
    hiding = b.Mul(b.Sub(1.0, b.Cast("mask", to=TensorProto.FLOAT)), -1e9)
    scores = b.MatMul("x", weights(8, 8))
    model = b.model(b.Softmax(scores, output="plain"), b.Softmax(b.Add(scores, hiding), output="masked"))
    found = run(model, {"x": x, "mask": mask}).outputs
    assert np.array_equal(found["masked"], found["plain"])


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (lambda b: b.Cast("x", to=255), "no element type 255"),
        (lambda b: b.Resize("x", "", 2.0), "not a list of numbers"),
        (lambda b: b.Expand("x", [1] * 60), "60 axes"),
        (lambda b: b.ConvTranspose("x", weights(1, 1, 3, 3), output_padding=[65536, 0]), "reaches further"),
        (lambda b: b.Gather("x", [4], axis=2), "out of range"),
    ],
)
def test_a_malformed_node_gives_a_message(damaged, message):
    x = normal(1, 1, 4, 4)
    b = builder(x=x)
    with pytest.raises(accel.InputError, match=message):
        run(b.model(damaged(b)), x)
