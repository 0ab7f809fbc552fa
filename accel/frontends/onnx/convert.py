"""Translating a model into a graph, node by node. Precision is not decided here."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.onnx.folding import MOST_FOLDED, folded, folded_shapes
from accel.frontends.onnx.model import BRANCHES, Model, Problem, contents, folds, operands
from accel.frontends.onnx.order import reads
from accel.frontends.onnx.padding import MIXES_ROWS
from accel.frontends.onnx.refusals import grouped, label
from accel.frontends.onnx.registry import (
    OPERATORS,
    QUANTISED_CONSTANTS,
    Node,
    Notes,
    Typed,
    Value,
    attributes,
    check_size,
    is_integer,
    kind,
)
from accel.frontends.quantised import format_of
from accel.graph import ops
from accel.graph.elements import maximum
from accel.graph.tensor import Tensor, as_tensor, ordered
from accel.graph.variables import input
from accel.ir.program import INDEX_FAULT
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
        self._notes = Notes()
        self._index_faults: dict[str, Tensor] = {}
        for name, dtype in model.types.items():
            self._add_input(name, shapes[name], dtype)
        if problems := self._convert_nodes(model.nodes, model.outputs):
            model.refuse(grouped(problems))
        results = self._results()
        self.outputs = {name: value.shape for name, value in results.items()}
        """The shape of every output. Those without elements are not in the graph."""
        tensors = {name: as_tensor(value) for name, value in results.items() if all(value.shape)}
        self.graph = Graph(tensors | self._index_faults) if tensors else None

    def _results(self) -> dict[str, Value]:
        """The model's outputs. One with padding is followed by the number of its real rows."""
        results: dict[str, Value] = {}
        for name in self.model.outputs:
            results[name] = value = self.values[name]
            if isinstance(value, Tensor) and value in self._notes.padding.rows:
                if (count_name := f"{name}_count") in self.model.outputs:
                    self.model.refuse([f"the count of the output '{name}' needs the name '{count_name}'"])
                padded, count = self._notes.padding.finished(
                    value, -1 if is_integer(self._types[name]) else 0
                )
                results[name], results[count_name] = padded, count
                for tensor in (padded, count):
                    self._label(tensor, name)
        return results

    def _add_input(self, name: str, shape: Shape, dtype: np.dtype) -> None:
        self.model.check_size(f"the input '{name}'", shape)
        self.values[name] = input(name, shape, format_of(dtype)) if all(shape) else np.zeros(shape, dtype)
        self._label(self.values[name], name)

    def _label(self, value: Value, name: str) -> list[Tensor]:
        """Reports and messages name a tensor by its source, which for a model is its node."""
        made = ordered([value], self._labelled) if isinstance(value, Tensor) else []
        self._labelled.update(made)
        for tensor in made:
            tensor.source = name
            for inner in (
                (*tensor.op.carries, *tensor.op.results) if isinstance(tensor.op, ops.Repeat) else ()
            ):
                self._label(inner, name)
            if isinstance(tensor.op, ops.Assemble):
                check_size(tensor.shape)
        return made

    def _convert_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Problem]:
        problems = []
        read = {*outputs, *(name for node in nodes for name in reads(node))}
        for node in nodes:
            # What follows a refused node has nothing to add.
            if any(name not in self.values for name in reads(node)):
                continue
            try:
                if kind(node) == "If":
                    problems += self._convert_branch(node)
                else:
                    self._convert(node, self._inputs(node), read)
            except _MALFORMED as error:
                problems.append((node, str(error)))
        return problems

    def _inputs(self, node: onnx.NodeProto) -> list[Value | None]:
        """Where only an input's shape or type is needed, a constant stands in for it."""
        inputs = [self.values[name] if name else None for name in node.input]
        for place, (name, value) in enumerate(zip(node.input, inputs)):
            if place >= len(operands(node)) and value is not None:
                if not place and isinstance(value, Tensor) and value in self._notes.padding.rows:
                    raise GraphError(MIXES_ROWS)
                inputs[place] = np.broadcast_to(np.zeros((), self._types[name]), value.shape)
        return inputs

    def _convert_branch(self, node: onnx.NodeProto) -> list[Problem]:
        """An `If` becomes the branch that it takes."""
        condition = self.values.get(node.input[0])
        if not isinstance(condition, np.ndarray) or condition.size != 1:
            raise GraphError("its condition is not one constant value")
        branch = next(each.g for each in node.attribute if each.name == BRANCHES[bool(condition.item())])
        outputs = [output.name for output in branch.output]
        try:
            constants, nodes = contents(branch)
        except (TypeError, KeyError) as error:  # ONNX's errors for a tensor of no known type.
            raise GraphError(f"its branch is damaged: {error}") from None
        # The names in a branch are its own.
        outer = self.values, self._types, self._steps
        self.values, self._steps = self.values | constants, dict(self._steps)
        self._types = self._types | {name: array.dtype for name, array in constants.items()}
        computed = {name for name, value in self.values.items() if isinstance(value, Tensor)}
        problems = self.model.check(nodes, set(self.values), computed) or self._convert_nodes(nodes, outputs)
        results = [(self.values[name], self._types[name]) for name in outputs if name in self.values]
        self.values, self._types, self._steps = outer
        if not problems and len(results) != len(node.output):
            raise GraphError(f"it has {len(node.output)} outputs, but its branch gives {len(results)}")
        for output, result in zip(node.output, [] if problems else results):
            self.values[output], self._types[output] = result
        return problems

    def _convert(self, node: onnx.NodeProto, inputs: list[Value | None], read: Collection[str]) -> None:
        computed = [name for name, value in zip(node.input, inputs) if isinstance(value, Tensor)]
        if not computed and (folds(node) or kind(node) in QUANTISED_CONSTANTS):
            for output, array in zip(filter(None, node.output), self._folded(node, inputs), strict=True):
                self.values[output], self._types[output] = array, array.dtype
            return
        name = label(node)
        self._labels[name] += 1
        name += f" ({self._labels[name]})" if self._labels[name] > 1 else ""
        types, steps = ([table.get(each) for each in node.input] for table in (self._types, self._steps))
        is_read = [output in read for output in node.output]
        context = Node(self.model.opset, node.output, types, steps, is_read, self._notes)  # type: ignore[arg-type]
        self._notes.overshoots.clear()
        results = OPERATORS[kind(node)](context, inputs, attributes(node))
        if any(node.output[len(results) :]):
            raise GraphError(f"it has {len(node.output)} outputs, but gives {len(results)}")
        for output, result in itertools.compress(zip(node.output, results), is_read):
            value, dtype = (
                result if isinstance(result, Typed) else (result, self._types[(computed or node.input)[0]])
            )
            check_size(value.shape)
            for tensor in self._label(value, name):
                self._notes.padding.follow(tensor)
            self.values[output], self._types[output] = value, dtype
        if self._notes.overshoots:
            self._index_faults[INDEX_FAULT + name] = functools.reduce(maximum, self._notes.overshoots)
            self._label(self._index_faults[INDEX_FAULT + name], name)

    def _folded(self, node: onnx.NodeProto, arrays: Sequence[Value | None]) -> list[np.ndarray]:
        """The results of a node that does not depend on the inputs' values."""
        if form := QUANTISED_CONSTANTS.get(kind(node)):
            settings = attributes(node)
            inputs = OPERATORS[kind(node)].operands(arrays, settings)
            values, self._steps[node.output[0]] = form(*inputs, **settings)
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
