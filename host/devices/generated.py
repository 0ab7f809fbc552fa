"""What the `cpu` and `opencl` backends share: a session that runs generated routines in one allocation."""

from __future__ import annotations

import os
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from accel.errors import InputError, NoRoomError
from accel.host.devices.session import KernelProfile, Session
from accel.ir.lifetimes import is_transient
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import Buffer
from accel.opencl.memory import MARGIN, SATURATION_COUNTERS
from accel.opencl.schedule import Repeat, Run, Schedule

LONGEST_WAIT = 0.2
"""Seconds of repeats that are started at once. Ctrl-C is heard only between them."""


def asked_dialect() -> str:
    """The one that ACCEL_OPENCL_DIALECT names, or an empty string."""
    return os.environ.get("ACCEL_OPENCL_DIALECT", "").strip().lower()


def chosen_dialect(device: str, dialects: Sequence[str], asked: str) -> str:
    """The one that was asked for, or else the first."""
    dialect = asked.strip().lower() or dialects[0]
    if dialect not in dialects:
        raise InputError(f"{device} has no dialect '{dialect}', only {', '.join(dialects)}")
    return dialect


def check_room(device: str, size: int, largest_allocation: int) -> None:
    if size > largest_allocation:
        raise NoRoomError(
            f"the program needs {size >> 20:,} MiB, but {device} allows {largest_allocation >> 20:,}; "
            "use smaller batches or images",
            largest_allocation,
        )


class GeneratedSession(Session):
    """A subclass allocates `schedule.arena`, builds the routines, and then calls `_initialise`."""

    def __init__(self, program: Program, schedule: Schedule) -> None:
        super().__init__(program)
        self._schedule, self._arena = schedule, schedule.arena
        self._is_open = True
        self._repeats_at_once = 1
        self._unprepared = set(schedule.preparation)

    @abstractmethod
    def _write_memory(self, offset: int, values: np.ndarray) -> None: ...

    @abstractmethod
    def _read_memory(self, offset: int, size: int, dtype: np.dtype) -> np.ndarray: ...

    @abstractmethod
    def _start(self, run: Run, repeat: int) -> None:
        """Start some routines, `repeat` times over, after all that was started before."""

    def _finish(self, body: Sequence[Run | Repeat], repeat: int) -> None:
        """Run a part of the schedule to its end. A subclass whose `_start` returns early waits here."""
        self._start_all(body, repeat)

    def _start_all(self, body: Sequence[Run | Repeat], repeat: int) -> None:
        if len(body) == 1 and isinstance(body[0], tuple):
            self._start(body[0], repeat)
            return
        for _ in range(repeat):
            for part in body:
                if isinstance(part, Repeat):
                    self._start_all(part.body, part.count)
                else:
                    self._start(part, 1)

    def _seconds(self, run: Run) -> float:
        """Run some routines once, and time them."""
        start = time.perf_counter()
        self._finish([run], 1)
        return time.perf_counter() - start

    def _reset(self, buffer: Buffer) -> None:
        self._write_memory(self._arena.offsets[buffer], buffer.initial())

    def _initialise(self) -> None:
        self._write_memory(0, np.zeros(MARGIN, np.uint8))
        if self._arena.offsets:
            self._write_memory(self._arena.directory, self._arena.directory_content)
        for buffer in self._arena.offsets:
            if not is_transient(buffer):
                self._reset(buffer)
        self._prepare()

    def _check_open(self) -> None:
        if not self._is_open:
            raise InputError("the session is closed; load the program again")

    def _prepare(self) -> None:
        """Lay out the constants, and the inputs that have changed."""
        self._check_open()
        if self._unprepared:
            self._finish([tuple(sorted(self._unprepared))], 1)
            self._unprepared.clear()

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        self._check_open()
        schedule = self._schedule
        stored = schedule.stored[buffer]
        self._write_memory(self._arena.offsets[stored], values.astype(stored.dtype, copy=False))
        self._unprepared.update(at for at in schedule.preparation if stored in schedule.routines[at].buffers)

    def _download(self, buffer: Buffer) -> np.ndarray:
        self._check_open()
        stored = self._schedule.stored[buffer]
        values = self._read_memory(self._arena.offsets[stored], stored.size, stored.dtype)
        return values.astype(buffer.dtype, copy=False)

    def _saturations(self) -> int:
        self._check_open()
        start, stop = SATURATION_COUNTERS.start, SATURATION_COUNTERS.stop
        return int(self._read_memory(start, stop - start, np.dtype(np.uint8)).view(np.int64).sum())

    def _execute(self, repeat: int) -> None:
        self._prepare()
        if repeat == 1:
            self._finish(self._schedule.body, 1)
            return
        while repeat > 0:
            count, start = min(repeat, self._repeats_at_once), time.perf_counter()
            self._finish(self._schedule.body, count)
            self._repeats_at_once = int(LONGEST_WAIT * count / (time.perf_counter() - start)) + 1
            repeat -= count

    def _profile(self) -> list[KernelProfile]:
        self._prepare()
        seconds: dict[Kernel, float] = defaultdict(float)
        saturated: dict[Kernel, int] = defaultdict(int)
        for kernel in _unrolled(self.program.steps):
            before = self._saturations()
            seconds[kernel] += self._seconds(self._schedule.runs[kernel])
            saturated[kernel] += self._saturations() - before
        return [
            KernelProfile(kernel.name, kernel.macs * times, seconds[kernel], saturated=saturated[kernel])
            for kernel, times in kernels(self.program.steps)
        ]


def _unrolled(steps: Sequence[Step]) -> Iterator[Kernel]:
    for step in steps:
        if isinstance(step, Loop):
            for _ in range(step.count):
                yield from _unrolled(step.body)
        else:
            yield step
