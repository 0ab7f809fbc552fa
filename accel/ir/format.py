"""Fixed-point formats: how an integer stands for a real number."""

from __future__ import annotations

import functools
import math
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError, InputError, TooWideError

VALUE_BITS = 48
"""Every value of a program is proved to fit. That is the engine's width, and exact in float64."""

OPERAND_BITS = 16
"""The width of both operands of a contraction, and of one operand of a product."""


def signed_bits(low: int, high: int) -> int:
    """The width of the narrowest two's complement number that holds `low` to `high`."""
    return 1 + max((value if value >= 0 else ~value).bit_length() for value in (low, high))


@functools.lru_cache(maxsize=1024)
def storage_type(low: int, high: int) -> np.dtype:
    """The smallest type in which backends store values from `low` to `high`."""
    for name in ("int8", "uint8", "int16", "int32"):
        if np.iinfo(name).min <= low and high <= np.iinfo(name).max:
            return np.dtype(name)
    return np.dtype("int64")


def _scaled(values: ArrayLike, exponent: int) -> np.ndarray:
    """A copy in float64, times 2**exponent. A product is four times as fast as `ldexp`."""
    copy = np.array(values, dtype=np.float64)
    if abs(exponent) >= sys.float_info.max_exp:
        return np.ldexp(copy, exponent, out=copy)
    return np.multiply(copy, 2.0**exponent, out=copy)


@dataclass(frozen=True)
class Format:
    """An integer `n` that stands for `n / 2**fraction`.

    Args:
        bits: Its width, from 1 to 48 with any sign.
        fraction: The bits after the binary point. It may be negative, or more than `bits`.
        signed: Whether it is in two's complement.

    Raises:
        GraphError: If the width is out of range.

    Example:
        >>> accel.Format(8, 4).quantize([1.5, 100]).tolist()
        [24, 127]
    """

    bits: int
    fraction: int = 0
    signed: bool = True

    def __post_init__(self) -> None:
        if self.bits % 1 or self.fraction % 1:
            raise GraphError(f"a format counts whole bits, unlike ({self.bits}, {self.fraction})")
        if not 1 <= self.bits <= VALUE_BITS - (not self.signed):
            raise GraphError(f"a format has 1 to {VALUE_BITS} bits with its sign, not {self.bits}")

    @classmethod
    def holding(cls, peak: float, bits: int = OPERAND_BITS, *, signed: bool = True) -> Format:
        """Choose a format for a range.

        Args:
            peak: The greatest magnitude to hold.
            bits: The width.
            signed: Whether values may be negative.

        Returns:
            The most precise such format.

        Raises:
            GraphError: If the peak is not finite.
        """
        if not math.isfinite(peak):
            raise TooWideError(f"no fixed-point format holds {peak}")
        largest = cls(bits, 0, signed).high
        fraction = math.floor(math.log2(largest + 0.499) - math.log2(peak)) if peak > 0 else 0
        return cls(bits, fraction, signed)

    @property
    def low(self) -> int:
        """The least integer."""
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        """The greatest integer."""
        return (1 << (self.bits - self.signed)) - 1

    @property
    def dtype(self) -> np.dtype:
        """The smallest NumPy type in which backends store it."""
        return storage_type(self.low, self.high)

    def rounded(self, values: ArrayLike) -> np.ndarray:
        """Round without saturating. Halves go upwards.

        Args:
            values: Real values.

        Returns:
            Whole numbers of steps, in float64.

        Raises:
            InputError: If a value is NaN.
        """
        steps = _scaled(values, self.fraction)
        if math.isnan(steps.max(initial=0)):
            raise InputError("the values include NaN, which fixed point cannot hold")
        steps += 0.5
        return np.floor(steps, out=steps)[()]

    def quantize(self, values: ArrayLike) -> np.ndarray:
        """Round and saturate.

        Args:
            values: Real values.

        Returns:
            The nearest integers of this format.

        Raises:
            InputError: If a value is NaN.
        """
        return np.asarray(np.clip(self.rounded(values), self.low, self.high)).astype(self.dtype)

    def real(self, integers: ArrayLike) -> np.ndarray:
        """Interpret integers.

        Args:
            integers: Integers of this format.

        Returns:
            The real values that they stand for, in float64.
        """
        return _scaled(integers, -self.fraction)[()]

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.bits}.{self.fraction}"
