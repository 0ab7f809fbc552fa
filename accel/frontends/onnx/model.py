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
from accel.frontends.onnx.order import needed, reads
from accel.frontends.onnx.refusals import grouped
from accel.frontends.onnx.registry import OPERATORS, STANDARD, check_size, kind
from accel.ir.view import Shape

Problem = tuple[onnx.NodeProto, str]

BRANCHES = ("else_branch", "then_branch")
"""The attributes of `If`, by the value of its condition."""

_VALUES_READ = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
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
        self.constants, self.nodes = contents(graph)
        self.inputs: dict[str, tuple[int | None, ...] | None] = {}
        self.types: dict[str, np.dtype] = {}
        problems = list(self._read_inputs(graph))
        defined = {*self.constants, *(given.name for given in graph.input)}
        problems += grouped(self.check(self.nodes, defined, defined - self.constants.keys()))
        problems += [f"nothing gives the output '{name}'" for name in self.outputs if name not in defined]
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
            tensor = given.type.tensor_type
            if tensor.elem_type in _NOT_REAL:
                yield f"the input '{given.name}' is not a tensor of real numbers"
                continue
            self.types[given.name] = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            extents = (axis.dim_value if axis.HasField("dim_value") else -1 for axis in tensor.shape.dim)
            shape = tuple(extent if extent >= 0 else None for extent in extents)
            self.inputs[given.name] = shape if tensor.HasField("shape") else None

    def check(self, nodes: Sequence[onnx.NodeProto], defined: set[str], computed: set[str]) -> list[Problem]:
        """What is unsupported, as far as that shows without shapes. Both sets gain the nodes' outputs."""
        found: list[Problem] = []
        for node in nodes:
            problems = [f"nothing before it gives '{name}'" for name in reads(node) if name not in defined]
            varying = computed.intersection(operands(node))
            if kind(node) == "If":
                if len(node.input) != 1 or sorted(x.name for x in node.attribute) != sorted(BRANCHES):
                    problems.append("it needs one condition and two branches")
                elif varying:
                    problems.append("its condition must follow from shapes and constants")
                varying |= self._computed_by_branches(node, computed)
            elif kind(node) in OPERATORS and (varying or not folds(node)):
                problems += [*OPERATORS[kind(node)].problems(node, varying), *_mistyped(node, self.opset)]
            elif varying or not folds(node):
                problems.append("the operator is not supported")
            found += [(node, problem) for problem in problems]
            defined.update(node.output)
            computed.update(filter(None, node.output) if varying else ())
        return found

    def _computed_by_branches(self, node: onnx.NodeProto, computed: set[str]) -> set[str]:
        """A branch's own problems count only if it is taken, which the inputs' shapes decide."""
        found = set()
        for attribute in node.attribute:
            outputs = [output.name for output in attribute.g.output]
            inner = computed.intersection(reads(node))
            self.check(needed(attribute.g.node, outputs), set(), inner)
            found |= inner.intersection(outputs)
        return found


def contents(graph: onnx.GraphProto) -> tuple[dict[str, np.ndarray], list[onnx.NodeProto]]:
    """A graph's constants, and the other nodes that its outputs need."""
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in needed(graph.node, [output.name for output in graph.output]):
        if node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]:
            constants[node.output[0]] = onnx.numpy_helper.to_array(node.attribute[0].t)
        else:
            nodes.append(node)
    return constants, nodes


def operands(node: onnx.NodeProto) -> list[str]:
    """The inputs whose values a node reads. Of any others it needs only the shape or the type."""
    return list(node.input[: _VALUES_READ.get(node.op_type)])


def _mistyped(node: onnx.NodeProto, opset: int) -> Iterator[str]:
    known = node.domain in STANDARD and onnx.defs.has(node.op_type, opset)
    declared: Any = onnx.defs.get_schema(node.op_type, opset).attributes if known else {}
    for each in node.attribute:
        if each.name in declared and each.type != int(declared[each.name].type):
            yield f"the attribute '{each.name}' is not of type {declared[each.name].type.name}"


def folds(node: onnx.NodeProto) -> bool:
    """Whether constant inputs give this node a constant result. A subgraph may read more than those."""
    nested = any(attribute.HasField("g") for attribute in node.attribute)
    known = node.domain in STANDARD and onnx.defs.has(node.op_type)
    return known and not nested and not node.op_type.startswith(_NEVER_FOLDED)
