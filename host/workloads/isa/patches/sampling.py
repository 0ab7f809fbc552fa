"""Drawing patches from a stream of volumes, in memory that follows their number alone.

This is weighted reservoir sampling with replacement. A new volume takes over each slot with the probability
of its share of all the motion so far, and fills it with one of its own patches, drawn by motion too.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel.algorithms.isa.recipe import Recipe, Triple

_STILL = 1
_SATURATED = 1024
"""Mean squared frame differences. Under the first a patch is never drawn; past the second, as at a
cut between scenes, it is drawn no more often."""

_COPIED_AT_ONCE = 4096
"""Patches. It bounds the temporary array that indexing makes."""


def _window_sums(values: np.ndarray, window: Triple) -> np.ndarray:
    """The sum under the window at each of its positions, one axis at a time."""
    for axis, length in enumerate(window):
        moved = np.moveaxis(values, axis, 0)
        count = len(moved) - length + 1
        total = moved[:count].copy(order="K")
        for offset in range(1, length):
            total += moved[offset : offset + count]
        values = np.moveaxis(total, 0, axis)
    return values


class Reservoir:
    """Independent draws from all the volumes that were added, each patch in proportion to how much it moves.

    Most patches of real video are still or empty, and would teach nothing but the sensor's noise.
    """

    def __init__(self, recipe: Recipe, random: np.random.Generator) -> None:
        self.reach = recipe.reach
        self.random = random
        self.patches = np.zeros((recipe.patches, *self.reach, recipe.channels), np.uint8)
        self.moving = 0
        """How many different patches could have been drawn."""
        self.content = hashlib.sha256()
        """Of all the pixels seen, by which a resumed run knows its inputs."""
        self._weight = 0

    def add(self, levels: np.ndarray) -> None:
        self.content.update(str(levels.shape).encode() + levels.tobytes())
        frames, rows, columns = self.reach
        if len(levels) < frames:
            return
        change = np.abs(np.diff(levels.astype(np.int16), axis=0)).max(-1).astype(np.int32)
        window = (frames - 1, rows, columns)
        motion = _window_sums(np.minimum(change * change, 4 * _SATURATED), window) // np.prod(window).item()
        weights = np.where(motion < _STILL, 0, np.minimum(motion, _SATURATED))
        running = np.cumsum(weights, axis=None)
        total = int(running[-1])
        if not total:
            return
        self.moving += int(np.count_nonzero(weights))
        self._weight += total
        count = self.random.binomial(len(self.patches), total / self._weight)
        slots = self.random.choice(len(self.patches), count, replace=False)
        drawn = np.searchsorted(running, np.sort(self.random.integers(0, total, count)), "right")
        blocks = sliding_window_view(np.ascontiguousarray(levels), self.patches.shape[1:])[:, :, :, 0]
        for start in range(0, count, _COPIED_AT_ONCE):
            part = slice(start, start + _COPIED_AT_ONCE)
            self.patches[slots[part]] = blocks[np.unravel_index(drawn[part], weights.shape)]
