"""A program's routines as one source text for a processor, and the tables from which workers run them.

The text has one entry point, `call_routine`, which does one task of one routine. The loop that shares the
tasks among workers is in workers.cl. An OpenCL driver gets that loop in a kernel; for a shared library it is
compiled into the host's thread pool.
"""

from __future__ import annotations

import itertools

import numpy as np

from accel.opencl.schedule import Run, Schedule
from accel.opencl.source import c_type, distinct, library

INSTRUCTIONS = {
    "avx512-vnni": "#define AVX512 1\n#define VNNI 1\n",
    "avx512": "#define AVX512 1\n",
    "avx2": "#define AVX2 1\n",
    "vectors": "",
}

MARK_WORDS = 16
"""The distance between tasks' marks in workers.cl, which keeps each in cache lines of its own."""


class CpuModule:
    def __init__(self, schedule: Schedule) -> None:
        self._machine, self._arena = schedule.machine, schedule.arena
        self._functions, numbers = distinct(schedule.routines)
        self._tasks = [routine.tasks for routine in schedule.routines]
        self._rows = [
            [number, routine.tasks, *(self._arena.entries[buffer] for buffer in routine.buffers)]
            for number, routine in zip(numbers, schedule.routines)
        ]

    def kernel_source(self) -> str:
        """For an OpenCL driver, which launches the kernel `run` with a group for each worker."""
        return self._routines_source() + library("cpu/workers.cl", "cpu/launch.cl")

    def library_source(self) -> str:
        """For Clang alone, which has the language but none of its built-in functions."""
        return library("cpu/builtins.cl") + self._routines_source()

    def new_marks(self) -> np.ndarray:
        """The memory in which workers claim tasks."""
        return np.zeros(MARK_WORDS * (max(self._tasks, default=0) + 1), np.int64)

    def workers(self, run: Run) -> int:
        """How many a run can keep busy."""
        return min(self._machine.units, max((self._tasks[routine] for routine in run), default=1))

    def table(self, run: Run) -> np.ndarray:
        """A run as `work` in workers.cl reads it."""
        rows = {routine: self._rows[routine] for routine in run}
        head = [self.workers(run), self._arena.scratch, self._arena.scratch_each, len(run)]
        starts = dict(zip(rows, itertools.accumulate(map(len, rows.values()), initial=len(head) + len(run))))
        return np.array([*head, *map(starts.get, run), *itertools.chain(*rows.values())], np.int64)

    def _routines_source(self) -> str:
        parts = [INSTRUCTIONS[self._machine.dialect], library("common.cl", "cpu/vectors.cl")]
        if helpers := dict.fromkeys(helper for function in self._functions for helper in function.helpers):
            parts += [library("cpu/matrices/products.cl"), *helpers]
        cases = []
        for number, function in enumerate(self._functions):
            parts.append(
                f"__attribute__((noinline)) void routine{number}(long task, __global char *memory, "
                f"__global char *restrict scratch{function.parameters}) {{\n{function.body}\n}}\n"
            )
            pointers = "".join(
                f", (__global {c_type(buffer)} *)BUFFER({position})"
                for position, buffer in enumerate(function.buffers)
            )
            cases.append(f"case {number}: routine{number}(task, memory, scratch{pointers}); break;")
        parts.append(
            "#define BUFFER(position) (memory + *(__global const long *)(memory + entries[position]))\n"
            "void call_routine(int number, long task, __global char *memory, __global char *scratch, "
            "__global const long *entries) {\nswitch (number) {\n" + "\n".join(cases) + "\n}\n}\n"
        )
        return "\n".join(parts)
