"""Fold neighbouring output rows into the array's idle rows.

A layer with few filters leaves rows of the array empty. Shifted copies of the filters, padded with zeros,
fill them: each then computes another output row from the same input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.axes import coalesced, with_views
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import Buffer, Shape, View, dense_strides

WORTHWHILE = 0.95
"""A fold is tried if the array's cycles for an output row fall below this share of what they were."""
FOLDS_TRIED = 3


def sliding_axes(kernel: Kernel) -> Iterator[tuple[View, View, int, int]]:
    """For constant weights on overlapping windows: the weights, the image, and two axes.

    Those are the slowest output axis along which the windows slide, and the window's own axis in that
    direction.
    """
    reduction, rank = kernel.reduction, len(kernel.shape)
    assert reduction is not None
    if reduction.multiplier and not reduction.multiplier.keeps_zero:
        return
    extents = kernel.shape + reduction.extents
    for weights, image in reduction.operand_orders:
        sliding = [
            (axis, window)
            for axis in range(rank)
            for window in range(rank, len(extents))
            if not weights.strides[axis]
            and image.strides[window]
            and image.strides[axis] % image.strides[window] == 0
            and 0 < abs(image.strides[axis] // image.strides[window]) < extents[window]
        ]
        if sliding and weights.buffer.role == "constant" and not weights.dynamic:
            axis, window = max(sliding, key=lambda pair: [abs(image.strides[each]) for each in pair])
            yield weights, image, axis, window


def foldings(kernel: Kernel, array_rows: int) -> Iterator[list[Kernel]]:
    """Sets of kernels that do the work of a contraction with constant weights, and may do it sooner."""
    reduction = kernel.reduction
    assert reduction is not None
    for weights, image, axis, window in sliding_axes(kernel):
        step = abs(image.strides[axis] // image.strides[window])
        taps, height = reduction.extents[window - len(kernel.shape)], kernel.shape[axis]
        filters = math.prod(extent for extent, stride in zip(kernel.shape, image.strides) if not stride)
        # The array's cycles for one output row: its tiles, times the padded taps, shared by `fold` rows.
        costs = {
            fold: ceil_div(filters * fold, array_rows) * (taps + (fold - 1) * step) / fold
            for fold in range(1, min(array_rows, height) + 1)
        }
        cheaper = [fold for fold in costs if costs[fold] < WORTHWHILE * costs[1]]
        for fold in sorted(cheaper, key=costs.__getitem__)[:FOLDS_TRIED]:
            yield [_folded(kernel, weights, image, axis, window, *cut) for cut in _cuts(height, fold)]


def group_foldings(kernel: Kernel, array_rows: int) -> Iterator[list[Kernel]]:
    """As `foldings`, for one filter to each group, whose shifted copies are all windows on one copy."""
    reduction = kernel.reduction
    assert reduction is not None
    for weights, image, axis, window in sliding_axes(kernel):
        step = image.strides[axis] // image.strides[window]
        taps, height = reduction.extents[window - len(kernel.shape)], kernel.shape[axis]
        moving = [bool(image.strides[each]) for each in range(len(kernel.shape)) if weights.strides[each]]
        if step < 0 or not moving or not all(moving):
            continue
        # The array's cycles for all rows. A rest is a kernel of its own, which counts as one fold more.
        costs = {
            fold: height * step
            + (height // fold + 2 * (height % fold > 0)) * (round_up(taps, step) - step + 1)
            for fold in range(2, min(array_rows, height) + 1)
        }
        for fold in sorted(costs, key=costs.__getitem__)[:FOLDS_TRIED]:
            yield [_slid(kernel, weights, image, axis, window, *cut) for cut in _cuts(height, fold)]


def _cuts(height: int, fold: int) -> list[tuple[int, int, int]]:
    """The start, the count and the size of the whole folds, and of what they leave."""
    whole, rest = divmod(height, fold)
    return [(0, whole, fold), (whole * fold, 1, rest)] if rest else [(0, whole, fold)]


def _split(kernel: Kernel, image: View, axis: int, start: int, count: int, fold: int) -> tuple[Kernel, View]:
    """`count * fold` positions from `start` along `axis`, with a new first axis that counts within a fold.

    The image, which is returned too, does not move along the new axis.
    """

    def split(strides: Shape) -> tuple[int, Shape]:
        moved = (strides[axis], *strides[:axis], strides[axis] * fold, *strides[axis + 1 :])
        return start * strides[axis], moved

    shape = (fold, *kernel.shape[:axis], count, *kernel.shape[axis + 1 :])
    shared = image.moved(split).moved(lambda strides: (0, (0, *strides[1:])))
    return with_views(kernel, shape, lambda view: view.moved(split)), shared


def _weights(kernel: Kernel, weights: View) -> np.ndarray:
    """With every reduced axis whole, and length 1 along the kernel's own axes that they do not move along."""
    rank = len(kernel.shape)
    assert weights.buffer.data is not None
    values = weights.of(weights.buffer.data, kernel.extents)
    return np.broadcast_to(values, values.shape[:rank] + kernel.extents[rank:])


def _summing(kernel: Kernel, weights: View, image: View, extents: Shape) -> Kernel:
    """The kernel with another contraction of the same value."""
    assert kernel.reduction is not None
    body = ir.apply(kernel.reduction.multiplier or p.MUL, ir.load(weights), ir.load(image))
    return kernel.with_reduction(
        ir.reduce(p.ADD, extents, body, (kernel.reduction.low, kernel.reduction.high))
    )


def _slid(
    kernel: Kernel, weights: View, image: View, axis: int, window: int, start: int, count: int, fold: int
) -> Kernel:
    """A fold whose weights lie once, backwards and between zeros, so that the next row's are one further on.

    If the window moves by several taps, each phase of its taps lies so, and a new last axis counts phases.
    """
    step = image.strides[axis] // image.strides[window]
    values = np.moveaxis(_weights(kernel, weights), window, -1)
    *others, taps = values.shape
    length = ceil_div(taps, step)
    values = np.pad(values, [(0, 0)] * len(others) + [(0, length * step - taps)])
    runs = values.reshape(*others, length, step).swapaxes(-1, -2)[..., ::-1]
    runs = np.pad(runs, [(0, 0)] * (runs.ndim - 1) + [(fold - 1, 0)])
    buffer = Buffer.constant(weights.buffer.name, np.pad(runs.ravel(), (0, fold - 1)))
    *strides, phase, _ = dense_strides(runs.shape)
    reach = length + fold - 1
    sliding = View(buffer, reach - 1, (1, *strides[:window], -1, *strides[window:], phase))

    def by_phase(strides: Shape) -> tuple[int, Shape]:
        tap = strides[window + 1]
        return 0, (*strides[: window + 1], tap * step, *strides[window + 2 :], tap)

    extents = (*kernel.extents[len(kernel.shape) : window], reach, *kernel.extents[window + 1 :], step)
    kernel, shared = _split(kernel, image, axis, start, count, fold)
    return coalesced(_summing(kernel, sliding, shared.moved(by_phase), extents))


def _folded(
    kernel: Kernel, weights: View, image: View, axis: int, window: int, start: int, count: int, fold: int
) -> Kernel:
    """A fold with a shifted copy of the weights for each of its rows."""
    step, rank = image.strides[axis] // image.strides[window], len(kernel.shape)
    original = _weights(kernel, weights)
    reach, behind = (fold - 1) * abs(step), max(0, -(fold - 1) * step)
    copies = []
    for position in range(fold):
        widths = [(0, 0)] * original.ndim
        widths[window] = (behind + position * step, reach - behind - position * step)
        copies.append(np.pad(original, widths))
    shifted = np.stack(copies)
    kernel, shared = _split(kernel, image, axis, start, count, fold)
    shared = shared.moved(lambda strides: (-behind * strides[window + 1], strides))
    spread = View(Buffer.constant(weights.buffer.name, shifted), 0, dense_strides(shifted.shape))
    return _summing(kernel, spread, shared, shifted.shape[rank + 1 :])
