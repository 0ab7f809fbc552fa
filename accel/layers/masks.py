"""Telling a mask from the scores that it is added to.

Models hide a score from a softmax by adding a huge negative number to it. No fixed-point format holds both,
so the sum is taken apart again: `x = scores + count * penalty`, where `count` is the number of masks on
each element.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.graph import ops
from accel.graph.elements import maximum, where
from accel.graph.rewriting import on
from accel.graph.tensor import Axes, Tensor, as_tensor

MILDEST_PENALTY = -1e4
"""BERT's. A constant at or under this is taken for a mask."""

HARSHEST_PENALTY = -1e30
"""Stands for anything lower, so that minus infinity times a count of zero is zero."""

DEEPEST = 24
"""How many operations before the softmax a mask is looked for."""


@dataclass(frozen=True)
class Masked:
    scores: Tensor
    count: Tensor
    penalty: float


def masked(x: Tensor, depth: int = DEEPEST) -> Masked | None:
    """The parts of `x`, if it holds a mask."""
    if isinstance(x.op, ops.Constant):
        is_mask = x.op.values <= MILDEST_PENALTY
        if not is_mask.any():
            return None
        penalty = max(float(x.op.values.min()), HARSHEST_PENALTY)
        return Masked(as_tensor(np.where(is_mask, 0, x.op.values)), as_tensor(is_mask), penalty)
    if depth == 0:
        return None
    if isinstance(x.op, ops.Reindex | ops.Reshape) and (inner := masked(x.args[0], depth - 1)):
        scores, count = (on(x, [part.broadcast_to(x.args[0].shape)]) for part in (inner.scores, inner.count))
        return Masked(scores, count, inner.penalty)
    if isinstance(x.op, ops.Narrow) and x.op.format is None:
        return masked(x.args[0], depth - 1)
    function = x.op.function if isinstance(x.op, ops.Map) else None
    if function in ("add", "where"):
        return _joined(x, [masked(arg, depth - 1) for arg in x.args[-2:]])
    if function in ("multiply", "maximum") or (x.op.label == "divide" and _number(x.args[1])):
        return _with_number(x, depth)
    return None


def _number(x: Tensor) -> float | None:
    return float(x.op.values.item()) if isinstance(x.op, ops.Constant) and x.size == 1 else None


def _joined(x: Tensor, parts: list[Masked | None]) -> Masked | None:
    """Of a sum or a choice."""
    if not any(parts):
        return None
    a, b = (part or Masked(arg, as_tensor(0), 0.0) for part, arg in zip(parts, x.args[-2:]))
    penalty = min(a.penalty, b.penalty)
    if x.op.label == "where":
        return Masked(where(x.args[0], a.scores, b.scores), where(x.args[0], a.count, b.count), penalty)
    return Masked(_sum(a.scores, b.scores), _sum(a.count, b.count), penalty)


def _sum(a: Tensor, b: Tensor) -> Tensor:
    terms = [x for x in (a, b) if not isinstance(x.op, ops.Constant) or x.op.values.any()]
    return a + b if len(terms) != 1 else terms[0]


def _with_number(x: Tensor, depth: int) -> Masked | None:
    """Of a product with a number, a quotient by one, or a limit at one."""
    other, constant = x.args if _number(x.args[1]) is not None else x.args[::-1]
    number = _number(constant)
    if number is None:
        return None
    if x.op.label == "maximum":
        return masked(other, depth - 1) if number <= MILDEST_PENALTY else None
    factor = 1 / number if x.op.label == "divide" else number
    if abs(factor) >= -MILDEST_PENALTY and not masked(other, depth - 1):
        # As in `(1 - mask) * -1e9`, or `(mask - 1) * 1e9`.
        return Masked(as_tensor(0), other if factor < 0 else -other, max(-abs(factor), HARSHEST_PENALTY))
    if factor > 0 and (inner := masked(other, depth - 1)):
        return Masked(inner.scores * factor, inner.count, inner.penalty * factor)
    return None


def minus_infinity(x: Tensor, depth: int = DEEPEST) -> Tensor | None:
    """1 where a mask makes `x` minus infinity itself, in a shape that broadcasts. None if nowhere."""
    if isinstance(x.op, ops.Constant):
        return as_tensor(np.isneginf(x.op.values)) if np.isneginf(x.op.values).any() else None
    is_view = isinstance(x.op, ops.Reindex | ops.Reshape)
    is_scaled = x.op.label in ("multiply", "divide") and (_number(x.args[1]) or 0) > 0
    if depth == 0 or not (is_view or is_scaled or x.op.label in ("add", "where")):
        return None
    parts = [minus_infinity(arg, depth - 1) for arg in x.args[-2:]]
    found = [part for part in parts if part is not None]
    if not found:
        return None
    if is_view:
        return on(x, [found[0].broadcast_to(x.args[0].shape)])
    if x.op.label == "where":
        return where(x.args[0], *(0 if part is None else part for part in parts))
    return maximum(*found) if len(found) == 2 else found[0]


def hidden_rows(scores: Tensor, axis: Axes) -> Tensor | None:
    """1 for each row whose scores are all minus infinity, so that its softmax is NaN. None if none can be."""
    flags = minus_infinity(scores)
    if flags is None:
        return None
    rows = flags.reshape((1,) * (scores.ndim - flags.ndim) + flags.shape).min(axis, keepdims=True)
    return None if isinstance(rows.op, ops.Constant) and not rows.op.values.any() else rows
