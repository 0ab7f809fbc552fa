"""The processor as a device."""

from __future__ import annotations

import os

from accel.errors import DeviceError, InputError, UnavailableError
from accel.host.devices.base import Device
from accel.host.devices.cpu.compiler import CURE, Library, compiled, find_clang
from accel.host.devices.cpu.pool import process_pool
from accel.host.devices.cpu.session import CpuSession
from accel.host.devices.generated import asked_dialect, check_room, chosen_dialect
from accel.host.devices.schedules import schedule_for
from accel.host.devices.session import Session
from accel.ir.program import Program
from accel.opencl.cpu.module import CpuModule
from accel.opencl.planning import GPU_DIALECTS, Machine
from accel.opencl.source import library

OPENCL_C = ("-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-fno-semantic-interposition")
"""Clang compiles OpenCL C for the host as it does C. The built-in functions come from builtins.cl."""

MOST_THREADS = 1024
"""As `MOST_WORKERS` in pool.c."""


class CpuDevice(Device):
    """Runs generated code on `threads` threads: by default ACCEL_CPU_THREADS, or else one for each core.

    `dialect`, or else the variable ACCEL_OPENCL_DIALECT, picks one of `dialects` in place of the fastest.
    """

    concurrency = 2
    prefers_batches = True

    def __init__(self, threads: int | None = None, *, dialect: str | None = None) -> None:
        if os.name != "posix":
            raise UnavailableError("the cpu backend needs POSIX threads; use `--backend opencl`")
        self.units = threads or _threads()
        self.clang = find_clang()
        # A dialect for graphics processors is meant for another device of the same command.
        asked = dialect or ("" if asked_dialect() in GPU_DIALECTS else asked_dialect())
        try:
            self._pool = process_pool(self.clang)
            self.dialects = tuple(self._pool.flags)
            self.dialect = chosen_dialect("this processor", self.dialects, asked)
            # A Clang that compiles C may still be too old for the kernels, or lack OpenCL's header.
            self.build(library("cpu/builtins.cl", "common.cl", "cpu/vectors.cl"))
        except DeviceError as error:
            raise UnavailableError(f"the cpu backend cannot compile: {error}; {CURE}") from None
        self.name = f"cpu ({self.dialect}, {self.units} thread{'s' if self.units > 1 else ''})"
        # The rest is for the caller's own arrays, and for other programs.
        self.memory = self.largest_allocation = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

    def build(self, source: str) -> Library:
        return compiled(self.clang, source, (*self._pool.flags[self.dialect], *OPENCL_C))

    def load_whole(self, program: Program) -> Session:
        schedule = schedule_for(program, Machine(self.dialect, self.units))
        check_room(self.name, schedule.arena.size, self.largest_allocation)
        module = CpuModule(schedule)
        try:
            routines = self.build(module.library_source())
        except DeviceError as error:
            raise DeviceError(f"{self.name} could not load the program: {error}") from None
        return CpuSession(program, schedule, module, routines, self._pool)


def _threads() -> int:
    if asked := os.environ.get("ACCEL_CPU_THREADS", "").strip():
        if not asked.isdecimal() or not 1 <= int(asked) <= MOST_THREADS:
            raise InputError(f"ACCEL_CPU_THREADS is '{asked}', not a number from 1 to {MOST_THREADS}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)
