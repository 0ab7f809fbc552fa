"""A few seconds of video as a view shows them: actor, profile or scene. All of it is exact integer work.

The actor's box is scaled to one size, the still frames at either end are dropped, and the rest are scaled to
one length. That takes out differences of distance, position and speed before anything is learned.
"""

from __future__ import annotations

from dataclasses import dataclass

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

_IN_FRONT, _BEHIND, _LAYERS, _SHADES = 25, 12, 40, 200
"""A profile spans these percentages of the actor's distance in so many layers, with so many shades."""

Span = tuple[int, int]


@dataclass(frozen=True)
class Box:
    """Where and when an action is. `scaled` has its pixels at the focus's size, for all the frames."""

    frames: Span
    rows: Span
    columns: Span
    scaled: np.ndarray

    @classmethod
    def around(cls, levels: np.ndarray, recipe: Recipe, *, cut_out: bool) -> Box:
        """The actor is what is not black if the background is `cut_out`, and otherwise whatever moves."""
        assert recipe.focus
        rows, columns = _around_mask(levels[..., 0] > 0) if cut_out else _around_motion(levels)
        scaled = resized(levels, recipe.focus[1:], rows, columns)
        change = np.square(np.diff(scaled.astype(np.int64), axis=0)).sum((1, 2, 3))
        first, last = _central_span(change, _IDLE_SHARE)
        return cls((first, min(last + 1, len(scaled))), rows, columns, scaled)


def cropped_to_actor(levels: np.ndarray, recipe: Recipe, *, cut_out: bool) -> np.ndarray:
    """The action scaled to the recipe's focus, with a border for patches that overhang it."""
    assert recipe.focus
    box = Box.around(levels, recipe, cut_out=cut_out)
    return _bordered(_resample(box.scaled, 0, box.frames, recipe.focus[0]), recipe, black=cut_out)


def in_profile(depth: np.ndarray, median: int, box: Box, recipe: Recipe) -> np.ndarray:
    """The actor as a camera at the side would see them: across is distance, and what is nearer is brighter.

    A punch towards the camera is then a movement, where from the front it is only a change of shade.
    """
    assert recipe.focus
    top, left = max(box.rows[0], 0), max(box.columns[0], 0)
    inside = depth[slice(*box.frames), top : box.rows[1], left : box.columns[1]]
    t, y, x = np.nonzero(inside)
    percent = 100 * (inside[t, y, x].astype(np.int64) - median) + _IN_FRONT * median
    layer = _LAYERS * percent // ((_IN_FRONT + _BEHIND) * median)
    shade = 255 - (x + left - box.columns[0]) * _SHADES // (box.columns[1] - box.columns[0])
    seen, side = (layer >= 0) & (layer < _LAYERS), np.zeros((*inside.shape[:2], _LAYERS), np.uint8)
    np.maximum.at(side, (t[seen], y[seen], layer[seen]), shade[seen].astype(np.uint8))
    scaled = resized(side[..., None], recipe.focus[1:])
    return _bordered(_resample(scaled, 0, (0, len(scaled)), recipe.focus[0]), recipe, black=True)


def whole_scene(levels: np.ndarray, recipe: Recipe, frames: int) -> np.ndarray:
    """The whole frames at the focus's size, so many of them. Sizes and speeds keep their proportions."""
    assert recipe.focus
    return _bordered(_resample(resized(levels, recipe.focus[1:]), 0, (0, len(levels)), frames), recipe)


def resized(
    levels: np.ndarray, size: tuple[int, ...], rows: Span | None = None, columns: Span | None = None
) -> np.ndarray:
    """Frames, or a part of them, at another (height, width)."""
    lower = _resample(levels, 1, rows or (0, levels.shape[1]), size[0])
    return _resample(lower, 2, columns or (0, levels.shape[2]), size[1])


def _bordered(levels: np.ndarray, recipe: Recipe, *, black: bool = False) -> np.ndarray:
    border = [((reach - 1) // 2, reach // 2) for reach in recipe.reach]
    longer = np.pad(levels, [border[0], (0, 0), (0, 0), (0, 0)], "edge")
    return np.pad(longer, [(0, 0), *border[1:], (0, 0)], "constant" if black else "edge")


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
