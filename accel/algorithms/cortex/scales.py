"""Layers at other resolutions, and the extrema of scale space."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from accel.algorithms.arguments import count, positive
from accel.algorithms.cortex.cell import Cell, cell_type
from accel.algorithms.cortex.cells import mean_pool
from accel.algorithms.cortex.fine import fine_dot
from accel.algorithms.cortex.network import Layer
from accel.algorithms.cortex.space import Axis
from accel.algorithms.imaging import filters, resample
from accel.algorithms.imaging.corners import local_maxima
from accel.algorithms.imaging.taps import gaussian_taps
from accel.errors import GraphError
from accel.graph.elements import maximum, where
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor


def scale(source: Layer, factor: float) -> Layer:
    """Shrink or enlarge a layer.

    A whole factor that divides the size takes the means of blocks. Any other interpolates bilinearly, after
    halving as often as it takes to come within a factor of two.

    Args:
        source: The layer to read.
        factor: How many times smaller, from 1/16 up to the layer's shorter side.

    Returns:
        A layer that covers the same space.

    Raises:
        GraphError: The factor is out of range.
    """
    sizes = source.shape[1:]
    if not 1 / 16 <= factor <= min(sizes):
        raise GraphError(f"a layer of {sizes} cells can be scaled by 1/16 to {min(sizes)}, not {factor}")
    if all(size % factor == 0 for size in sizes) and factor == int(factor):
        return mean_pool(source, int(factor), stride=int(factor))
    rows, columns = (round(size / factor) for size in sizes)
    while source.y.count > 2 * rows or source.x.count > 2 * columns:
        down, across = (math.ceil(size / 2) for size in source.shape[1:])
        source = _resized(source, max(down, rows), max(across, columns))
    return _resized(source, rows, columns)


def pyramid(source: Layer, levels: int, factor: float = 2**0.5) -> list[Layer]:
    """Shrink a layer again and again.

    Args:
        source: The first level.
        levels: How many, counting the first.
        factor: How many times smaller each is than the last.

    Returns:
        The levels, largest first.

    Raises:
        GraphError: There are no levels, or one would be smaller than a cell.
    """
    layers = [source]
    for _ in range(count(levels, "levels") - 1):
        layers.append(scale(layers[-1], factor))
    return layers


def smooth(source: Layer, sigma: float, radius: int | None = None, *, fine: bool = False) -> Layer:
    """Blur a layer with a Gaussian.

    Args:
        source: The layer to read.
        sigma: The standard deviation, in cells.
        radius: How far the filter reaches, in cells. By default 2 sigma.
        fine: Whether to keep 28 bits in place of 16, at several times the cost.

    Returns:
        A layer with cells wherever the filter fits.

    Raises:
        GraphError: Sigma or the radius is not positive, or the filter fits nowhere.
    """
    positive(sigma, "a Gaussian's sigma")
    radius = math.ceil(2 * sigma) if radius is None else count(radius, "a radius")
    taps = gaussian_taps(sigma, 2 * radius + 1)

    def blur(image: Tensor) -> Tensor:
        if not fine:
            return filters.separable(image, taps, taps, border=None).narrow()
        for axis in (-2, -1):
            image = fine_dot(taps, windows(image, taps.shape, axes=axis))
        return image

    return _inside("smooth", source, radius, blur)


def laplacian(source: Layer, sigma: float = 1.6) -> Layer:
    """Take sigma^2 times the Laplacian of the blurred layer. That factor makes a pyramid's levels comparable.

    Args:
        source: The layer to read.
        sigma: The blur's standard deviation, in cells.

    Returns:
        A layer with cells wherever the filter fits.

    Raises:
        GraphError: Sigma is not positive, or the filter fits nowhere.
    """
    blurred = smooth(source, sigma, math.ceil(3 * sigma))
    return _inside("laplacian", blurred, 1, lambda x: (filters.laplacian(x, border=None) * sigma**2).narrow())


@cell_type
def extremum(cell: Cell, level: Layer, finer: Layer, coarser: Layer, threshold: float) -> Tensor:
    """The value where it passes the threshold and its 26 nearest neighbours in scale space, else 0."""
    own = cell.nearest(level, 3)
    others = [cell.nearest(layer, 3) for layer in (finer, coarser)]
    centre = own[:, 1, 1]

    def highest(sign: int) -> Tensor:
        above, below = ((sign * field).max((1, 2)) for field in others)
        beats_others = sign * centre > maximum(maximum(above, below), threshold)
        return beats_others * local_maxima(sign * own)[:, 0, 0]

    return where(highest(1) + highest(-1), centre, 0)


def scale_space_extrema(levels: Sequence[Layer], sigma: float = 1.6, threshold: float = 0.02) -> list[Layer]:
    """Find the extrema of the Laplacian in space and scale.

    Args:
        levels: A pyramid of at least three layers.
        sigma: Of each level's `laplacian`, in its own cells.
        threshold: The least absolute value of an extremum.

    Returns:
        A layer for each level but the first and the last: the Laplacian where it passes its 26 nearest
        neighbours, and 0 elsewhere.

    Raises:
        GraphError: There are too few levels, or the smallest is too small for the filter.
    """
    if len(levels) < 3:
        raise GraphError(f"extrema need a level on either side, so at least 3 levels, not {len(levels)}")
    space = [laplacian(level, sigma) for level in levels]
    return [
        extremum(here, finer, coarser, threshold) for finer, here, coarser in zip(space, space[1:], space[2:])
    ]


def _resized(source: Layer, rows: int, columns: int) -> Layer:
    y, x = source.y.resampled(rows), source.x.resampled(columns)
    # The product hides the source's format, to which `resize` would otherwise round.
    return _filtered(
        "scale", source, y, x, lambda image: resample.resize(image * 1, (rows, columns)).narrow()
    )


def _inside(kind: str, source: Layer, margin: int, function: Callable[[Tensor], Tensor]) -> Layer:
    if 2 * margin >= min(source.shape[1:]):
        raise GraphError(f"a filter of {2 * margin + 1} cells does not fit in a layer of {source.shape[1:]}")
    y, x = (axis.part(range(margin, axis.count - margin)) for axis in (source.y, source.x))
    return _filtered(kind, source, y, x, function)


def _filtered(kind: str, source: Layer, y: Axis, x: Axis, function: Callable[[Tensor], Tensor]) -> Layer:
    return Layer(kind, source.features, y, x, source.timing, lambda streams: function(streams.value(source)))
