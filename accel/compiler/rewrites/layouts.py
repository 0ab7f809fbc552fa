"""Lay a temporary's axes in another order.

The array's columns and the port's bursts both run along a tensor's last axis, so that should be a long one.
Each view of the buffer is put in terms of the axes along which it is written, and gets new strides.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from accel.compiler.rewrites.access import Access
from accel.compiler.rewrites.forms import Change, Forms, Temporary
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir.axes import keeping_axes, with_views
from accel.ir.placement import round_up
from accel.ir.program import Kernel
from accel.ir.view import Shape, View, dense_strides, span

TALLER = 2
"""An image is turned if it is narrower than the array, and at least this many times as high as wide."""
MOST_INTERLEAVED = 4
"""The channels of a pixel that are too few to be a row of a transfer."""
FULLER = 0.97
"""Channels go last if the array then has less than this share of the cells to fill."""


def turnings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """All tall, narrow images on their side, such as spectrograms. One alone would gain nothing."""
    orders = []
    for temporary in forms.temporaries():
        axes, shape = _axes(temporary), temporary.writer.shape
        if len(axes) > 1 and shape[axes[-1]] < min(config.columns, shape[axes[-2]] // TALLER + 1):
            orders.append((temporary, [*axes[:-2], axes[-1], axes[-2]]))
    yield _reordered(orders)


def deinterleavings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """A map that takes a picture's channels apart reads it once for each. Transposing it reads it once."""
    for temporary in forms.temporaries():
        writer, axes = temporary.writer, _axes(temporary)
        if len(axes) > 2 and len(writer.reads) == 1 and writer.reduction is None:
            (source,) = writer.reads
            order = sorted(axes, key=lambda axis: -abs(source.strides[axis]))
            if order[-1] != axes[-1] and writer.shape[order[-1]] <= MOST_INTERLEAVED:
                *outer, down, across, channels = order
                yield _reordered([(temporary, [*outer, across, channels, down])])


def channels_last(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """A small image can fill the array's rows better than its columns, which then take the channels."""

    def cells(rows: int, columns: int) -> int:
        return round_up(rows, config.rows) * round_up(columns, config.columns)

    for temporary in forms.temporaries():
        writer, axes = temporary.writer, _axes(temporary)
        if len(axes) > 2 and writer.macs:
            *outer, channels, down, across = axes
            filters, pixels = writer.shape[channels], writer.shape[down] * writer.shape[across]
            if cells(pixels, filters) < FULLER * cells(filters, pixels):
                yield _reordered([(temporary, [*outer, down, across, channels])])


def _axes(temporary: Temporary) -> list[int]:
    """The writer's axes as they lie in the buffer, the outermost first."""
    axes = [axis for axis, extent in enumerate(temporary.writer.shape) if extent > 1]
    return sorted(axes, key=lambda axis: -temporary.store.view.strides[axis])


def _reordered(orders: Sequence[tuple[Temporary, list[int]]]) -> Change:
    """The users of some temporaries, once each has its writer's axes in the given order."""
    views: dict[View, View] = {}
    users: list[Kernel] = []
    for temporary, order in orders:
        if found := _reordered_views(temporary, order):
            views |= found
            users += temporary.users
    return {
        kernel: _in_memory_order(with_views(kernel, kernel.shape, lambda view: views.get(view, view)))
        for kernel in dict.fromkeys(users)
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


def _reordered_views(temporary: Temporary, order: list[int]) -> dict[View, View]:
    """Each view of a buffer on a new one, or nothing if a view cannot follow."""
    write, axes = temporary.store.view, _axes(temporary)
    image = replace(write, strides=tuple(write.strides[axis] for axis in axes))
    if image.strides[-1] != 1:
        return {}
    extents = tuple(temporary.writer.shape[axis] for axis in axes)
    written = np.zeros(write.buffer.size, bool)
    image.of(written, extents)[...] = True
    uses = [
        (view, Access.of(view, kernel, image, round))
        for kernel in temporary.users
        for view in kernel.reads + kernel.writes
        if view.buffer is write.buffer
    ]
    if not all(_is_faithful(image, extents, written, access) for _, access in uses):
        return {}

    low = np.min([access.low for _, access in uses], 0)
    reached = dict(zip(axes, (np.max([access.high for _, access in uses], 0) - low + 1).tolist()))
    strides = dict(zip(order, dense_strides([reached[axis] for axis in order])))
    new = np.array([strides[axis] for axis in axes])
    buffer = replace(write.buffer, size=math.prod(reached.values()))
    moved = View(buffer, -int(low @ new), tuple(new.tolist()))
    return {view: access.on(moved) for view, access in uses}


def _is_faithful(image: View, extents: Shape, written: np.ndarray, access: Access) -> bool:
    """Whether all that an access reaches beyond the image is border, as it will be in the new layout."""
    shape = tuple((access.high - access.low + 1).tolist())
    box = replace(image, offset=image.offset + int(access.low @ image.strides))
    first, last = span(box, shape)
    if first < 0 or last >= len(written):
        return False
    inside = np.maximum(np.minimum(access.high + 1, extents) - np.maximum(access.low, 0), 0).prod()
    has_border = image.buffer.fill is not None
    return bool(box.of(written, shape).sum() == inside and (has_border or inside == math.prod(shape)))
