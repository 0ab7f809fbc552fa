"""An ONNX model, and refusing what cannot be imported before any work is done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx
import onnx.inliner

from accel.errors import GraphError, InputError
from accel.frontends.onnx import operators  # noqa: F401  # Fills the table.
from accel.frontends.onnx.registry import OPERATORS, QUANTISED_CONSTANTS, STANDARD, check_size, kind
from accel.ir.view import Shape

_VALUES_READ = {"Shape": 0, "Size": 0, "CastLike": 1}
_NEVER_FOLDED = ("Bernoulli", "Multinomial", "Random", "ImageDecoder", "Regex", "String", "MaxUnpool")
"""Their results differ each time, come from a further parser, or have a size that nothing foretells."""

_NOT_REAL = [
    onnx.TensorProto.DataType.Value(name) for name in ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
]


class Model:
    """A checked model. `inputs` has each shape, with None for an axis, or a rank, that is left open."""

    def __init__(self, proto: onnx.ModelProto, name: str = "the model", files: Sequence[Path] = ()) -> None:
        self.name, self.files = name, list(files)
        graph = (onnx.inliner.inline_local_functions(proto) if proto.functions else proto).graph
        self.opset = next((each.version for each in proto.opset_import if each.domain in STANDARD), 1)
        self.outputs = list(dict.fromkeys(output.name for output in graph.output))
        if not self.outputs:
            raise InputError(f"{name}: is not an ONNX model, or has no outputs")
        self.constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.nodes = []
        for node in _needed(graph.node, self.outputs):
            if node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]:
                self.constants[node.output[0]] = onnx.numpy_helper.to_array(node.attribute[0].t)
            else:
                self.nodes.append(node)
        self.inputs: dict[str, tuple[int | None, ...] | None] = {}
        self.types: dict[str, np.dtype] = {}
        self.computed: set[str] = set()
        problems = [*self._read_inputs(graph), *self._check_nodes()]
        if problems:
            self.refuse(problems)

    def refuse(self, problems: Sequence[str]) -> NoReturn:
        raise InputError(f"{self.name}: cannot be imported:" + "".join(f"\n  {each}" for each in problems))

    def check_size(self, what: str, shape: Shape) -> None:
        try:
            check_size(shape)
        except GraphError as error:
            self.refuse([f"{what}: {error}"])

    def _read_inputs(self, graph: onnx.GraphProto) -> Iterator[str]:
        for given in graph.input:
            if given.name in self.constants:
                continue
            self.computed.add(given.name)
            tensor = given.type.tensor_type
            if tensor.elem_type in _NOT_REAL:
                yield f"the input '{given.name}' is not a tensor of real numbers"
                continue
            self.types[given.name] = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            extents = (axis.dim_value if axis.HasField("dim_value") else -1 for axis in tensor.shape.dim)
            shape = tuple(extent if extent >= 0 else None for extent in extents)
            self.inputs[given.name] = shape if tensor.HasField("shape") else None

    def _check_nodes(self) -> Iterator[str]:
        defined = {"", *self.constants, *self.computed}
        for node in self.nodes:
            problems = [f"nothing before it gives '{name}'" for name in node.input if name not in defined]
            computed = self.computed.intersection(operands(node))
            if (computed or kind(node) in QUANTISED_CONSTANTS) and kind(node) in OPERATORS:
                problems += [*OPERATORS[kind(node)].problems(node, computed), *_mistyped(node, self.opset)]
            elif computed or not _folds(node):
                problems.append("the operator is not supported")
            yield from (f"{describe(node)}: {problem}" for problem in problems)
            defined.update(node.output)
            self.computed.update(filter(None, node.output) if computed else ())
        yield from (f"nothing gives the output '{name}'" for name in self.outputs if name not in defined)


def operands(node: onnx.NodeProto) -> list[str]:
    """The inputs whose values a node reads. Of any others it needs only the shape or the type."""
    return list(node.input[: _VALUES_READ.get(node.op_type)])


def label(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def describe(node: onnx.NodeProto) -> str:
    return f"{kind(node)} '{label(node)}'"


def _mistyped(node: onnx.NodeProto, opset: int) -> Iterator[str]:
    known = node.domain in STANDARD and onnx.defs.has(node.op_type, opset)
    declared: Any = onnx.defs.get_schema(node.op_type, opset).attributes if known else {}
    for each in node.attribute:
        if each.name in declared and each.type != int(declared[each.name].type):
            yield f"the attribute '{each.name}' is not of type {declared[each.name].type.name}"


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes on which the outputs depend."""
    wanted, found = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            found.append(node)
            wanted.update(filter(None, node.input))
    return found[::-1]


def _folds(node: onnx.NodeProto) -> bool:
    """Whether constant inputs give this node a constant result. A subgraph may read more than those."""
    nested = any(attribute.HasField("g") for attribute in node.attribute)
    known = node.domain in STANDARD and onnx.defs.has(node.op_type)
    return known and not nested and not node.op_type.startswith(_NEVER_FOLDED)
