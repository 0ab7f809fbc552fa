"""Building a schedule's kernels, and putting them on a queue."""

from __future__ import annotations

import numpy as np
import pyopencl as cl

from accel.host.devices.opencl.building import built
from accel.opencl.cpu.module import CpuModule
from accel.opencl.gpu.module import GpuModule
from accel.opencl.schedule import Run, Schedule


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


class GpuLauncher:
    """A run is a launch for each of its routines."""

    def __init__(self, schedule: Schedule, context: cl.Context, memory: cl.Buffer) -> None:
        module = GpuModule(schedule)
        program = built(context, module.source(module.kernels))
        self._kernels = []
        for launch in module.launches:
            kernel = cl.Kernel(program, launch.name)
            kernel.set_arg(0, memory)
            for position, argument in enumerate(launch.arguments, 1):
                kernel.set_arg(position, np.int64(argument))
            self._kernels.append((kernel, (launch.groups * launch.threads,), (launch.threads,)))

    def enqueue(self, queue: cl.CommandQueue, run: Run, repeat: int) -> cl.Event:
        """Returns the event of the last launch."""
        for _ in range(repeat):
            for routine in run:
                event = cl.enqueue_nd_range_kernel(queue, *self._kernels[routine])
        return event
