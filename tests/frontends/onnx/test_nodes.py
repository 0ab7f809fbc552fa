"""The onnx package's node tests. Run this file as a script to write their table into docs/onnx.md."""

import functools
import re
import textwrap
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import accel
from accel.frontends.onnx import Model
from accel.frontends.onnx.registry import OPERATORS, attributes, is_integer
from accel.frontends.quantised import format_of
from accel.host.targets.running import run_target
from accel.host.targets.sources.networks import import_onnx
from tests.support.fuzzing import damage_network, fuzz, noting

MANUAL = Path(__file__).parents[3] / "docs" / "onnx.md"
TABLE = re.compile(r"(?<=<!-- operators -->\n).*?(?=<!-- end -->)", re.DOTALL)
KINDS = sorted([*filter(onnx.defs.has, OPERATORS), "Shape", "Size"])
ALL_COMPUTED = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Sum",
    "Mean",
    "Max",
    "Min",
    "Concat",
    "MatMul",
    "Gemm",
    "Conv",
    "PRelu",
    "Where",
}
ALL_COMPUTED |= {
    *("And", "Or", "Xor", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Mod", "Einsum"),
    *("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND", "ReverseSequence"),
    *("Attention", "RotaryEmbedding", "RMSNormalization", "GridSample"),
}
IN_FLOAT64 = {"Einsum", "ReduceLogSumExp", "CumSum"}
WHOLE_TYPES = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
    for name in ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
}
TOLERANCE = 2.0**-10
"""Of the largest expected value: 32 steps of its 16-bit format."""


def array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


@functools.cache
def cases():
    """By operator, the single-node cases with float32 data on either side, or only integers and booleans.

    Those in float64 test its own precision, and are taken only for an operator that has few others.
    """
    with warnings.catch_warnings(action="ignore"):
        loaded = load_model_tests(kind="node")
    found = defaultdict(list)
    for case in loaded:
        graph = case.model.graph
        ends = [*graph.input[:1], *graph.output[:1]]
        tensors = (
            len(graph.node) == 1 and graph.input and all(end.type.HasField("tensor_type") for end in ends)
        )
        types = {end.type.tensor_type.elem_type for end in ends}
        if tensors and graph.node[0].op_type in IN_FLOAT64 and onnx.TensorProto.DOUBLE in types:
            types.add(onnx.TensorProto.FLOAT)
        if tensors and (onnx.TensorProto.FLOAT in types or types <= WHOLE_TYPES):
            found[graph.node[0].op_type].append(case)
    return found


def exclusion(case):
    """Why a case is outside what the importer claims, if it is."""
    inputs, outputs = ([array(value) for value in side] for side in case.data_sets[0])
    settings = attributes(case.model.graph.node[0])
    if not all(np.isfinite(values.astype(np.float64)).all() for values in inputs + outputs):
        return "NaN or infinity"
    if settings.get("reduction") == "mean":
        return "mean reduction"
    if case.model.graph.node[0].op_type == "DynamicQuantizeLinear" and not inputs[0].any():
        return "only zeros"
    if "training" in case.name:
        return "training"
    if settings.get("mode") == "cubic" or settings.get("antialias"):
        return "cubic or antialiased"
    if outputs[0].dtype.name == "float8_e8m0fnu":
        return "exponent-only type"
    if (
        case.model.graph.node[0].op_type.startswith("Cast")
        and is_integer(outputs[0].dtype)
        and inputs[0].max() > format_of(outputs[0].dtype).high
    ):
        return "out of range, so undefined"
    if case.model.graph.node[0].op_type == "Pow" and is_integer(inputs[0].dtype):
        return "integer base"
    return None


def with_constants(case, computed):
    """The model with its first `computed` inputs left as inputs, all the values given, and those of them."""
    inputs = [array(value) for value in case.data_sets[0][0]]
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    given = dict(zip((each.name for each in model.graph.input), inputs))
    live = dict(list(given.items())[:computed])
    model.graph.initializer.extend(
        numpy_helper.from_array(given[name], name) for name in given if name not in live
    )
    return model, given, live


def check(case, computed):
    model, given, live = with_constants(case, computed)
    expected = [array(value) for value in case.data_sets[0][1]]
    target = import_onnx(Model(model, case.name), {name: x.astype(np.float64) for name, x in live.items()})
    results = run_target(target, accel.open_device("numpy")).outputs

    # Where a function is steep or has a step, rounding its input moves the right answer too.
    for name, port in target.program.named("input").items():
        given[name] = port.format.real(port.format.quantize(given[name].astype(float))).astype(
            given[name].dtype
        )
    with np.errstate(all="ignore"):
        # The evaluator knows Scatter only by its later name.
        is_renamed = model.graph.node[0].op_type == "Scatter"
        reference = onnx.version_converter.convert_version(case.model, 11) if is_renamed else case.model
        moved = ReferenceEvaluator(reference).run(None, given)
    for output, exact, shifted in zip(model.graph.output, expected, moved, strict=True):
        result, exact, shifted = (
            np.asarray(x).astype(np.float64) for x in (results[output.name], exact, shifted)
        )
        if f"{output.name}_count" in results:
            (count,) = results[f"{output.name}_count"].astype(int)
            assert (result[count:] == -1).all(), case.name
            result = result[:count]
        assert result.shape == exact.shape, case.name
        allowed = np.nan_to_num(np.abs(shifted - exact)) + TOLERANCE * np.abs(exact).max(initial=0)
        allowed = (
            0 if output.type.tensor_type.elem_type in WHOLE_TYPES and (shifted == exact).all() else allowed
        )
        error = np.abs(result - exact)
        assert (error <= allowed).all(), f"{case.name}: off by {error.max()} of {np.abs(exact).max()}"


def run(kind):
    """Check an operator's cases, and count those that passed and those left out."""
    counts = Counter()
    for case in cases()[kind]:
        reason = exclusion(case)
        if reason is None:
            is_all_computed = kind in ALL_COMPUTED and "empty" not in case.name
            # Zeros alone calibrate nothing.
            if array(case.data_sets[0][0][0]).any() or not is_all_computed:
                check(case, 1)
            if is_all_computed:
                check(case, len(case.model.graph.input))
        counts[reason] += 1
    return counts


def table(counts):
    passed, left_out = sum(counts(kind)[None] for kind in KINDS), defaultdict(list)
    for kind in KINDS:
        for reason in filter(None, counts(kind)):
            left_out[reason].append(f"{kind} {counts(kind)[reason]}")
    lines = [
        f"Node tests of onnx {onnx.__version__}: {passed:,} pass. {len(KINDS)} operators are supported:",
        "",
        textwrap.fill(", ".join(KINDS) + ".", 160),
        "",
        "| cases that are left out | of |",
        "|---|---|",
        *(f"| {reason} | {', '.join(kinds)} |" for reason, kinds in left_out.items()),
    ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("kind", KINDS)
def test_node_cases(kind):
    if all(map(exclusion, cases()[kind])):
        pytest.skip(f"this onnx has no case of {kind} that fixed point can hold")
    assert run(kind)[None]


@pytest.mark.full
def test_damaged_cases_give_a_result_or_a_message(tmp_path):
    def trial(random):
        case = random.choice(cases()[random.choice([kind for kind in KINDS if cases()[kind]])])
        model, _, _ = with_constants(case, 1)
        damage_network(model, random)
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        with noting(case.name):
            run_target(accel.load_target(tmp_path / "m.onnx"), accel.open_device("numpy"))

    assert cases()
    fuzz(trial, 12_000)


def test_the_manual_lists_these_cases():
    listed = TABLE.search(MANUAL.read_text())[0]
    if f"onnx {onnx.__version__}:" not in listed:
        pytest.skip("the manual's table is from another version of onnx")
    assert listed == table(lambda kind: Counter(map(exclusion, cases()[kind])))


if __name__ == "__main__":
    MANUAL.write_text(TABLE.sub(table(functools.cache(run)), MANUAL.read_text()))
