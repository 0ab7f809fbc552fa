"""Pooling over the last axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from accel.graph.tensor import Tensor
from accel.layers.window import Padding, PerAxis, Window


def max_pool(
    x: Tensor,
    size: Sequence[int],
    *,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil: bool = False,
) -> Tensor:
    """The maximum of each window, which padding never wins.

    Args:
        x: The tensor.
        size: The window's length along each of the last axes.
        stride: The step between windows. By default it is the size.
        dilation: The step within a window.
        padding: One width, a width or (before, after) for each axis, "same" or "same_lower".
        ceil: Keep a last window that hangs over the end.

    Returns:
        One value for each window.

    Raises:
        GraphError: If the window does not fit.
    """
    window = Window.over(x, size, size if stride is None else stride, dilation, padding)
    covering = window.overhanging() if ceil else window
    return covering.slide(x, value=-math.inf).max(range(-len(size), 0))


def average_pool(
    x: Tensor,
    size: Sequence[int],
    *,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    ceil: bool = False,
    count_padding: bool = False,
) -> Tensor:
    """The mean of each window.

    Args:
        x: The tensor.
        size: The window's length along each of the last axes.
        stride: The step between windows. By default it is the size.
        dilation: The step within a window.
        padding: One width, a width or (before, after) for each axis, "same" or "same_lower".
        ceil: Keep a last window that hangs over the end.
        count_padding: Count the padding's zeros too.

    Returns:
        One value for each window.

    Raises:
        GraphError: If the window does not fit.
    """
    window = Window.over(x, size, size if stride is None else stride, dilation, padding)
    covering = window.overhanging() if ceil else window
    sums = covering.slide(x).sum(range(-len(size), 0))
    counts = []
    for axis, (before, after) in enumerate(window.padding):
        starts = np.arange(sums.shape[axis - len(size)]) * window.stride[axis] - before
        taps = starts[:, None] + np.arange(window.size[axis]) * window.dilation[axis]
        first, end = (-before, window.extents[axis] + after) if count_padding else (0, window.extents[axis])
        counts.append(np.maximum(((first <= taps) & (taps < end)).sum(axis=1), 1))
    return sums / functools.reduce(np.multiply.outer, counts)


def global_average_pool(x: Tensor, dimensions: int = 2) -> Tensor:
    """The mean of each channel.

    Args:
        x: (..., channels, *positions).
        dimensions: How many axes of positions there are.

    Returns:
        The means, without those axes.
    """
    return x.mean(range(-dimensions, 0))
