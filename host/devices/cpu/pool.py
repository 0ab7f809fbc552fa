"""The thread pool of pool.c, and the instructions that this process may use."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
from importlib import resources
from pathlib import Path

from accel.host.devices.cpu.compiler import compiled
from accel.opencl.planning import CPU_DIALECTS
from accel.opencl.source import library

EXTENSIONS = {
    "vectors": ((), ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")),
    "avx2": (("avx", "avx2"), ("bmi", "bmi2")),
    "avx512": (("avx512f", "avx512bw", "avx512vl"), ("avx512cd", "avx512dq", "avx512vbmi", "avx512vbmi2")),
    "avx512-vnni": (("avx512vnni",), ()),
}
"""Beyond those of the dialect before it: the x86 extensions that each needs, and those that it can use."""

_IS_X86 = platform.machine() == "x86_64"

_PRELUDE = """
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

// OpenCL's words, for workers.cl.
#define __global
typedef unsigned int uint;
typedef unsigned long ulong;
"""


class Job(ctypes.Structure):
    """A `LibraryJob` of pool.c. The caller keeps alive all that it points to."""

    _fields_ = tuple((name, ctypes.c_void_p) for name in ("memory", "table", "marks", "call_routine"))


class Pool:
    """`run(address of a job, repeat)` does a job without Python's lock, and returns when it is done.

    `flags` has Clang's flags for each dialect that the processor runs, the fastest first. The extensions are
    looked up here and not by the compiler, which sees another processor if this process is emulated.
    """

    def __init__(self, clang: Path) -> None:
        pool = resources.files(__package__).joinpath("pool.c").read_text()
        source = _PRELUDE + library("cpu/workers.cl") + pool + _extension_test()
        self._library = compiled(clang, source, ("-pthread", "-x", "c"))
        functions = self._library.functions
        self.run = functions.run_job
        self.run.argtypes, self.run.restype = (ctypes.c_void_p, ctypes.c_long), None
        # This reference also keeps the library loaded for good, as its helpers need.
        os.register_at_fork(after_in_child=lambda: self._library.functions.reset_pool())
        self.flags: dict[str, tuple[str, ...]] = {}
        flags: tuple[str, ...] = ("-mtune=native", "-mprefer-vector-width=512") if _IS_X86 else ()
        for dialect in CPU_DIALECTS:
            needed, useful = EXTENSIONS[dialect]
            present = [name for name in needed + useful if functions.has_extension(name.encode())]
            if not set(needed) <= set(present):
                break
            flags += tuple(f"-m{name}" for name in present)
            self.flags = {dialect: flags} | self.flags


def _extension_test() -> str:
    """A C function that says whether both the processor and the operating system support an extension."""
    names = [name for needed, useful in EXTENSIONS.values() for name in needed + useful]
    tests = [f'if (!strcmp(name, "{name}")) return !!__builtin_cpu_supports("{name}");' for name in names]
    lines = ["__builtin_cpu_init();", *tests] if _IS_X86 else []
    return "\n".join(["int has_extension(const char *name) {", *lines, "return 0;", "}"])


@functools.cache
def process_pool(clang: Path) -> Pool:
    """The pool that all devices share."""
    return Pool(clang)
