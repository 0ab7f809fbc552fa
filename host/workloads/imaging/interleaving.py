"""Storing a program's images with their channels last, as pictures in the host's memory are.

Operators see planes. Where a buffer's element lies at `channel * plane + place`, it moves to
`place * channels + channel`. Only views change, so results stay the same and the host transposes nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from accel.ir.axes import keeping_axes, with_views
from accel.ir.expr import views
from accel.ir.program import Kernel, Loop, Port, Program, Step, kernels
from accel.ir.view import Buffer, Shape, View, span


def interleaved(program: Program, inputs: Collection[str], channels: int) -> tuple[Program, set[str]]:
    """The program with these inputs and what follows from them interleaved, and the ports that now are.

    Those ports have the shape [y, x, channel]. A buffer that is gathered from, or otherwise used across
    its planes, stays as it is.
    """
    layout = _Layout(program, channels)
    for name in inputs:
        buffer = program.ports[name].buffer
        layout.interleave(buffer, buffer.size // channels)
    for kernel, _ in kernels(program.steps):
        if (axis := layout.channel_axis(kernel)) is not None:
            for view in kernel.writes:
                layout.interleave(view.buffer, view.strides[axis])
    changed = {
        name: Port(layout.buffers[port.buffer], (*port.shape[1:], channels), port.format)
        for name, port in program.ports.items()
        if port.buffer in layout.buffers
    }
    return Program(program.ports | changed, layout.moved(program.steps)), set(changed)


def _channel_and_place(view: View, plane: int, channels: int) -> tuple[View, View]:
    """Which channel a view takes, and which place within it."""
    channel = min(view.offset // plane, channels - 1)
    across = tuple(0 if stride % plane else stride // plane for stride in view.strides)
    within = tuple(stride if stride % plane else 0 for stride in view.strides)
    return View(view.buffer, channel, across), View(view.buffer, view.offset - channel * plane, within)


class _Layout:
    """Which buffers are interleaved so far: `planes` has the size of each one's plane, and `buffers` its
    replacement.
    """

    def __init__(self, program: Program, channels: int) -> None:
        self.channels = channels
        self.planes: dict[Buffer, int] = {}
        self.buffers: dict[Buffer, Buffer] = {}
        self._shapes = {port.buffer: port.shape for port in program.ports.values()}
        self._reads: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
        self._writes: dict[Buffer, list[tuple[View, Shape]]] = defaultdict(list)
        for kernel, _ in kernels(program.steps):
            box = kernel.extents
            for view in kernel.reads:
                self._reads[view.buffer].append((view, box))
            for view in kernel.writes:
                self._writes[view.buffer].append((view, box))
        for buffer, shape in self._shapes.items():
            self._writes[buffer].append((View.whole(buffer, shape), shape))

    def interleave(self, buffer: Buffer, plane: int) -> None:
        """Interleave a buffer's planes, if every view of it can follow."""
        shape, writes = self._shapes.get(buffer), self._writes[buffer]
        uses = writes + self._reads[buffer]
        is_gathered = any(view.dynamic for view, _ in uses)
        if buffer in self.planes or plane < 2 or buffer.role == "state" or is_gathered:
            return
        if shape is not None:
            is_picture = (
                len(shape) == 3 and shape[0] == self.channels and buffer.size == self.channels * plane
            )
            if not is_picture:
                return
        spans = [
            [span(part, box) for part in _channel_and_place(view, plane, self.channels)] for view, box in uses
        ]
        if any(first < 0 or last >= self.channels for (first, last), _ in spans):
            return
        starts, ends = zip(*(places for _, places in spans))
        # Planes may share a margin that holds a fill, so long as nothing writes to it.
        overlap = max(max(ends[: len(writes)]) - min(starts), max(ends) - min(starts[: len(writes)]))
        if min(starts) >= 0 and overlap < plane:
            self.planes[buffer] = plane
            self.buffers[buffer] = replace(buffer, size=(max(ends) + 1) * self.channels)

    def channel_axis(self, kernel: Kernel) -> int | None:
        """The kernel's axis that runs through the channels of an interleaved buffer."""
        for view in views(kernel.values) + kernel.writes:
            for axis, (extent, stride) in enumerate(zip(kernel.shape, view.strides)):
                if extent == self.channels and abs(stride) == self.planes.get(view.buffer):
                    return axis
        return None

    def moved(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        return tuple(
            Loop(step.count, self.moved(step.body)) if isinstance(step, Loop) else self._kernel(step)
            for step in steps
        )

    def _kernel(self, kernel: Kernel) -> Kernel:
        """With its channels innermost, a kernel's rows become one run of memory."""
        last = self.channel_axis(kernel)
        axes = sorted(range(len(kernel.shape)), key=lambda axis: axis == last)
        reordered = keeping_axes(axes, 0, len(axes))
        return with_views(
            kernel, tuple(kernel.shape[axis] for axis in axes), lambda x: reordered(self._view(x))
        )

    def _view(self, view: View) -> View:
        if view.buffer not in self.planes:
            return replace(view, dynamic=view.dynamic and self._view(view.dynamic))
        channel, place = _channel_and_place(view, self.planes[view.buffer], self.channels)
        strides = tuple(
            within * self.channels + across for across, within in zip(channel.strides, place.strides)
        )
        return View(self.buffers[view.buffer], place.offset * self.channels + channel.offset, strides)
