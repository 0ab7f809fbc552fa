"""Cheaper forms of activations and attention, whose errors are lost in rounding to 8 bits.

A network's design takes them at that level alone, so the search can leave each by raising one operation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from accel.graph import formulas, ops
from accel.graph.elements import clip, ldexp, maximum, table
from accel.graph.rewriting import on
from accel.graph.tensor import Tensor, node, ordered
from accel.ir.format import Format
from accel.ir.primitives import TABLE_SEGMENTS
from accel.quantisation.structure import Structure, behind_views, function_between, is_padding

Curve = Callable[[np.ndarray], np.ndarray]

REACHES = tuple(half * (1 - 2 / TABLE_SEGMENTS) for half in (2.0, 4.0, 8.0))
"""A domain fills a table if it goes so far to each side of 0."""

CURVE_ERROR = 5e-4
"""The most that a rectifier and a table may be off by, for a slope of 1."""

ARGUMENT, DENT = Format(31, 16), Format(16, 16)
"""With one binary point, they add up without a shift."""

FAR = 1e4

BYTE = Format(8, signed=False)
LAG = Format(8, 5, signed=False)
"""Of a score behind its row's best. At the greatest, its weight rounds to 0."""


@dataclass(frozen=True)
class SoftRectifier:
    """`slope * (relu(x) + dent(x))` of an `argument`, as GELU is. The dent ends `reach` away from 0."""

    argument: Tensor
    slope: float
    dent: Curve
    reach: float

    @classmethod
    def of(cls, tensor: Tensor, structure: Structure) -> SoftRectifier | None:
        """None unless the tensor is of that form, and would otherwise need a table too."""
        if tensor not in structure.argument:
            return None
        argument = _nearest_argument(tensor, structure.argument[tensor])
        kinds = {type(x.op) for x in ordered([tensor], {argument})}
        # A user's table need not be defined as far out as this tries it.
        if ops.Function not in kinds or ops.Table in kinds:
            return None
        far = function_between(argument, tensor, np.array(FAR))
        if far.ndim or not 0 < far < np.inf:
            return None
        slope = float(far) / FAR

        def dent(points: np.ndarray) -> np.ndarray:
            return function_between(argument, tensor, points) / slope - np.maximum(points, 0)

        error, reach = min((_table_error(dent, reach), reach) for reach in REACHES)
        return cls(argument, slope, dent, reach) if error <= CURVE_ERROR else None

    def applied(self, x: Tensor) -> Tensor:
        """Without the slope."""
        x = x.narrow(ARGUMENT)
        dent = table(x, self.dent, (-self.reach, self.reach), DENT)
        # In this order the engine's lanes add and rectify in one pass.
        return maximum(x + dent, dent)


def _nearest_argument(tensor: Tensor, furthest: Tensor) -> Tensor:
    """The last tensor that every way from `furthest` goes through, such as its sum with a bias."""
    for step in reversed(ordered(tensor.args, {furthest})):
        if not any(arg is furthest for x in ordered([tensor], {step, furthest}) for arg in x.args):
            return step
    return furthest


def _table_error(dent: Curve, reach: float) -> float:
    knots, tail = np.linspace(-reach, reach, TABLE_SEGMENTS - 1), np.geomspace(reach, FAR, 64)
    points = np.concatenate([-tail, np.linspace(-reach, reach, 4 * TABLE_SEGMENTS), tail])
    found = np.interp(points, knots, np.clip(dent(knots), *DENT.real([DENT.low, DENT.high])))
    return float(np.nan_to_num(np.abs(found - dent(points)), nan=np.inf).max())


def averaging_operand(product: Tensor) -> Tensor | None:
    """The operand that is a softmax over just the terms of each sum, so that the product is a mean."""
    full = np.broadcast_shapes(*(arg.shape for arg in product.args))
    for operand, other in (product.args, product.args[::-1]):
        source, views = behind_views(operand)
        if not isinstance(source.op, ops.Softmax) or operand is other or any(map(is_padding, views)):
            continue
        length = math.prod(source.shape[axis] for axis in source.op.axes)
        if operand.shape[product.ndim :] != full[product.ndim :] or math.prod(full[product.ndim :]) != length:
            continue
        # Each element gets a number, in the order of the rows. A sum must then have those of one row.
        order = [*(axis for axis in range(source.ndim) if axis not in source.op.axes), *source.op.axes]
        numbers = np.arange(source.size).reshape([source.shape[axis] for axis in order])
        numbers = numbers.transpose(np.argsort(order))
        for view in views:
            numbers = view.op.real(view.shape, numbers)
        terms = np.sort(numbers.reshape(-1, length))
        if np.array_equal(terms, terms[:, :1] // length * length + np.arange(length)):
            return operand
    return None


def byte_weights(softmax: ops.Softmax, operands: Sequence[Tensor]) -> Tensor:
    """A softmax before its division: the best of each row weighs 255.

    Its probabilities would be too small for a byte. A table has an entry for each step of the scores.
    """
    scores = softmax.scores(*operands)
    lag = clip(scores.max(softmax.axes, keepdims=True) - scores, 0, float(LAG.real(LAG.high)))
    return table(lag.narrow(LAG), lambda points: BYTE.high * np.exp(-points), None, BYTE)


def weighted_mean(product: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """A product on these operands, over the sum of the `weights`, which are a view of `byte_weights`."""
    # With the values first, no other kernel comes between the softmax's and the product's.
    sums = on(product, [values, weights])
    total = node(ops.Fold(maximum=False), [weights], weights.shape[: product.ndim])
    mantissa, power = formulas.reciprocal_parts(maximum(total, BYTE.high))
    return ldexp(sums * mantissa, power)
