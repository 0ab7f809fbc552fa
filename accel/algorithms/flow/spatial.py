"""Stage 2: the separable derivatives of a Gaussian."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from accel.algorithms.imaging.filters import correlate
from accel.algorithms.imaging.pixels import bordered, declared_format, operand_format, rounded_to
from accel.algorithms.imaging.taps import doublings, gaussian_taps
from accel.errors import GraphError
from accel.graph.shapes import concatenate
from accel.graph.tensor import Tensor

SIGMA = 1.73
"""In pixels. It is what fits 15 taps at order 4."""

_SIGMAS_ACROSS = 4.67
"""The standard deviations that a filter of a given size spans, with one more for each order."""

HIGHEST_ORDER = 8

Order = tuple[int, int]
"""How often a response is differentiated along a direction (x, unless steered) and across it."""


@dataclass(frozen=True)
class Responses:
    """Derivatives of an image, each of which `responses[order]` gives.

    High orders are faint, so they are stored scaled, to fill 16 bits.

    Args:
        values: `values[n]` is the derivative of order `orders[n]` times `gains[sum(orders[n])]`.
        orders: How often each is differentiated (along, across).
        gains: A power of two for each total order.
    """

    values: Tensor
    orders: list[Order]
    gains: tuple[float, ...] = (1.0,) * (HIGHEST_ORDER + 1)

    def __getitem__(self, order: Order) -> Tensor:
        return self.values[self.orders.index(order)] / self.gains[sum(order)]


def orders_up_to(highest: int) -> list[Order]:
    """List the orders of all derivatives up to a total order.

    Args:
        highest: The total, from 0 to 8.

    Returns:
        The pairs (along x, along y).

    Raises:
        GraphError: The order is out of range.

    Example:
        >>> accel.flow.orders_up_to(1)
        [(0, 0), (1, 0), (0, 1)]
    """
    if not 0 <= highest <= HIGHEST_ORDER:
        raise GraphError(f"the spatial order runs from 0 to {HIGHEST_ORDER}, not {highest}")
    return [(i, j) for j in range(highest + 1) for i in range(highest + 1 - j)]


def spatial_derivatives(
    images: Tensor,
    orders: Iterable[Order],
    *,
    sigma: float | None = None,
    size: int | None = None,
    border: str | None = "reflect",
) -> Responses:
    """Blur images with a Gaussian, and differentiate them.

    Args:
        images: A tensor [..., y, x] with a declared format.
        orders: The derivatives to take, each as (along x, along y).
        sigma: The blur's standard deviation, in pixels. By default it fits the size, or is 1.73.
        size: The filters' taps, an odd number. By default it fits sigma.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        Responses [order, ..., y, x].

    Raises:
        GraphError: The images declare no format, or the filters are too short for the orders.
    """
    wanted = sorted(set(orders), key=lambda order: order[::-1])
    highest = max(map(sum, wanted))
    if size is not None and size <= highest:
        raise GraphError(f"derivatives of order {highest} need more than {size} taps")
    if sigma is None:
        sigma = SIGMA if size is None else size / (_SIGMAS_ACROSS + highest)
    size = len(gaussian_taps(sigma, size, highest))
    bank = np.array([gaussian_taps(sigma, size, order) for order in range(highest + 1)])
    # A derivative ignores plain brightness, so on an unsigned image it reaches only half as far each way.
    narrowing = 1 if declared_format(images).signed else 2
    gains = np.array([1, *(2.0 ** -doublings(np.abs(taps).sum() / narrowing) for taps in bank[1:])])
    format, y_orders = operand_format(images), sorted({j for _, j in wanted})
    columns = correlate(bordered(images, (size, size), border), (bank * gains[:, None])[y_orders], -2)
    responses = []
    for j, column in zip(y_orders, rounded_to(columns, format).named("spatial down")):
        filters = [bank[i] * gains[i + j] / gains[j] for i, down in wanted if down == j]
        responses.append(rounded_to(correlate(column, filters, -1), format).named("spatial across"))
    return Responses(concatenate(responses).narrow(format), wanted, tuple(gains.tolist()))
