"""What tells this machine's processor from others, for caches of code that was compiled for it."""

from __future__ import annotations

import functools
import itertools
import platform

_FIELDS = ("model name", "flags", "CPU part", "Features", "isa")
"""Those of Linux's description that give the model and its instructions, on x86, Arm and RISC-V."""


@functools.cache
def processor_identity() -> str:
    """Text that differs wherever `-march=native` does."""
    try:
        with open("/proc/cpuinfo") as lines:
            first_core = list(itertools.takewhile(str.strip, lines))
    except OSError:
        # Other systems do not list the instructions, so each machine counts as a kind of its own.
        return f"{platform.machine()} {platform.node()}"
    return platform.machine() + "".join(line for line in first_core if line.startswith(_FIELDS))
