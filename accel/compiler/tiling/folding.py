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
from accel.ir.axes import with_views
from accel.ir.placement import ceil_div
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
    assert reduction is not None and reduction.factors is not None
    extents = kernel.shape + reduction.extents
    for weights, image in ((a.view, b.view) for a, b in (reduction.factors, reduction.factors[::-1])):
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
            whole, rest = divmod(height, fold)
            cuts = [(0, whole, fold)]
            if rest:
                cuts.append((whole * fold, 1, rest))
            yield [_folded(kernel, weights, image, axis, window, *cut) for cut in cuts]


def _folded(
    kernel: Kernel, weights: View, image: View, axis: int, window: int, start: int, count: int, fold: int
) -> Kernel:
    """`count * fold` positions from `start` along `axis`, with a new first axis that counts within a fold."""
    reduction, rank = kernel.reduction, len(kernel.shape)
    assert reduction is not None and weights.buffer.data is not None
    step = image.strides[axis] // image.strides[window]
    extents = kernel.shape + reduction.extents
    original = weights.of(weights.buffer.data, extents)
    original = np.broadcast_to(original, original.shape[:rank] + reduction.extents)
    reach, behind = (fold - 1) * abs(step), max(0, -(fold - 1) * step)
    copies = []
    for position in range(fold):
        widths = [(0, 0)] * len(extents)
        widths[window] = (behind + position * step, reach - behind - position * step)
        copies.append(np.pad(original, widths))
    shifted = np.stack(copies)

    def split(strides: Shape) -> tuple[int, Shape]:
        return start * strides[axis], (
            strides[axis],
            *strides[:axis],
            strides[axis] * fold,
            *strides[axis + 1 :],
        )

    shape = (fold, *kernel.shape[:axis], count, *kernel.shape[axis + 1 :])
    kernel = with_views(kernel, shape, lambda view: view.moved(split))
    shared = image.moved(split).moved(lambda strides: (-behind * strides[window + 1], (0, *strides[1:])))
    spread = View(Buffer.constant(weights.buffer.name, shifted), 0, dense_strides(shifted.shape))
    body = ir.apply(p.MUL, ir.load(spread), ir.load(shared))
    total = ir.reduce(p.ADD, shifted.shape[rank + 1 :], body, (reduction.low, reduction.high))
    return kernel.with_reduction(total)
