"""Functions of one value.

A table has 256 segments, so each function is written to leave it only a smooth, bounded part. Steps, poles
and straight tails are computed exactly.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, operator
from accel.frontends.onnx.types import round_to_even
from accel.frontends.onnx.values import Activation, Value, activation
from accel.graph import functions as f
from accel.graph.tensor import Tensor

_erf = np.vectorize(math.erf, otypes=[np.float64])

FLAT = 12.0
"""Beyond this, an exponential tail is under one step of 16 bits."""


def _function(name: str, narrow: bool = True) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Register a function of a tensor and attributes. One that uses its operand twice needs it `narrow`."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def convert(node: Node, x: Activation, **settings: Any) -> Activation:
            return x.having(function(x.held().narrow() if narrow else x.held(), **settings))

        settings = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
        operands = list(inspect.signature(convert).parameters.values())[:2]
        convert.__signature__ = inspect.Signature(operands + settings)  # type: ignore[attr-defined]
        convert.__annotations__.update({each.name: each.annotation for each in settings})
        operator(name, elementwise=True)(convert)
        return function

    return register


def _leaky(x: Tensor, slope: Tensor | float) -> Tensor:
    if isinstance(slope, float) and 0 <= slope <= 1:
        return f.maximum(x, x * slope)
    return f.where(x < 0, x * slope, x)


def _root_of_difference(x: Tensor) -> Tensor:
    """`sqrt(abs(1 - x**2))`."""
    return f.sqrt(abs(1 - x * x))


_SINGLE_USE: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": abs,
    "Floor": f.floor,
    "Ceil": lambda x: -f.floor(-x),
    "Sigmoid": f.sigmoid,
    "Tanh": f.tanh,
    "Erf": lambda x: f.table(x, _erf, (-4.0, 4.0)),
}
_OTHERS: dict[str, Callable[[Tensor], Tensor]] = {
    "Sign": f.sign,
    "Round": round_to_even,
    "Sqrt": f.sqrt,
    "Reciprocal": f.reciprocal,
    "Exp": f.exp,
    "Expm1": lambda x: f.where(abs(x) < 1, f.table(x, np.expm1, (-1.0, 1.0)), f.exp(x) - 1),
    "Log": f.log,
    "Log1p": lambda x: f.where(abs(x) < 0.5, f.table(x, np.log1p, (-0.5, 0.5)), f.log(x + 1)),
    "Sin": lambda x: _periodic(x, np.sin),
    "Cos": lambda x: _periodic(x, np.cos),
    "Tan": lambda x: _periodic(x, np.sin, math.pi) / _periodic(x, np.cos, math.pi),
    "Asin": lambda x: f.atan2(x, _root_of_difference(x)),
    "Acos": lambda x: f.atan2(_root_of_difference(x), x),
    "Atan": f.atan,
    "Sinh": lambda x: f.table(x, np.sinh),
    "Cosh": lambda x: f.table(x, np.cosh),
    "Asinh": lambda x: f.sign(x) * f.log(abs(x) + f.sqrt(x * x + 1)),
    "Acosh": lambda x: f.log(x + _root_of_difference(x)),
    "Atanh": lambda x: (f.log(1 + x) - f.log(1 - x)) / 2,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Softplus": lambda x: f.relu(x) + f.table(abs(x), lambda v: np.log1p(np.exp(-v)), (0.0, FLAT)),
    "Mish": lambda x: x * f.table(x, lambda v: np.tanh(np.log1p(np.exp(v))), (-FLAT, FLAT)),
    "HardSwish": lambda x: x * f.clip(x + 3, 0, 6).narrow() / 6,
}


def _periodic(x: Tensor, function: Callable[[np.ndarray], np.ndarray], period: float = math.tau) -> Tensor:
    turns = x / period
    return f.table(turns - f.floor(turns), lambda part: function(part * period), (0.0, 1.0))


def _without_attributes(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


for _name, _plain in (_SINGLE_USE | _OTHERS).items():
    _function(_name, narrow=_name in _OTHERS)(_without_attributes(_plain))


@_function("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return _leaky(x, alpha)


@_function("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * (x > alpha)


@_function("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return f.where(x < -lambd, x + bias, f.where(x > lambd, x - bias, 0))


@_function("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return f.clip(x * alpha + beta, 0, 1)


@_function("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return f.relu(x) + f.table(x, lambda v: alpha * np.expm1(v), (-FLAT, 0.0))


@_function("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@_function("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    domain = (-FLAT * alpha, 0.0) if alpha > 0 else None
    return f.relu(x) + f.table(x, lambda v: alpha * np.expm1(np.minimum(v, 0) / alpha), domain)


@_function("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * f.sigmoid(x * alpha)


@_function("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    def gate(v: np.ndarray) -> np.ndarray:
        if approximate == "tanh":
            return np.asarray(0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)))
        return np.asarray(0.5 + 0.5 * _erf(v / math.sqrt(2)))

    return x * f.table(x, gate, (-6.0, 6.0))


@operator("PRelu")
def prelu(node: Node, x: Activation, slope: Value) -> Activation:
    slopes = activation(slope).real()
    if node.opset < 7 and slopes.ndim == 1:
        slopes = slopes.reshape(-1, *[1] * (len(x.shape) - 2))
    return x.having(_leaky(x.tensor.narrow(), x.aligned(slopes)), x.scale)


@operator("Pow", elementwise=True)
def power(node: Node, x: Activation, exponent: Value) -> Activation:
    base = x.real().narrow()
    if isinstance(exponent, np.ndarray) and exponent.size == 1:
        result = _raised(base, float(exponent.item()))
        return Activation(result.broadcast_to(np.broadcast_shapes(base.shape, exponent.shape)))
    powers = activation(exponent).real().narrow()
    magnitude = f.exp(f.log(abs(base)).narrow(bits=32) * powers)
    odd = powers - 2 * f.floor(powers / 2)
    signed = f.where((base < 0) * odd, -magnitude, magnitude)
    return Activation(f.where(abs(base) > 0, signed, f.equal(powers, 0)))


def _raised(x: Tensor, exponent: float) -> Tensor:
    if abs(exponent) > 64:
        raise GraphError(f"fixed point cannot hold the power {exponent}")
    if exponent < 0:
        return f.reciprocal(_raised(x, -exponent))
    if exponent == 0.5:
        return f.sqrt(x)
    if not exponent.is_integer():
        return f.exp(f.log(x).narrow() * exponent) * (x > 0)
    return x ** int(exponent) if exponent else x * 0 + 1
