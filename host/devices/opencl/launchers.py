"""Building a schedule's kernels, and putting them on a queue."""

from __future__ import annotations

import itertools

import numpy as np
import pyopencl as cl

from accel.host.devices.opencl.building import built
from accel.opencl.cpu.module import CpuModule
from accel.opencl.gpu.launches import Chain, Single
from accel.opencl.gpu.module import GpuModule
from accel.opencl.schedule import Run, Schedule

MOST_TASKS = 1 << 22
"""Of one launch of a chain, which thus ends before a display's watchdog stops it."""


def _on_device(context: cl.Context, numbers: np.ndarray) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)


class CpuLauncher:
    """One launch does a whole run, with a group for each worker."""

    def __init__(self, schedule: Schedule, context: cl.Context, memory: cl.Buffer) -> None:
        self._module, self._context = CpuModule(schedule), context
        self._marks = _on_device(context, self._module.new_marks())
        self._kernel = cl.Kernel(built(context, self._module.kernel_source()), "run")
        self._kernel.set_arg(0, memory)
        self._kernel.set_arg(2, self._marks)
        self._tables: dict[Run, tuple[cl.Buffer, int]] = {}

    def enqueue(self, queue: cl.CommandQueue, run: Run, repeat: int) -> cl.Event:
        if run not in self._tables:
            self._tables[run] = _on_device(self._context, self._module.table(run)), self._module.workers(run)
        table, workers = self._tables[run]
        self._kernel.set_arg(1, table)
        self._kernel.set_arg(3, np.int64(repeat))
        return cl.enqueue_nd_range_kernel(queue, self._kernel, (workers,), (1,))


class _SingleKernel:
    def __init__(self, launch: Single, run: Run, program: cl.Program, memory: cl.Buffer) -> None:
        self._times, self._sizes = len(run), ((launch.groups * launch.threads,), (launch.threads,))
        self._kernel = cl.Kernel(program, launch.name)
        self._kernel.set_arg(0, memory)
        for position, offset in enumerate(launch.offsets, 1):
            self._kernel.set_arg(position, np.int64(offset))

    def enqueue(self, queue: cl.CommandQueue, repeat: int) -> cl.Event:
        for _ in range(repeat * self._times):
            event = cl.enqueue_nd_range_kernel(queue, self._kernel, *self._sizes)
        return event


class _ChainKernel:
    def __init__(self, launch: Chain, run: Run, program: cl.Program, memory: cl.Buffer) -> None:
        table = launch.table(run)
        self._tasks, self._sizes = table.tasks, ((table.groups * launch.threads,), (launch.threads,))
        self._table = _on_device(program.context, table.words)
        self._kernel = cl.Kernel(program, launch.name)
        self._kernel.set_arg(0, memory)
        self._kernel.set_arg(1, self._table)
        self._total = 0

    def enqueue(self, queue: cl.CommandQueue, repeat: int) -> cl.Event:
        most = max(MOST_TASKS // self._tasks, 1)
        for done in range(0, repeat, most):
            total = self._tasks * min(most, repeat - done)
            if total != self._total:
                self._total = total
                self._kernel.set_arg(2, np.uint32(total))
            event = cl.enqueue_nd_range_kernel(queue, self._kernel, *self._sizes)
        return event


class GpuLauncher:
    """A run is a launch for each of its routines, or for each chain of them."""

    def __init__(self, schedule: Schedule, context: cl.Context, memory: cl.Buffer) -> None:
        module = GpuModule(schedule)
        self._launches, self._memory = module.launches, memory
        self._program = built(context, module.source(), for_hopper=module.needs_hopper)
        self._kernels: dict[Run, _SingleKernel | _ChainKernel] = {}
        self._runs: dict[Run, list[_SingleKernel | _ChainKernel]] = {}

    def _kernel(self, launch: Single | Chain, run: Run) -> _SingleKernel | _ChainKernel:
        if run not in self._kernels:
            if isinstance(launch, Chain):
                self._kernels[run] = _ChainKernel(launch, run, self._program, self._memory)
            else:
                self._kernels[run] = _SingleKernel(launch, run, self._program, self._memory)
        return self._kernels[run]

    def enqueue(self, queue: cl.CommandQueue, run: Run, repeat: int) -> cl.Event:
        """Returns the event of the last launch."""
        if run not in self._runs:
            parts = itertools.groupby(run, self._launches.__getitem__)
            self._runs[run] = [self._kernel(launch, tuple(part)) for launch, part in parts]
        kernels = self._runs[run]
        if len(kernels) == 1:
            return kernels[0].enqueue(queue, repeat)
        for _ in range(repeat):
            for kernel in kernels:
                event = kernel.enqueue(queue, 1)
        return event
