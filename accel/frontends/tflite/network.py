"""A TFLite model as a `Network`: checked when it is read, then translated operation by operation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from accel.errors import GraphError, InputError
from accel.frontends.network import Input, Translation, by_operator, check_outputs, refuse
from accel.frontends.quantised import constant_values, format_of
from accel.frontends.tflite import operators  # noqa: F401  # Fills the table.
from accel.frontends.tflite.model import Declared, Model, Operation
from accel.frontends.tflite.reading import read_model
from accel.frontends.tflite.registry import OPERATORS, Node, Operator, Value, dequantised, rounded
from accel.graph import ops
from accel.graph.elements import table
from accel.graph.tensor import Tensor, as_tensor, ordered
from accel.graph.variables import input
from accel.ir.program import INDEX_FAULT
from accel.ir.view import Shape
from accel.quantisation.graph import Graph

TABLE_BITS = 8
"""A table has an entry for each value of an operand this wide."""

_MALFORMED = (ValueError, IndexError, ArithmeticError)
"""Our own refusals, and what NumPy raises on shapes and axes that make no sense."""


def read_network(path: Path, outputs: Sequence[str] | None = None, *, real: bool = False) -> TfliteNetwork:
    model = read_model(path)
    if outputs is not None:
        by_name = {tensor.name: tensor for tensor in model.tensors}
        check_outputs(str(path), outputs, by_name)
        model = replace(model, outputs=[by_name[name] for name in outputs])
    return TfliteNetwork(model, path, real=real)


class TfliteNetwork:
    """Quantised inputs and outputs are the model's integers or, if `real`, what those stand for."""

    def __init__(self, model: Model, path: Path, *, real: bool = False) -> None:
        self.name, self.files, self._real = str(path), [path], real
        if not model.outputs:
            raise InputError(f"{path}: has no outputs")
        self._model = _needed(model)
        self._refuse(list(self._problems()))
        self.inputs = {tensor.name: self._input(tensor) for tensor in self._model.inputs}

    def _input(self, tensor: Declared) -> Input:
        shape = tuple(None if axis in tensor.open_axes else n for axis, n in enumerate(tensor.shape))
        return Input(shape, None if self._real and tensor.quantisation else format_of(tensor.dtype))

    def _problems(self) -> Iterator[tuple[str, str, str]]:
        """The operator, the name and the reason of all that is unsupported, whatever the shapes."""
        model = self._model
        known = {*model.inputs, *(x for x in model.tensors if x.values is not None or _is_state(x))}
        yield from (("input", x.name, x.problem) for x in model.inputs if x.problem)
        for operation in model.operations:
            inputs = [x for x in operation.inputs if x]
            reasons = [
                *(["the operator is not supported"] if operation.kind not in OPERATORS else []),
                *(x.problem for x in (*inputs, *operation.outputs) if x.problem),
                *(f"nothing before it gives '{x.name}'" for x in inputs if x not in known),
            ]
            yield from ((operation.kind, operation.name, reason) for reason in reasons[:1])
            known.update(operation.outputs)
        yield from (("output", x.name, "nothing gives it") for x in model.outputs if x not in known)

    def _refuse(self, problems: Sequence[tuple[str, str, str]]) -> None:
        if problems:
            refuse(self.name, by_operator(problems))

    def translate(self, shapes: Mapping[str, Shape]) -> Translation:
        model, problems = self._model, []
        known = _Values(model)
        for tensor in model.inputs:
            try:
                port = input(tensor.name, shapes[tensor.name], self.inputs[tensor.name].format)
                known.keep(tensor, rounded(port, tensor) if self._real else port)
            except _MALFORMED as error:
                problems.append(("input", tensor.name, str(error)))
        is_as_declared = all(shapes[x.name] == x.shape and _is_settled(x) for x in model.inputs)
        for operation in model.operations:
            # What follows a refused operation has nothing to add.
            if all(x is None or x in known.values for x in operation.inputs):
                try:
                    known.apply(operation, check_shapes=is_as_declared)
                except _MALFORMED as error:
                    problems.append((operation.kind, operation.name, str(error)))
        self._refuse(problems)
        held = {x: known.values[x] for x in model.outputs}
        tensors = {
            x.name: dequantised(value, x) if self._real else as_tensor(value)
            for x, value in held.items()
            if value.size
        }
        graph = Graph(tensors | known.index_faults) if tensors else None
        return Translation(graph, {x.name: value.shape for x, value in held.items()})


class _Values:
    """The tensors that are translated so far, as the model holds them. Constant ones are arrays."""

    def __init__(self, model: Model) -> None:
        self.values: dict[Declared, Value] = {x: _initial(x) for x in model.tensors if _is_state(x)}
        self.values |= {x: x.values for x in model.tensors if x.values is not None}
        self.index_faults: dict[str, Tensor] = {}
        self._labelled: set[Tensor] = set()

    def keep(self, tensor: Declared, value: Tensor) -> None:
        self._label(value, tensor.name)
        self.values[tensor] = value if (array := constant_values(value)) is None else array

    def _label(self, value: Tensor, name: str) -> None:
        """Reports and messages name a tensor by its source."""
        made = ordered([value], self._labelled)
        self._labelled.update(made)
        for tensor in made:
            tensor.source = name
            for inner in tensor.op.results if isinstance(tensor.op, ops.Repeat) else ():
                self._label(inner, name)

    def apply(self, operation: Operation, *, check_shapes: bool) -> None:
        operator = OPERATORS[operation.kind]
        options = (operation.options or operator.options()) if operator.options else None
        if operator.options and not isinstance(options, operator.options):
            raise GraphError("it has the settings of another operator")
        node = Node(operation, {x: self.values[x] for x in operation.inputs if x}, options, [])
        results = [_tabulated(operator, node)] if _is_table(operator, node) else _computed(operator, node)
        for tensor, result in zip(operation.outputs, results):
            node.check_size(list(result.shape))
            if (
                check_shapes
                and tensor.shape
                and _is_settled(tensor)
                and result.size != math.prod(tensor.shape)
            ):
                raise GraphError(f"it gives shape {result.shape}, but the file says {tensor.shape}")
            self.keep(tensor, result)
        for overshoot in node.overshoots:
            self.index_faults[INDEX_FAULT + operation.name] = overshoot
            self._label(overshoot, operation.name)


def _is_settled(tensor: Declared) -> bool:
    """Whether its declared shape is its true one, for a batch of the declared size."""
    return set(tensor.open_axes) <= {0}


def _is_state(tensor: Declared) -> bool:
    return tensor.is_variable and not tensor.problem


def _needed(model: Model) -> Model:
    """Without the operations on which no output depends."""
    wanted, found = set(model.outputs), []
    for operation in reversed(model.operations):
        if wanted.intersection(operation.outputs):
            found.append(operation)
            wanted.update(filter(None, operation.inputs))
    return replace(model, operations=found[::-1], inputs=list(dict.fromkeys(model.inputs)))


def _initial(state: Declared) -> np.ndarray:
    return np.broadcast_to(state.quantisation.zero if state.quantisation else 0.0, state.shape)


def _computed(operator: Operator, node: Node) -> list[Tensor]:
    found, outputs = operator.function(node), node.operation.outputs
    results = [as_tensor(x) for x in ([found] if isinstance(found, Tensor | np.ndarray) else found)]
    if len(results) != len(outputs):
        raise GraphError(f"it has {len(outputs)} outputs, but gives {len(results)}")
    if node.activation and not operator.activates:
        real = dequantised(results[0], outputs[0]) if operator.moves else results[0]
        return [rounded(node.activation(real), outputs[0])]
    return results if operator.moves else [rounded(x, tensor) for x, tensor in zip(results, outputs)]


def _is_table(operator: Operator, node: Node) -> bool:
    def is_narrow(tensor: Declared) -> bool:
        scale, format = tensor.quantisation, format_of(tensor.dtype)
        return bool(scale and not scale.step.ndim and format and format.bits <= TABLE_BITS)

    return operator.is_curve and all(map(is_narrow, (node.declared(0), *node.operation.outputs)))


def _tabulated(operator: Operator, node: Node) -> Tensor:
    """A function from bytes to bytes, as the exact result for each operand."""
    source, result = node.declared(0), node.operation.outputs[0]
    format = format_of(source.dtype)
    assert format and source.quantisation
    operands = np.arange(format.low, format.high + 1, dtype=np.float64)
    try:
        entries = _entries(operator, node, operands)
    except GraphError:
        # Roots and logarithms have no value below zero, where they keep the one at zero.
        entries = _entries(operator, node, np.maximum(operands, source.quantisation.zero))
    return table(node.held(0), lambda x: np.interp(x, operands, entries), format=format_of(result.dtype))


def _entries(operator: Operator, node: Node, operands: np.ndarray) -> np.ndarray:
    (result,) = _computed(operator, replace(node, values={**node.values, node.declared(0): operands}))
    if (entries := constant_values(result)) is None:
        raise GraphError("it has more than one computed input")
    return entries
