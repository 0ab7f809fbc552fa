"""Tensors whose constant factor and term are put off, in the hope that a later layer's weights take them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from accel.graph.elements import ldexp
from accel.graph.tensor import Tensor, constant, elementwise
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.quantisation.structure import compact, with_constant

FINAL = 0
"""As `bits`: the values are whole numbers or in a stated format, and are never rounded again."""

FACTOR_ERROR = 2.0**-14
"""The relative error up to which the factors of all channels may share one binary point."""

FINE_OFFSET_BITS = 20
"""Finer than a 16-bit factor can tell, and short enough for their product to fit a value."""

LARGEST_LEAD = 2.0**12
"""How much larger than the others a channel's term may become by being added before its factor."""


@dataclass(frozen=True, eq=False)
class Affine:
    """The value `tensor * scale + offset`. `scale` is positive, and both arrays broadcast against `tensor`.

    `bits` is set if `tensor` has been rounded to that width. Otherwise it is part of the layer `name`, whose
    kernel has a sum of `terms` terms, if it has one.
    """

    tensor: Tensor
    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    offset: np.ndarray = field(default_factory=lambda: np.zeros(()))
    bits: int | None = None
    name: str = ""
    terms: int = 0
    grid: object = None
    """The grid in whose steps `tensor` counts already, if any."""

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return (self.tensor,)

    def value(self, held: np.ndarray) -> np.ndarray:
        """The real values, given those of `tensor`."""
        return held if self.is_plain else held * self.scale + self.offset

    @cached_property
    def is_plain(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any())

    def having(
        self, tensor: Tensor, scale: np.ndarray | float = 1.0, offset: np.ndarray | float = 0.0
    ) -> Affine:
        """A value that is computed from this one, in the same kernel unless this one's layer has ended."""
        name = self.name if self.bits is None else ""
        grid = self.grid if scale is self.scale else None
        return Affine(tensor, compact(scale), compact(offset), None, name, self.terms, grid)

    def held_as(
        self,
        scale: np.ndarray | float,
        offset: np.ndarray | float = 0.0,
        *,
        error: float = FACTOR_ERROR,
        is_term: bool = False,
        fine_offset: bool = False,
    ) -> Tensor:
        """`(value - offset) / scale`, with factors that are within a relative `error`.

        The offset is rounded to the steps of `tensor`, unless `fine_offset` is set.
        """
        factor, term = compact(self.scale / scale), compact((self.offset - offset) / scale)
        if not (np.abs(term) > 1e-9 * np.abs(self.offset / scale)).any():
            return times(self.tensor, factor, error, is_term=is_term)
        early = compact(term / factor)
        if np.abs(early).max() * factor.max() > LARGEST_LEAD * np.abs(term).max():
            return times(self.tensor, factor, error, is_term=is_term) + term
        # The engine's lanes add before they multiply.
        format = Format.holding(float(np.abs(early).max()), FINE_OFFSET_BITS)
        added = constant(early, format) if fine_offset else _in_a_word(early)
        return times(self.tensor + added, factor, error, is_term=is_term)

    @cached_property
    def real(self) -> Affine:
        """With nothing put off."""
        return self if self.is_plain else self.having(self.held_as(1.0, is_term=True))

    @cached_property
    def centred(self) -> Affine:
        """With no offset."""
        if not self.offset.any():
            return self
        early = np.abs(self.offset / self.scale).max()
        if early * self.scale.max() > LARGEST_LEAD * np.abs(self.offset).max():
            return self.real
        shifted = self.having(self.held_as(self.scale), self.scale)
        return replace(shifted, bits=self.bits) if self.bits == FINAL else shifted


def _in_a_word(values: np.ndarray) -> np.ndarray:
    format = Format.holding(float(np.abs(values).max()), 2 * OPERAND_BITS)
    return format.real(format.quantize(values))


def _factor_step(factor: np.ndarray) -> float:
    return 2.0 ** -Format.holding(float(np.abs(factor).max()) * (1 + 2.0**-12)).fraction


def snapped(factor: np.ndarray, *, upwards: bool) -> np.ndarray:
    """Positive factors that 16 bits hold exactly. One that would change by half or more is left as it is."""
    step = _factor_step(factor)
    moved = (np.ceil if upwards else np.floor)(factor / step) * step
    return np.where(factor >= 2 * step, moved, factor)


def error_for(bits: int) -> float:
    """The error in a factor that is lost in rounding its product to so many bits."""
    return max(2.0 ** -(bits + 2), FACTOR_ERROR)


def is_one_factor(factor: np.ndarray, error: float, *, is_term: bool = False) -> bool:
    """Whether 16 bits with one binary point hold the factors of all channels.

    If the product `is_term`, rounded to one step for all channels, a small factor needs no finer steps than
    a usual one.
    """
    step, sizes = _factor_step(factor), np.abs(factor)
    allowed = error * (np.maximum(sizes, 8 * np.median(sizes)) if is_term else sizes)
    return bool((np.abs(np.rint(factor / step) * step - factor) <= allowed).all())


def times(x: Tensor, factor: np.ndarray, error: float = FACTOR_ERROR, *, is_term: bool = False) -> Tensor:
    """`x * factor`. Factors too unequal for one binary point each get a mantissa and a shift."""
    if np.allclose(factor, 1, rtol=1e-12, atol=0):
        return x
    if factor.min() > 0 and (parts := with_constant(x, "minimum", "maximum")):
        # The engine's lanes limit after they multiply, where that joins the saturation.
        return elementwise(x.op, times(parts[0], factor, error, is_term=is_term), compact(parts[1] * factor))
    if is_one_factor(factor, error, is_term=is_term):
        return x * factor
    mantissa, power = np.frexp(factor)
    # The wrapper takes the calibrated range, so that the shift keeps its 32 proved bits.
    return ldexp(x * mantissa, np.where(factor != 0, power, power[factor != 0].min())).narrow(bits=VALUE_BITS)
