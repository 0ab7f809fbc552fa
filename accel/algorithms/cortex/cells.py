"""The built-in cell types. They use nothing that a user's own cannot."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

import accel
from accel.algorithms.arguments import Size, pair, positive
from accel.algorithms.cortex.cell import Cell, cell_type
from accel.algorithms.cortex.network import Layer
from accel.errors import GraphError
from accel.graph.tensor import Tensor
from accel.ir.format import Format


@cell_type
def normalised_dot(cell: Cell, source: Layer, filters: ArrayLike) -> Tensor:
    """Match filters regardless of contrast: |w . v| / |v| for each filter w and field v.

    Args:
        source: The layer to read.
        filters: [filter, y, x], [filter, frame, y, x] or [filter, feature, frame, y, x].
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with a feature for each filter. It is 0 where the field is all zero.

    Raises:
        GraphError: The filters are not finite, have another shape, or do not fit in the source.
    """
    w = _bank(filters, source)
    v = cell.nearest(source, w.shape[-2:], frames=w.shape[2])
    mantissa, power = accel.rsqrt_parts((v * v).sum())
    longest = np.linalg.norm(w.reshape(len(w), -1), axis=1).max()
    response = abs(accel.einsum("fctij,ctij->f", w, v))
    return accel.ldexp(response * mantissa, power, Format.holding(1.01 * longest))


@cell_type
def normalise(
    cell: Cell,
    source: Layer,
    size: Size = 7,
    frames: int = 1,
    gain: float = 1.0,
    threshold: float = 0.15,
    zero_mean: bool = True,
) -> Tensor:
    """Local contrast: gain (centre - mean) / max(|v - mean|, threshold), over all features of the field v.

    Args:
        source: The layer to read.
        size: The field's side, or (rows, columns). Odd, to have a centre.
        frames: The field's length in time, also odd.
        gain: Scales the result.
        threshold: The least divisor, which keeps the noise of flat regions small.
        zero_mean: With False, the mean is taken as 0.
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with the source's features.

    Raises:
        GraphError: The field is even or does not fit, or the threshold is not positive.
    """
    rows, columns = pair(size, "a field's size")
    if rows * columns * frames % 2 == 0:
        raise GraphError("the size and frames must be odd, to have a centre")
    positive(threshold, "a threshold")
    v = cell.nearest(source, size, frames)
    centre, energy = v[:, frames // 2, rows // 2, columns // 2], (v * v).sum()
    if zero_mean:
        total = v.sum()
        mean = (total * (1 / v.size)).narrow()
        # This is the sum of (v - mean)^2 exactly. The shorter formula would subtract two rounded squares.
        energy = energy - mean * (2 * total - v.size * mean)
        centre = centre - mean
    mantissa, power = accel.rsqrt_parts(accel.maximum(energy, threshold**2))
    return accel.ldexp(centre * (mantissa * gain), power, Format.holding(1.01 * abs(gain)))


@cell_type
def convolve(cell: Cell, source: Layer, filters: ArrayLike, absolute: bool = False) -> Tensor:
    """Apply filters over features, time and space: w . v for each filter w and field v.

    Args:
        source: The layer to read.
        filters: [filter, y, x], [filter, frame, y, x] or [filter, feature, frame, y, x]. They are not
            flipped. Without a feature axis they see the sum of the features.
        absolute: Whether to drop the sign.
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with a feature for each filter.

    Raises:
        GraphError: The filters are not finite, have another shape, or do not fit in the source.
    """
    w = _bank(filters, source)
    response = accel.einsum("fctij,ctij->f", w, cell.nearest(source, w.shape[-2:], frames=w.shape[2]))
    return abs(response) if absolute else response


@cell_type
def max_pool(cell: Cell, source: Layer, size: Size, frames: int = 1) -> Tensor:
    """Take each feature's maximum over space and time.

    Args:
        source: The layer to read.
        size: The field's side, or (rows, columns).
        frames: The field's length in time.
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with the source's features.

    Raises:
        GraphError: The field does not fit in the source.

    Example:
        >>> accel.cortex.max_pool(accel.cortex.input("image", 16, features=3), 4, stride=4).shape
        (3, 4, 4)
    """
    return cell.nearest(source, size, frames).max((1, 2, 3))


@cell_type
def mean_pool(cell: Cell, source: Layer, size: Size, frames: int = 1) -> Tensor:
    """Take each feature's mean over space and time.

    Args:
        source: The layer to read.
        size: The field's side, or (rows, columns).
        frames: The field's length in time.
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with the source's features.

    Raises:
        GraphError: The field does not fit in the source.
    """
    return cell.nearest(source, size, frames).mean((1, 2, 3))


def _bank(filters: ArrayLike, source: Layer) -> np.ndarray:
    """Filters as [filter, feature, frame, y, x]. Those without a feature axis see the sum of the features."""
    w = np.asarray(filters, np.float64)
    if w.ndim not in (3, 4, 5) or (w.ndim == 5 and w.shape[1] != source.features) or not w.size:
        raise GraphError(
            f"filters are [filter, y, x], [filter, frame, y, x] or [filter, {source.features} features, "
            f"frame, y, x], unlike shape {w.shape}"
        )
    if not np.isfinite(w).all():
        raise GraphError("the filters hold values that are not finite")
    w = np.expand_dims(w, tuple(range(1, 6 - w.ndim)))
    return np.broadcast_to(w, (len(w), source.features, *w.shape[2:]))
