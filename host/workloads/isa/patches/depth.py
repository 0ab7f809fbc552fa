"""Depth as brightness: nearer is brighter, around the median."""

from __future__ import annotations

import numpy as np

from accel.host.workloads.isa.patches.focus import solid

_ACTOR_GAIN = 4
"""A body's depth varies by an eighth of its distance either way, and a whole scene's by half."""


def is_segmented(depth: np.ndarray) -> bool:
    """Whether there are so many holes that they are a removed background, and not the sensor's dropouts."""
    sample = depth[:, ::4, ::4]
    return bool(3 * np.count_nonzero(sample) < 2 * sample.size)


def depth_levels(depth: np.ndarray, focused: bool) -> np.ndarray:
    """Background is black. With a focus, whatever lies behind the motion is background."""
    if is_segmented(depth):
        return _levels(depth, _ACTOR_GAIN)
    filled = np.stack([_without_dropouts(frame) for frame in depth])
    return _levels(_without_backdrop(filled), _ACTOR_GAIN) if focused else _levels(filled, 1)


def _levels(depth: np.ndarray, gain: int) -> np.ndarray:
    sample = depth[:, ::4, ::4]
    median = int(np.median(sample[sample > 0])) if sample.any() else 1
    distances = np.arange(int(depth.max()) + 1)
    table = np.clip(128 + 256 * gain * (median - distances) // median, 26, 255).astype(np.uint8)
    table[0] = 0
    return table.take(depth)


def _without_dropouts(frame: np.ndarray) -> np.ndarray:
    """Holes take the farther depth beside them, or their flicker would outweigh all real motion."""

    def from_the_left(rows: np.ndarray) -> np.ndarray:
        last_valid = np.maximum.accumulate(np.where(rows > 0, np.arange(rows.shape[1]), 0), axis=1)
        return np.take_along_axis(rows, last_valid, axis=1)

    return np.maximum(from_the_left(frame), from_the_left(frame[:, ::-1])[:, ::-1])


def _without_backdrop(depth: np.ndarray) -> np.ndarray:
    nearest, farthest = depth.min(0), depth.max(0)
    moving = solid((farthest - nearest > nearest // 16) & (nearest > 0))
    if not moving.any():
        return depth
    actor = int(np.percentile(nearest[moving], 75, method="lower"))
    return np.where(depth <= min(actor + actor // 5, 65535), depth, 0)
