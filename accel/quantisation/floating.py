"""Floating point from the integer primitives: the last resort where one binary point is not enough.

A number is a 30-bit mantissa and an exponent, each an ordinary tensor, so every backend runs it as it is.
An operation takes some thirty primitives where fixed point takes one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel.graph import ops
from accel.graph.elements import clip, exponent, floor, maximum, minimum, sign, table, where
from accel.graph.tensor import Operand, Tensor, constant, elementwise
from accel.ir.format import Format
from accel.ir.port import EXPONENT_BIAS

MANTISSA = Format(31, 29)
KEY = Format(41, MANTISSA.fraction)
EXPONENTS = EXPONENT_BIAS + 1
"""Exponents lie within this of 0. Zero has the lowest, so that it never leads a sum."""

ROOT = Format(28, 25)
"""Quotients and roots are rounded to fewer bits than they are right to, so that exact ones come out exact."""

WIDE_FIXED = Format(47, 45)
"""A mantissa, shifted right by up to 16 bits without loss."""


def shifted(x: Tensor, power: Operand, format: Format = MANTISSA, *, counted: bool = False) -> Tensor:
    return elementwise(ops.Ldexp(format, fits=not counted), x, power)


def wide_product(a: Tensor, b: Tensor) -> Tensor:
    return elementwise("wide_multiply", a, b)


def _small(x: Tensor, limit: float) -> Tensor:
    """A difference of near neighbours, in 16 bits. Intervals cannot prove its limit, so it is stated."""
    return clip(x, -limit, limit).narrow()


@dataclass(frozen=True, eq=False)
class Floating:
    """`mantissa * 2**power`. The mantissa is 0, or from 1 to 2 in magnitude."""

    mantissa: Tensor
    power: Tensor

    @classmethod
    def of(cls, x: Tensor, power: Operand = 0) -> Floating:
        """`x * 2**power`, for `x` in fixed point."""
        size = abs(x)
        leading = exponent(size)
        total = where(size > 0, clip(leading + power, 1 - EXPONENTS, EXPONENTS - 1), -EXPONENTS)
        return cls(shifted(x, -leading), total)

    @classmethod
    def constant(cls, values: ArrayLike) -> Floating:
        mantissa, power = cls.split(values)
        return cls(constant(mantissa, MANTISSA), constant(power))

    @staticmethod
    def split(values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        half, power = np.frexp(np.nan_to_num(np.asarray(values, np.float64)))
        return 2 * half, np.where(half != 0, np.maximum(power - 1, 1 - EXPONENTS), -EXPONENTS)

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return self.mantissa, self.power

    def value(self, mantissa: np.ndarray, power: np.ndarray) -> np.ndarray:
        """The real values, given those of the parts."""
        return np.ldexp(mantissa, power.astype(np.int32))

    def each(self, change: Callable[[Tensor], Tensor]) -> Floating:
        """Rearranged, the same way in both parts."""
        return Floating(change(self.mantissa), change(self.power))

    def scaled(self, factor: np.ndarray, term: np.ndarray) -> Floating:
        """`self * factor + term`."""
        product = self if (factor == 1).all() else multiply(self, Floating.constant(factor))
        return add(product, Floating.constant(term)) if term.any() else product

    def fixed(self, top: Operand, *, counted: bool = True) -> Tensor:
        """The value over `2**top`, in 47 bits that reach to 2."""
        return shifted(self.mantissa, minimum(self.power - top, 1), WIDE_FIXED, counted=counted)

    def aligned(self, power: Tensor) -> Tensor:
        """The mantissa for an exponent that is at least its own."""
        return shifted(self.mantissa, minimum(self.power - power, 0))

    def key(self) -> Tensor:
        """A fixed-point number that is in the same order as the value: what a floating port holds."""
        size = self.power + EXPONENT_BIAS + abs(self.mantissa)
        return sign(self.mantissa) * size

    @classmethod
    def from_key(cls, key: Tensor) -> Floating:
        whole = floor(abs(key))
        mantissa = (clip(abs(key) - whole, 0, 1) + 1) * sign(key)
        return cls(shifted(mantissa, 0), clip(whole - EXPONENTS, -EXPONENTS, EXPONENTS))


def add(a: Floating, b: Floating) -> Floating:
    power = maximum(a.power, b.power)
    return Floating.of(a.aligned(power) + b.aligned(power), power)


def multiply(a: Floating, b: Floating) -> Floating:
    return Floating.of(wide_product(a.mantissa, b.mantissa), a.power + b.power)


def divide(a: Floating, b: Floating) -> Floating:
    """A guess from a table, corrected once by its remainder. Division by zero gives 0."""
    inverse = table(abs(b.mantissa), np.reciprocal, (1.0, 2.0)) * sign(b.mantissa)
    guess = shifted(a.mantissa * inverse, 0, Format(31, 28))
    remainder = _small(a.mantissa - wide_product(guess, b.mantissa), 2.0**-12)
    return Floating.of(shifted(guess + remainder * inverse, 0, ROOT), a.power - b.power)


def sqrt(x: Floating) -> Floating:
    """A guess from a table, and one step of Newton's method. Negative values give 0."""
    half = floor(x.power * 0.5)
    square = x.mantissa * clip(1 + x.power - 2 * half, 1, 2)
    guess = table(square, np.sqrt, (1.0, 4.0))
    slope = table(square, lambda value: 0.5 / np.sqrt(value), (1.0, 4.0))
    root = shifted(guess + _small(square - guess * guess, 2.0**-10) * slope, 0, ROOT)
    return Floating.of(where(x.mantissa > 0, root, 0), half)


def _over(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """`function(x) / x`. A table of this, times `x`, stays precise where the function passes through 0."""
    return lambda x: function(x + 1e-30) / (x + 1e-30)


def exp(x: Floating) -> Floating:
    top = EXPONENTS.bit_length() - 2
    power = multiply(x, Floating.constant(math.log2(math.e))).fixed(top, counted=False) * 2.0**top
    whole = floor(power + 0.5)
    rest = shifted(power - whole, 0, Format(31, 30))
    growth = table(rest, _over(lambda r: np.expm1(r * math.log(2))), (-0.5, 0.5))
    return Floating.of(1 + rest * growth, whole)


def log(x: Floating) -> Floating:
    is_high = x.mantissa >= 1.5
    rest = shifted(where(is_high, x.mantissa * 0.5, x.mantissa) - 1, 0, Format(31, 30))
    octaves = (x.power + is_high) * constant(math.log(2), Format(31, 30))
    return Floating.of(octaves + rest * table(rest, _over(np.log1p), (-0.25, 0.5)))


def ldexp(x: Floating, power: Floating) -> Floating:
    top = EXPONENTS.bit_length()
    return Floating.of(x.mantissa, x.power + floor(power.fixed(top, counted=False) * 2.0**top))


def whole_part(x: Floating) -> Floating:
    """The floor. Beyond the mantissa's length every number is whole."""
    places = minimum(x.power, MANTISSA.fraction)
    return Floating.of(floor(shifted(x.mantissa, places, Format(48, 17))), x.power - places)


def choose(condition: Tensor, a: Floating, b: Floating) -> Floating:
    return Floating(where(condition, a.mantissa, b.mantissa), where(condition, a.power, b.power))


def total(x: Floating, kept: int) -> Floating:
    """The sum over all axes but the first `kept`."""
    axes = range(kept, x.mantissa.ndim)
    power = x.power.max(axes, keepdims=True)
    return Floating.of(x.aligned(power).sum(axes), power.reshape(power.shape[:kept]))
