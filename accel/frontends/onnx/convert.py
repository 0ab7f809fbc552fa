"""Translating a model into a graph, node by node. Precision is not decided here."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.onnx.folding import MOST_FOLDED, folded, folded_shapes
from accel.frontends.onnx.model import Model, describe, label, operands
from accel.frontends.onnx.registry import (
    OPERATORS,
    QUANTISED_CONSTANTS,
    Node,
    Typed,
    Value,
    attributes,
    check_size,
    kind,
)
from accel.frontends.onnx.types import format_of
from accel.graph import ops
from accel.graph.tensor import Tensor, as_tensor, ordered
from accel.graph.variables import input
from accel.ir.view import Shape
from accel.quantisation.graph import Graph

_MALFORMED = (ValueError, IndexError, ArithmeticError)
"""Our own refusals, and what NumPy raises on shapes and axes that make no sense.

Any other error is the importer's own fault, and must not pass for the model's.
"""

_KEEPS_STEPS = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
"""Quantised weights are still quantised after these."""


class Conversion:
    """A model as a graph, for inputs of the given shapes."""

    def __init__(self, model: Model, shapes: Mapping[str, Shape]) -> None:
        self.model = model
        self.values: dict[str, Value] = dict(model.constants)
        self._types = {name: array.dtype for name, array in model.constants.items()} | model.types
        self._steps: dict[str, np.ndarray | None] = {}
        self._folded_elements = 0
        self._labels: Counter[str] = Counter()
        self._labelled: set[Tensor] = set()
        for name, dtype in model.types.items():
            self._add_input(name, shapes[name], dtype)
        self._convert_nodes()
        self.outputs = {name: self.values[name].shape for name in model.outputs}
        """The shape of every output. Those without elements are not in the graph."""
        tensors = {name: as_tensor(self.values[name]) for name, shape in self.outputs.items() if all(shape)}
        self.graph = Graph(tensors) if tensors else None

    def _add_input(self, name: str, shape: Shape, dtype: np.dtype) -> None:
        self.model.check_size(f"the input '{name}'", shape)
        self.values[name] = input(name, shape, format_of(dtype)) if all(shape) else np.zeros(shape, dtype)
        self._label(self.values[name], name)

    def _label(self, value: Value, name: str) -> None:
        """Reports and messages name a tensor by its source, which for a model is its node."""
        for tensor in ordered([value], self._labelled) if isinstance(value, Tensor) else ():
            tensor.source = name
            self._labelled.add(tensor)
            if isinstance(tensor.op, ops.Assemble):
                check_size(tensor.shape)

    def _convert_nodes(self) -> None:
        problems = []
        for node in self.model.nodes:
            if any(name and name not in self.values for name in node.input):
                continue
            inputs = [self.values[name] if name else None for name in node.input]
            for place, (name, value) in enumerate(zip(node.input, inputs)):
                if place >= len(operands(node)) and value is not None:
                    inputs[place] = np.broadcast_to(np.zeros((), self._types[name]), value.shape)
            try:
                self._convert(node, inputs)
            except _MALFORMED as error:
                problems.append(f"{describe(node)}: {error}")
        if problems:
            self.model.refuse(problems)

    def _convert(self, node: onnx.NodeProto, inputs: list[Value | None]) -> None:
        computed = [name for name, value in zip(node.input, inputs) if isinstance(value, Tensor)]
        if not computed:
            for output, array in zip(node.output, self._folded(node, inputs), strict=True):
                self.values[output], self._types[output] = array, array.dtype
            return
        name = label(node)
        self._labels[name] += 1
        name += f" ({self._labels[name]})" if self._labels[name] > 1 else ""
        types, steps = ([table.get(each) for each in node.input] for table in (self._types, self._steps))
        context = Node(self.model.opset, node.output, types, steps)  # type: ignore[arg-type]
        results = OPERATORS[kind(node)](context, inputs, attributes(node))
        if any(node.output[len(results) :]):
            raise GraphError(f"it has {len(node.output)} outputs, but gives {len(results)}")
        for output, result in zip(node.output, results):
            value, dtype = result if isinstance(result, Typed) else (result, self._types[computed[0]])
            check_size(value.shape)
            self._label(value, name)
            self.values[output], self._types[output] = value, dtype

    def _folded(self, node: onnx.NodeProto, arrays: Sequence[Value | None]) -> list[np.ndarray]:
        """The results of a node that does not depend on the inputs' values."""
        if form := QUANTISED_CONSTANTS.get(kind(node)):
            values, self._steps[node.output[0]] = form(*arrays, **attributes(node))
            return [values]
        given = {name: array for name, array in zip(node.input, arrays) if isinstance(array, np.ndarray)}
        for shape in folded_shapes(node, given, self.model.opset):
            check_size(shape)
            self._folded_elements += math.prod(shape)
        if self._folded_elements > MOST_FOLDED:
            raise GraphError(f"the constants that the model computes have over {MOST_FOLDED:,} elements")
        if node.op_type in _KEEPS_STEPS and (steps := self._steps.get(node.input[0])) is not None:
            self._steps[node.output[0]] = folded(node, given | {node.input[0]: steps}, self.model.opset)[0]
        return folded(node, given, self.model.opset)
