"""The named functions in fixed point, from tables and shifts.

A table has 256 segments, which suits only a smooth function over a short range. So a root, a quotient or a
logarithm first splits its operand into a mantissa and a power of two, looks the mantissa up, and shifts the
result back. `accel.graph.functions` joins each formula here to the function's meaning in floating point.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from accel.graph import ops
from accel.graph.elements import clip, exponent, floor, ldexp, maximum, minimum, sign, table, where
from accel.graph.tensor import Tensor, elementwise
from accel.ir.format import Format

FLAT = 12.0
"""Beyond this, `exp(-x)` is under one step of 16 bits."""

LARGEST_POWER = 40
"""`exp` gives 2**-40 to 2**40, so that its range can be proved to fit a value."""


def sigmoid(x: Tensor) -> Tensor:
    return table(x, lambda value: 0.5 + 0.5 * np.tanh(value / 2), (-FLAT, FLAT))


def tanh(x: Tensor) -> Tensor:
    return table(x, np.tanh, (-FLAT / 2, FLAT / 2))


def _mantissa(x: Tensor, power: Tensor, fraction: int) -> Tensor:
    return elementwise(ops.Ldexp(Format(16, fraction), fits=True), x, -power)


def _half_exponent(x: Tensor, fraction: int = 13) -> tuple[Tensor, Tensor]:
    """`m` from 1 to 4 and `h`, with `x = m * 4**h`."""
    half = floor(exponent(x) * 0.5)
    return _mantissa(x, half * 2, fraction), half


def sqrt(x: Tensor, format: Format | None = None) -> Tensor:
    mantissa, half = _half_exponent(x)
    return ldexp(table(mantissa, np.sqrt, (0.0, 4.0)), half, format)


def rsqrt_parts(x: Tensor, *, coarse: bool = False) -> tuple[Tensor, Tensor]:
    """`1 / sqrt(x)` as a mantissa and a power of two, so that `ldexp(y * m, n)` divides with one rounding.

    Args:
        x: Positive values.
        coarse: Be within 0.4% only, which needs no interpolation.

    Returns:
        `m` and `n`, with `1 / sqrt(x) = m * 2**n`.
    """
    mantissa, half = _half_exponent(x, 6 if coarse else 13)
    return table(mantissa, lambda value: value**-0.5, (1.0, 4.0)), -half


def rsqrt(x: Tensor, format: Format | None = None) -> Tensor:
    return elementwise(ops.Ldexp(format, usual_power=min), *rsqrt_parts(x))


def reciprocal_parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """`1 / x` as a mantissa and a power of two, so that `ldexp(y * m, n)` divides with one rounding.

    Args:
        x: Positive values.

    Returns:
        `m` and `n`, with `1 / x = m * 2**n`.
    """
    power = exponent(x)
    return table(_mantissa(x, power, 14), np.reciprocal, (1.0, 2.0)), -power


def divide(top: Tensor, bottom: Tensor, format: Format | None = None) -> Tensor:
    if isinstance(bottom.op, ops.Constant):
        return top * (1 / bottom.op.values)
    mantissa, power = reciprocal_parts(abs(bottom))
    return elementwise(ops.Ldexp(format, usual_power=min), top * (mantissa * sign(bottom)), power)


def exp(x: Tensor, format: Format | None = None) -> Tensor:
    power = clip(x * math.log2(math.e), -LARGEST_POWER, LARGEST_POWER)
    whole = floor(power)
    near_one = ops.Ldexp(format, usual_power=lambda low, high: min(max(low, 0), high))
    return elementwise(near_one, table(power - whole, np.exp2, (0.0, 1.0)), whole)


def log(x: Tensor) -> Tensor:
    power = exponent(x)
    return table(_mantissa(x, power, 14), np.log, (1.0, 2.0)) + power * math.log(2)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    across, up = abs(x), abs(y)
    mantissa, power = reciprocal_parts(maximum(across, up))
    ratio = (_mantissa(minimum(across, up), -power, 14) * mantissa).narrow(Format(16, 14))
    return in_quadrant(table(ratio, np.arctan, (0.0, 1.0)), y, x, across < up).narrow(Format(16, 13))


def in_quadrant(angle: Tensor, y: Tensor, x: Tensor, is_steep: Tensor) -> Tensor:
    """The angle of (x, y), given that between it and the nearest axis."""
    angle = where(is_steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


def periodic(x: Tensor, function: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """A function whose period is a full turn."""
    turns = x / math.tau
    return table(turns - floor(turns), lambda part: function(part * math.tau), (0.0, 1.0))
