"""Sums of products over strided arrays, through BLAS and in bounded memory."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np

LARGEST_COPY = 1 << 22
"""Elements of an operand that are copied at once. Overlapping windows would otherwise be unrolled whole."""

MOST_TAP_SUMS = 64
"""Partial sums for each position of a picture, up to which keeping them costs less than unrolling it."""


def contract(left: np.ndarray, right: np.ndarray, kept: int, dtype: type = np.float64) -> np.ndarray:
    """Sum `left * right` over all axes but the first `kept`. Axes of length 1 broadcast.

    Integers come out exact as long as every sum of magnitudes fits the significand of `dtype`.
    """
    shape = np.broadcast_shapes(left.shape, right.shape)
    larger = left if left.size >= right.size else right
    if larger.size > LARGEST_COPY:
        smaller = right if larger is left else left
        if axes := _sliding_axes(smaller, larger, kept):
            return _tap_by_tap(smaller, larger, kept, dtype, *axes)
        return _in_halves(left, right, kept, dtype, int(np.argmax(larger.shape)))
    summed = list(range(kept, len(shape)))
    batch = [axis for axis in range(kept) if left.shape[axis] == right.shape[axis]]
    rows = [axis for axis in range(kept) if left.shape[axis] > right.shape[axis]]
    columns = [axis for axis in range(kept) if left.shape[axis] < right.shape[axis]]

    def matrices(array: np.ndarray, own: list[int], other: list[int]) -> np.ndarray:
        full = np.broadcast_to(array, array.shape[:kept] + shape[kept:])
        sizes = [math.prod(shape[axis] for axis in group) for group in (batch, own, summed)]
        # The copy is quickest when the operand's own fastest axis stays innermost.
        fastest = min(own + summed, key=lambda axis: abs(full.strides[axis]) or math.inf, default=None)
        if fastest in own:
            ordered: np.ndarray = full.transpose(batch + other + summed + own).astype(dtype, order="C")
            return ordered.reshape(sizes[0], sizes[2], sizes[1]).swapaxes(1, 2)
        return full.transpose(batch + other + own + summed).astype(dtype, order="C").reshape(sizes)

    product = matrices(left, rows, columns) @ matrices(right, columns, rows).swapaxes(1, 2)
    order = batch + rows + columns
    return product.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def _sliding_axes(filters: np.ndarray, windows: np.ndarray, kept: int) -> tuple[int, int] | None:
    """For a few filters, a kept axis and a summed one that take the same steps through a picture."""
    count = math.prod(own for own, other in zip(filters.shape[:kept], windows.shape) if other == 1)
    for axis, taps in itertools.product(range(kept), range(kept, windows.ndim)):
        slides = filters.shape[axis] == 1 and windows.strides[axis] == windows.strides[taps]
        length = windows.shape[taps]
        if (
            slides
            and 1 < length == filters.shape[taps] < windows.shape[axis]
            and count * length <= MOST_TAP_SUMS
        ):
            return axis, taps
    return None


def _tap_by_tap(
    filters: np.ndarray, windows: np.ndarray, kept: int, dtype: type, axis: int, taps: int
) -> np.ndarray:
    """Each tap along one axis counts as a filter of its own, so the picture is not copied for each."""
    positions, length = windows.shape[axis], windows.shape[taps]
    shape = list(windows.shape)
    shape[axis], shape[taps] = positions + length - 1, 1
    picture = np.lib.stride_tricks.as_strided(windows, shape, writeable=False)
    by_tap = contract(np.moveaxis(filters, taps, 0), np.moveaxis(picture, taps, 0), kept + 1, dtype)
    parts = (sums.swapaxes(0, axis)[tap : tap + positions] for tap, sums in enumerate(by_tap))
    total: np.ndarray = functools.reduce(np.add, parts)
    return total.swapaxes(0, axis)


def _in_halves(left: np.ndarray, right: np.ndarray, kept: int, dtype: type, axis: int) -> np.ndarray:
    halves = [
        np.array_split(array, 2, axis) if array.shape[axis] > 1 else [array] * 2 for array in (left, right)
    ]
    first, second = (contract(a, b, kept, dtype) for a, b in zip(*halves, strict=True))
    return np.concatenate([first, second], axis) if axis < kept else first + second
