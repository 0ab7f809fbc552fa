"""When each buffer is live: from the first step that uses it to the last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from accel.ir.program import Kernel, Loop, Step, kernels
from accel.ir.view import Buffer

Span = tuple[int, int]
"""A first and a last step."""


def is_transient(buffer: Buffer) -> bool:
    """Whether its content matters only from the first step that uses it to the last."""
    return buffer.role == "temporary" and buffer.fill is None


def buffers_of(step: Step) -> list[Buffer]:
    """Those that a kernel uses, or any kernel in a loop."""
    return [buffer for kernel, _ in kernels([step]) for buffer in kernel.buffers]


def flattened(steps: Sequence[Step]) -> tuple[list[Kernel], list[Span]]:
    """The kernels in order, and the span of each loop among them, inner loops first."""
    listed: list[Kernel] = []
    loops: list[Span] = []

    def add(step: Step) -> None:
        if isinstance(step, Loop):
            start = len(listed)
            for inner in step.body:
                add(inner)
            loops.append((start, len(listed) - 1))
        else:
            listed.append(step)

    for step in steps:
        add(step)
    return listed, loops


def lifetimes(steps: Iterable[Iterable[Buffer]], loops: Iterable[Span] = ()) -> dict[Buffer, Span]:
    """When each buffer is live, given those that each step uses, in order of their first step.

    What is born before a loop and used in it stays to the loop's end, as the next turn needs it too.
    """
    lives: dict[Buffer, Span] = {}
    for step, buffers in enumerate(steps):
        for buffer in buffers:
            first, _ = lives.get(buffer, (step, step))
            lives[buffer] = (first, step)
    for start, end in loops:
        lives |= {
            buffer: (first, end) for buffer, (first, last) in lives.items() if first < start <= last < end
        }
    return lives
