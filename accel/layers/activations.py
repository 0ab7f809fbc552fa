"""The activations that imported networks use, beside those in `accel.graph.functions`.

A table has 256 segments, so each formula leaves it only a smooth, bounded part. Steps and straight tails are
computed exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, equal, floor, maximum, minimum, relu, table, where
from accel.graph.formulas import FLAT
from accel.graph.functions import NEARLY_LINEAR, exp, log, reciprocal, sigmoid, sqrt
from accel.graph.tensor import Operand, Tensor, elementwise

LARGEST_POWER = 64

Meaning = Callable[[np.ndarray], np.ndarray]


def named(name: str, x: Tensor, meaning: Meaning, formula: Callable[[Tensor], Tensor]) -> Tensor:
    """Where the formula is not precise enough, the function becomes a table that follows the exponent."""
    return elementwise(ops.Function(name, meaning, formula, lambda x: table(x, meaning)), x)


def _flat_outside(name: str, x: Tensor, meaning: Meaning, domain: tuple[float, float]) -> Tensor:
    return named(name, x, meaning, lambda x: table(x, meaning, domain))


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return np.asarray(erf(x))


def erf(x: Tensor) -> Tensor:
    return _flat_outside("erf", x, _erf, (-4.0, 4.0))


def gelu(x: Tensor, *, by_tanh: bool = False) -> Tensor:
    def gate(value: np.ndarray) -> np.ndarray:
        if by_tanh:
            return np.asarray(0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * (value + 0.044715 * value**3)))
        return 0.5 + 0.5 * _erf(value / math.sqrt(2))

    return x * _flat_outside("gelu's gate", x, gate, (-6.0, 6.0))


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.logaddexp(0, x))


def softplus(x: Tensor) -> Tensor:
    return named(
        "softplus", x, _softplus, lambda x: relu(x) + table(abs(x), lambda v: _softplus(-v), (0.0, FLAT))
    )


def mish(x: Tensor) -> Tensor:
    return x * _flat_outside("mish's gate", x, lambda value: np.tanh(_softplus(value)), (-FLAT, FLAT))


def swish(x: Tensor, slope: float = 1.0) -> Tensor:
    return x * sigmoid(x if slope == 1 else x * slope)


def hard_sigmoid(x: Tensor, slope: float = 1 / 6, middle: float = 0.5) -> Tensor:
    return clip(x * slope + middle, 0, 1)


def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    if isinstance(slope, float) and 0 <= slope <= 1:
        return maximum(x, x * slope)
    return relu(x) + minimum(x, 0) * slope


def elu(x: Tensor, depth: float = 1.0, width: float = 1.0) -> Tensor:
    """`x` where it is positive, and `depth * expm1(x / width)` elsewhere."""

    def tail(value: np.ndarray) -> np.ndarray:
        return np.asarray(depth * np.expm1(np.minimum(value, 0) / width))

    return relu(x) + (
        _flat_outside("elu's tail", x, tail, (-FLAT * width, 0.0)) if width > 0 else table(x, tail)
    )


def expm1(x: Tensor) -> Tensor:
    def formula(x: Tensor) -> Tensor:
        return where(abs(x) < 1, table(x, np.expm1, (-1.0, 1.0)), exp(x) - 1)

    def definition(x: Tensor) -> Tensor:
        return where(abs(x) < NEARLY_LINEAR, x + x * x / 2, exp(x) - 1)

    return elementwise(ops.Function("expm1", np.expm1, formula, definition), x)


def log1p(x: Tensor) -> Tensor:
    def formula(x: Tensor) -> Tensor:
        return where(abs(x) < 0.5, table(x, np.log1p, (-0.5, 0.5)), log(x + 1))

    def definition(x: Tensor) -> Tensor:
        return where(abs(x) < NEARLY_LINEAR, x - x * x / 2, log(x + 1))

    return elementwise(ops.Function("log1p", np.log1p, formula, definition), x)


def raised(x: Tensor, exponent: float) -> Tensor:
    """A constant power."""
    if abs(exponent) > LARGEST_POWER:
        raise GraphError(f"fixed point cannot hold the power {exponent}")
    if exponent < 0:
        return reciprocal(raised(x, -exponent))
    if exponent == 0.5:
        return sqrt(x)
    if not exponent.is_integer():
        return where(x == 0, 0, exp(log(where(x == 0, 1, x)) * exponent))
    return x ** int(exponent) if exponent else x * 0 + 1


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """A computed power. Of a negative base it is right for whole exponents."""
    is_zero = base == 0
    magnitude = exp(log(abs(base) + is_zero) * exponent)
    is_odd = exponent - 2 * floor(exponent / 2)
    return where(is_zero, equal(exponent, 0), where((base < 0) * is_odd, -magnitude, magnitude))
