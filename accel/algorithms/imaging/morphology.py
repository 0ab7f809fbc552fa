"""Erosion and dilation."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from accel.algorithms.imaging.pixels import bordered, pixel_format
from accel.algorithms.imaging.taps import check_size
from accel.errors import GraphError
from accel.graph.elements import maximum, minimum
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor

Pick = Callable[[Tensor, Tensor], Tensor]

_AT_ONCE = 7
"""The most values that one pass compares."""


def dilate(image: Tensor, size: int = 3, shape: str = "rectangle", *, border: str = "ignore") -> Tensor:
    """Take the maximum over a window.

    Args:
        image: A tensor [..., y, x].
        size: The window's side, up to 255. Only a rectangle's may be even.
        shape: rectangle, cross or ellipse, as OpenCV draws them.
        border: ignore, so that pixels outside do not count, or a border as for the filters.

    Returns:
        The maxima, in the image's shape and format.

    Raises:
        GraphError: The size, shape or border is not one of these.
    """
    return _extreme(image, size, shape, border, maximum)


def erode(image: Tensor, size: int = 3, shape: str = "rectangle", *, border: str = "ignore") -> Tensor:
    """Take the minimum over a window.

    Args:
        image: A tensor [..., y, x].
        size: The window's side, up to 255. Only a rectangle's may be even.
        shape: rectangle, cross or ellipse, as OpenCV draws them.
        border: ignore, so that pixels outside do not count, or a border as for the filters.

    Returns:
        The minima, in the image's shape and format.

    Raises:
        GraphError: The size, shape or border is not one of these.
    """
    return _extreme(image, size, shape, border, minimum)


def _extreme(image: Tensor, size: int, shape: str, border: str, pick: Pick) -> Tensor:
    shape, border, format = shape.strip().lower(), border.strip().lower(), pixel_format(image)
    check_size(size, odd=shape != "rectangle")
    if border != "ignore":
        padded = bordered(image, (size, size), border)
    elif format:
        neutral = format.real(format.low if pick is maximum else format.high)
        padded = bordered(image, (size, size), "constant", float(neutral))
    else:
        padded = bordered(image, (size, size), "replicate")
    parts = []
    for height, width in _rectangles(shape, size):
        top, left = (size - height) // 2, (size - width) // 2
        inner = padded[..., top : padded.shape[-2] - top, left : padded.shape[-1] - left]
        parts.append(_running(_running(inner, height, -2, pick), width, -1, pick))
    result = functools.reduce(pick, parts)
    return result.narrow(format) if format else result


def _rectangles(shape: str, size: int) -> list[tuple[int, int]]:
    """The centred (height, width) whose union is the shape, as OpenCV's `getStructuringElement` draws it."""
    if shape == "rectangle":
        return [(size, size)]
    if shape == "cross":
        return [(size, 1), (1, size)]
    if shape != "ellipse":
        raise GraphError(f"there is no shape '{shape}'; use rectangle, cross or ellipse")
    radius = size // 2
    rows = {2 * round(np.sqrt(radius**2 - row**2)) + 1: 2 * row + 1 for row in range(radius + 1)}
    return [(height, width) for width, height in rows.items()]


def _running(x: Tensor, length: int, axis: int, pick: Pick) -> Tensor:
    """The extreme of each run along an axis. A long run is a few shorter ones, which may overlap."""
    span = math.ceil(length / _AT_ONCE)
    shorter = _running(x, span, axis, pick) if span > 1 else x
    shifted = windows(shorter, (length - span + 1,), axes=axis)
    starts = sorted({*range(0, length - span, span), length - span})
    return functools.reduce(pick, (shifted[..., start] for start in starts))
