"""Lay tall, narrow images on their side.

The array's columns and the port's bursts both run along a tensor's last axis, so an image a few elements
wide, such as a spectrogram, fills neither. Only the engine sees a temporary, so its two last axes can trade
places in memory. Each view of it is put in terms of the axes along which it is written, and gets new strides.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accel.ir import expr as ir
from accel.ir.axes import keeping_axes, with_views
from accel.ir.program import Kernel
from accel.ir.view import Buffer, Shape, View, dense_strides, span

TALLER = 2
"""An image is turned if it is narrower than the array, and at least this many times as high as wide."""


class _Access(NamedTuple):
    """A view along the writer's axes: its first element, and a row of `moves` for each axis of its own."""

    origin: np.ndarray
    moves: np.ndarray
    low: np.ndarray
    high: np.ndarray


def turned(kernels: Sequence[Kernel], columns: int) -> dict[Kernel, Kernel]:
    """What takes the place of each kernel that uses a narrow image, once all of those are turned."""
    writes: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
    uses: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
    # A gather's or a scatter's offsets are in terms of the old layout.
    fixed: set[Buffer] = set()
    for kernel in kernels:
        for view in kernel.writes:
            writes[view.buffer].append((view, kernel.shape))
        for view in kernel.reads + kernel.writes:
            uses[view.buffer].append((view, kernel.extents[: len(view.strides)]))
            fixed |= {part.buffer for part in view.parts() if view.dynamic}
    changes: dict[View, View] = {}
    for buffer, (write, *others) in writes.items():
        if buffer.role == "temporary" and not others and buffer not in fixed:
            changes |= _turned_views(*write, uses[buffer], columns)
    return {
        kernel: _in_memory_order(with_views(kernel, kernel.shape, lambda view: changes.get(view, view)))
        for kernel in kernels
        if any(view in changes for view in kernel.reads + kernel.writes)
    }


def _in_memory_order(kernel: Kernel) -> Kernel:
    """The kernel with its longest strides first, which is the order in which axes can be joined."""
    rank, total = len(kernel.shape), kernel.reduction
    if total is not None:
        views = ir.views([total.body])
        order = sorted(
            range(rank, len(kernel.extents)),
            key=lambda axis: -max((abs(view.strides[axis]) for view in views), default=0),
        )
        (body,) = ir.map_views([total.body], keeping_axes(order, rank, len(kernel.extents)))
        extents = tuple(kernel.extents[axis] for axis in order)
        kernel = kernel.with_reduction(ir.reduce(total.primitive, extents, body, (total.low, total.high)))
    order = sorted(range(rank), key=lambda axis: -abs(kernel.writes[0].strides[axis]))
    return with_views(kernel, tuple(kernel.shape[axis] for axis in order), keeping_axes(order, 0, rank))


def _turned_views(
    write: View, shape: Shape, uses: list[tuple[View, Shape]], columns: int
) -> dict[View, View]:
    """Each view of a buffer on a new one, or nothing if it is no narrow image or a view cannot follow."""
    axes = sorted(((stride, n) for stride, n in zip(write.strides, shape) if n > 1), reverse=True)
    if len(axes) < 2 or axes[-1][0] != 1 or axes[-1][1] >= min(columns, axes[-2][1] // TALLER + 1):
        return {}
    strides, extents = zip(*axes)
    image = View(write.buffer, write.offset, strides)
    written = np.zeros(write.buffer.size, bool)
    image.of(written, extents)[...] = True
    accesses = [_along(image, view, reach) for view, reach in uses]
    if not all(_is_faithful(image, extents, written, access) for access in accesses):
        return {}

    low = np.min([access.low for access in accesses], 0)
    *outer, height, width = (np.max([access.high for access in accesses], 0) - low + 1).tolist()
    *outer_strides, across, down = dense_strides((*outer, width, height))
    new = np.array([*outer_strides, down, across])
    buffer = replace(write.buffer, size=math.prod(outer) * width * height)
    return {
        view: View(buffer, int((access.origin - low) @ new), tuple((access.moves @ new).tolist()))
        for (view, _), access in zip(uses, accesses)
    }


def _along(image: View, view: View, extents: Shape) -> _Access:
    """A guess at the view's coordinates, which gives its addresses but may wrap from one row to the next."""
    origin, rest = [], view.offset - image.offset
    for stride in image.strides:
        origin.append(round(rest / stride))
        rest -= origin[-1] * stride
    moves = np.zeros((len(extents), len(origin)), np.int64)
    for row, stride in zip(moves, view.strides):
        axis = next(axis for axis, each in enumerate(image.strides) if stride % each == 0)
        row[axis] = stride // image.strides[axis]
    reaches = moves * (np.array(extents, np.int64)[:, None] - 1)
    return _Access(
        np.array(origin),
        moves,
        origin + np.minimum(reaches, 0).sum(0),
        origin + np.maximum(reaches, 0).sum(0),
    )


def _is_faithful(image: View, extents: Shape, written: np.ndarray, access: _Access) -> bool:
    """Whether all that an access reaches beyond the image is border, as it will be in the new layout."""
    shape = tuple((access.high - access.low + 1).tolist())
    box = replace(image, offset=image.offset + int(access.low @ image.strides))
    first, last = span(box, shape)
    if first < 0 or last >= len(written):
        return False
    inside = np.maximum(np.minimum(access.high + 1, extents) - np.maximum(access.low, 0), 0).prod()
    has_border = image.buffer.fill is not None
    return bool(box.of(written, shape).sum() == inside and (has_border or inside == math.prod(shape)))
