"""Normalising a tensor by its own statistics. Each function stays one operation until it is lowered."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from accel.graph import formulas, ops
from accel.graph.elements import clip, ldexp, maximum, minimum, table, where
from accel.graph.functions import exp, log, sqrt
from accel.graph.tensor import Axes, Tensor, elementwise, node
from accel.ir.format import Format
from accel.ir.view import Shape
from accel.layers.masks import masked

ABSORBING = -1e15
"""Adding a penalty under this leaves nothing of a score, even in float64."""

MOST_MASKS = 127
"""On one score. Any more count as this many."""


def _from_the_end(x: Tensor, axis: Axes) -> Shape:
    """Counted so, axes stay the same when a batch is put in front of them."""
    return tuple(each - x.ndim for each in x.axes(axis))


def _exponentials(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor]:
    """Each score less the best, and the exponential of that."""
    behind = minimum(x - x.max(axes, keepdims=True), 0)
    # In this format the domain spreads over most of the table's segments, whatever the scores' format is.
    spread = maximum(behind, -formulas.FLAT).narrow(Format(17, 12))
    return behind, table(spread, np.exp, (-formulas.FLAT, 0.0), Format(16, 15))


def _softmax_formula(x: Tensor, axes: Shape) -> Tensor:
    _, weights = _exponentials(x, axes)
    mantissa, power = formulas.reciprocal_parts(weights.sum(axes, keepdims=True))
    return ldexp(weights * mantissa, power, Format(16, 14))


def _softmax_definition(x: Tensor, axes: Shape) -> Tensor:
    weights = exp(x - x.max(axes, keepdims=True))
    return weights / weights.sum(axes, keepdims=True)


def _log_softmax_formula(x: Tensor, axes: Shape) -> Tensor:
    behind, weights = _exponentials(x, axes)
    return behind - log(weights.sum(axes, keepdims=True))


def _log_softmax_definition(x: Tensor, axes: Shape) -> Tensor:
    behind = x - x.max(axes, keepdims=True)
    return behind - log(exp(behind).sum(axes, keepdims=True))


def _log_softmax(x: np.ndarray, axes: Shape) -> np.ndarray:
    behind = x - x.max(axes, keepdims=True)
    return behind - np.log(np.exp(behind).sum(axes, keepdims=True))


def _on_rows(
    name: str,
    x: Tensor,
    axes: Shape,
    forms: tuple[Callable[..., np.ndarray], Callable[..., Tensor], Callable[..., Tensor]],
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """`forms` are the function's meaning, its formula and its definition, each of a tensor and the axes."""
    meaning, formula, definition = (
        partial(forms[0], axes=axes),
        partial(forms[1], axes=axes),
        partial(forms[2], axes=axes),
    )
    return node(
        ops.RowFunction(name, meaning, formula, definition, axes=tuple(x.axes(axes)), gradient=gradient),
        [x],
        x.shape,
    )


def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """Probabilities from scores. A mask of -10,000 or less, however it is applied, costs no precision.

    Args:
        x: The scores.
        axis: The axis or axes over which the results add up to 1.

    Returns:
        A tensor of the same shape.

    Example:
        >>> y = accel.layers.softmax(accel.input("x", 3) + np.array([0, 0, -np.inf]))
        >>> accel.Graph({"y": y}).evaluate({"x": [1, 1, 5]})["y"].round(3)
        array([0.5, 0.5, 0. ])
    """
    axes = _from_the_end(x, axis)
    mask = masked(x)
    penalty = mask.penalty if mask else 0.0

    def meaning(scores: np.ndarray, count: np.ndarray | float = 0.0) -> np.ndarray:
        return np.exp(_log_softmax(scores + count * penalty, axes))

    def penalised(scores: Tensor, count: Tensor | None = None) -> Tensor:
        if count is None:
            return scores
        # A mask of 32-bit integers could be so large that the sum had no room for the scores' last bits.
        count = clip(count, -MOST_MASKS, MOST_MASKS)
        # The least penalty that puts a masked score out of the exponential's reach.
        enough = (2 * elementwise("bound", scores) + 2 * formulas.FLAT).narrow()
        return (where(count > 0, 0, scores) if penalty < ABSORBING else scores) - count * enough

    def formula(*operands: Tensor) -> Tensor:
        return _softmax_formula(penalised(*operands), axes)

    def definition(scores: Tensor, count: Tensor | None = None) -> Tensor:
        return _softmax_definition(scores if count is None else scores + count * penalty, axes)

    def gradient(slope: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return y * (slope - (slope * y).sum(axes, keepdims=True))

    operands = [mask.scores.broadcast_to(x.shape), mask.count] if mask else [x]
    function = ops.Softmax(
        "softmax", meaning, formula, definition, axes=tuple(x.axes(axes)), gradient=gradient, scores=penalised
    )
    return node(function, operands, x.shape)


def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """The logarithm of the softmax.

    Args:
        x: The scores.
        axis: The axis or axes over which the probabilities add up to 1.

    Returns:
        A tensor of the same shape.
    """
    axes = _from_the_end(x, axis)

    def gradient(slope: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return slope - softmax(x, axes) * slope.sum(axes, keepdims=True)

    forms = _log_softmax, _log_softmax_formula, _log_softmax_definition
    return _on_rows("log_softmax", x, axes, forms, gradient)


def normalise(x: Tensor, axis: Axes, epsilon: float, weight: float | None = None) -> Tensor:
    """`x / sqrt(weight * sum(x**2) + epsilon)`. Without a weight, the sum is a mean."""
    axes = _from_the_end(x, axis)
    share = 1 / float(np.prod([x.shape[each] for each in axes])) if weight is None else weight

    def length(x: np.ndarray) -> np.ndarray:
        found = np.sqrt(share * np.square(x).sum(axes, keepdims=True) + epsilon)
        return np.where(found > 0, found, np.inf)

    def formula(x: Tensor, axes: Shape) -> Tensor:
        x = x.narrow()
        mantissa, power = formulas.rsqrt_parts((x * x).sum(axes, keepdims=True) + epsilon / share)
        return ldexp(x * (mantissa * share**-0.5).narrow(), power)

    def definition(x: Tensor, axes: Shape) -> Tensor:
        return x / sqrt((x * x).sum(axes, keepdims=True) * share + epsilon)

    def gradient(slope: Tensor, y: Tensor, x: Tensor) -> Tensor:
        tangent = slope - y * ((slope * y).sum(axes, keepdims=True) * share)
        return tangent / sqrt((x * x).sum(axes, keepdims=True) * share + epsilon)

    return _on_rows("normalise", x, axes, (lambda x, axes: x / length(x), formula, definition), gradient)


def standardise(x: Tensor, axis: Axes, epsilon: float = 1e-5) -> Tensor:
    """Give each row a mean of 0 and a variance of 1, as layer normalisation does.

    Args:
        x: The values.
        axis: The axis or axes that make up a row.
        epsilon: Is added to the variance.

    Returns:
        `(x - mean) / sqrt(variance + epsilon)`.
    """
    return normalise(x - x.mean(axis, keepdims=True), axis, epsilon)
