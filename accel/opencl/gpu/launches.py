"""Kernels that run one routine, and chains that run several, which saves the pause between launches.

A chain is one kernel with a switch over its routines. Its groups of threads draw tasks from a table, in
order, and each first waits for the tasks that it depends on. See chains.cl.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from accel.opencl.gpu.maps import REGISTERS, GroupRoutine
from accel.opencl.memory import Arena
from accel.opencl.source import Routine, c_type

LONGEST_CHAIN = 24
"""Routines. The time to build a kernel grows faster than its length."""
MOST_RESIDENT = 4
"""Groups of a chain on one compute unit."""
LOCAL_BYTES = 160 << 10
"""Of a compute unit, among all its groups."""
CHAIN_HEADER = 64
"""Words before the tasks of a `Chain` in chains.cl."""


def chains(routines: Sequence[Routine], units: int) -> Iterator[range]:
    """The routines in ranges that share a launch. All the tasks of any of them can run at once."""
    start = 0
    for end in range(1, len(routines) + 1):
        if end == len(routines) or not _fit_together(routines[start : end + 1], units):
            yield range(start, end)
            start = end


def _resident(routines: Sequence[Routine]) -> int:
    """About how many groups of their common kernel a compute unit holds."""
    registers = max(routine.registers for routine in routines if isinstance(routine, GroupRoutine))
    threads, scratch = max(each.threads for each in routines), max(each.scratch for each in routines)
    return min(REGISTERS // (registers * threads), max(LOCAL_BYTES // (scratch + 1), 1), MOST_RESIDENT)


def _fit_together(routines: Sequence[Routine], units: int) -> bool:
    if len(routines) > LONGEST_CHAIN or any(routine.once for routine in routines):
        return False
    return max(routine.tasks for routine in routines) <= units * _resident(routines)


def function_source(number: int, routine: Routine) -> str:
    parameters = (
        f"__global char *memory, __local char *scratch, uint group, uint thread, int task{routine.parameters}"
    )
    return f"INLINE void routine{number}({parameters}) {{\n{routine.body}\n}}\n"


def _call(number: int, routine: Routine, thread: str, task: str, offsets: Sequence[object]) -> str:
    pointers = "".join(
        f", (__global {c_type(buffer)} *)(memory + {offset})"
        for buffer, offset in zip(routine.buffers, offsets)
    )
    return f"routine{number}(memory, scratch, group, {thread}, {task}{pointers});"


def _kernel(name: str, parameters: str, routines: Sequence[Routine], lines: Sequence[str]) -> str:
    threads, scratch = max(each.threads for each in routines), max(each.scratch for each in routines)
    # Streamed operands are shuffled by their addresses.
    alignment = 1024 if any(each.helpers for each in routines) else 32
    lines = [
        f"__local char scratch[{max(scratch, 1)}] __attribute__((aligned({alignment})));",
        f"const uint group = {threads};",
        *lines,
    ]
    return (
        f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))\n"
        f"void {name}(__global char *memory{parameters}) {{\n    " + "\n    ".join(lines) + "\n}\n"
    )


class Single:
    """The launch of one routine. Its buffers' offsets are arguments, so equal routines share a kernel."""

    def __init__(self, routine: Routine, function: int, arena: Arena) -> None:
        self.name, self.groups, self.threads = f"kernel{function}", routine.tasks, routine.threads
        self.offsets = [arena.offsets[buffer] for buffer in routine.buffers]
        offsets = [f"offset{place}" for place in range(len(routine.buffers))]
        call = _call(function, routine, "get_local_id(0)", "get_group_id(0)", offsets)
        self.source = _kernel(self.name, "".join(f", long {each}" for each in offsets), [routine], [call])


@dataclass(frozen=True)
class TaskTable:
    """The `words` of a `Chain` in chains.cl for one run, its count of tasks, and the groups to launch."""

    words: np.ndarray
    tasks: int
    groups: int


class Chain:
    """The launch of any sequence of some routines, which are given by their numbers with their functions."""

    def __init__(self, routines: dict[int, tuple[Routine, int]], arena: Arena, units: int) -> None:
        self._routines = {number: routine for number, (routine, _) in routines.items()}
        self._arena, self._first, self.name = arena, min(routines), f"chain{min(routines)}"
        self.threads = max(routine.threads for routine in self._routines.values())
        members = list(self._routines.values())
        # Spare groups would let two tasks of a small routine meet on one compute unit.
        self._groups = units * (_resident(members) if any(each.tasks > units for each in members) else 1)
        lines = [
            "__local int2 shared;",
            "for (bool has_worked = false;; has_worked = true) {",
            "    int2 task = next_task(chain, total, &shared, has_worked);",
            "    if (task.x < 0) return;",
            "    uint thread = fresh_thread();",
            "    switch (task.y) {",
        ]
        for number, (routine, function) in routines.items():
            offsets = [f"{arena.offsets[buffer]}L" for buffer in routine.buffers]
            guard = f"if (thread < {routine.threads}) " if routine.threads < self.threads else ""
            call = _call(function, routine, "thread", "task.x", offsets)
            lines.append(f"    case {number - self._first}: {guard}{call} break;")
        lines += ["    }", "}"]
        parameters = ", __global Chain *chain, uint total"
        self.source = _kernel(self.name, parameters, members, lines)

    def _are_independent(self, first: Routine, second: Routine) -> bool:
        """Temporaries share their place, so this compares addresses."""
        offsets = self._arena.offsets
        return not any(
            offsets[written] < offsets[used] + used.nbytes
            and offsets[used] < offsets[written] + written.nbytes
            for writer, user in ((first, second), (second, first))
            if isinstance(writer, GroupRoutine)
            for written, used in itertools.product(writer.written, user.buffers)
        )

    def table(self, run: tuple[int, ...]) -> TaskTable:
        """Routines that follow each other without depending on each other run side by side."""
        rows: list[np.ndarray] = []
        abreast: list[Routine] = []
        for number in run:
            routine = self._routines[number]
            if not all(self._are_independent(routine, other) for other in abreast):
                abreast = []
            tasks = np.arange(routine.tasks)
            unawaited = tasks + sum(other.tasks for other in abreast)
            rows.append(np.stack([tasks + (number - self._first << 16), unawaited], axis=1))
            abreast.append(routine)
        entries = np.concatenate(rows)
        words = np.concatenate([np.zeros(CHAIN_HEADER - 1), [len(entries)], entries.ravel()])
        most_abreast = int(entries[:, 1].max()) + 1
        return TaskTable(words.astype(np.uint32), len(entries), min(most_abreast, self._groups))
