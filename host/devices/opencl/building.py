"""Building OpenCL programs. Drivers keep them on disk between processes."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from accel.opencl.gpu.module import with_hopper_instructions

KEPT_PROGRAMS = 64

_building = threading.Lock()


@contextmanager
def _quietly() -> Iterator[None]:
    """NVIDIA's driver remarks on every build. Warning filters are the process's, so builds take turns."""
    with _building, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        yield


@functools.lru_cache(KEPT_PROGRAMS)
def built(context: cl.Context, source: str, *, for_hopper: bool = False) -> cl.Program:
    with _quietly():
        # PyOpenCL's own cache saves no time here, and it fails for good once it is damaged.
        program = cl.Program(context, source).build(["-w"], cache_dir=False)  # type: ignore[arg-type]
        if for_hopper:
            (ptx,) = program.binaries
            program = cl.Program(context, program.devices, [with_hopper_instructions(ptx)]).build()
        return program
