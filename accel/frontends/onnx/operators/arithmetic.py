"""Arithmetic between tensors. What has a constant for each filter is folded into the layer before it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, Number, operator
from accel.frontends.onnx.values import Activation, Linear, Value, activation
from accel.graph import functions
from accel.graph.tensor import Tensor


def _pair(a: Value, b: Value) -> tuple[Activation, Activation]:
    """Both operands, the one whose layer goes on first. A kernel has one sum, so the other's layer ends."""
    if isinstance(a, Linear) and isinstance(b, Linear) and a.weights.size < b.weights.size:
        # Only a long sum hides the time that it takes to load the other operand.
        a, b = b, a
    size = math.prod(np.broadcast_shapes(a.shape, b.shape))
    first, second = (activation(x) if math.prod(x.shape) == size else activation(x).stored() for x in (a, b))
    if first.rounded and not (second.rounded and isinstance(b, np.ndarray)):
        first, second = second, first
    if len(second.shape) > len(first.shape):
        first = first.viewed(lambda x: x)
    return first, second.stored()


def combine(function: Callable[[Tensor, Tensor], Tensor], a: Value, b: Value) -> Activation:
    """A function of two operands, whose order does not matter."""
    first, second = _pair(a, b)
    return first.having(function(first.held(), first.aligned(second.real())))


def plus(a: Value, b: Value) -> Value:
    if isinstance(a, np.ndarray):
        a, b = b, a
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.asarray(a + b)
    term = a.per_filter(b) if isinstance(a, Linear) and isinstance(b, np.ndarray) else None
    if isinstance(a, Linear) and term is not None and not a.is_clipped:
        return replace(a, bias=a.bias + term)
    first, second = _pair(a, b)
    # Adding in the units of the first saves a multiplication.
    other = replace(second, scale=second.scale / first.scale).real()
    return first.having(first.tensor + first.aligned(other), first.scale)


def times(a: Value, b: Value) -> Value:
    if isinstance(a, np.ndarray):
        a, b = b, a
    if isinstance(b, np.ndarray):
        if isinstance(a, np.ndarray):
            return np.asarray(a * b)
        factor = a.per_filter(b) if isinstance(a, Linear) else None
        if isinstance(a, Linear) and factor is not None and (not a.is_clipped or factor.min() > 0):
            return a.scaled(factor)
        if isinstance(a, Activation) and b.size == 1 and b.ndim <= len(a.shape) and 0 < b.item() < np.inf:
            return replace(a, scale=a.scale * b.item())
    first, second = _pair(a, b)
    return first.having(first.tensor * first.aligned(second.laid_out()), first.scale * second.scale)


def negated(x: Value) -> Value:
    if isinstance(x, Activation):
        return replace(x, tensor=-x.tensor)
    return times(x, np.array(-1.0))


def _from_axis(a: Value, b: Value, axis: int | None) -> Value:
    """Before opset 7, the second operand's axes line up with the first's from `axis` on."""
    if axis is None:
        return b
    shape = b.shape + (1,) * (len(a.shape) - axis % len(a.shape) - len(b.shape))
    return b.reshape(shape) if isinstance(b, np.ndarray) else activation(b).viewed(lambda x: x.reshape(shape))


@operator("Add", elementwise=True)
def add(node: Node, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    return plus(a, _from_axis(a, b, axis))


@operator("Sub", elementwise=True)
def subtract(node: Node, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    return plus(a, negated(_from_axis(a, b, axis)))


@operator("Mul", elementwise=True)
def multiply(node: Node, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    return times(a, _from_axis(a, b, axis))


@operator("Div", elementwise=True)
def divide(node: Node, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    b = _from_axis(a, b, axis)
    if not isinstance(b, np.ndarray):
        return Activation(functions.divide(activation(a).real().narrow(), activation(b).real().narrow()))
    if not b.all():
        raise GraphError("it divides by zero")
    return times(a, np.asarray(1 / b.astype(np.float64)))


@operator("Neg", elementwise=True)
def negative(node: Node, x: Value) -> Value:
    return negated(x)


@operator("Sum", elementwise=True)
def total(node: Node, *terms: Value) -> Value:
    return functools.reduce(plus, terms)


@operator("Mean", elementwise=True)
def mean(node: Node, *terms: Value) -> Value:
    return times(total(node, *terms), np.array(1 / len(terms)))


@operator("Max", integers=True, elementwise=True)
def maximum(node: Node, first: Value, *others: Value) -> Value:
    return functools.reduce(lambda a, b: combine(functions.maximum, a, b), others, first)


@operator("Min", integers=True, elementwise=True)
def minimum(node: Node, first: Value, *others: Value) -> Value:
    return functools.reduce(lambda a, b: combine(functions.minimum, a, b), others, first)


def _register_comparison(name: str, compare: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name, integers=True, elementwise=True)
    def comparison(node: Node, a: Activation, b: Activation) -> Activation:
        return Activation(compare(a.real(), b.real()), rounded=True, dtype=np.dtype(np.bool_))


_register_comparison("Less", Tensor.__lt__)
_register_comparison("Greater", Tensor.__gt__)
_register_comparison("LessOrEqual", Tensor.__le__)
_register_comparison("GreaterOrEqual", Tensor.__ge__)


@operator("Where", integers=True, elementwise=True)
def where(node: Node, condition: Activation, a: Activation, b: Activation) -> Activation:
    chosen = functions.where(condition.real(), a.stored().real(), b.stored().real())
    return Activation(chosen, dtype=a.dtype)


@operator("Clip", integers=True, elementwise=True)
def clip(node: Node, x: Value, min: Number | None = None, max: Number | None = None) -> Value:
    low = -np.inf if min is None else float(np.asarray(min).item())
    high = np.inf if max is None else float(np.asarray(max).item())
    return (x if isinstance(x, Linear) else activation(x)).clipped(low, high)


@operator("Relu", integers=True, elementwise=True)
def relu(node: Node, x: Value) -> Value:
    return clip(node, x, 0.0)
