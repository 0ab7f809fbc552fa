"""Running several samples in one program."""

from __future__ import annotations

from dataclasses import replace

from accel.ir.axes import with_views
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import View


def is_batchable(program: Program) -> bool:
    """States tie each run to the one before, and a batch would turn a free index into a gather."""
    views = [view for kernel, _ in kernels(program.steps) for view in kernel.reads + kernel.writes]
    return not program.named("state") and not any(view.dynamic for view in views)


def batched(program: Program, count: int) -> Program:
    """A program that runs `count` samples side by side, each to the same bits as alone."""
    buffers = {
        old: old if old.role == "constant" else replace(old, size=old.size * count) for old in program.buffers
    }

    def view(old: View) -> View:
        step = 0 if old.buffer.role == "constant" else old.buffer.size
        return View(buffers[old.buffer], old.offset, (step, *old.strides), old.dynamic and view(old.dynamic))

    def step(old: Step) -> Step:
        if isinstance(old, Kernel):
            return with_views(old, (count, *old.shape), view)
        return Loop(old.count, tuple(map(step, old.body)))

    ports = {
        name: replace(port, buffer=buffers[port.buffer], shape=(count, *port.shape))
        for name, port in program.ports.items()
    }
    return Program(ports, tuple(map(step, program.steps)))
