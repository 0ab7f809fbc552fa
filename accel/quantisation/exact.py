"""Exact arithmetic where users expect it: through quotients by constants, and means.

No binary fraction is a tenth, so `floor(x * 0.1)` in fixed point is off by one at multiples of 10. This
pass writes the operand of each floor and comparison as a numerator over one whole denominator. The numerator
has only sums and whole factors, which are exact. Comparisons then multiply out, and floors divide exactly.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from accel.graph import ops
from accel.graph.computation import Computation, Ranges
from accel.graph.elements import floor
from accel.graph.rewriting import on
from accel.graph.tensor import Tensor, as_tensor, elementwise, node, ordered
from accel.ir.format import OPERAND_BITS
from accel.quantisation.structure import Output, is_constant, is_map, is_open_narrow, values_of

LARGEST = (1 << OPERAND_BITS - 1) - 1
"""Of a denominator, and of a constant's numerator: each must be a multiplier's operand."""

MOST_DISTINCT = 64
"""An array with more values than this is not searched for a common denominator."""

DEEPEST = 12
"""How many operations before a floor or a comparison a quotient is looked for."""

OUTPUT_FRACTION = 16


@dataclass(frozen=True)
class Ratio:
    """`top / bottom`, with an odd `bottom`: powers of two are exact in the numerator."""

    top: Tensor
    bottom: int = 1

    def over(self, bottom: int) -> Tensor:
        """The numerator over a multiple of the denominator."""
        return self.top if bottom == self.bottom else self.top * (bottom // self.bottom)


def exact(
    computation: Computation, whole_inputs: Collection[Tensor] = (), ranges: Ranges | None = None
) -> Computation:
    """An output that only sums and divides `whole_inputs` is exact too, wherever its format allows."""

    def rule(old: Tensor, new: Tensor) -> Tensor:
        if is_map(new, "less"):
            a, b = (_ratio(arg) for arg in new.args)
            bottom = math.lcm(a.bottom, b.bottom)
            if bottom <= LARGEST and any(x.bottom > 1 and not is_constant(x.top) for x in (a, b)):
                return elementwise("less", a.over(bottom), b.over(bottom))
        if is_map(new, "floor") and (ratio := _ratio(new.args[0])).bottom > 1:
            return elementwise("floor_divide", ratio.top, ratio.bottom)
        if isinstance(new.op, Output):
            ratio = _ratio(new.args[0])
            if ratio.bottom > 1 and _is_sum_of(ratio.top, whole_inputs):
                steps = ratio.top * 2**OUTPUT_FRACTION + ratio.bottom / 2
                return on(new, [elementwise("floor_divide", steps, ratio.bottom) * 2.0**-OUTPUT_FRACTION])
        return new

    return computation.rewritten(_with_whole_indices, ranges).rewritten(rule, ranges)


def _with_whole_indices(old: Tensor, new: Tensor) -> Tensor:
    """Indices are rounded down, which is a floor like any other."""
    place = {ops.Take: 1, ops.Put: 1, ops.ScatterAdd: 0}.get(type(new.op))
    if place is None or is_constant(index := new.args[place]) or is_map(index, "floor"):
        return new
    return on(new, [*new.args[:place], floor(index), *new.args[place + 1 :]])


def _is_sum_of(top: Tensor, inputs: Collection[Tensor]) -> bool:
    allowed = ops.Constant | ops.Map | ops.Fold | ops.Reindex | ops.Reshape | ops.Assemble
    return all(tensor in inputs or isinstance(tensor.op, allowed) for tensor in ordered([top]))


def _constant_ratio(values: np.ndarray) -> Ratio | None:
    """None unless every value is, to float64's precision, a quotient of small whole numbers."""
    if not np.isfinite(values).all():
        return None
    if (np.ldexp(np.frexp(values)[0], OPERAND_BITS - 1) % 1 == 0).all():
        return Ratio(as_tensor(values))
    distinct, bottom = np.unique(values), 1
    if len(distinct) > MOST_DISTINCT:
        return None
    for value in distinct.tolist():
        fraction = Fraction(value).limit_denominator(LARGEST << OPERAND_BITS // 2)
        if abs(fraction - Fraction(value)) > 2 * math.ulp(value):
            return None
        bottom = math.lcm(bottom, fraction.denominator)
    twos = bottom & -bottom
    if bottom // twos > LARGEST or np.abs(values).max() > (LARGEST + 0.5) / bottom:
        return None
    return Ratio(as_tensor(np.rint(values * bottom) / twos), bottom // twos)


def _ratio(x: Tensor, depth: int = DEEPEST) -> Ratio:
    found = _split(x, depth - 1) if depth else None
    return found if found and 1 < found.bottom <= LARGEST else Ratio(x)


def _split(x: Tensor, depth: int) -> Ratio | None:
    if (values := values_of(x)) is not None:
        return _constant_ratio(values)
    if is_open_narrow(x):
        return _ratio(x.args[0], depth)
    if is_map(x, "divide") and (values := values_of(x.args[1])) is not None:
        return _product(_ratio(x.args[0], depth), _constant_ratio(1 / values))
    if is_map(x, "multiply"):
        parts = [_ratio(arg, depth) for arg in x.args]
        # After a layer, a factor such as 0.8 is a setting, and no quotient that anyone expects to be exact.
        is_setting = any(part.bottom > 1 and is_constant(part.top) for part in parts) and _follows_a_product(
            x
        )
        return None if is_setting else _product(*parts)
    is_linear = isinstance(x.op, ops.Reindex | ops.Reshape | ops.Fold | ops.Assemble)
    if is_linear or is_map(x, "add", "minimum", "maximum", "absolute", "where"):
        conditions = x.args[:1] if is_map(x, "where") else ()
        parts = [_ratio(arg, depth) for arg in x.args[len(conditions) :]]
        bottom = math.lcm(*(part.bottom for part in parts))
        if bottom > LARGEST or all(part.bottom == 1 or is_constant(part.top) for part in parts):
            return None
        op = x.op
        if isinstance(op, ops.Assemble) and op.fill:
            op = replace(op, fill=op.fill * bottom)
        return Ratio(node(op, [*conditions, *(part.over(bottom) for part in parts)], x.shape), bottom)
    return None


def _follows_a_product(x: Tensor) -> bool:
    return any(isinstance(tensor.op, ops.Contract) for tensor in ordered([x]))


def _product(a: Ratio, b: Ratio | None) -> Ratio | None:
    return Ratio(a.top * b.top, a.bottom * b.bottom) if b and a.bottom * b.bottom > 1 else None
