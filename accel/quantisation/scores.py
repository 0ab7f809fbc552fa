"""How far a result is above its error: as a whole, and in its worst channel, sample and element.

One ratio for a whole tensor hides too much: a detector's boxes drown its scores, and one loud sample drowns
the rest. So each error is also taken relative to a yardstick: the value's own size or, if that is more, the
size that is typical of its channel. Any axis may be that of the channels.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import numpy as np

EXACT_DB = 200.0
"""Stands for no error at all, since JSON has no infinity."""

FEWEST_VALUES = 8
"""A channel with fewer values than this, zeros apart, may be small by chance. It is pooled."""

CHANCE = 30.0
"""By how much a sum of products may be smaller than is usual for it."""

SECOND_AXIS_RANGE = {False: 1e-6, True: 1e-3}
"""Along the axis where they differ most, channels are judged however small they are. Along any other they
are judged down to this share, which is larger after a product."""

ALL_ZERO = 1e-3
"""The yardstick of a result that is zero throughout."""

FAINT_SAMPLE = 0.03
"""A sample is judged by its own size down to this share of the typical sample's."""


def decibels(signal: float, noise: float) -> float:
    """Of two amplitudes."""
    if not math.isfinite(noise) or (noise and not signal):
        return -EXACT_DB
    return min(20 * (math.log10(signal) - math.log10(noise)), EXACT_DB) if noise else EXACT_DB


def size_of(values: np.ndarray) -> float:
    """The root of the mean square, safe from overflow."""
    peak = float(np.abs(values).max())
    return peak * math.sqrt(np.square(values / peak).mean()) if 0 < peak < math.inf else peak


@dataclass(frozen=True)
class Scores:
    """In dB. `weights` is large where an error matters to the worst of them, for each sample and element."""

    whole: float
    channel: float
    sample: float
    element: float
    weights: np.ndarray
    by_sample: np.ndarray


def _usual_along(sizes: np.ndarray, axis: int, is_mixed: bool) -> np.ndarray:
    rows = np.sort(np.moveaxis(sizes, axis, 0).reshape(sizes.shape[axis], -1), axis=1)
    counts = np.count_nonzero(rows, axis=1)
    is_few = counts < FEWEST_VALUES
    larger_ones = np.where(is_mixed & ~is_few, counts // 8, counts // 2)
    usual = rows[np.arange(len(rows)), rows.shape[1] - 1 - larger_ones]
    if is_few.any():
        lowest, low, middle = np.quantile(sizes[sizes > 0], [1 / 64, 1 / 8, 1 / 2], method="lower")
        # A sum of products is small now and then by chance, and a formula because it should be.
        pooled = min(middle, low * CHANCE) if is_mixed else lowest
        usual = np.where(is_few, np.maximum(pooled, usual), usual)
    return usual.reshape([-1 if each == axis else 1 for each in range(sizes.ndim)])


def typical_sizes(sizes: np.ndarray, is_mixed: bool) -> np.ndarray:
    """The size of each element's channel. `sizes` has the samples on its first axis."""
    if not sizes.any():
        return np.asarray(ALL_ZERO)
    if sizes.ndim == 1:
        return np.asarray(np.median(sizes[sizes > 0]))
    by_axis = {axis: _usual_along(sizes, axis, is_mixed) for axis in range(1, sizes.ndim)}
    main = max(by_axis, key=lambda axis: math.log(by_axis[axis].max()) - math.log(by_axis[axis].min()))
    relative = np.minimum(sizes / by_axis[main], 1e100)
    factor = np.ones(())
    for axis in by_axis.keys() - {main}:
        factor = np.minimum(factor, _usual_along(relative, axis, is_mixed))
    return by_axis[main] * np.maximum(factor, SECOND_AXIS_RANGE[is_mixed])


def scores(
    exact: np.ndarray,
    error: np.ndarray,
    *,
    is_mixed: bool,
    least: np.ndarray | float = 0.0,
    most: float = math.inf,
) -> Scores:
    """Samples are on the first axis. `least` and `most` limit the yardstick."""
    sizes = np.abs(exact)
    typical = typical_sizes(sizes, is_mixed)
    others = tuple(range(1, exact.ndim))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if sizes[0].size >= FEWEST_VALUES:
            loudness = np.sqrt(np.square(np.minimum(sizes / typical, 1e3)).mean(others, keepdims=True))
            typical = typical * np.where(loudness > 0, np.clip(loudness, FAINT_SAMPLE, 1), 1)
        yardstick = np.minimum(np.maximum(np.maximum(sizes, typical), least), most)
        squares = np.square(np.clip(np.nan_to_num(error / yardstick, nan=1e6), -1e6, 1e6))
    by_sample = squares.mean(others, keepdims=True)
    concern = by_sample
    worst = 0.0
    for axis in others:
        by_channel = squares.mean((0, *(other for other in others if other != axis)), keepdims=True)
        worst = max(worst, float(by_channel.max()))
        concern = np.maximum(concern, by_channel)
    signal = max(min(size_of(exact), most), float(np.min(least))) or ALL_ZERO
    return Scores(
        decibels(signal, size_of(error)),
        decibels(1, math.sqrt(worst)),
        decibels(1, math.sqrt(by_sample.max())),
        decibels(1, math.sqrt(squares.max())),
        np.sqrt(np.maximum(concern, squares / FEWEST_VALUES)) / yardstick,
        squares.max(others),
    )
