"""Storing a buffer with its channels last.

An element at `channel * plane + place` moves to `place * channels + channel`. Only views change, so every
result stays the same. A buffer may hold several samples, each of which is interleaved by itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from accel.ir.axes import keeping_axes, with_views
from accel.ir.program import Kernel
from accel.ir.view import Buffer, Shape, View, span


class Uses:
    """Every view of each buffer, with the extents that it runs over."""

    def __init__(self, kernels: Iterable[Kernel]) -> None:
        self.reads: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
        self.writes: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
        for kernel in kernels:
            for view in kernel.reads:
                self.reads[view.buffer].append((view, kernel.extents))
            for view in kernel.writes:
                self.writes[view.buffer].append((view, kernel.extents))


@dataclass(frozen=True)
class Planes:
    """A buffer as samples that lie `sample` elements apart, each of `channels` planes `plane` apart."""

    plane: int
    channels: int
    sample: int

    def parts(self, view: View) -> tuple[View, View, View]:
        """Which sample a view takes, which channel, and which place within that."""
        sample, offset = divmod(view.offset, self.sample)
        channel = min(offset // self.plane, self.channels - 1)
        steps = [self._steps(stride) for stride in view.strides]
        samples, channels, places = (tuple(step[part] for step in steps) for part in range(3))
        return (
            View(view.buffer, sample, samples),
            View(view.buffer, channel, channels),
            View(view.buffer, offset - channel * self.plane, places),
        )

    def _steps(self, stride: int) -> tuple[int, int, int]:
        if stride % self.sample == 0:
            return stride // self.sample, 0, 0
        return (0, 0, stride) if stride % self.plane else (0, stride // self.plane, 0)

    def interleaved(self, buffer: Buffer, uses: Uses) -> Interleaved | None:
        """None unless every view of the buffer can follow."""
        writes = uses.writes[buffer]
        views = writes + uses.reads[buffer]
        if not writes or any(view.dynamic for view, _ in views):
            return None
        spans = [[span(part, extents) for part in self.parts(view)] for view, extents in views]
        samples, channels, places = zip(*spans)
        if any(first < 0 for first, _ in samples + channels + places):
            return None
        starts, ends = zip(*places)
        # Planes may share a margin that holds a fill, so long as nothing writes to it.
        overlap = max(max(ends[: len(writes)]) - min(starts), max(ends) - min(starts[: len(writes)]))
        if overlap >= self.plane or max(last for _, last in channels) >= self.channels:
            return None
        count = max(last for _, last in samples) + 1
        margin_is_shared = self.sample == self.channels * self.plane
        if count > 1 and not margin_is_shared and (self.channels - 1) * self.plane + max(ends) >= self.sample:
            return None
        sample = (max(ends) + 1) * self.channels
        return Interleaved(self, replace(buffer, size=count * sample), sample)


@dataclass(frozen=True)
class Interleaved:
    """The `buffer` that replaces one of `planes`. Its samples lie `sample` elements apart."""

    planes: Planes
    buffer: Buffer
    sample: int

    def view(self, view: View) -> View:
        def address(sample: int, channel: int, place: int) -> int:
            return sample * self.sample + place * self.planes.channels + channel

        parts = self.planes.parts(view)
        strides = tuple(map(address, *(part.strides for part in parts)))
        return View(self.buffer, address(*(part.offset for part in parts)), strides)


def channels_last(kernel: Kernel, axis: int | None, buffers: Mapping[Buffer, Interleaved]) -> Kernel:
    """The kernel on interleaved buffers. With its channels' `axis` innermost, a row is one run of memory."""
    axes = sorted(range(len(kernel.shape)), key=lambda each: each == axis)
    reordered = keeping_axes(axes, 0, len(axes))

    def moved(view: View) -> View:
        if view.buffer in buffers:
            return buffers[view.buffer].view(view)
        return replace(view, dynamic=view.dynamic and moved(view.dynamic))

    shape = tuple(kernel.shape[each] for each in axes)
    return with_views(kernel, shape, lambda view: reordered(moved(view)))


def channel_axis(kernel: Kernel, buffers: Mapping[Buffer, Interleaved]) -> int | None:
    """The kernel's own axis that runs through the channels of one of these buffers."""
    for view in kernel.reads + kernel.writes:
        if view.buffer in buffers:
            for axis, (extent, stride) in enumerate(zip(kernel.shape, view.strides)):
                if extent > 1 and abs(stride) == buffers[view.buffer].planes.plane:
                    return axis
    return None
