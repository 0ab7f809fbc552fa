"""Arithmetic on integer expressions that stand for real numbers: where binary points are aligned."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.ir import primitives as p
from accel.ir.expr import Const, Expr, apply, const, lookup
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format
from accel.ir.view import Buffer

Range = tuple[float, float]

_PLANE = OPERAND_BITS - 1
"""The bits of an unsigned part of a number that a multiplier takes as its narrow operand."""

_RARE_HALVES = 7
"""Where so many bits are dropped, too few values are halves to bias a sum."""


@dataclass(frozen=True)
class Fixed:
    """The real number `expr / 2**fraction`. `seen` is its range in calibration."""

    expr: Expr
    fraction: int
    seen: Range | None = None

    @property
    def proved(self) -> Range:
        return math.ldexp(self.expr.low, -self.fraction), math.ldexp(self.expr.high, -self.fraction)

    def at(self, fraction: int) -> Expr:
        """The integer with `fraction` fraction bits, rounded if it has more."""
        if fraction >= self.fraction:
            return apply(p.MUL, self.expr, 1 << (fraction - self.fraction))
        return apply(p.ROUND, self.expr, min(self.fraction - fraction, VALUE_BITS))

    def narrowed(self, format: Format) -> Fixed:
        value, low, high = self.at(format.fraction), format.low, format.high
        if value.bits > VALUE_BITS:
            # What is cut here saturates below all the same.
            shift = min(format.fraction - self.fraction, format.bits)
            least, most = -(-low >> shift), high >> shift
            value = apply(p.MUL, clamp(self.expr, least - 1, most + 1), 1 << shift)
            if value.bits > VALUE_BITS:
                steps = apply(p.SATURATE, self.expr, least, most)
                # The largest factor is itself too wide, but then the steps are only -1 or 0.
                is_largest = shift == VALUE_BITS - 1
                value = apply(p.AND, steps, -1 << shift) if is_largest else apply(p.MUL, steps, 1 << shift)
        return Fixed(apply(p.SATURATE, value, low, high), format.fraction)

    def within(self, bits: int, *, unbiased: bool = False) -> Fixed:
        """This number in at most `bits` bits, as precise as its range allows."""
        unsigned = bits == 8 and self.expr.low >= 0
        if self.expr.bits <= bits + unsigned:
            return self
        format = format_for(bits, self.seen, self.proved, signed=not unsigned)
        format = Format(bits, min(format.fraction, self.fraction), format.signed)
        if unbiased and 0 < self.fraction - format.fraction < _RARE_HALVES and self.expr.bits < VALUE_BITS:
            lowered = apply(p.ADD, self.expr, apply(p.MIN, apply(p.MAX, self.expr, -1), 0))
            return Fixed(lowered, self.fraction).narrowed(format)
        return self.narrowed(format)


def format_for(bits: int, seen: Range | None, proved: Range | None = None, *, signed: bool = True) -> Format:
    """The format for a range. Above 8 bits, a calibrated range gets a bit of headroom."""
    peaks = [max(-proved[0], proved[1])] if proved else []
    if seen and any(seen):
        peaks.append(max(-seen[0], seen[1]) * (2 if bits > 8 else 1))
    return Format.holding(min(peaks, default=0.0), bits, signed=signed)


def exact_fraction(values: np.ndarray, most: int) -> int:
    """The fewest fraction bits that lose nothing against `most` of them."""
    common = int(np.bitwise_or.reduce(Format(VALUE_BITS, most).quantize(values), axis=None))
    return most - ((common & -common).bit_length() - 1) if common else min(most, 0)


def clamp(expr: Expr, low: int, high: int) -> Expr:
    return apply(p.MIN, apply(p.MAX, expr, low), high)


def common_fraction(values: Sequence[Fixed], bits: int = VALUE_BITS) -> int:
    """The finest of the values' fractions at which they all fit `bits` bits."""
    nonzero = [value for value in values if value.expr.low or value.expr.high] or values
    room = min(value.fraction + bits - value.expr.bits for value in nonzero)
    return min(max(value.fraction for value in nonzero), room)


def aligned(primitive: p.Primitive, *values: Fixed) -> Fixed:
    if primitive in (p.MIN, p.MAX):
        # A limit that cannot be reached must not cost precision.
        lesser, greater = sorted(values, key=lambda value: value.proved)
        if lesser.proved[1] <= greater.proved[0] and common_fraction(values) < values[0].fraction:
            return lesser if primitive is p.MIN else greater
    fraction = common_fraction(values, VALUE_BITS - (primitive is p.ADD))
    return Fixed(apply(primitive, *(value.at(fraction) for value in values)), fraction)


def multiply(a: Fixed, b: Fixed) -> Fixed:
    if a.expr is b.expr:
        a = b = a.within(OPERAND_BITS)
    elif a.expr.bits < b.expr.bits:
        a, b = b, a
    b = b.within(OPERAND_BITS)
    if apply(p.MUL, a.expr, b.expr).bits > VALUE_BITS:
        a = a.within(VALUE_BITS - b.expr.bits)
    return Fixed(apply(p.MUL, a.expr, b.expr), a.fraction + b.fraction)


def where(condition: Fixed, a: Fixed, b: Fixed) -> Fixed:
    flag = condition.expr
    if flag.low < 0 or flag.high > 1:
        flag = apply(p.LESS, 0, apply(p.ABS, clamp(flag, -1, 1) if flag.bits == VALUE_BITS else flag))
    fraction = common_fraction([a, b])
    return Fixed(apply(p.SELECT, flag, a.at(fraction), b.at(fraction)), fraction)


def floor(x: Fixed) -> Fixed:
    if x.fraction > 0:
        return Fixed(apply(p.SHIFT, x.expr, min(x.fraction, VALUE_BITS)), 0)
    return x.narrowed(Format(VALUE_BITS))


def quantise(x: Fixed, op: ops.Quantise) -> Fixed:
    """Its limits are meant, so they are not counted as saturation."""
    low, high = op.format.low, op.format.high
    if x.fraction <= 0:
        x = Fixed(clamp(x.expr, low, high), x.fraction)
    whole = x.at(0)
    if op.parity is not None and 0 < x.fraction < VALUE_BITS - 1:
        half = 1 << (x.fraction - 1)
        is_tie = apply(p.LESS, apply(p.ABS, apply(p.ADD, apply(p.AND, x.expr, 2 * half - 1), -half)), 1)
        steps_back = apply(p.AND, apply(p.ADD, whole, op.parity), is_tie)
        whole = apply(p.ADD, whole, apply(p.MUL, steps_back, -1))
    return Fixed(clamp(whole, low, high), 0)


def absolute(x: Fixed) -> Fixed:
    x = x.within(VALUE_BITS - 1)
    return x if x.expr.low >= 0 else Fixed(apply(p.ABS, x.expr), x.fraction)


def wide_multiply(a: Fixed, b: Fixed) -> Fixed:
    """A product of operands with up to 30 bits and a sign each, as two planes of the second."""
    a, b = a.within(2 * _PLANE + 1), b.within(2 * _PLANE + 1)
    if min(a.expr.bits, b.expr.bits) <= OPERAND_BITS:
        return multiply(a, b)
    high, low = _planes(b.expr)
    total = apply(p.ADD, apply(p.MUL, a.expr, high), apply(p.ROUND, apply(p.MUL, a.expr, low), _PLANE))
    return Fixed(total, a.fraction + b.fraction - _PLANE)


def _planes(value: Expr) -> tuple[Expr, Expr]:
    return apply(p.SHIFT, value, _PLANE), apply(p.AND, value, (1 << _PLANE) - 1)


def floor_divide(x: Fixed, divisor: Fixed) -> Fixed:
    """`floor(x / divisor)` exactly, for positive whole divisors of at most 16 bits.

    Each round multiplies the remainder by a 15-bit reciprocal, which gives some 12 more bits of the
    quotient. The last remainder is within one divisor of its range, so two comparisons finish.
    """
    remainder, whole = floor(x.within(VALUE_BITS - 2)).expr, floor(divisor).expr
    assert isinstance(whole, Const) and 0 < whole.value < 1 << _PLANE
    step = whole.value
    if exact := _by_reciprocal(remainder, step):
        return Fixed(exact, 0)
    least, most = remainder.low // step, remainder.high // step
    places = step.bit_length() + _PLANE - 2
    reciprocal = round((1 << places) / step)
    quotient: Expr = const(0)
    while (reach := max(-remainder.low, remainder.high)) >= 2 * step:
        dropped = min(max(remainder.bits - 32, 0), places)
        guess = apply(p.ROUND, apply(p.MUL, apply(p.SHIFT, remainder, dropped), reciprocal), places - dropped)
        quotient = apply(p.ADD, quotient, guess)
        # Intervals cannot see that the two terms cancel, so the clamp states what is left.
        left = (reach >> (_PLANE - 3)) + step + (1 << dropped) - 1
        remainder = clamp(apply(p.ADD, remainder, apply(p.MUL, guess, -step)), -left, left)
    for threshold in (-step, 0, step):
        quotient = apply(p.ADD, quotient, apply(p.LESS, threshold - 1, remainder))
    return Fixed(clamp(apply(p.ADD, quotient, -2), least, most), 0)


def _by_reciprocal(value: Expr, divisor: int) -> Expr | None:
    """The quotient by one product and one shift (Granlund and Montgomery), if those fit the multiplier."""
    least = value.low // divisor
    span = value.high - least * divisor
    for places in range(VALUE_BITS):
        reciprocal = -(-(1 << places) // divisor)
        if (reciprocal * divisor - (1 << places)) * span < 1 << places:
            offset = -least * divisor * reciprocal
            product = apply(p.ADD, apply(p.MUL, value, reciprocal), offset)
            fits = min(value.bits, const(reciprocal).bits) <= OPERAND_BITS and product.bits < VALUE_BITS
            return apply(p.ADD, apply(p.SHIFT, product, places), least) if fits else None
    return None


def bound(x: Fixed) -> Fixed:
    """The greatest magnitude that the number's format allows."""
    return Fixed(const(max(-x.expr.low, x.expr.high)), x.fraction)


FUNCTIONS: dict[str, Callable[..., Fixed]] = {
    "wide_multiply": wide_multiply,
    "floor_divide": floor_divide,
    "bound": bound,
    "add": lambda a, b: aligned(p.ADD, a, b),
    "multiply": multiply,
    "minimum": lambda a, b: aligned(p.MIN, a, b),
    "maximum": lambda a, b: aligned(p.MAX, a, b),
    "less": lambda a, b: Fixed(aligned(p.LESS, a, b).expr, 0),
    "absolute": absolute,
    "where": where,
    "floor": floor,
    "exponent": lambda x: Fixed(apply(p.ADD, apply(p.BIT_LENGTH, x.expr), -x.fraction - 1), 0),
}


def ldexp(x: Fixed, power: Fixed, format: Format, *, counted: bool) -> Fixed:
    """`x * 2**power` in `format`. The only variable shift goes right, so leftward ones start further left."""
    amount = apply(p.ADD, apply(p.MUL, floor(power).expr, -1), x.fraction - format.fraction)
    amount = apply(p.MAX, amount, -format.bits - 1)
    lead = max(-amount.low, 0)
    if x.expr.bits + lead <= VALUE_BITS:
        result = _shifted(apply(p.MUL, x.expr, 1 << lead), apply(p.ADD, amount, lead))
    elif format.bits > 32:
        raise GraphError(f"ldexp gives at most 32 bits, not {format}")
    else:
        result = _shifted(x.expr, apply(p.MAX, amount, 0))
        widest = OPERAND_BITS - 2
        for done in range(0, lead, widest):
            leftward = clamp(apply(p.ADD, amount, done + widest), 0, widest)
            result = clamp(result, format.low - 1, format.high + 1)
            result = apply(p.MUL, result, apply(p.SHIFT, 1 << widest, leftward))
    if counted:
        return Fixed(apply(p.SATURATE, result, format.low, format.high), format.fraction)
    return Fixed(clamp(result, format.low, format.high), format.fraction)


def _shifted(value: Expr, amount: Expr) -> Expr:
    return apply(p.ROUND, value, apply(p.MIN, amount, 63))


def tabulate(x: Fixed, table: ops.Table) -> Fixed:
    """Spread the operand's range over the 16-bit integers, and sample the function at the table's points."""
    reach = table.domain
    if reach is None and x.seen and x.expr.high - x.expr.low >= p.TABLE_SEGMENTS:
        margin = (x.seen[1] - x.seen[0]) / 4
        reach = (x.seen[0] - margin, x.seen[1] + margin)
    low, high = x.expr.low, x.expr.high
    if reach:
        ends = math.floor(math.ldexp(reach[0], x.fraction)), math.ceil(math.ldexp(reach[1], x.fraction))
        low, high = (min(max(end, low), high) for end in ends)
    scale, centre = _table_placement(low, high)
    fraction = x.fraction + scale
    index = Fixed(clamp(x.expr, low - 1, high + 1) if x.expr.bits + scale > 32 else x.expr, x.fraction)
    first, last = (math.floor(math.ldexp(end, scale) + 0.5) - centre for end in (low, high))
    if index.at(fraction).bits > VALUE_BITS:
        # A narrow range far from zero is centred before it is spread.
        position = apply(p.MUL, apply(p.ADD, index.expr, -(centre >> scale)), 1 << scale)
    else:
        position = apply(p.ADD, index.at(fraction), -centre)
    position = clamp(position, first, last) if table.domain else apply(p.SATURATE, position, first, last)

    def sample(at: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(table.real(at.shape, np.ldexp(at + float(centre), -fraction)))

    knots = np.clip(np.arange(-(1 << 15), (1 << 15) + 1, 256), first & ~255, (last + 255) & ~255)
    values = sample(knots)
    if not np.allclose(values, np.concatenate([sample(knots[:1]), sample(knots[1:])]), equal_nan=True):
        raise GraphError("a table's function must take each value alone, but this one looks at others too")
    values = np.where(np.isfinite(values), values, sample(np.clip(knots, first, last)))
    finite = np.isfinite(values)
    if not finite.any():
        raise GraphError(f"the table's function is not finite anywhere from {x.proved[0]} to {x.proved[1]}")
    values = np.interp(knots, knots[finite], values[finite])
    format = table.format or Format.holding(float(np.abs(values).max()))
    return Fixed(lookup(position, Buffer.constant("table", format.quantize(values))), format.fraction)


def _table_placement(low: int, high: int) -> tuple[int, int]:
    """The power of two and the offset, a whole number of segments, that bring `low..high` into 16 bits."""
    half = 1 << (OPERAND_BITS - 1)
    if -half <= low and high < half and high - low >= half // 4:
        return 0, 0
    for scale in range(8, -VALUE_BITS, -1):
        first, last = (math.floor(math.ldexp(end, scale) + 0.5) for end in (low, high))
        for centre in (0, (first & ~255) + half):
            if -half <= first - centre and last - centre < half:
                return scale, centre
    raise AssertionError("a value wider than the format allows")
