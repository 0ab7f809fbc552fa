"""Reading a picture or a volume at computed coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from accel.graph.elements import clip, floor
from accel.graph.shapes import pad
from accel.graph.tensor import Tensor
from accel.ir.view import dense_strides


def reflected(coordinate: Tensor, low: float, high: float) -> Tensor:
    """The coordinate, mirrored at `low` and `high` until it lies between them."""
    span = high - low
    if not span:
        return clip(coordinate, low, high)
    distance = coordinate - low
    return low + abs(distance - 2 * span * floor(distance / (2 * span) + 0.5))


def sample(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Interpolate linearly between the elements, with zeros all around them.

    Args:
        x: (batch, channels, *positions).
        coordinates: For each axis of positions, in elements, a tensor of shape (batch, *points).

    Returns:
        (batch, channels, *points).
    """
    limited = [clip(each, -1, extent) for each, extent in zip(coordinates, x.shape[2:], strict=True)]
    below = [floor(each) for each in limited]
    table, position, strides = _bordered(x, below)

    def blended(axis: int, offset: int) -> Tensor:
        if axis == len(strides):
            return table.take(position + offset, 1)
        first, second = blended(axis + 1, offset), blended(axis + 1, offset + strides[axis])
        return first + (second - first) * (limited[axis] - below[axis])

    return _swapped(blended(0, 0))


def lookup(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """As `sample`, for coordinates that are whole numbers."""
    table, position, _ = _bordered(x, coordinates)
    return _swapped(table.take(position, 1))


def _bordered(x: Tensor, whole: Sequence[Tensor]) -> tuple[Tensor, Tensor, Sequence[int]]:
    """`x` in a border of zeros, with a row for each channel; the points' positions; its strides."""
    # A point on the far border still reads its next neighbour, with a weight of zero.
    padded = _swapped(pad(x, [(1, 2)] * len(whole)))
    strides = dense_strides(padded.shape[2:])
    images = np.arange(len(x)).reshape(-1, *[1] * (whole[0].ndim - 1))
    steps = [(clip(each, -1, n) + 1) * stride for each, n, stride in zip(whole, x.shape[2:], strides)]
    position = sum(steps[1:], steps[0]) + images * math.prod(padded.shape[2:])
    return padded.reshape(len(padded), -1), position, strides


def _swapped(x: Tensor) -> Tensor:
    """Swap the batch and the channels."""
    return x.transpose(1, 0, *range(2, x.ndim))
