"""Planning a program over large pictures so that it needs little memory in all.

`for_memory` fits a program to a small device beside a large host, so it cuts single kernels and lets whole
tensors wait on the host. Here the host's memory is the limit. A tensor that stays inside a stage exists only
for one strip at a time, so stages meet where little passes between kernels. They must also meet where every
strip would need all of a tensor, as after a picture's minimum and maximum.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from accel.ir.lifetimes import buffers_of, is_transient, lifetimes
from accel.ir.program import Loop, Program, Step, kernels
from accel.ir.view import Buffer
from accel.partition.cuts import Cutter, scatters
from accel.partition.pieces import Piece, pieces
from accel.partition.planning import Partition, Repeat, Stage
from accel.partition.windows import windows

STRIP_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
"""Those that are tried. Each strip is a program to load, so the fewest that serve are taken."""

MOST_RECOMPUTATION = 2.0
"""A stage's strips, with their halos, do at most this many times its own work."""


def peak_bytes(program: Program) -> int:
    """What a program's buffers take, if temporaries that are never live together share their place."""
    lives = lifetimes(map(buffers_of, program.steps))
    taken = np.zeros(len(program.steps) + 1, np.int64)
    for buffer in program.buffers:
        first, last = lives[buffer] if is_transient(buffer) else (0, len(program.steps))
        taken[first : last + 1] += buffer.nbytes
    return int(taken.max())


def in_strips(steps: Sequence[Step], room: int) -> Partition:
    """Stages whose strips take at most `room` bytes. A kernel that no cut makes so small runs whole."""
    plan: Partition = []
    waiting = _waiting_bytes(steps)
    while steps:
        stage, last = _last_stage(steps, waiting, room), steps[-1]
        if stage is None and isinstance(last, Loop):
            # Halos would grow with every turn, so the strips meet on the host after each one.
            plan.insert(0, Repeat(last.count, in_strips(last.body, room)))
        else:
            plan.insert(0, stage or Stage((last,)))
        steps = steps[: -len(stage.steps) if stage else -1]
    return plan


def _waiting_bytes(steps: Sequence[Step]) -> np.ndarray:
    """For each step, the temporaries that the host would have to keep if a stage began with it."""
    waiting = np.zeros(len(steps), np.int64)
    for buffer, (first, last) in lifetimes(map(buffers_of, steps)).items():
        if buffer.role == "temporary":
            waiting[first + 1 : last + 1] += buffer.nbytes
    return waiting


def _last_stage(steps: Sequence[Step], waiting: np.ndarray, room: int) -> Stage | None:
    """A stage that ends with the last step.

    The best leaves no more than `room` waiting before it, or else the least. Then it has the fewest strips,
    and then the most steps.
    """
    *_, (last, _) = kernels(steps[-1:])
    axes = [] if scatters(last) else [axis for axis, extent in enumerate(last.shape) if extent > 1]
    axes.sort(key=lambda axis: -abs(last.writes[0].strides[axis]))
    best, best_cost = None, (math.inf, 0, 0)
    for count in STRIP_COUNTS:
        longest = (
            [_whole_stage(steps, room)] if count == 1 else [_cut_stage(steps, x, count, room) for x in axes]
        )
        for stage in longest:
            for first in range(len(steps) - len(stage.steps), len(steps)):
                if (cost := (max(waiting[first], room), count, first)) < best_cost:
                    chosen = tuple(steps[first:])
                    cuts = stage.cuts and {kernel: stage.cuts[kernel] for kernel, _ in kernels(chosen)}
                    best, best_cost = Stage(chosen, cuts), cost
        if best_cost[0] == room:
            break
    return best


def _whole_stage(steps: Sequence[Step], room: int) -> Stage:
    """As many of the last steps as fit without a cut."""
    first, held = len(steps), set[Buffer]()
    while first:
        held.update(buffers_of(steps[first - 1]))
        if sum(buffer.nbytes for buffer in held) > room:
            break
        first -= 1
    return Stage(tuple(steps[first:]))


def _cut_stage(steps: Sequence[Step], axis: int, count: int, room: int) -> Stage:
    """As many of the last steps as fit, when the last kernel is cut into `count` strips along `axis`."""
    cutter, first = Cutter([1] * count), len(steps)
    held: dict[Buffer, np.ndarray] = {}
    own_work = work_done = 0.0
    while first and cutter.add(steps[first - 1], axis if first == len(steps) else None):
        step = steps[first - 1]
        for buffer in set(buffers_of(step)):
            uses = cutter.uses[buffer]
            sizes = (
                [window.size(buffer) for window in windows(buffer, uses)] if uses else [buffer.size] * count
            )
            held[buffer] = np.array(sizes) * buffer.dtype.itemsize
        for kernel, times in kernels([step]):
            own_work += times * kernel.operations
            work_done += times * kernel.operations * cutter.cuts[kernel].fractions.sum()
        if np.max(sum(held.values())) > room or work_done > MOST_RECOMPUTATION * own_work:
            break
        first -= 1
    chosen = tuple(steps[first:])
    return Stage(chosen, {kernel: cutter.cuts[kernel] for kernel, _ in kernels(chosen)})


def strips_of(stage: Stage, fed: Collection[Buffer], wanted: Collection[Buffer]) -> Iterator[Piece]:
    """As `pieces`, but made one at a time, since each holds the first content of its buffers."""
    if not stage.cuts:
        yield from pieces(stage, fed, wanted)
        return
    for share in range(len(next(iter(stage.cuts.values())).owned)):
        one = slice(share, share + 1)
        cuts = {
            kernel: replace(cut, indices=(cut.indices[0][one], cut.indices[1][one]), owned=cut.owned[one])
            for kernel, cut in stage.cuts.items()
        }
        yield from pieces(Stage(stage.steps, cuts), fed, wanted)
