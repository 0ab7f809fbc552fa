"""Cropping a few seconds of video to the actor, in space and time. All of it is exact integer work.

The actor's box is scaled to one size, the still frames at either end are dropped, and the rest are scaled to
one length. That takes out differences of distance, position and speed before anything is learned.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from accel.algorithms.isa.recipe import Recipe

_WEIGHT = 256
"""What the weights of one resampled pixel add up to. Sums of bytes then fit 16 bits."""

_IDLE_SHARE = 0.05
"""Of the motion at either end of a clip, which is left out with the stillness around it."""

_OUTLYING_SHARE = 0.01
"""Of the motion on each side of a frame, which the actor's box may leave out."""

_SPECK_RATIO = 20
"""A part of a mask is a speck if the largest part is over so many times its size."""

Span = tuple[int, int]


def cropped_to_actor(levels: np.ndarray, recipe: Recipe, *, cut_out: bool) -> np.ndarray:
    """The action scaled to the recipe's focus, with a border for patches that overhang it.

    The actor is what is not black if the background is `cut_out`, and otherwise whatever moves.
    """
    assert recipe.focus
    frames, height, width = recipe.focus
    rows, columns = _around_mask(levels[..., 0] > 0) if cut_out else _around_motion(levels)
    mode = "constant" if cut_out else "edge"
    scaled = _resample(_resample(levels, 1, rows, height), 2, columns, width)
    change = np.square(np.diff(scaled.astype(np.int64), axis=0)).sum((1, 2, 3))
    first, last = _central_span(change, _IDLE_SHARE)
    scaled = _resample(scaled, 0, (first, min(last + 1, len(scaled))), frames)
    border = [((reach - 1) // 2, reach // 2) for reach in recipe.reach]
    scaled = np.pad(scaled, [border[0], (0, 0), (0, 0), (0, 0)], "edge")
    return np.pad(scaled, [(0, 0), *border[1:], (0, 0)], mode)  # type: ignore[call-overload]


def _central_span(mass: np.ndarray, share: float) -> Span:
    """The span that leaves out `share` of the mass at each end."""
    if not mass.any():
        return 0, max(len(mass), 1)
    running = np.cumsum(mass)
    first = np.searchsorted(running, share * running[-1], "right")
    return int(first), int(np.searchsorted(running, (1 - share) * running[-1])) + 1


def _around_mask(actor: np.ndarray) -> tuple[Span, Span]:
    """The mask's bounding box without stray specks, widened until the body is in its middle."""
    seen = actor.sum(0, dtype=np.uint16)
    parts, _ = ndimage.label(seen, np.ones((3, 3)))
    sizes = np.bincount(parts.ravel(), seen.ravel())
    seen[_SPECK_RATIO * sizes[parts] < sizes.max()] = 0
    mass = seen.sum(0, dtype=np.int64)
    left, right = _central_span(mass, 0)
    # Twice the centre of mass is a whole number of pixels, about which the box is mirrored.
    twice_middle = int(mass @ (2 * np.arange(len(mass)) + 1) // mass.sum()) if mass.any() else len(mass)
    return _central_span(seen.sum(1), 0), (min(left, twice_middle - right), max(right, twice_middle - left))


def without_thin_lines(mask: np.ndarray) -> np.ndarray:
    """A mask without its thin lines, which are the flicker of edges that stand still."""
    return ndimage.binary_opening(mask, np.ones((3, 3)))


def _around_motion(levels: np.ndarray) -> tuple[Span, Span]:
    """The box of the pixels that change by over a quarter of the most, with a margin of a tenth."""
    change = np.ptp(levels, axis=0).max(-1).astype(np.int64)
    mass = np.maximum(change - change.max() // 4, 0)
    if (broad := without_thin_lines(mass > 0)).any():
        mass *= broad
    spans = []
    for axis in (1, 0):
        first, last = _central_span(mass.sum(axis), _OUTLYING_SHARE)
        margin = (last - first) // 10 + 1
        spans.append((max(first - margin, 0), min(last + margin, mass.shape[1 - axis])))
    return spans[0], spans[1]


def _resample(levels: np.ndarray, axis: int, span: Span, count: int) -> np.ndarray:
    """`count` samples over a span of an axis, under a triangle filter. Beyond the axis lie zeros."""
    length = span[1] - span[0]
    sources = np.arange(*span)
    # Distances are in units of 1 / (2 count) pixel, which makes them whole.
    distance = np.abs((2 * np.arange(count)[:, None] + 1) * length - (2 * np.arange(length) + 1) * count)
    running = np.cumsum(np.maximum(2 * max(length, count) - distance, 0), axis=1)
    # Rounding the running sums, and not the weights, makes each row add up exactly.
    weights = np.diff((running * _WEIGHT + running[:, -1:] // 2) // running[:, -1:], axis=1, prepend=0)
    inside = (sources >= 0) & (sources < levels.shape[axis])
    used = levels[(slice(None),) * axis + (slice(max(span[0], 0), span[1]),)].astype(np.float32)
    total = weights[:, inside].astype(np.float32) @ used.reshape(*used.shape[: axis + 1], -1)
    rounded = (total.astype(np.uint16) + _WEIGHT // 2) // _WEIGHT
    return rounded.astype(np.uint8).reshape(*used.shape[:axis], count, *used.shape[axis + 1 :])
