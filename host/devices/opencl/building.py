"""Building OpenCL programs. Drivers keep them on disk between processes."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

KEPT_PROGRAMS = 64

_building = threading.Lock()


@contextmanager
def _quietly() -> Iterator[None]:
    """NVIDIA's driver remarks on every build. Warning filters are the process's, so builds take turns."""
    with _building, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        yield


@functools.cache
def context_for(device: cl.Device) -> cl.Context:
    return cl.Context([device])


@functools.lru_cache(KEPT_PROGRAMS)
def built(context: cl.Context, source: str) -> cl.Program:
    with _quietly():
        # PyOpenCL's own cache saves no time here, and it fails for good once it is damaged.
        return cl.Program(context, source).build(["-w"], cache_dir=False)  # type: ignore[arg-type]
