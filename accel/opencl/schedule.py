"""A program as routines, and the order in which they run.

Each kernel becomes the routines of its cheapest plan. Routines that follow each other form a run, which a
device starts in one go. A short loop is unrolled into its run; a long one stays a `Repeat` for the host.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from accel.ir.lifetimes import Span
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import Buffer
from accel.opencl.memory import Arena
from accel.opencl.planning import Machine, Plan, Planner, cost, private
from accel.opencl.rewrites import prepared
from accel.opencl.source import Routine

LONGEST_RUN = 4096
"""Routines. A loop that runs no more is unrolled, so that one launch can take it with its neighbours."""

MOST_SHARING = 16
"""Kernels that one plan may compute."""

Run = tuple[int, ...]
"""The numbers of routines that follow each other."""


@dataclass(frozen=True)
class Repeat:
    count: int
    body: Sequence[Run | Repeat]


@dataclass(frozen=True)
class Schedule:
    """`body` is one run of the program. `preparation` runs once before it.

    `runs` has each kernel's own routines, `stored` the buffer that they use for each port, and `loops` the
    first and the last routine of each loop.
    """

    machine: Machine
    routines: Sequence[Routine]
    body: Sequence[Run | Repeat]
    preparation: Run
    runs: Mapping[Kernel, Run]
    stored: Mapping[Buffer, Buffer]
    loops: Sequence[Span]

    @cached_property
    def arena(self) -> Arena:
        return Arena(self.machine, self.stored.values(), self.routines, self.loops)


def planned(program: Program, planner: Planner) -> Schedule:
    return _Scheduler(program, planner).schedule


class _Scheduler:
    def __init__(self, program: Program, planner: Planner) -> None:
        self._planner, self._laid_out = planner, planner.laid_out(program)
        own = (self._laid_out.get(kernel, kernel) for kernel, _ in kernels(program.steps))
        self._users = Counter(buffer for kernel in own for buffer in kernel.buffers)
        self._once: list[Routine] = []
        self.routines: list[Routine] = []
        self.runs: dict[Kernel, Run] = {}
        self._loops: list[Span] = []
        body = self._add(program.steps)
        preparation = self._numbered(self._once)
        stored = {port.buffer: planner.stored(port.buffer) for port in program.ports.values()}
        self.schedule = Schedule(
            planner.machine, self.routines, body, preparation, self.runs, stored, self._loops
        )

    def _numbered(self, routines: Sequence[Routine]) -> Run:
        self.routines += routines
        return tuple(range(len(self.routines) - len(routines), len(self.routines)))

    def _add(self, steps: Sequence[Step]) -> list[Run | Repeat]:
        body: list[Run | Repeat] = []
        for step, plans in zip(steps, self._plans(steps)):
            part = self._add_loop(step) if isinstance(step, Loop) else self._add_kernel(step, plans)
            if body and isinstance(part, tuple) and isinstance(body[-1], tuple):
                body[-1] += part
            elif part:
                body.append(part)
        return body

    def _add_kernel(self, kernel: Kernel, plans: Sequence[Plan]) -> Run:
        routines = [routine for plan in plans for routine in plan.routines()]
        self._once += [routine for routine in routines if routine.once]
        self.runs[kernel] = self._numbered([routine for routine in routines if not routine.once])
        return self.runs[kernel]

    def _add_loop(self, loop: Loop) -> Run | Repeat:
        start, body = len(self.routines), self._add(loop.body)
        self._loops.append((start, len(self.routines) - 1))
        if len(body) == 1 and isinstance(body[0], tuple) and loop.count * len(body[0]) <= LONGEST_RUN:
            return body[0] * loop.count
        return Repeat(loop.count, body)

    def _plans(self, steps: Sequence[Step]) -> list[list[Plan]]:
        """Those of each step. A loop has none, nor has a kernel that is fused into the one before it."""
        ready = [prepared(self._laid_out.get(x, x)) if isinstance(x, Kernel) else None for x in steps]
        plans: list[list[Plan]] = []
        while (place := len(plans)) < len(ready):
            kernel, near = ready[place], ready[place : place + MOST_SHARING]
            following = list(filter(None, itertools.takewhile(bool, near)))
            if kernel and (shared := self._planner.shared_plan(following, self._users)):
                plan, count = shared
                plans += [[plan], *([] for _ in range(count - 1))]
                ready[place : place + count] = [None] * count
            else:
                plans.append(self._planner.cheapest(kernel) if kernel else [])
        for place, (first, second) in enumerate(itertools.pairwise(ready)):
            if first and second and plans[place] and self._only_feeds(first, second):
                fused = min(self._planner.fused_plans(first, second), key=cost, default=None)
                if fused and fused.cost < cost(*plans[place], *plans[place + 1]):
                    plans[place : place + 2] = [fused], []
        return plans

    def _only_feeds(self, first: Kernel, second: Kernel) -> bool:
        passed = private([first, second], self._users).intersection(second.buffers)
        return all(view.buffer in passed for view in first.writes)
