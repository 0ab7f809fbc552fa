"""Ports: the buffers that the host writes and reads, and how their integers stand for real numbers."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import InputError
from accel.ir.format import Format
from accel.ir.view import Buffer, Shape

EXPONENT_BIAS = 1023

FEW_CLIPPED = 0.01
"""The share of an input's values that may be clipped, however far out they lie."""

FAINT = 1 / 64
"""An input this much smaller than the faintest calibration sample is taken to be in other units."""

FAINT_ROUNDING = 1e-3
"""The relative error that rounding may cause in a faint input. Whole numbers and zeros have none."""

LEAST_FOR_FAINTNESS = 3
"""Fewer values than this are often all near zero by chance."""

MANY_VALUES = 10_000
"""From so many on, rounding is quicker in the values' own precision."""

EXACT_IN_FLOAT32 = 22
"""The bits of whole numbers to which float32 can add a half."""


def _suits_float32(values: np.ndarray, format: Format) -> bool:
    """Whether float32 rounds all that does not saturate, and cannot overflow. NaN fails the last test."""
    if values.dtype != np.float32 or values.size < MANY_VALUES or format.bits > EXACT_IN_FLOAT32:
        return False
    return bool(abs(format.fraction) < 64 and max(values.max(), -values.min()) < 2.0**60)


def _rounded_in_float32(values: np.ndarray, fraction: int) -> np.ndarray:
    """The same steps as from `Format.rounded`."""
    steps = values * np.float32(2.0**fraction)
    # This is the only value that adding a half would round up to the next whole number.
    steps[steps == np.nextafter(np.float32(0.5), np.float32(0))] = 0
    steps += np.float32(0.5)
    return np.floor(steps, out=steps)


@dataclass(frozen=True)
class Calibrated:
    """What an input's samples held: their range, and the least of their peaks that was not zero.

    `tolerance` is the relative error that the program was held to.
    """

    low: float
    high: float
    faintest: float
    tolerance: float


@dataclass(frozen=True)
class Port:
    """A row-major tensor of real numbers, as integers of `format`.

    A `floating` port serves values that no one binary point can. What its format holds is then not the value
    `m * 2**e`, with `m` from 1 to 2, but `e + EXPONENT_BIAS + m`, with the value's sign. Zero is 0.
    """

    buffer: Buffer
    shape: Shape
    format: Format
    floating: bool = False
    calibrated: Calibrated | None = None

    def __str__(self) -> str:
        return f"{'floating' if self.floating else self.format} {self.shape}"

    @functools.cached_property
    def exact_types(self) -> frozenset[np.dtype]:
        """NumPy's types whose every value is its own integer in this port, so that nothing needs checking."""
        if self.floating or self.format.fraction:
            return frozenset()
        limits = {np.dtype(code): np.iinfo(code) for code in np.typecodes["AllInteger"]}
        return frozenset(
            x for x, own in limits.items() if self.format.low <= own.min <= own.max <= self.format.high
        )

    def real(self, integers: ArrayLike) -> np.ndarray:
        held = self.format.real(integers)
        if not self.floating:
            return held
        rest, whole = np.modf(np.abs(held))
        return np.sign(held) * np.ldexp(rest + 1, whole.astype(np.int32) - EXPONENT_BIAS - 1)

    def steps(self, values: ArrayLike) -> np.ndarray:
        """Real values as whole steps, before saturation."""
        held = np.asarray(values)
        if self.floating:
            half, power = np.frexp(held.astype(np.float64))
            held = np.sign(half) * np.maximum(power - 1 + EXPONENT_BIAS + 2 * np.abs(half), 0)
        elif _suits_float32(held, self.format):
            return _rounded_in_float32(held, self.format.fraction)
        is_ready = held.dtype.kind in "iu" and self.format.fraction == 0
        return held if is_ready else np.asarray(self.format.rounded(held))

    def saturated(self, steps: np.ndarray) -> tuple[np.ndarray, int]:
        """The steps as integers of the format, and how many of them it cannot hold."""
        low, high, count = self.format.low, self.format.high, 0
        if steps.size and (steps.min() < low or steps.max() > high):
            count = int(np.count_nonzero((steps < low) | (steps > high)))
            steps = np.clip(steps.astype(np.float64), low, high)
        return steps.astype(self.format.dtype, copy=False), count

    def check(self, name: str, values: ArrayLike) -> None:
        """Refuse one sample, or a stack of them, that a calibrated format would destroy."""
        seen = self.calibrated
        if seen is None or np.asarray(values).dtype in self.exact_types:
            return
        samples = np.reshape(values, (-1, math.prod(self.shape)))
        lows, highs = samples.min(1).astype(np.float64), samples.max(1).astype(np.float64)
        peaks = np.maximum(-lows, highs)
        is_faint = (peaks < FAINT * seen.faintest) & (samples.shape[1] >= LEAST_FOR_FAINTNESS)
        is_inside = (seen.low <= lows) & (highs <= seen.high)
        for place in np.flatnonzero(is_faint | ~is_inside):
            if fault := self._fault(
                samples[place].reshape(self.shape).astype(np.float64), seen, is_faint[place]
            ):
                what = f"sample {place} of '{name}'" if len(samples) > 1 else f"'{name}'"
                raise InputError(
                    f"{what} runs from {lows[place]:g} to {highs[place]:g}, but the program was made for "
                    f"{seen.low:g} to {seen.high:g}, so {fault}. Scale it as the samples were, calibrate on "
                    "values like it, or accept the loss with --saturate (`saturate=True`)"
                )

    def _fault(self, values: np.ndarray, seen: Calibrated, is_faint: bool) -> str | None:
        if not np.isfinite(values).all():
            return "it cannot be held"
        steps = self.steps(values)
        integers, clipped = self.saturated(steps)
        if clipped > FEW_CLIPPED * values.size:
            size = np.linalg.norm(steps)
            if np.linalg.norm(steps - integers) > seen.tolerance * size:
                return f"{clipped:,} of its {values.size:,} values would be clipped"
        rounding, size = np.linalg.norm(self.real(steps) - values), np.linalg.norm(values)
        if is_faint and rounding > FAINT_ROUNDING * size:
            return f"rounding would change it by {rounding / size:.1%}"
        return None
