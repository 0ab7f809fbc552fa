"""Drawing patches from a stream of volumes, in memory that follows their number alone."""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel.algorithms.isa.recipe import Recipe, Triple

_STILL = 1
_SATURATED = 1024
"""Mean squared frame differences. Under the first a patch is never drawn; past the second, as at a
cut between scenes, it is drawn no more often."""


def _window_sums(values: np.ndarray, window: Triple) -> np.ndarray:
    for axis, length in enumerate(window):
        moved = np.moveaxis(values, axis, 0)
        count = len(moved) - length + 1
        total = moved[:count].copy(order="K")
        for offset in range(1, length):
            total += moved[offset : offset + count]
        values = np.moveaxis(total, 0, axis)
    return values


class Reservoir:
    """Independent draws from all that was offered, each patch in proportion to how much it moves.

    Most patches of real video are still or empty, and would teach nothing but the sensor's noise.
    """

    def __init__(self, recipe: Recipe, random: np.random.Generator) -> None:
        self.reach = recipe.reach
        self.random = random
        self.patches = np.zeros((recipe.patches, *self.reach, recipe.channels), np.uint8)
        self.moving = 0
        """How many different patches could have been drawn."""
        self.content = hashlib.sha256()
        self._weight = 0

    def offer(self, levels: np.ndarray) -> None:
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
        for start in range(0, count, 4096):
            part = slice(start, start + 4096)
            self.patches[slots[part]] = blocks[np.unravel_index(drawn[part], weights.shape)]
