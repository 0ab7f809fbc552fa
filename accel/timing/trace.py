"""What the units did while commands were played, as slices of time."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from accel.engine.commands import BY_ACTIVITY, Unit
from accel.engine.registers import Activity
from accel.timing.player import Player

CAUSES = slice(0, len(Activity))
BUSY = slice(len(Activity), len(Activity) + len(Unit))
"""A slice is a row: its cycles by `Activity`, which add up to its length, then the busy cycles by `Unit`."""

BUSY_LAGS = {Unit.LOAD: (6, 2), Unit.STORE: (5, 0)}
"""Cycles by which the signal that a unit is busy follows a transfer's start and its end."""


def covered(intervals: np.ndarray, times: np.ndarray) -> np.ndarray:
    """How much of the time before each of `times` lies in at least one interval."""
    if not len(intervals):
        return np.zeros(len(times))
    starts, ends = intervals[np.argsort(intervals[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.append(starts[0], ends[:-1]))
    lengths = np.maximum(ends - starts, 0)
    last = np.maximum(starts.searchsorted(times) - 1, 0)
    return np.cumsum(lengths)[last] - lengths[last] + np.clip(times - starts[last], 0, lengths[last])


def _intervals(pairs: ArrayLike) -> np.ndarray:
    return np.array(pairs, float).reshape(-1, 2)


def totals(player: Player, times: np.ndarray) -> np.ndarray:
    """For each of `times`, the slice from the start of the play until then."""
    busy = {Unit.MATRIX: _intervals(player.multiplying), Unit.LANES: _intervals(player.working)}
    for unit, lags in BUSY_LAGS.items():
        pairs = _intervals(list(zip(player.starts[unit][1:], player.ends[unit][1:])))
        busy[unit] = pairs + np.array(lags)
    order = [busy[unit] for unit in BY_ACTIVITY]
    charged = [covered(np.concatenate(order[: count + 1]), times) for count in range(len(order))]
    causes = np.diff([*charged, times], axis=0, prepend=0)
    return np.concatenate([causes, [covered(busy[unit], times) for unit in Unit]]).T


def resampled(slices: np.ndarray, count: int) -> np.ndarray:
    """The same time, in `count` slices of equal length."""
    sums = np.cumsum(np.vstack([np.zeros(slices.shape[1]), slices]), axis=0)
    times = sums[:, CAUSES].sum(1)
    edges = np.linspace(0, times[-1], count + 1)
    return np.diff([np.interp(edges, times, column) for column in sums.T]).T
