"""Arithmetic between tensors, limits and choices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, Number, Typed, operator
from accel.graph import elements, ops
from accel.graph.tensor import Tensor, elementwise


def _from_axis(a: Tensor, b: Tensor, axis: int | None) -> Tensor:
    """Before opset 7, the second operand's axes line up with the first's from `axis` on."""
    return b if axis is None else b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))


def quotient(a: Tensor, b: Tensor) -> Tensor:
    """`a / b`. Unlike in a graph that is written by hand, division by zero has no value."""
    if isinstance(b.op, ops.Constant) and not b.op.values.all():
        raise GraphError("it divides by zero")
    result = a / b
    return (
        elementwise(replace(result.op, meaning=np.divide), a, b)
        if isinstance(result.op, ops.Function)
        else result
    )


def _register_arithmetic(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name)
    def arithmetic(
        node: Node, a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int | None = None
    ) -> Tensor:
        return function(a, _from_axis(a, b, axis))


_register_arithmetic("Add", Tensor.__add__)
_register_arithmetic("Sub", Tensor.__sub__)
_register_arithmetic("Mul", Tensor.__mul__)
_register_arithmetic("Div", quotient)


@operator("Neg")
def negative(node: Node, x: Tensor) -> Tensor:
    return -x


@operator("Sum")
def total(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return sum(others, first)


@operator("Mean")
def mean(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return sum(others, first) / (1 + len(others))


@operator("Max", integers=True)
def maximum(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(elements.maximum, others, first)


@operator("Min", integers=True)
def minimum(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(elements.minimum, others, first)


def _register_comparison(name: str, compare: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name, integers=True)
    def comparison(node: Node, a: Tensor, b: Tensor) -> Typed:
        return Typed(compare(a, b), np.dtype(np.bool_))


_register_comparison("Less", Tensor.__lt__)
_register_comparison("Greater", Tensor.__gt__)
_register_comparison("LessOrEqual", Tensor.__le__)
_register_comparison("GreaterOrEqual", Tensor.__ge__)


@operator("Where", integers=True)
def where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Typed:
    return Typed(elements.where(condition, a, b), np.dtype(node.types[1]))


@operator("Clip", integers=True)
def clip(node: Node, x: Tensor, min: Number | None = None, max: Number | None = None) -> Tensor:
    x = x if min is None else elements.maximum(x, float(np.asarray(min).item()))
    return x if max is None else elements.minimum(x, float(np.asarray(max).item()))


@operator("Relu", integers=True)
def relu(node: Node, x: Tensor) -> Tensor:
    return elements.relu(x)
