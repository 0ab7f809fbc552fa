"""Storing a program's images with their channels last, as pictures in the host's memory are.

Operators see planes. Only views change, so results stay the same and the host transposes nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from accel.ir.interleaving import Interleaved, Planes, Uses, channel_axis, channels_last
from accel.ir.program import Loop, Port, Program, Step, kernels
from accel.ir.view import Buffer, View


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
        axis = channel_axis(kernel, layout.buffers)
        if axis is not None and kernel.shape[axis] == channels:
            for view in kernel.writes:
                layout.interleave(view.buffer, view.strides[axis])
    changed = {
        name: Port(layout.buffers[port.buffer].buffer, (*port.shape[1:], channels), port.format)
        for name, port in program.ports.items()
        if port.buffer in layout.buffers
    }
    return Program(program.ports | changed, layout.moved(program.steps)), set(changed)


class _Layout:
    """`buffers` has those that are interleaved so far."""

    def __init__(self, program: Program, channels: int) -> None:
        self.channels = channels
        self.buffers: dict[Buffer, Interleaved] = {}
        self._shapes = {port.buffer: port.shape for port in program.ports.values()}
        self._uses = Uses(kernel for kernel, _ in kernels(program.steps))
        for buffer, shape in self._shapes.items():
            self._uses.writes[buffer].append((View.whole(buffer, shape), shape))

    def interleave(self, buffer: Buffer, plane: int) -> None:
        """Interleave a buffer's planes, if every view of it can follow."""
        if buffer in self.buffers or plane < 2 or buffer.role == "state":
            return
        if (shape := self._shapes.get(buffer)) is not None:
            is_picture = (
                len(shape) == 3 and shape[0] == self.channels and buffer.size == self.channels * plane
            )
            if not is_picture:
                return
        if found := Planes(plane, self.channels, buffer.size).interleaved(buffer, self._uses):
            self.buffers[buffer] = found

    def moved(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        return tuple(
            Loop(step.count, self.moved(step.body))
            if isinstance(step, Loop)
            else channels_last(step, channel_axis(step, self.buffers), self.buffers)
            for step in steps
        )
