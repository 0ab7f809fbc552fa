"""Drawing patches from a stream of volumes, in memory that follows their number alone.

This is weighted reservoir sampling with replacement. A new volume takes over each slot with the probability
of its share of all the motion so far, and fills it with one of its own patches, drawn by motion too.
"""

from __future__ import annotations

import functools
import hashlib
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel.algorithms.isa.recipe import Recipe, Triple

_STILL = 1
_SATURATED = 1024
"""Mean squared frame differences. Under the first a patch is never drawn; past the second, as at a
cut between scenes, it is drawn no more often."""

_LARGEST_CHANGE = 64
"""Levels. A pixel that changes by more counts as changing by so many."""

_COPIED_AT_ONCE = 4096
"""Patches. It bounds the temporary array that indexing makes."""

_WAITING_SHARE = 0.25
"""Of the patches' memory, which volumes may take until their draws are copied."""


class _Draws(NamedTuple):
    """A volume, the slots that it takes over, and the place of each one's patch."""

    levels: np.ndarray
    slots: np.ndarray
    places: np.ndarray


def _window_sums(values: np.ndarray, peak: int, window: Triple) -> np.ndarray:
    """Of values from 0 to `peak`, under the window at each position. Along an axis, sums double in length."""
    for axis, length in enumerate(window):
        peak *= length
        moved = total = np.moveaxis(values.astype(np.min_scalar_type(peak), copy=False), axis, 0)
        covered = 1
        for digit in f"{length:b}"[1:]:
            total, covered = total[:-covered] + total[covered:], 2 * covered
            if digit == "1":
                total, covered = total[:-1] + moved[covered:], covered + 1
        values = np.moveaxis(total, 0, axis)
    return values


def _differences(levels: np.ndarray) -> np.ndarray:
    """How far each level is from that of the frame before."""
    return np.maximum(levels[1:], levels[:-1]) - np.minimum(levels[1:], levels[:-1])


def _row_items(blocks: np.ndarray) -> np.ndarray:
    """A view of (..., x, channel) in which each row is one item."""
    rows = blocks.reshape(*blocks.shape[:-2], -1)
    return rows.view(f"V{rows.shape[-1]}")[..., 0]


class Reservoir:
    """Independent draws from all the volumes that were added, each patch in proportion to how much it moves.

    Most patches of real video are still or empty, and would teach nothing but the sensor's noise.
    """

    def __init__(self, recipe: Recipe, random: np.random.Generator) -> None:
        self.reach = recipe.reach
        self.random = random
        self._patches = np.zeros((recipe.patches, *self.reach, recipe.channels), np.uint8)
        self.moving = 0
        """How many different patches could have been drawn."""
        self.content = hashlib.sha256()
        """Of all the pixels seen, by which a resumed run knows its inputs."""
        self._weight = 0
        self._waiting: list[_Draws] = []

    @property
    def patches(self) -> np.ndarray:
        self._copy_waiting()
        return self._patches

    def add(self, levels: np.ndarray) -> None:
        self.content.update(str(levels.shape).encode())
        self.content.update(np.ascontiguousarray(levels).data)
        frames, rows, columns = self.reach
        if len(levels) < frames:
            return
        change = functools.reduce(np.maximum, np.moveaxis(_differences(levels), -1, 0))
        window = (frames - 1, rows, columns)
        squares = np.square(np.minimum(change, _LARGEST_CHANGE), dtype=np.uint16)
        motion = _window_sums(squares, _LARGEST_CHANGE**2, window) // math.prod(window)
        weights = np.minimum(motion, _SATURATED) * (motion >= _STILL)
        running = np.cumsum(weights, dtype=np.int64)
        total = int(running[-1])
        if not total:
            return
        self.moving += int(np.count_nonzero(weights))
        self._weight += total
        count = self.random.binomial(len(self._patches), total / self._weight)
        slots = self.random.choice(len(self._patches), count, replace=False)
        drawn = np.searchsorted(running, np.sort(self.random.integers(0, total, count)), "right")
        if count:
            self._waiting.append(_Draws(np.array(levels, order="C"), slots, drawn))
        if sum(each.levels.nbytes for each in self._waiting) > _WAITING_SHARE * self._patches.nbytes:
            self._copy_waiting()

    def _copy_waiting(self) -> None:
        """Most draws are soon replaced, so only the latest for each slot is copied."""
        patches, is_filled = _row_items(self._patches), np.zeros(len(self._patches), bool)
        while self._waiting:
            levels, slots, drawn = self._waiting.pop()
            slots, drawn = slots[~is_filled[slots]], drawn[~is_filled[slots]]
            is_filled[slots] = True
            # Taking each row of a patch as one item makes the copy several times as fast.
            blocks = _row_items(sliding_window_view(levels, self._patches.shape[1:])[:, :, :, 0])
            for start in range(0, len(slots), _COPIED_AT_ONCE):
                part = slice(start, start + _COPIED_AT_ONCE)
                patches[slots[part]] = blocks[np.unravel_index(drawn[part], blocks.shape[:3])]
