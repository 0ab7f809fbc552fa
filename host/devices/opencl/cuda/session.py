"""A program on an NVIDIA card, whose runs are CUDA graphs."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np

from accel.errors import DeviceError
from accel.host.devices.generated import GeneratedSession
from accel.host.devices.opencl.cuda.compiling import machine_code
from accel.host.devices.opencl.cuda.driver import Card, KernelCall, call, create, graph_of
from accel.host.devices.opencl.cuda.parallel import Builders
from accel.ir.program import Program
from accel.ir.view import Buffer
from accel.opencl.gpu.module import GpuModule
from accel.opencl.schedule import Repeat, Run, Schedule

SHORTEST_GRAPH = 64
"""Kernels. A shorter run is repeated within one graph, since the pause between graphs is longer."""

_OWN_STREAM = 1
"""A stream that does not wait for the default one of other libraries."""

Resources = list[tuple[str, c_void_p]]
"""Handles, each with the function that frees it."""


def _release(card: Card, resources: Resources, owner: int) -> None:
    # After a fault the driver refuses every call, and a forked child has no driver.
    if owner == os.getpid():
        with suppress(DeviceError), card.current():
            for function, handle in reversed(resources):
                call(function, handle)


class CudaSession(GeneratedSession):
    def __init__(self, program: Program, schedule: Schedule, card: Card, builders: Builders) -> None:
        super().__init__(program, schedule)
        self._card, self._is_hopper = card, schedule.machine.dialect == "wgmma"
        self._resources: Resources = []
        self._release = weakref.finalize(self, _release, card, self._resources, os.getpid())
        self._graphs: dict[Run, c_void_p] = {}
        module = GpuModule(schedule)
        parts = module.parts()
        codes = machine_code(
            card, builders, [module.source(part) for part in parts], for_hopper=self._is_hopper
        )
        with card.current():
            self._stream = self._own(create("cuStreamCreate", _OWN_STREAM), "cuStreamDestroy_v2")
            memory = self._own(create("cuMemAlloc_v2", c_size_t(self._arena.size)), "cuMemFree_v2")
            self._address = memory.value or 0
            functions: dict[str, c_void_p] = {}
            for part, code in zip(parts, codes):
                loaded = self._own(create("cuModuleLoadData", code), "cuModuleUnload")
                functions |= {name: create("cuModuleGetFunction", loaded, name.encode()) for name in part}
        self._kernels = [
            KernelCall(functions[each.name], each.groups, each.threads, (self._address, *each.arguments))
            for each in module.launches
        ]
        self._initialise()

    def _own(self, handle: c_void_p, release: str) -> c_void_p:
        self._resources.append((release, handle))
        return handle

    def close(self) -> None:
        with self.lock:
            self._is_open = False
            self._release()

    @contextmanager
    def _awaited(self) -> Iterator[None]:
        """Wait for what the block puts on the stream."""
        with self._card.current():
            try:
                yield
            finally:
                call("cuStreamSynchronize", self._stream)

    def _write_memory(self, offset: int, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values)
        target, source = c_void_p(self._address + offset), c_void_p(values.ctypes.data)
        with self._awaited():
            call("cuMemcpyHtoDAsync_v2", target, source, c_size_t(values.nbytes), self._stream)

    def _read_memory(self, offset: int, size: int, dtype: np.dtype) -> np.ndarray:
        values = np.empty(size, dtype)
        target, source = c_void_p(values.ctypes.data), c_void_p(self._address + offset)
        with self._awaited():
            call("cuMemcpyDtoHAsync_v2", target, source, c_size_t(values.nbytes), self._stream)
        return values

    def _reset(self, buffer: Buffer) -> None:
        bits = 8 * buffer.dtype.itemsize
        if buffer.data is not None or bits > 32:
            return super()._reset(buffer)
        target = c_void_p(self._address + self._arena.offsets[buffer])
        with self._awaited():
            call(f"cuMemsetD{bits}Async", target, int(buffer.blank), c_size_t(buffer.size), self._stream)

    def _graph(self, run: Run) -> c_void_p:
        if run not in self._graphs:
            graph = graph_of([self._kernels[at] for at in run], self._stream, overlapping=self._is_hopper)
            self._graphs[run] = self._own(graph, "cuGraphExecDestroy")
        return self._graphs[run]

    def _start(self, run: Run, repeat: int) -> None:
        if not run:
            return
        together = max(SHORTEST_GRAPH // len(run), 1)
        for times, launches in zip((together, 1), divmod(repeat, together)):
            for _ in range(launches):
                call("cuGraphLaunch", self._graph(run * times), self._stream)

    def _finish(self, body: Sequence[Run | Repeat], repeat: int) -> None:
        with self._awaited():
            self._start_all(body, repeat)

    def _seconds(self, run: Run) -> float:
        if not run:
            return 0
        milliseconds = c_float()
        with self._card.current():
            graph, events = self._graph(run), [create("cuEventCreate", 0) for _ in range(2)]
            with self._awaited():
                call("cuGraphUpload", graph, self._stream)
                call("cuEventRecord", events[0], self._stream)
                call("cuGraphLaunch", graph, self._stream)
                call("cuEventRecord", events[1], self._stream)
            call("cuEventElapsedTime", byref(milliseconds), *events)
            for event in events:
                call("cuEventDestroy_v2", event)
        return milliseconds.value / 1e3
