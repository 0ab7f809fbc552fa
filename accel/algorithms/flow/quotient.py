"""Stage 5 of the model: velocity from speeds and inverse speeds in every direction.

In each direction, the products give a speed s and an inverse speed v, each along the direction and across it.
With `a . b` for a sum over the directions, scaled by 2 over their number:

    speed^2   = |(s_along . cos)(s_across . sin) - (s_along . sin)(s_across . cos)| / |agreement|
    agreement = (s_along . v_along)(s_across . v_across) - (s_along . v_across)(s_across . v_along)

The direction of motion is the phase of s + v around the circle. All this is exact for one-dimensional
structure, such as a grating or an edge, and biased on other textures.
"""

from __future__ import annotations

import math

import numpy as np

from accel.algorithms.flow.products import Products
from accel.graph.elements import clip, exponent, ldexp, maximum, table
from accel.graph.functions import atan2, divide, sqrt
from accel.graph.shapes import stack
from accel.graph.tensor import Operand, Tensor
from accel.ir.format import Format

FASTEST = 8
"""Pixels a frame. The filters alias well before it."""

_SPEED = Format(16, 11)
_SLOWEST = 2.0**-8
"""Pixels a frame. It bounds the inverse speeds."""

_LARGEST_AGREEMENT = 3.9
"""A bound on sums of a speed times an inverse speed, which ideally are 0 or 1. Under 4, it costs two bits."""

_STEEPEST = 32
"""A bound on XT over XX or XY. Speeds are clipped well before it."""


def quotient_velocity(products: Products, angles: np.ndarray) -> tuple[Tensor, Tensor]:
    """Estimate the flow as a quotient of speeds and inverse speeds.

    Args:
        products: What `direction_products` gives.
        angles: The angles that they were steered to, from `half_turn`.

    Returns:
        The flow [2, y, x], of up to 8 pixels a frame, and a confidence [y, x], which is 1 where speeds and
        inverse speeds agree.
    """
    xx, xy, yy, xt, yt, tt = products
    s_along, s_across = _speed(xt, xx, xy), _speed(yt, yy, xy)
    v_along, v_across = (_bounded_quotient(top, tt, 1 / _SLOWEST, Format(24, 14)) for top in (xt, yt))
    cos, sin = (turn(angles)[:, None, None] for turn in (np.cos, np.sin))

    def dot(a: Tensor, b: Operand, limit: float = 2 * FASTEST) -> Tensor:
        total = (a * b).sum(0).narrow(bits=32) * (2 / len(angles))
        return clip(total, -limit, limit).narrow(Format.holding(limit, 16 if limit < 64 else 24))

    def determinant(first: Operand, second: Operand, limit: float = 2 * FASTEST) -> Tensor:
        diagonal = dot(s_along, first, limit) * dot(s_across, second, limit)
        return diagonal - dot(s_along, second, limit) * dot(s_across, first, limit)

    agreement = determinant(v_along, v_across, _LARGEST_AGREEMENT)
    squared = abs(determinant(cos, sin))
    speed = sqrt(_bounded_quotient(squared, abs(agreement), FASTEST**2, Format(32, 23)), _SPEED)
    a, b = s_along + v_along, s_across + v_across
    limit = 4 / _SLOWEST
    direction = atan2(dot(a, sin, limit) + dot(b, cos, limit), dot(a, cos, limit) - dot(b, sin, limit))
    # Brightness falls in time where it rises along the motion, hence the sign.
    flow = [-speed * table(direction, turn, (-math.pi, math.pi)) for turn in (np.cos, np.sin)]
    confidence = clip(agreement, 0, 1).narrow(Format(16, 14))
    return stack([part.narrow(_SPEED).named("quotient") for part in flow]), confidence


def _speed(xt: Tensor, xx: Tensor, xy: Tensor) -> Tensor:
    """`(XT / XX) / (1 + (XY / XX)^2)`, on one exponent so that the squares keep their precision."""
    larger = maximum(xx, abs(xy))
    power = -exponent(larger)
    along, mixed = (ldexp(term, power, Format(16, 13)) for term in (xx, xy))
    timed = ldexp(clip(xt, -_STEEPEST * larger, _STEEPEST * larger), power, Format(24, 16))
    return _bounded_quotient(timed * along, along * along + mixed * mixed, FASTEST, _SPEED)


def _bounded_quotient(top: Tensor, bottom: Tensor, limit: float, format: Format) -> Tensor:
    """`top / bottom` within a limit, for a bottom that is not negative."""
    return divide(clip(top, -limit * bottom, limit * bottom), bottom, format)
