"""Products and quotients with ONNX's meaning: exact for integers, whatever a multiplier's width."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, floor, sign
from accel.graph.tensor import Tensor, elementwise
from accel.ir.format import OPERAND_BITS, Format

_FACTOR = Format(OPERAND_BITS)
"""What a multiplier takes as its narrow operand."""

_INTEGER = Format(32)
"""Holds every computed integer. One that outgrows it saturates, and is counted."""


def quotient(a: Tensor, b: Tensor) -> Tensor:
    """`a / b`. Unlike in a graph that is written by hand, division by zero has no value."""
    if isinstance(b.op, ops.Constant) and not b.op.values.all():
        raise GraphError("it divides by zero")
    result = a / b
    return (
        elementwise(replace(result.op, meaning=np.divide), a, b)
        if isinstance(result.op, ops.Function)
        else result
    )


def _is_short(x: Tensor) -> bool:
    return isinstance(x.op, ops.Constant) and np.abs(x.op.values).max() <= _FACTOR.high


def whole_product(a: Tensor, b: Tensor) -> Tensor:
    """`a * b` of whole numbers. A factor that may be too long for a multiplier is taken in two digits."""
    if _is_short(a) or _is_short(b):
        return (a * b).narrow(_INTEGER)
    base = _FACTOR.high + 1
    high = floor(b * (1 / base))
    low = clip(b - high * base, 0, base - 1)
    return ((a * high.narrow(_FACTOR)).narrow(_INTEGER) * base + (a * low).narrow(_INTEGER)).narrow(_INTEGER)


def floored_quotient(a: Tensor, b: Tensor) -> Tensor:
    """`floor(a / b)` of whole numbers, for a positive `b`."""
    if _is_short(b) and b.size == 1:
        return floor(quotient(a, b))
    # A quotient in fixed point may lie just under a whole number. Raised by about a half, its floor is right
    # or one over. An irrational offset leaves no ties, which would be held to exactness for nothing.
    nearest = floor(quotient(a, b) + np.sqrt(0.2)).narrow(_INTEGER)
    return nearest + clip(a - whole_product(nearest, b), -1, 0)


def whole_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Rounded towards zero, as integer types divide."""
    return floored_quotient(abs(a), abs(b)) * sign(a) * sign(b)
