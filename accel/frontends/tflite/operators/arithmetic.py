"""Arithmetic between tensors, comparisons, choices and changes of type."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel.errors import GraphError
from accel.frontends.quantised import constant_values, format_of, to_integer, truncated
from accel.frontends.tflite.registry import Node, operator
from accel.graph.elements import floor, maximum, minimum, where
from accel.graph.functions import atan2
from accel.graph.tensor import Tensor
from accel.layers import activations


def _quotient(a: Tensor, b: Tensor) -> Tensor:
    if (divisor := constant_values(b)) is not None and not divisor.all():
        raise GraphError("it divides by zero")
    return a / b


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if (values := constant_values(exponent)) is not None and values.size == 1:
        result = activations.raised(base, float(values.item()))
        return result.broadcast_to(np.broadcast_shapes(base.shape, exponent.shape))
    return activations.power(base, exponent)


_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "ADD": Tensor.__add__,
    "SUB": Tensor.__sub__,
    "MUL": Tensor.__mul__,
    "FLOOR_DIV": lambda a, b: floor(_quotient(a, b)),
    "FLOOR_MOD": lambda a, b: a - b * floor(_quotient(a, b)),
    "POW": _power,
    "ATAN2": atan2,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "MAXIMUM": maximum,
    "MINIMUM": minimum,
    "PRELU": activations.leaky_relu,
    "LESS": Tensor.__lt__,
    "LESS_EQUAL": Tensor.__le__,
    "GREATER": Tensor.__gt__,
    "GREATER_EQUAL": Tensor.__ge__,
    "EQUAL": Tensor.__eq__,
    "NOT_EQUAL": Tensor.__ne__,
    "LOGICAL_AND": minimum,
    "LOGICAL_OR": maximum,
}
_WITH_ACTIVATION = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul"}


def _register_binary(kind: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(kind, options=_WITH_ACTIVATION.get(kind, ""))
    def binary(node: Node) -> Tensor:
        return function(node.real(0), node.real(1))


for _kind, _function in _BINARY.items():
    _register_binary(_kind, _function)


@operator("DIV", options="Div")
def divide(node: Node) -> Tensor:
    result, declared = _quotient(node.real(0), node.real(1)), node.operation.outputs[0]
    return truncated(result) if format_of(declared.dtype) and not declared.quantisation else result


@operator("ADD_N")
def total(node: Node) -> Tensor:
    return sum(map(node.real, range(1, node.count)), node.real(0))


@operator("SELECT_V2", moves=True)
def select(node: Node) -> Tensor:
    return where(node.held(0), node.moved(1), node.moved(2))


@operator("SELECT", moves=True)
def select_rows(node: Node) -> Tensor:
    """A condition with one axis chooses along the first."""
    condition, chosen = node.real(0), node.moved(1)
    if condition.ndim == 1:
        condition = condition.reshape(-1, *[1] * (chosen.ndim - 1))
    return where(condition, chosen, node.moved(2))


@operator("QUANTIZE", moves=True)
def quantise(node: Node) -> Tensor:
    return node.moved(0)


@operator("DEQUANTIZE")
def dequantise(node: Node) -> Tensor:
    return node.real(0)


@operator("CAST", moves=True)
def cast(node: Node) -> Tensor:
    """It converts the integers of a quantised tensor, and not the values that they stand for."""
    x, old, new = node.unscaled(0), node.declared(0).dtype, node.operation.outputs[0].dtype
    if old == np.bool_ or not (format := format_of(new)):
        return x
    return abs(x) > 0 if new == np.bool_ else to_integer(x, format, wrap=bool(format_of(old)))
