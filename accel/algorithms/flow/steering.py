"""Stage 3: derivatives along any direction, as sums of those along x and y."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.flow.spatial import Order, Responses
from accel.algorithms.imaging.pixels import operand_format, rounded_to
from accel.errors import GraphError
from accel.graph.reductions import matmul

MOST_DIRECTIONS = 72


def half_turn(directions: int) -> np.ndarray:
    """List the angles of evenly spaced directions. Opposite ones differ only in sign, so half are enough.

    Args:
        directions: How many around the whole circle: an even number from 6 to 72.

    Returns:
        The angles from 0 to under pi, in radians.

    Raises:
        GraphError: The number is odd or out of range.
    """
    if directions % 2 or not 6 <= directions <= MOST_DIRECTIONS:
        raise GraphError(f"the directions are an even number from 6 to {MOST_DIRECTIONS}, not {directions}")
    return np.arange(directions // 2) * 2 * np.pi / directions


def steering_weights(order: Order, angle: float) -> dict[Order, float]:
    """`(c Dx + s Dy)^i (-s Dx + c Dy)^j`, multiplied out."""
    c, s = np.cos(angle), np.sin(angle)
    factors = [np.array([c, s])] * order[0] + [np.array([-s, c])] * order[1]
    by_y_order = functools.reduce(np.convolve, factors, np.ones(1))
    return {(sum(order) - j, j): weight for j, weight in enumerate(by_y_order)}


def steer(basis: Responses, angles: ArrayLike, orders: Sequence[Order] | None = None) -> Responses:
    """Turn derivatives along x and y into derivatives along and across other directions.

    Args:
        basis: What `spatial_derivatives` gives.
        angles: In radians, turning from x (right) towards y (down).
        orders: The derivatives to make, each as (along, across). By default, the basis's.

    Returns:
        Responses [order, angle, ..., y, x].

    Raises:
        GraphError: The basis lacks a derivative of the same total order as one that is asked for.
    """
    wanted, turns = list(orders or basis.orders), np.atleast_1d(angles)
    matrix = np.zeros((len(wanted), len(turns), len(basis.orders)))
    for row, turn in np.ndindex(matrix.shape[:2]):
        for order, weight in steering_weights(wanted[row], turns[turn]).items():
            if order not in basis.orders:
                raise GraphError(f"steering the order {wanted[row]} needs the response of order {order}")
            matrix[row, turn, basis.orders.index(order)] = weight
    sums = matmul(matrix.reshape(-1, len(basis.orders)), basis.values.reshape(len(basis.orders), -1))
    # A turned filter has the gain of an upright one, so the basis's format holds its response.
    steered = rounded_to(sums, operand_format(basis.values)).named("steering")
    return Responses(steered.reshape(*matrix.shape[:2], *basis.values.shape[1:]), wanted, basis.gains)
