"""A program on an OpenCL device."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from accel.errors import DeviceError
from accel.host.devices.opencl.cpu.calling.lending import Lender
from accel.host.devices.opencl.memory import Memory
from accel.host.devices.opencl.runner import Runner
from accel.host.devices.opencl.schedule import Repeat, Run, Schedule
from accel.host.devices.session import KernelProfile, Session
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import Buffer

if TYPE_CHECKING:
    from accel.host.devices.opencl.device import OpenCLDevice

LONGEST_WAIT = 0.2
"""Seconds of repeats that are started at once. Ctrl-C is heard only between them."""


class OpenCLSession(Session):
    def __init__(self, program: Program, device: OpenCLDevice, runner: type[Runner]) -> None:
        super().__init__(program)
        self._name = device.name
        # A queue of its own lets sessions in several threads run side by side.
        self._queue = cl.CommandQueue(device.context)
        self._schedule = schedule = Schedule(program, device, runner)
        self._stored = {port.buffer: runner.stored(port.buffer) for port in program.ports.values()}
        self._memory = Memory(device, self._queue, self._stored.values(), schedule.routines, schedule.loops)
        self._runner = runner(device, schedule.routines, self._memory)
        self._repeats_at_once = 1
        self._lender: Lender | None = None
        self._unprepared = set(schedule.preparation)
        self._prepare()

    def close(self) -> None:
        self._memory.release()
        self._lender = None

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        stored = self._stored[buffer]
        self._memory.write(self._memory.offsets[stored], values.astype(stored.dtype, copy=False))
        schedule = self._schedule
        self._unprepared.update(at for at in schedule.preparation if stored in schedule.routines[at].buffers)

    def _prepare(self) -> None:
        """Lay out the constants, and the inputs that have changed."""
        if self._unprepared:
            self._runner.enqueue(self._queue, tuple(sorted(self._unprepared)), 1)
            self._queue.finish()
            self._unprepared.clear()

    def _download(self, buffer: Buffer) -> np.ndarray:
        stored = self._stored[buffer]
        values = self._memory.read(self._memory.offsets[stored], stored.size, stored.dtype)
        return values.astype(buffer.dtype, copy=False)

    def exchange(self, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> None:
        if not self._runner.borrows:
            return super().exchange(inputs, outputs)
        lender = self._lender = self._lender or Lender(self.program, self._stored, self._memory)
        try:
            Session.exchange(self, lender.lend(inputs, "input"), lender.lend(outputs, "output"))
        finally:
            lender.take_back()

    def _saturations(self) -> int:
        return self._memory.saturations()

    def _execute(self, repeat: int) -> None:
        self._memory.check_open()
        self._prepare()
        if repeat == 1 and self._runner.borrows:
            # The calling thread does the work, so nothing is left to wait for.
            return self._enqueue(self._schedule.body, 1)
        while repeat > 0:
            count, start = min(repeat, self._repeats_at_once), time.perf_counter()
            try:
                try:
                    self._enqueue(self._schedule.body, count)
                finally:
                    self._queue.finish()
            except cl.Error as error:
                raise DeviceError(f"{self._name} failed: {error}") from None
            self._repeats_at_once = int(LONGEST_WAIT * count / (time.perf_counter() - start)) + 1
            repeat -= count

    def _enqueue(self, body: Sequence[Run | Repeat], count: int) -> None:
        if len(body) == 1 and isinstance(body[0], tuple):
            self._runner.enqueue(self._queue, body[0], count)
            return
        for _ in range(count):
            for part in body:
                if isinstance(part, Repeat):
                    self._enqueue(part.body, part.count)
                else:
                    self._runner.enqueue(self._queue, part, 1)

    def _profile(self) -> list[KernelProfile]:
        self._memory.check_open()
        self._prepare()
        steps = list(kernels(self.program.steps))
        seconds: dict[Kernel, float] = defaultdict(float)
        saturated: dict[Kernel, int] = defaultdict(int)
        # Only this queue keeps times, because that slows launches down.
        queue = cl.CommandQueue(self._queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        for kernel in _unrolled(self.program.steps):
            before, start = self._saturations(), time.perf_counter()
            events = [self._runner.enqueue(queue, (routine,), 1) for routine in self._schedule.runs[kernel]]
            queue.finish()
            elapsed = time.perf_counter() - start
            launches = [event.profile.end - event.profile.start for event in events if event]
            seconds[kernel] += sum(launches) / 1e9 if len(launches) == len(events) else elapsed
            saturated[kernel] += self._saturations() - before
        return [
            KernelProfile(kernel.name, kernel.macs * times, seconds[kernel], saturated=saturated[kernel])
            for kernel, times in steps
        ]


def _unrolled(steps: Sequence[Step]) -> Iterator[Kernel]:
    for step in steps:
        if isinstance(step, Loop):
            for _ in range(step.count):
                yield from _unrolled(step.body)
        else:
            yield step
