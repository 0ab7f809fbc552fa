"""A program on an OpenCL device, with its buffers in one allocation there."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyopencl as cl

from accel.errors import DeviceError
from accel.host.devices.generated import GeneratedSession
from accel.host.devices.opencl.launchers import CpuLauncher, GpuLauncher
from accel.ir.program import Program
from accel.ir.view import Buffer
from accel.opencl.schedule import Repeat, Run, Schedule


class OpenCLSession(GeneratedSession):
    def __init__(self, program: Program, schedule: Schedule, context: cl.Context, device_name: str) -> None:
        super().__init__(program, schedule)
        self._device_name = device_name
        # A queue of its own lets sessions in several threads run side by side.
        self._queue = cl.CommandQueue(context)
        self._memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, self._arena.size)
        launcher = CpuLauncher if schedule.machine.is_cpu else GpuLauncher
        self._launcher = launcher(schedule, context, self._memory)
        self._initialise()
        self._queue.finish()

    def close(self) -> None:
        with self.lock:
            if self._is_open:
                self._is_open = False
                self._queue.finish()
                self._memory.release()

    def _write_memory(self, offset: int, values: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, self._memory, values, dst_offset=offset)

    def _read_memory(self, offset: int, size: int, dtype: np.dtype) -> np.ndarray:
        values = np.empty(size, dtype)
        cl.enqueue_copy(self._queue, values, self._memory, src_offset=offset)
        return values

    def _reset(self, buffer: Buffer) -> None:
        if buffer.data is not None:
            return super()._reset(buffer)
        pattern = np.array(buffer.blank, buffer.dtype)
        cl.enqueue_fill_buffer(self._queue, self._memory, pattern, self._arena.offsets[buffer], buffer.nbytes)

    def _start(self, run: Run, repeat: int) -> None:
        self._launcher.enqueue(self._queue, run, repeat)

    def _finish(self, body: Sequence[Run | Repeat], repeat: int) -> None:
        try:
            try:
                self._start_all(body, repeat)
            finally:
                self._queue.finish()
        except cl.Error as error:
            raise DeviceError(f"{self._device_name} failed: {error}") from None

    @cached_property
    def _timed_queue(self) -> cl.CommandQueue:
        """Only this queue keeps times, because that slows launches down."""
        return cl.CommandQueue(self._queue.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def _seconds(self, run: Run) -> float:
        events = [self._launcher.enqueue(self._timed_queue, (routine,), 1) for routine in run]
        self._timed_queue.finish()
        return sum(event.profile.end - event.profile.start for event in events) / 1e9
