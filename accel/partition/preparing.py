"""Undoing two economies of lowering that would keep a padded tensor from being cut into strips.

A strip holds one run of places, the same in every plane. But one kernel may copy both the top and the bottom
border, and so touch all that lies between. And the margin under one plane may be the margin over the next.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from accel.ir.axes import with_views
from accel.ir.expr import Load
from accel.ir.placement import ceil_div
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import Buffer, Shape, View, span


def ready_for_strips(program: Program) -> tuple[tuple[Step, ...], dict[Kernel, Kernel]]:
    """Steps with the same meaning and ports, and the program's kernel for each of theirs."""
    moved, origins = _own_margins(program), {}

    def rebuilt(steps: Sequence[Step]) -> Iterator[Step]:
        for step in steps:
            if isinstance(step, Loop):
                yield Loop(step.count, tuple(rebuilt(step.body)))
                continue
            for kernel in _single_copies(with_views(step, step.shape, moved)):
                origins[kernel] = step
                yield kernel

    return tuple(rebuilt(program.steps)), origins


def _single_copies(kernel: Kernel) -> list[Kernel]:
    """A kernel for each store, if all only copy and none reads what another replaces."""
    if all(isinstance(value, Load) for value in kernel.values) and not set(kernel.reads) & set(kernel.writes):
        return [replace(kernel, stores=(store,)) for store in kernel.stores]
    return [kernel]


def _own_margins(program: Program) -> Callable[[View], View]:
    """A change of views that moves planes apart wherever they share a margin."""
    uses: dict[Buffer, list[tuple[View, Shape, bool]]] = {}
    for kernel, _ in kernels(program.steps):
        for views, is_written in ((kernel.reads, False), (kernel.writes, True)):
            for view in views:
                if view.buffer.role == "temporary" and view.buffer.fill is not None:
                    uses.setdefault(view.buffer, []).append((view, kernel.extents, is_written))
    layouts = {}
    for buffer, each in uses.items():
        if pitches := _pitches(buffer, each):
            old, new = pitches
            layouts[buffer] = old, new, replace(buffer, size=ceil_div(buffer.size, old) * new)

    def moved(view: View) -> View:
        if view.buffer not in layouts:
            return replace(view, dynamic=view.dynamic and moved(view.dynamic))
        old, new, buffer = layouts[view.buffer]
        strides = tuple(stride if stride % old else stride // old * new for stride in view.strides)
        return View(buffer, view.offset // old * new + view.offset % old, strides)

    return moved


def _pitches(buffer: Buffer, uses: list[tuple[View, Shape, bool]]) -> tuple[int, int] | None:
    """The distance between a buffer's planes as it is and as it should be, if they share only margins."""
    if any(view.dynamic for view, _, _ in uses):
        return None
    written, shape, _ = next((use for use in uses if use[2]), uses[0])
    axes = sorted((abs(stride), extent) for stride, extent in zip(written.strides, shape) if extent > 1)
    if len(axes) < 3 or not (pitch := axes[2][0]):
        return None
    first_written, end = math.inf, 0
    for view, extents, is_written in uses:
        within = tuple(stride if stride % pitch else 0 for stride in view.strides)
        first, last = span(View(buffer, view.offset % pitch, within), extents)
        if first < 0 or (is_written and last >= pitch):
            return None
        first_written, end = min(first_written, first if is_written else math.inf), max(end, last + 1)
    return (pitch, end) if pitch < end <= pitch + first_written else None
