"""Lay a temporary's axes in another order.

The array's columns and the port's bursts both run along a tensor's last axis, so that should be a long one.
Each view of the buffer is put in terms of the axes along which it is written, and gets new strides.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accel.compiler.memory import element_bytes
from accel.compiler.rewrites.access import Access, with_replaced_views
from accel.compiler.rewrites.forms import Change, Forms, Temporary
from accel.compiler.tiling.transfers import BURST_CYCLES
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir.axes import keeping_axes, split, with_views
from accel.ir.placement import round_up
from accel.ir.program import Kernel
from accel.ir.view import Shape, View, dense_strides, span

TALLER = 2
"""An image is turned if it is narrower than the array, and at least this many times as high as wide."""
MOST_INTERLEAVED = 4
"""The channels of a pixel that are too few to be a row of a transfer."""
FULLER = 0.97
"""Channels go last if the array then has less than this share of the cells to fill."""
BATCH_RANK = 4


class _Image(NamedTuple):
    """The axes along which a temporary is written, the outermost first."""

    temporary: Temporary
    extents: Shape
    strides: Shape

    @classmethod
    def of(cls, temporary: Temporary) -> _Image:
        shape, strides = temporary.writer.shape, temporary.store.view.strides
        axes = _axes(temporary)
        return cls(temporary, tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes))

    def without_phases(self) -> _Image:
        """With each short axis joined to the one whose steps it interleaves."""
        axes: list[tuple[int, int]] = []
        for extent, stride in zip(self.extents, self.strides):
            is_phase = bool(axes) and extent <= MOST_INTERLEAVED and axes[-1][1] == extent * stride
            axes.append((extent * axes.pop()[0] if is_phase else extent, stride))
        return _Image(self.temporary, *zip(*axes))

    def order(self, *last: int) -> list[int]:
        """Its axes, with the last few in this order. They are counted from the end."""
        rank = len(self.extents)
        return [*range(rank - len(last)), *(rank + axis for axis in last)]


def turnings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """All tall, narrow images on their side, such as spectrograms. One alone would gain nothing."""
    orders = []
    for image in map(_Image.of, forms.temporaries()):
        if len(image.extents) > 1 and image.extents[-1] < min(
            config.columns, image.extents[-2] // TALLER + 1
        ):
            orders.append((image, image.order(-1, -2)))
    yield _reordered(orders)


def deinterleavings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """A map that takes a picture's channels apart reads it once for each. Transposing it reads it once."""
    for temporary in forms.temporaries():
        writer, axes = temporary.writer, _axes(temporary)
        if len(axes) > 2 and len(writer.reads) == 1 and writer.reduction is None:
            (source,) = writer.reads
            order = sorted(range(len(axes)), key=lambda place: -abs(source.strides[axes[place]]))
            *outer, down, across, channels = order
            if channels != len(axes) - 1 and writer.shape[axes[channels]] <= MOST_INTERLEAVED:
                yield _reordered([(_Image.of(temporary), [*outer, across, channels, down])])


def channels_last(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """A small image can fill the array's rows better than its columns, which then take the channels."""

    def cells(rows: int, columns: int) -> int:
        return round_up(rows, config.rows) * round_up(columns, config.columns)

    for temporary in forms.temporaries():
        image = _Image.of(temporary)
        if len(image.extents) > 2 and temporary.writer.macs:
            filters, pixels = image.extents[-3], math.prod(image.extents[-2:])
            if cells(pixels, filters) < FULLER * cells(filters, pixels):
                yield _reordered([(image, image.order(-2, -1, -3))])


def batches_channels_last(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    """Every batch of images or filters with its channels last, if stores can transpose.

    A pixel is then a row of a transfer, so strides, phases and borders cost nothing, as backward passes need.
    """
    orders = []
    for image in map(_Image.of, forms.temporaries()) if config.stores_transpose else []:
        if len(image.extents) > BATCH_RANK:
            image = image.without_phases()
        if len(image.extents) == BATCH_RANK:
            words = image.extents[-3] * element_bytes(image.temporary.buffer) / config.port_bytes
            if words >= BURST_CYCLES:
                orders.append((image, image.order(-2, -1, -3)))
    yield _reordered(orders)


def _axes(temporary: Temporary) -> list[int]:
    """The writer's axes as they lie in the buffer, the outermost first."""
    axes = [axis for axis, extent in enumerate(temporary.writer.shape) if extent > 1]
    return sorted(axes, key=lambda axis: -temporary.store.view.strides[axis])


def _reordered(orders: Sequence[tuple[_Image, list[int]]]) -> Change:
    """The users of some temporaries, once each has its axes in the given order."""
    change: dict[Kernel, Kernel] = {}
    for image, order in orders:
        users = {kernel: _unflattened(change.get(kernel, kernel), image) for kernel in image.temporary.users}
        if views := _reordered_views(image, order, users.values()):
            change |= {old: with_replaced_views(new, views) for old, new in users.items()}
    return {old: _in_memory_order(new) for old, new in change.items()}


def _unflattened(kernel: Kernel, image: _Image) -> Kernel:
    """A map that runs through several of the image's axes as one, with that axis cut into them."""
    views = [view for view in kernel.reads if view.buffer is image.temporary.buffer]
    for view, outer in itertools.product(views if kernel.reduction is None else [], image.strides):
        for axis, (extent, stride) in enumerate(zip(kernel.shape, view.strides)):
            if 0 < stride < outer < extent * stride and outer % stride == 0 == extent % (outer // stride):
                return _unflattened(split(kernel, axis, outer // stride), image)
    return kernel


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


def _reordered_views(image: _Image, order: list[int], users: Iterable[Kernel]) -> dict[View, View]:
    """Each view of a buffer on a new one, or nothing if a view cannot follow."""
    temporary, extents, strides = image
    if strides[-1] < 1:
        return {}
    if strides[-1] > 1:
        # The gaps between the elements that are written are an axis too, which follows its neighbour.
        place = order.index(len(extents) - 1) + 1
        order = [*order[:place], len(extents), *order[place:]]
        extents, strides = (*extents, 1), (*strides, 1)
    old = replace(temporary.store.view, strides=strides)
    written = np.zeros(old.buffer.size, bool)
    old.of(written, extents)[...] = True
    uses = []
    for kernel in users:
        for view in (view for view in kernel.reads + kernel.writes if view.buffer is old.buffer):
            guesses = (Access.of(view, kernel, old, rounding) for rounding in (round, math.floor))
            access = next((each for each in guesses if _is_faithful(old, extents, written, each)), None)
            if access is None:
                return {}
            uses.append((view, access))

    low = np.min([access.low for _, access in uses], 0)
    reached = (np.max([access.high for _, access in uses], 0) - low + 1).tolist()
    new = np.zeros(len(order), np.int64)
    new[order] = dense_strides([reached[axis] for axis in order])
    moved = View(replace(old.buffer, size=math.prod(reached)), -int(low @ new), tuple(new.tolist()))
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
