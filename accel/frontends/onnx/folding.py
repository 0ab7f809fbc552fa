"""Nodes whose operands are all constant, through ONNX's own shape inference and evaluator."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from accel.errors import GraphError
from accel.ir.view import Shape

MOST_FOLDED = 1 << 30
"""Elements in all the results of a model's constant nodes."""

_LONGEST_SETTING = 128
"""Only short operands, such as shapes, pads and scales, decide the shape of a result by their values."""


def _standard(node: onnx.NodeProto) -> onnx.NodeProto:
    standard = onnx.NodeProto()
    standard.CopyFrom(node)
    standard.domain = ""
    return standard


def folded_shapes(node: onnx.NodeProto, given: Mapping[str, np.ndarray], opset: int) -> list[Shape]:
    """The shapes of the results, before any memory is taken. A length that depends on the data is 1."""
    # Constants are held in any precision, and inference wants operands of one type.
    kinds = {name: np.dtype(np.float32) if x.dtype.kind == "f" else x.dtype for name, x in given.items()}
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kinds[name]), array.shape)
        for name, array in given.items()
    }
    values = {
        name: onnx.numpy_helper.from_array(x.astype(kinds[name]))
        for name, x in given.items()
        if x.size <= _LONGEST_SETTING
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        opsets = [helper.make_opsetid("", opset)]
        results = onnx.shape_inference.infer_node_outputs(
            schema, _standard(node), types, values, None, opsets
        )
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise GraphError(str(error).partition("\n")[0]) from None
    return [
        tuple(axis.dim_value if axis.HasField("dim_value") else 1 for axis in each.tensor_type.shape.dim)
        for each in results.values()
    ]


def folded(node: onnx.NodeProto, given: Mapping[str, np.ndarray], opset: int) -> list[np.ndarray]:
    inputs, outputs = (
        [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names) if name]
        for names in (node.input, node.output)
    )
    # Only inside a graph does the evaluator follow the opset.
    graph = helper.make_graph([_standard(node)], "constant", inputs, outputs)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, dict(given))
    except Exception as error:  # The evaluator raises errors of every kind on a node that makes no sense.
        raise GraphError(f"its constant result cannot be computed: {error}") from None
    return [np.asarray(result) for result in results]
