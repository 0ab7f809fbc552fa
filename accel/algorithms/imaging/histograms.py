"""Histograms of oriented gradients (Dalal and Triggs, 2005), and a linear detector over them."""

from __future__ import annotations

import math

import numpy as np

from accel.algorithms.imaging.filters import gradient
from accel.algorithms.imaging.pixels import operand_format, stretched
from accel.algorithms.imaging.resample import resize
from accel.errors import GraphError
from accel.graph.elements import exponent, ldexp, minimum, where
from accel.graph.formulas import rsqrt_parts
from accel.graph.functions import sqrt
from accel.graph.shapes import pad, windows
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format
from accel.layers import conv

CEILING = 0.2
"""Where L2-Hys clips a normalised block, before normalising it again."""

MOST_SCALES = 64

_UNIT = Format(16, 14)


def hog(image: Tensor, cell: int = 8, block: int = 2, orientations: int = 9) -> Tensor:
    """Describe an image by histograms of oriented gradients, as scikit-image's `hog` does.

    Orientations have no sign, each pixel votes for one, and blocks are normalised by L2-Hys.

    Args:
        image: Grey [y, x], or colour [plane, y, x], where the plane with the strongest gradient votes.
        cell: A cell's side, from 2 to 64 pixels.
        block: A block's side, from 1 to 8 cells.
        orientations: The bins of a half turn, from 2 to 36.

    Returns:
        Descriptors [block row, block column, cell row, cell column, orientation].

    Raises:
        GraphError: A setting is out of range, or the image is smaller than a block.
    """
    if not (2 <= cell <= 64 and 1 <= block <= 8 and 2 <= orientations <= 36):
        raise GraphError("a cell has 2 to 64 pixels a side, a block 1 to 8 cells, and 2 to 36 orientations")
    if image.ndim not in (2, 3) or min(image.shape[-2:]) < max(cell * block, 3):
        raise GraphError(f"an image of shape {image.shape} has no room for a block of {cell * block} pixels")
    cells = _histograms(stretched(image), cell, orientations)
    blocks = windows(cells, (block, block)).transpose(3, 4, 0, 1, 2)
    scaled = ldexp(blocks, -exponent(blocks.max((0, 1, 2))), Format(16, 13))
    return _unit_length(minimum(_unit_length(scaled), CEILING).narrow(_UNIT)).transpose(3, 4, 0, 1, 2)


def _histograms(image: Tensor, cell: int, orientations: int) -> Tensor:
    """[orientation, cell row, cell column]."""
    height, width = image.shape[-2:]
    dx, dy = gradient(image, "central", border="constant")
    # As in scikit-image, a difference that would reach past the edge is 0.
    dx, dy = dx * np.pad(np.ones(width - 2), 1), dy * np.pad(np.ones(height - 2), 1)[:, None]
    dx, dy = _strongest(dx, dy) if image.ndim == 3 else (dx, dy)
    magnitude = sqrt(dx * dx + dy * dy, operand_format(image, 2)).named("magnitude")
    points_up = where(dy, dy < 0, dx < 0)
    dx, dy = where(points_up, -dx, dx), abs(dy)

    # A vote counts for every bin that starts at or before its angle. Differences then leave one bin.
    starts = np.arange(orientations).reshape(-1, 1, 1) * np.pi / orientations
    cos, sin = (constant(turn(starts), _UNIT) for turn in (np.cos, np.sin))
    votes = where(dy * cos < dx * sin, 0, magnitude)
    columns_of_cells = windows(votes, (cell,), stride=cell, axes=-2).sum(-1).named("votes")
    cumulative = pad(
        windows(columns_of_cells, (cell,), stride=cell).sum(-1).named("cells"), [(0, 1), (0, 0), (0, 0)]
    )
    return cumulative[:-1] - cumulative[1:]


def _strongest(dx: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    best_x, best_y = dx[0], dy[0]
    for x, y in zip(list(dx)[1:], list(dy)[1:]):
        stronger = x * x + y * y > best_x * best_x + best_y * best_y
        best_x, best_y = where(stronger, x, best_x), where(stronger, y, best_y)
    return best_x, best_y


def _unit_length(blocks: Tensor) -> Tensor:
    mantissa, power = rsqrt_parts((blocks * blocks).sum((0, 1, 2)))
    return ldexp(blocks * mantissa, power, _UNIT).named("normalise")


def detector_scores(
    image: Tensor, weights: np.ndarray, bias: float = 0.0, *, cell: int = 8, step: float = 1.2
) -> dict[tuple[int, int], Tensor]:
    """Slide a linear classifier over the HOG descriptors of an image, at every scale.

    Args:
        image: Grey [y, x] or colour [plane, y, x].
        weights: The classifier, shaped as `hog` describes one window.
        bias: Added to every score.
        cell: A cell's side in pixels, which is also the distance between windows.
        step: The image is shrunk by each power of this, for as long as a window fits.

    Returns:
        The scores [window row, window column], for each (rows, columns) that the image is shrunk to.

    Raises:
        GraphError: The weights have the wrong shape, their window is larger than the image, or the step is
            not above 1 or gives over 64 scales.
    """
    if weights.ndim != 5 or weights.shape[2] != weights.shape[3] or not weights.size:
        raise GraphError(f"weights are [block row, block column, b, b, orientation], not {weights.shape}")
    rows, columns, block, _, orientations = weights.shape
    size = np.array(image.shape[-2:])
    largest_scale = min(size / ((np.array([rows, columns]) + block - 1) * cell))
    if largest_scale < 1:
        raise GraphError(f"the detector's window is larger than the image, of shape {image.shape}")
    if not 1 < step < math.inf or math.log(largest_scale, step) >= MOST_SCALES:
        raise GraphError(f"the step is above 1 and gives at most {MOST_SCALES} scales, unlike {step}")
    kernel = weights.reshape(1, rows, columns, -1).transpose(0, 3, 1, 2)
    scores, source = {}, image
    for level in range(int(math.log(largest_scale, step) + 1e-9) + 1):
        height, width = np.rint(size / step**level).astype(int).tolist()
        # Bilinear sampling skips pixels when it shrinks by more than a half.
        while source.shape[-1] > 2 * width:
            source = resize(source, (math.ceil(source.shape[-2] / 2), math.ceil(source.shape[-1] / 2)))
        features = hog(resize(source, (height, width)), cell, block, orientations).transpose(2, 3, 4, 0, 1)
        score = conv(features.reshape(-1, *features.shape[-2:]), kernel)[0] + bias
        scores[height, width] = score.narrow(bits=32).named("detector")
    return scores
