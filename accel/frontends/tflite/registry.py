"""The table of operators, and what an operator sees of its operation.

An operator is written once, on real numbers. Its operands are dequantised for it, and its result is rounded
to the scale that the file states. One that `moves` elements works on the integers themselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from accel.errors import GraphError
from accel.frontends import quantised
from accel.frontends.quantised import format_of
from accel.frontends.tflite.model import Declared, Operation
from accel.frontends.tflite.reading import names_in
from accel.graph.elements import clip, relu
from accel.graph.functions import tanh
from accel.graph.tensor import Tensor, as_tensor
from accel.ir.validate import LARGEST_TENSOR

Value: TypeAlias = Tensor | np.ndarray
_Function = TypeVar("_Function", bound=Callable[..., Value | Sequence[Value]])

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "RELU": relu,
    "RELU6": lambda x: clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: clip(x, -1, 1),
    "TANH": tanh,
}
"""Those that an operator can have fused into it."""

_ACTIVATION_NAMES = names_in(schema.ActivationFunctionType)


def dequantised(held: Value, declared: Declared) -> Tensor:
    """The real values of a tensor, from those that the model holds."""
    x, scale = as_tensor(held), declared.quantisation
    return quantised.dequantise(x, scale.step, scale.zero) if scale else x


def rounded(real: Tensor, declared: Declared) -> Tensor:
    """Real values as the model holds them in a tensor."""
    scale, format = declared.quantisation, format_of(declared.dtype)
    return (
        quantised.quantise(real, scale.step, scale.zero, format, to_even=False) if scale and format else real
    )


@dataclass(frozen=True)
class Node:
    """An operation with the values of its inputs. Each method reads an input by its position."""

    operation: Operation
    values: Mapping[Declared, Value]
    options: Any
    overshoots: list[Tensor]
    """An operator adds to these how far its computed indices are out of range."""

    @property
    def count(self) -> int:
        return len(self.operation.inputs)

    def has(self, position: int) -> bool:
        return position < self.count and self.operation.inputs[position] is not None

    def declared(self, position: int) -> Declared:
        if position >= self.count or (found := self.operation.inputs[position]) is None:
            raise GraphError(f"it lacks its input {position + 1}")
        return found

    def held(self, position: int) -> Value:
        return self.values[self.declared(position)]

    def unscaled(self, position: int) -> Tensor:
        return as_tensor(self.held(position))

    def real(self, position: int) -> Tensor:
        return dequantised(self.held(position), self.declared(position))

    def moved(self, position: int) -> Tensor:
        """The input as the result holds its values."""
        own, result = self.declared(position).quantisation, self.operation.outputs[0].quantisation
        if own and result and np.array_equal(own.step, result.step) and np.array_equal(own.zero, result.zero):
            return self.unscaled(position)
        return rounded(self.real(position), self.operation.outputs[0])

    def constant(self, position: int) -> np.ndarray:
        if isinstance(values := self.held(position), Tensor):
            raise GraphError(f"its input {position + 1} must be a constant")
        return values

    def integers(self, position: int) -> list[int]:
        return [int(value) for value in self.constant(position).ravel()]

    def integer(self, position: int) -> int:
        return int(self.constant(position).item())

    def weights(self, position: int, filter_axis: int, order: Sequence[int] | None = None) -> Tensor:
        """A factor of a product, with its axes in a new `order`. Quantised weights keep their integers."""
        real, scale = self.real(position), self.declared(position).quantisation
        order = range(real.ndim) if order is None else order
        real = real.transpose(*order)
        if scale is None or (values := quantised.constant_values(real)) is None:
            return real
        step = np.broadcast_to(scale.step, self.held(position).shape).transpose(order)
        return quantised.stated_weights(values, step, filter_axis)

    @staticmethod
    def check_size(shape: list[int]) -> list[int]:
        """Operators that make tensors as large as a model's numbers say ask this first."""
        if min(shape, default=1) < 1 or math.prod(shape) > LARGEST_TENSOR:
            raise GraphError(f"a tensor has 1 to {LARGEST_TENSOR:,} elements, unlike shape {tuple(shape)}")
        return shape

    @property
    def activation(self) -> Callable[[Tensor], Tensor] | None:
        """The fused one."""
        name = _ACTIVATION_NAMES.get(getattr(self.options, "fusedActivationFunction", 0), "unknown")
        if name != "NONE" and name not in ACTIVATIONS:
            raise GraphError(f"its activation {name} is not supported")
        return ACTIVATIONS.get(name)


@dataclass(frozen=True)
class Operator:
    function: Callable[[Node], Value | Sequence[Value]]
    options: type | None
    moves: bool
    is_curve: bool
    activates: bool


OPERATORS: dict[str, Operator] = {}


def operator(
    *kinds: str, options: str = "", moves: bool = False, is_curve: bool = False, activates: bool = False
) -> Callable[[_Function], _Function]:
    """Register a function of a `Node`.

    Args:
        kinds: The operators' names in the schema.
        options: The name of their table of settings there, without "Options".
        moves: Its result has elements of `Node.moved` inputs, and so needs no rounding.
        is_curve: It is a function of each element of its first input, so for bytes it is one table.
        activates: It applies its fused activation itself.
    """

    def register(function: _Function) -> _Function:
        table = getattr(schema, f"{options}OptionsT") if options else None
        OPERATORS.update(dict.fromkeys(kinds, Operator(function, table, moves, is_curve, activates)))
        return function

    return register
