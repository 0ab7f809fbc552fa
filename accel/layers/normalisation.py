"""Normalising a tensor by its own statistics."""

from __future__ import annotations

import numpy as np

from accel.graph.functions import ldexp, log, minimum, reciprocal_parts, rsqrt_parts, table
from accel.graph.tensor import Axes, Tensor
from accel.ir.format import Format

NEGLIGIBLE = -12.0
"""A score this far under the best has a probability of less than one step of 16 bits."""


def _exponentials(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """Each score less the best, and the exponential of that."""
    behind = minimum(x - x.max(axis, keepdims=True), 0)
    return behind, table(behind, np.exp, (NEGLIGIBLE, 0.0), Format(16, 15))


def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    _, weights = _exponentials(x, axis)
    mantissa, power = reciprocal_parts(weights.sum(axis, keepdims=True))
    return ldexp(weights * mantissa, power, Format(16, 14))


def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    behind, weights = _exponentials(x, axis)
    return behind - log(weights.sum(axis, keepdims=True))


def moments(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with the reduced axes kept."""
    mean = x.mean(axis, keepdims=True).narrow()
    centred = (x - mean).narrow()
    return mean, (centred * centred).mean(axis, keepdims=True).narrow(bits=32)


def standardise(x: Tensor, axis: Axes, epsilon: float = 1e-5) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon)`."""
    mean, variance = moments(x, axis)
    mantissa, power = rsqrt_parts(variance + epsilon)
    return ldexp((x - mean).narrow() * mantissa, power)
