"""Space-time interest points, and sparse codes computed only there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from accel.algorithms.arguments import Size, pair, positive
from accel.algorithms.cortex.cell import Cell, cell_type
from accel.algorithms.cortex.filters import quadrature_pair
from accel.algorithms.cortex.fine import fine_dot, fine_square
from accel.algorithms.cortex.network import Layer
from accel.algorithms.cortex.scales import smooth
from accel.algorithms.imaging.corners import local_maxima
from accel.algorithms.sparse.predictor import Predictor
from accel.errors import GraphError
from accel.graph.elements import floor, where
from accel.graph.shapes import stack
from accel.graph.tensor import Tensor
from accel.ir.format import Format


@cell_type
def motion_energy(cell: Cell, source: Layer, tau: float, peak: float) -> Tensor:
    """even^2 + odd^2 of a pair of Gabor filters in time, summed over the features."""
    filters = quadrature_pair(tau)
    v = cell.nearest(source, frames=filters.shape[1])[..., 0, 0]
    even, odd = (fine_dot(taps, v) for taps in filters)
    energy = (fine_square(even, peak) + fine_square(odd, peak)).sum()
    return energy.narrow(Format.holding(1.999 * source.features * peak**2, 32))


def interest(
    source: Layer, sigma: float = 1.5, tau: float = 2.0, radius: int | None = None, peak: float = 1.0
) -> Layer:
    """Dollár's detector of interest points: the energy of a pair of Gabor filters in time, after a blur.

    Args:
        source: The video.
        sigma: The spatial scale, in cells.
        tau: The temporal scale, over 1 frame. The filters' period is twice this.
        radius: How far the blur reaches, in cells. By default 2 sigma.
        peak: The source's values must lie between minus this and this.

    Returns:
        A layer with the response as its one feature.

    Raises:
        GraphError: A scale is out of range, or the blur does not fit in the source.
    """
    return motion_energy(smooth(source, sigma, radius, fine=True), tau, peak)


@cell_type
def suppress(cell: Cell, response: Layer, size: int, threshold: float) -> Tensor:
    """The response where it reaches the threshold and exceeds all others in the field, else 0."""
    positive(threshold, "a threshold")
    v = cell.nearest(response, size)
    centre = v[:, size // 2, size // 2]
    return where(local_maxima(v, size)[:, 0, 0] * (centre >= threshold), centre, 0).narrow(bits=32)


@cell_type
def strongest(cell: Cell, peaks: Layer, window: Size) -> Tensor:
    """(row, column) of the field's greatest value, or (-1, -1) if none is positive."""
    if peaks.features != 1:
        raise GraphError(f"winners are chosen in a layer of one feature, not {peaks.features}")
    v = cell.nearest(peaks, window)[0]
    best, pitch = v.max(), 1 << v.shape[1].bit_length()
    # This is `v.argmax()`, without the copy that flattening the field would cost.
    places = np.add.outer(np.arange(len(v)) * pitch, np.arange(v.shape[1]))
    place = where(v < best, places.max(), places).min()
    row = floor(place / pitch)
    return where(best > 0, stack([row, place - row * pitch]), -1)


@dataclass(frozen=True, eq=False)
class Winners(Layer):
    """Each cell holds a (row, column) in its tile of `window` cells, or (-1, -1)."""

    window: tuple[int, int]


def winners(response: Layer, window: Size = (4, 5), suppression: int = 3, threshold: float = 2e-4) -> Winners:
    """Winner takes all: find the strongest strict local maximum in each tile.

    Args:
        response: A layer of one feature, such as `interest`.
        window: A tile's side in cells, or (rows, columns).
        suppression: The odd side of the square in which a maximum must exceed all others.
        threshold: The least response of a winner.

    Returns:
        A layer with a cell for each tile, which holds its winner's (row, column) or (-1, -1).

    Raises:
        GraphError: The response has several features, or a setting is out of range.
    """
    tile = pair(window, "a window's size")
    layer = strongest(suppress(response, suppression, threshold), tile, stride=tile)
    return Winners(**vars(layer), window=tile)


@cell_type
def dense_codes(cell: Cell, source: Layer, predictor: Predictor, size: Size, frames: int = 1) -> Tensor:
    """Predict the sparse code of the patch round every cell.

    Args:
        source: The layer to code.
        predictor: Takes a patch of [feature, frame, y, x].
        size: A patch's side in cells, or (rows, columns).
        frames: A patch's length in time.
        stride: Keep every n-th cell.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the source's.

    Returns:
        A layer with a feature for each atom.

    Raises:
        GraphError: The patch does not fit the source, or has not as many values as the predictor takes.
    """
    return predictor(cell.nearest(source, size, frames))


@cell_type
def gated_codes(
    cell: Cell, source: Layer, predictor: Predictor, size: Size, frames: int = 1, *, gate: Winners
) -> Tensor:
    """Predict sparse codes only at interest points.

    Args:
        source: The layer to code.
        predictor: Takes a patch of [feature, frame, y, x].
        size: A patch's side in cells, or (rows, columns).
        frames: A patch's length in time.
        gate: What `winners` gives, at the source's resolution.
        stride: Keep every n-th tile.
        every: Keep every n-th frame.
        on: A layer whose positions the cells take, in place of the gate's.

    Returns:
        A layer with a cell for each tile, which holds the code of the patch round its winner, or zeros.

    Raises:
        GraphError: The gate is not such a layer, or the patch does not suit the source or the predictor.
    """
    if not (isinstance(gate, Winners) and math.isclose(gate.x.step, gate.window[1] * source.x.step)):
        raise GraphError("a gate is a layer of winners, found at the resolution of the layer to be coded")
    row, column = cell.nearest(gate)[:, 0, 0]
    patch = cell.attend(source, size, gate.window, row, column, frames)
    return predictor(patch).narrow() * (row >= 0)
