"""Arithmetic between tensors, and limits. On integer types it is exact, and wraps as they do."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from accel.frontends.onnx.exact import floored_quotient, quotient, whole_product, whole_quotient
from accel.frontends.onnx.registry import Node, Number, is_integer, operator
from accel.frontends.quantised import format_of, to_integer
from accel.graph import elements
from accel.graph.tensor import Tensor

Binary = Callable[[Tensor, Tensor], Tensor]


def _from_axis(a: Tensor, b: Tensor, axis: int | None) -> Tensor:
    """Before opset 7, the second operand's axes line up with the first's from `axis` on."""
    return b if axis is None else b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))


def _as_typed(node: Node, x: Tensor) -> Tensor:
    """A narrow integer could pass for a quantised real value, which may be rounded. Its floor cannot."""
    return elements.floor(x) if is_integer(node.types[0]) and node.types[0] not in (np.int32, np.int64) else x


def wrapped(node: Node, x: Tensor) -> Tensor:
    """The result of a node whose type is that of its first input."""
    format = format_of(np.dtype(node.types[0])) if is_integer(node.types[0]) else None
    return to_integer(x, format, wrap=True) if format else x


def _register_arithmetic(name: str, function: Binary, on_integers: Binary | None = None) -> None:
    @operator(name, integers=True)
    def arithmetic(
        node: Node, a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int | None = None
    ) -> Tensor:
        chosen = on_integers if on_integers and is_integer(node.types[0]) else function
        return wrapped(node, chosen(_as_typed(node, a), _as_typed(node, _from_axis(a, b, axis))))


_register_arithmetic("Add", Tensor.__add__)
_register_arithmetic("Sub", Tensor.__sub__)
_register_arithmetic("Mul", Tensor.__mul__, whole_product)
_register_arithmetic("Div", quotient, whole_quotient)


@operator("Mod", integers=True)
def remainder(node: Node, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    """It has the sign of `b`, or with `fmod` that of `a`."""
    a, b = _as_typed(node, a), _as_typed(node, b)
    top, bottom = abs(a) if fmod else a * elements.sign(b), abs(b)
    if is_integer(node.types[0]):
        taken = whole_product(floored_quotient(top, bottom), bottom)
    else:
        taken = elements.floor(quotient(top, bottom)) * bottom
    return (top - taken) * elements.sign(a if fmod else b)


@operator("Neg", integers=True)
def negative(node: Node, x: Tensor) -> Tensor:
    return wrapped(node, -x)


@operator("Abs", integers=True)
def absolute(node: Node, x: Tensor) -> Tensor:
    return wrapped(node, abs(x))


@operator("Sign", integers=True)
def sign(node: Node, x: Tensor) -> Tensor:
    return elements.sign(x)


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


@operator("Clip", integers=True)
def clip(node: Node, x: Tensor, min: Number | None = None, max: Number | None = None) -> Tensor:
    x = x if min is None else elements.maximum(x, float(np.asarray(min).item()))
    return x if max is None else elements.minimum(x, float(np.asarray(max).item()))


@operator("Relu", integers=True)
def relu(node: Node, x: Tensor) -> Tensor:
    return elements.relu(x)
