"""A program on the processor, with its buffers in a NumPy array."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

import numpy as np

from accel.errors import NoRoomError
from accel.host.devices.cpu.compiler import Library
from accel.host.devices.cpu.pool import Job, Pool
from accel.host.devices.cpu.zero_copy import Bindings
from accel.host.devices.generated import GeneratedSession
from accel.ir.program import Program
from accel.ir.view import Buffer
from accel.opencl.cpu.module import CpuModule
from accel.opencl.schedule import Run, Schedule


class CpuSession(GeneratedSession):
    _survives_fork = True

    def __init__(
        self, program: Program, schedule: Schedule, module: CpuModule, routines: Library, pool: Pool
    ) -> None:
        super().__init__(program, schedule)
        self._module, self._routines, self._pool = module, routines, pool
        self._memory = _aligned_bytes(self._arena.size, schedule.machine.alignment)
        self._marks = module.new_marks()
        self._jobs: dict[Run, tuple[int, Job, np.ndarray]] = {}
        self._bindings: Bindings | None = None
        self._ports = {buffer: self._array(stored) for buffer, stored in schedule.stored.items()}
        self._initialise()

    def close(self) -> None:
        with self.lock:
            self._is_open, self._memory, self._bindings = False, np.empty(0, np.uint8), None
            self._ports = {}

    def _array(self, buffer: Buffer) -> np.ndarray:
        return np.ndarray(buffer.size, buffer.dtype, self._memory.data, self._arena.offsets[buffer])

    def _upload(self, buffer: Buffer, values: np.ndarray) -> None:
        """A processor prepares only constants, so an upload leaves nothing to do again."""
        self._check_open()
        self._ports[buffer][...] = values

    def _download(self, buffer: Buffer) -> np.ndarray:
        self._check_open()
        return self._ports[buffer].astype(buffer.dtype)

    def _write_memory(self, offset: int, values: np.ndarray) -> None:
        self._memory[offset : offset + values.nbytes] = values.view(np.uint8)

    def _read_memory(self, offset: int, size: int, dtype: np.dtype) -> np.ndarray:
        return self._memory[offset : offset + size * dtype.itemsize].view(dtype).copy()

    def _start(self, run: Run, repeat: int) -> None:
        address, _, _ = self._jobs.get(run) or self._new_job(run)
        self._pool.run(address, repeat)

    def _new_job(self, run: Run) -> tuple[int, Job, np.ndarray]:
        """The address of a run's job, and the objects that must live for as long as it is used."""
        table = self._module.table(run)
        entry = ctypes.cast(self._routines.functions.call_routine, ctypes.c_void_p)
        job = Job(self._memory.ctypes.data, table.ctypes.data, self._marks.ctypes.data, entry)
        self._jobs[run] = ctypes.addressof(job), job, table
        return self._jobs[run]

    def exchange(self, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> None:
        with self.lock:
            self._prepare()
            bindings = self._bindings = self._bindings or Bindings(self.program, self._schedule, self._memory)
            try:
                to_upload, to_download = bindings.bind(inputs, "input"), bindings.bind(outputs, "output")
                if to_upload or to_download:
                    super().exchange(to_upload, to_download)
                else:
                    self._start_all(self._schedule.body, 1)
            finally:
                bindings.unbind()


def _aligned_bytes(size: int, alignment: int) -> np.ndarray:
    try:
        whole = np.empty(size + alignment, np.uint8)
    except MemoryError:
        raise NoRoomError(
            f"the program needs {size >> 20:,} MiB, which the system refuses", size // 2
        ) from None
    start = -whole.ctypes.data % alignment
    return whole[start : start + size]
