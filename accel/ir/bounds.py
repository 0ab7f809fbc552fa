"""Checking a user's primitive: every backend sizes its registers by the `bounds` that it claims."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from accel.errors import GraphError
from accel.ir.primitives import Interval, Primitive

VALUES_TRIED = 512
"""For each operand. Two bytes are tried in every combination."""


def check_bounds(primitive: Primitive, operands: Sequence[Interval]) -> None:
    """Refuse a primitive whose NumPy form leaves its bounds on operands from these intervals."""
    random = np.random.default_rng(0)
    points = np.meshgrid(*(_points(random, *interval) for interval in operands), indexing="ij")
    with np.errstate(all="ignore"):
        check_results(primitive, primitive.bounds(*operands), points, primitive.numpy(*points))


def check_results(
    primitive: Primitive, bounds: Interval, operands: Sequence[np.ndarray], results: np.ndarray
) -> None:
    low, high = bounds
    results, *operands = np.broadcast_arrays(results, *operands)
    outside = np.flatnonzero((results < low) | (results > high))
    if outside.size:
        given = " and ".join(str(operand.flat[outside[0]]) for operand in operands)
        raise GraphError(
            f"the primitive '{primitive}' gives {results.flat[outside[0]]} for {given}, but its bounds "
            f"claim {low} to {high}; correct its `bounds`"
        )


def _points(random: np.random.Generator, low: int, high: int) -> np.ndarray:
    """The whole interval if it is short. Otherwise its ends, zero, powers of two, and random values."""
    if high - low < VALUES_TRIED:
        return np.arange(low, high + 1)
    powers = 1 << np.arange(max(-low, high).bit_length())
    special = np.add.outer(np.concatenate([[low, 0, high], powers, -powers]), [-1, 0, 1])
    chosen = np.unique(np.clip(special, low, high))
    return np.concatenate([chosen, random.integers(low, high, max(VALUES_TRIED - len(chosen), 64))])
