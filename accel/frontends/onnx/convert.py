"""Turning a model into a graph, node by node, and deciding where its layers end."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.onnx.folding import MOST_FOLDED, folded, folded_shapes
from accel.frontends.onnx.model import Model, describe, label, operands
from accel.frontends.onnx.operators.quantised import dequantised_constant
from accel.frontends.onnx.registry import OPERATORS, Node, attributes, check_size, is_integer
from accel.frontends.onnx.types import format_of
from accel.frontends.onnx.values import Activation, Computed, Factor, Linear, Value, activation
from accel.graph import ops
from accel.graph.graph import Graph, input
from accel.graph.tensor import Tensor, ordered
from accel.ir.format import OPERAND_BITS, Format
from accel.ir.view import Shape

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    AttributeError,
    AssertionError,
)
"""Our own refusals, and what NumPy and the evaluator of constants raise on a node that makes no sense."""

_POOLS = ("MaxPool", "AveragePool")


class Conversion:
    """A model as a graph, for inputs of the given shapes.

    Tensors on the way to a product get `bits` bits, and later ones 16. `formats` fixes those of inputs, and
    the tensors in `gains` are held multiplied by them.
    """

    def __init__(
        self,
        model: Model,
        shapes: Mapping[str, Shape],
        bits: int = OPERAND_BITS,
        formats: Mapping[str, Format] | None = None,
        gains: Mapping[str, Factor] | None = None,
    ) -> None:
        self.model, self.bits, self._gains = model, bits, gains or {}
        self.values: dict[str, Value] = dict(model.constants)
        self.chains: dict[str, tuple[Linear, list[onnx.NodeProto]]] = {}
        """The layers whose channels may each have a gain, with the convolutions that read them."""
        self._steps: dict[str, np.ndarray | None] = {}
        self._folded_elements = 0
        self._labels: Counter[str] = Counter()
        self._within_function = _within_functions(model)
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self.multiplied: set[str] = set()
        """The tensors that reach a product without the model rounding them first."""
        for node in reversed(model.nodes):
            for name in operands(node):
                self._readers[name].append(node)
            passes_on = node.op_type != "QuantizeLinear" and self.multiplied.intersection(node.output)
            if node.op_type in _PRODUCTS or passes_on:
                self.multiplied.update(filter(None, operands(node)))
        for name, dtype in model.types.items():
            self._add_input(name, shapes[name], dtype, (formats or {}).get(name))
        self._convert_nodes()
        self.outputs = {name: self.values[name].shape for name in model.outputs}
        """The shape of every output. Those without elements are not in the graph."""
        tensors = {name: self._output(name) for name, shape in self.outputs.items() if all(shape)}
        for name, tensor in tensors.items():
            tensor.source = name
        for tensor in reversed(ordered(tensors.values())):
            # Reports name a kernel by its source, which for a model is the layer that it leads to.
            tensor.source = tensor.name or tensor.source
            for operand in tensor.args:
                operand.source = tensor.source
            if isinstance(tensor.op, ops.Assemble):
                model.check_size("a padded or joined operand", tensor.shape)
        self.graph = Graph(tensors) if tensors else None

    def _add_input(self, name: str, shape: Shape, dtype: np.dtype, format: Format | None) -> None:
        self.model.check_size(f"the input '{name}'", shape)
        if all(shape):
            tensor = input(name, shape, format_of(dtype) or format)
            self.values[name] = Activation(tensor, rounded=True, name=name, dtype=dtype)
        else:
            self.values[name] = np.zeros(shape, dtype)

    def _convert_nodes(self) -> None:
        problems = []
        for node in self.model.nodes:
            if any(name and name not in self.values for name in node.input):
                continue
            inputs = [self.values[name] if name else None for name in node.input]
            for place, value in enumerate(inputs):
                if place >= len(operands(node)) and value is not None:
                    inputs[place] = np.broadcast_to(np.zeros((), value.dtype), value.shape)
            try:
                self._convert(node, inputs)
            except _MALFORMED as error:
                problems.append(f"{describe(node)}: {error}")
        if problems:
            self.model.refuse(problems)

    def _convert(self, node: onnx.NodeProto, inputs: list[Value | None]) -> None:
        computed = [value for value in inputs if isinstance(value, Computed)]
        if not computed:
            self.values.update(zip(node.output, self._folded(node, inputs), strict=True))
            return
        name = label(node)
        self._labels[name] += 1
        name += f" ({self._labels[name]})" if self._labels[name] > 1 else ""
        steps = [self._steps.get(each) for each in node.input]
        context = Node(
            name, self.model.opset, node.output, self.bits, node.output[0] in self.multiplied, steps
        )
        results = OPERATORS[node.op_type](context, inputs, attributes(node))
        if any(node.output[len(results) :]):
            raise GraphError(f"it has {len(node.output)} outputs, but gives {len(results)}")
        for output, result in zip(node.output, results):
            check_size(result.shape)
            if isinstance(result, Computed):
                dtype = computed[-1].dtype if result.dtype is None else result.dtype
                result = replace(result, name=result.name or name, bits=self._bits(output), dtype=dtype)
                if isinstance(result, Activation) and is_integer(dtype):
                    result = replace(result, rounded=True)
                result = self._ended(output, result)
            self.values[output] = result

    def _folded(self, node: onnx.NodeProto, arrays: Sequence[Value | None]) -> list[np.ndarray]:
        """The results of a node that does not depend on the inputs' values."""
        if node.op_type == "DequantizeLinear":
            values, self._steps[node.output[0]] = dequantised_constant(*arrays, **attributes(node))
            return [values]
        given = {name: array for name, array in zip(node.input, arrays) if isinstance(array, np.ndarray)}
        for shape in folded_shapes(node, given, self.model.opset):
            check_size(shape)
            self._folded_elements += math.prod(shape)
        if self._folded_elements > MOST_FOLDED:
            raise GraphError(f"the constants that the model computes have over {MOST_FOLDED:,} elements")
        return folded(node, given, self.model.opset)

    def _bits(self, name: str) -> int:
        precise = name in self.model.outputs or name in self._within_function or name not in self.multiplied
        return OPERAND_BITS if precise else self.bits

    def _ended(self, name: str, value: Activation | Linear) -> Activation | Linear:
        """The value, stored if several nodes read it. Otherwise its one reader may continue its layer."""
        if isinstance(value, Linear) and value.step is None and (readers := self._convolutions(name)):
            self.chains[name] = (value, readers)
            return value.activation(self._gains.get(name, 1.0)).stored()
        if len(self._readers[name]) + (name in self.model.outputs) > 1:
            return activation(value).stored()
        return value

    def _convolutions(self, name: str) -> list[onnx.NodeProto] | None:
        """The convolutions that read a tensor, maybe after pooling, if nothing else does."""
        found = []
        for node in self._readers[name]:
            if node.op_type == "Conv" and node.input[1] in self.model.constants:
                found.append(node)
            elif (
                node.op_type in _POOLS
                and len(node.output) == 1
                and (later := self._convolutions(node.output[0]))
            ):
                found += later
            else:
                return None
        return None if name in self.model.outputs else found

    def _output(self, name: str) -> Tensor:
        return activation(self.values[name]).stored().real()


def _within_functions(model: Model) -> set[str]:
    """The tensors that only lead on to one function of one value, as `x` does in `x * sigmoid(x)`.

    They never reach memory, so nothing is gained by making them narrow.
    """
    source: dict[str, str] = {}
    continued, ended = set(), set()
    for node in model.nodes:
        read = model.computed.intersection(operands(node))
        sources = {source.get(name, name) for name in read}
        if len(sources) == 1 and node.op_type in OPERATORS and OPERATORS[node.op_type].elementwise:
            source[node.output[0]] = sources.pop()
            continued |= read
        else:
            ended |= read
    return continued - ended
