"""Depth as brightness: nearer is brighter, around the median.

The median distance becomes mid-grey, and others differ from it by their share of that distance, so an actor
looks the same from near and from far. Black is kept for the background.
"""

from __future__ import annotations

import numpy as np

from accel.host.workloads.isa.patches.focus import without_thin_lines

_ACTOR_GAIN = 4
"""A body's depth varies by an eighth of its distance either way, and a whole scene's by half."""

_MID_GREY, _DARKEST = 128, 26
"""The farthest surface is still a tenth of white, so that it stands out from the background."""

_SAMPLE_STEP = 4
"""Holes are counted, and the median is taken, on every fourth row and column."""


def is_segmented(depth: np.ndarray) -> bool:
    """Whether over a third is holes: a background that was removed, and not the sensor's dropouts."""
    sample = depth[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP]
    holes = sample.size - np.count_nonzero(sample)
    return bool(3 * holes > sample.size)


def depth_levels(depth: np.ndarray, focused: bool) -> np.ndarray:
    """Background is black. With a focus on the actor, whatever lies behind the motion is background."""
    if focused or is_segmented(depth):
        return _levels(actor_alone(depth), _ACTOR_GAIN)
    return _levels(np.stack([_without_dropouts(frame) for frame in depth]), 1)


def actor_alone(depth: np.ndarray) -> np.ndarray:
    """The distances, with holes for the background."""
    if is_segmented(depth):
        return depth
    return _without_backdrop(np.stack([_without_dropouts(frame) for frame in depth]))


def median_distance(depth: np.ndarray) -> int:
    sample = depth[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP]
    return int(np.median(sample[sample > 0])) if sample.any() else 1


def _levels(depth: np.ndarray, gain: int) -> np.ndarray:
    median = median_distance(depth)
    distances = np.arange(int(depth.max()) + 1)
    nearness = 256 * gain * (median - distances) // median
    table = np.clip(_MID_GREY + nearness, _DARKEST, 255).astype(np.uint8)
    table[0] = 0
    return table.take(depth)


def _without_dropouts(frame: np.ndarray) -> np.ndarray:
    """Holes take the farther depth beside them, or their flicker would outweigh all real motion."""

    def from_the_left(rows: np.ndarray) -> np.ndarray:
        last_valid = np.maximum.accumulate(np.where(rows > 0, np.arange(rows.shape[1]), 0), axis=1)
        return np.take_along_axis(rows, last_valid, axis=1)

    return np.maximum(from_the_left(frame), from_the_left(frame[:, ::-1])[:, ::-1])


def _without_backdrop(depth: np.ndarray) -> np.ndarray:
    """Make holes of all that lies over a fifth further away than the actor.

    The actor is where the distance changes by over a sixteenth, and stands at the upper quartile of those
    pixels' nearest distances.
    """
    nearest, farthest = depth.min(0), depth.max(0)
    moving = without_thin_lines((farthest - nearest > nearest // 16) & (nearest > 0))
    if not moving.any():
        return depth
    actor = int(np.percentile(nearest[moving], 75, method="lower"))
    return np.where(depth <= min(actor + actor // 5, 65535), depth, 0)
