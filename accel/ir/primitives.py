"""The scalar primitives. Each is defined here, once, in every backend's terms."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Interval = tuple[int, int]

TABLE_SEGMENTS = 256
"""A table has one more point than segments, spread evenly over the 16-bit integers."""


@dataclass(frozen=True, eq=False)
class Primitive:
    """An exact function of integers, in every backend's terms.

    Args:
        name: What listings and messages call it.
        numpy: The definition, on int64 arrays.
        bounds: Maps the operands' (low, high) to the result's. Compiling checks it against `numpy`.
        opencl: An expression over operands `{0}` and `{1}` of one scalar or vector type `{T}`.
        amaranth: A function of two values and a condition bit, which puts it in the lanes' arithmetic unit.
            The built-in ones without it have a pipeline stage of their own.
    """

    name: str
    numpy: Callable[..., Any]
    bounds: Callable[..., Interval]
    opencl: str
    amaranth: Callable[[Any, Any, Any], Any] | None = None

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class Product(Primitive):
    """A user's multiplier. Unless it `keeps_zero`, a weight of zero adds something to a sum."""

    commutes: bool = False
    keeps_zero: bool = False


def corners(function: Callable[..., Any]) -> Callable[..., Interval]:
    """Bounds for a function that is monotonic in each operand while the others are held."""

    def bounds(*intervals: Interval) -> Interval:
        values = [int(function(*corner)) for corner in itertools.product(*intervals)]
        return min(values), max(values)

    return bounds


def _round_shift(value: Any, amount: Any) -> Any:
    return (((value << 1) >> amount) + 1) >> 1


def _bit_length(value: Any) -> Any:
    return np.frexp(np.maximum(value, 0))[1].astype(np.int64)


def _and_bounds(left: Interval, right: Interval) -> Interval:
    natural = [high for low, high in (left, right) if low >= 0]
    if natural:
        return 0, min(natural)
    return -(1 << (-min(left[0], right[0]) - 1).bit_length()), max(left[1], right[1], 0)


def _abs_bounds(value: Interval) -> Interval:
    low, high = value
    return max(low, -high, 0), max(-low, high)


def _mux(condition: Any, chosen: Any, other: Any) -> Any:
    from amaranth.hdl import Mux

    return Mux(condition, chosen, other)


def interpolate(table: np.ndarray, value: Any) -> Any:
    """Look a 16-bit value up: its high byte picks the segment and its low byte interpolates."""
    points = table.astype(np.int64)
    segment = (value >> 8) + TABLE_SEGMENTS // 2
    return points[segment] + ((np.diff(points)[segment] * (value & 255) + 128) >> 8)


ADD = Primitive("add", np.add, corners(lambda a, b: a + b), "{0} + {1}", lambda a, b, _: a + b)
MUL = Primitive("mul", np.multiply, corners(lambda a, b: a * b), "{0} * {1}")
MIN = Primitive("min", np.minimum, corners(min), "min({0}, {1})", lambda a, b, _: _mux(a < b, a, b))
MAX = Primitive("max", np.maximum, corners(max), "max({0}, {1})", lambda a, b, _: _mux(a < b, b, a))
LESS = Primitive(
    "less",
    lambda a, b: np.less(a, b).astype(np.int64),
    corners(lambda a, b: a < b),
    "{0} < {1} ? ({T})1 : ({T})0",
    lambda a, b, _: a < b,
)
AND = Primitive("and", np.bitwise_and, _and_bounds, "{0} & {1}", lambda a, b, _: a & b)
ABS = Primitive("abs", np.abs, _abs_bounds, "max({0}, -{0})")
SELECT = Primitive(
    "select",
    lambda condition, a, b: np.where(condition != 0, a, b),
    lambda condition, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    "{0} != ({T})0 ? {1} : {2}",
    lambda a, b, condition: _mux(condition, a, b),
)
"""The condition is 0 or 1."""

# Shift amounts lie from 0 to 63, so OpenCL's int form serves only amounts under 32.
SHIFT = Primitive("shift", np.right_shift, corners(lambda a, n: a >> n), "{0} >> {1}")
ROUND = Primitive(
    "round",
    _round_shift,
    corners(_round_shift),
    "({0} >> {1}) + ((({0} << 1) >> {1}) & ({T})1)",
)
"""Divide by a power of two and round halves upwards: the only rounding there is."""

BIT_LENGTH = Primitive(
    "bit_length",
    _bit_length,
    corners(lambda a: max(a, 0).bit_length()),
    "clz(({T})0) - clz(max({0}, ({T})0))",
)
"""The width less the leading zeros; 0 for values that are not positive."""

SATURATE = Primitive(
    "saturate",
    np.clip,
    corners(lambda a, low, high: min(max(a, low), high)),
    "clamp({0}, {1}, {2})",
)
"""A clamp between two constants. Backends count the elements that it changes."""

PRIMITIVES = {
    primitive.name: primitive
    for primitive in (ADD, MUL, MIN, MAX, LESS, AND, ABS, SELECT, SHIFT, ROUND, BIT_LENGTH, SATURATE)
}
