"""Stage 4: dot products between the derivatives of a local Taylor expansion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from accel.algorithms.flow.spatial import HIGHEST_ORDER, Order, Responses
from accel.algorithms.imaging.filters import box_sum
from accel.errors import GraphError
from accel.graph.shapes import stack
from accel.graph.tensor import Tensor

WINDOW = 11

REACH_ALONG = 2
"""How far the expansion reaches along the direction, in pixels. Across it and in time it reaches 1."""


class Products(NamedTuple):
    """The dot products of X, Y and T, each as [angle, y, x].

    Those are a local Taylor expansion, differentiated along the direction, across it, and in time.

    Args:
        xx: X . X.
        xy: X . Y.
        yy: Y . Y.
        xt: X . T.
        yt: Y . T.
        tt: T . T.
    """

    xx: Tensor
    xy: Tensor
    yy: Tensor
    xt: Tensor
    yt: Tensor
    tt: Tensor


class _Expansion(NamedTuple):
    """The terms of a Taylor expansion, on the last three axes: each is a derivative times a coefficient."""

    derivatives: Tensor
    coefficients: np.ndarray

    def dot(self, other: _Expansion) -> Tensor:
        terms = self.derivatives * other.derivatives * (self.coefficients * other.coefficients)
        return terms.sum((-3, -2, -1)).narrow(bits=32).named("products")


def taylor_orders(highest: int) -> list[Order]:
    """List the steered responses that `direction_products` takes.

    They fill a rectangle, so that X, Y and T are views of it. Its far corner is never read, and has the order
    (0, 0).

    Args:
        highest: The highest spatial order, from 1 to 8.

    Returns:
        The orders (along, across), to give to `steer`.

    Raises:
        GraphError: The order is out of range.
    """
    if not 1 <= highest <= HIGHEST_ORDER:
        raise GraphError(f"products need a spatial order from 1 to {HIGHEST_ORDER}, not {highest}")
    across = (highest + 1) // 2
    orders = [(i, j) for j in range(across + 1) for i in range(highest + 2 - across)]
    return [*orders[:-1], (0, 0)]


def direction_products(steered: Responses, window: int = WINDOW) -> Products:
    """Take the six dot products in each direction, and sum them over a window.

    Args:
        steered: Responses [order, angle, 3 channels, y, x], with the orders of `taylor_orders`.
        window: The window's side, in pixels.

    Returns:
        The products, each [angle, y, x].

    Raises:
        GraphError: The responses have other orders or channels.
    """
    highest = max(map(sum, steered.orders))
    if steered.orders != taylor_orders(highest) or steered.values.shape[2:-2] != (3,):
        raise GraphError("products take three temporal channels, steered to the orders of `taylor_orders`")
    # The responses as [angle, y, x, order in time, order across, order along].
    rows = max(across for _, across in steered.orders) + 1
    grid = steered.values.reshape(rows, -1, *steered.values.shape[1:]).transpose(2, 4, 5, 3, 0, 1)
    in_time, across, along = np.indices((2, rows - 1, grid.shape[-1] - 1))
    factorial = np.vectorize(math.factorial)
    taylor = REACH_ALONG**along / (factorial(along) * factorial(across) * factorial(in_time))

    # Differentiating the expansion moves each of its terms one place along an axis of the grid.
    gains, spatial_order = np.array(steered.gains), along + across
    x = _Expansion(grid[..., :-1, :-1, 1:], taylor / gains[spatial_order + 1])
    y = _Expansion(grid[..., :-1, 1:, :-1], taylor / gains[spatial_order + 1])
    t = _Expansion(grid[..., 1:, :-1, :-1], taylor / gains[spatial_order])
    dots = [x.dot(x), x.dot(y), y.dot(y), x.dot(t), y.dot(t), t.dot(t)]
    return Products(*box_sum(stack(dots), window, border="constant").named("window"))
