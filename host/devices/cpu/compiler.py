"""Compiling with Clang, in a process of its own, to shared libraries in the user's cache.

A library's name is a hash of its source, the flags, the compiler and the processor. The file ends with a
checksum of that name and its content, so one rename makes both appear. A file that fails it is built again.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from accel.errors import DeviceError, UnavailableError
from accel.files import cache_folder, replacing
from accel.processor import processor_identity

CURE = (
    "install Clang (`conda install -c conda-forge clang` or `apt install clang`), or name it in ACCEL_CLANG"
)

COMMON_FLAGS = ("-shared", "-fPIC", "-O3", "-w")
LOADED_LIBRARIES = 64
"""So many stay in memory after their sessions have closed."""

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def find_clang() -> Path:
    """The one that ACCEL_CLANG names. Otherwise one beside this Python comes first, then those on PATH."""
    if named := os.environ.get("ACCEL_CLANG"):
        if not (path := shutil.which(named)):
            raise UnavailableError(f"ACCEL_CLANG is '{named}', which is not a program; {CURE}")
        return Path(path).absolute()
    on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    for folder in [Path(sys.executable).parent, *on_path]:
        versioned = [path for path in folder.glob("clang-*") if re.fullmatch(r"clang-\d+", path.name)]
        versioned.sort(key=lambda path: -int(path.name.removeprefix("clang-")))
        for candidate in (folder / "clang", *versioned):
            if shutil.which(candidate):
                return candidate.absolute()
    raise UnavailableError(f"the cpu backend needs Clang, which is not on PATH; {CURE}")


class Library:
    """A shared library, which stays loaded for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        try:
            self.functions = ctypes.CDLL(str(path))
        except OSError as error:
            raise DeviceError(f"compiled code cannot be loaded ({error})") from None
        unload = ctypes.CDLL(None).dlclose
        weakref.finalize(self, unload, ctypes.c_void_p(self.functions._handle)).atexit = False


@functools.lru_cache(LOADED_LIBRARIES)
def compiled(clang: Path, source: str, flags: tuple[str, ...]) -> Library:
    """Load the library of a source text, and compile it first unless it is in the cache."""
    flags, compiler = (*COMMON_FLAGS, *flags), clang.stat()
    identity = (
        source,
        flags,
        str(clang.resolve()),
        compiler.st_size,
        compiler.st_mtime,
        processor_identity(),
    )
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    with suppress(OSError, DeviceError):
        content = _cached(key).read_bytes()
        if content[-_CHECKSUM_BYTES:] == _checksum(key, content[:-_CHECKSUM_BYTES]):
            return Library(_cached(key))
    with tempfile.TemporaryDirectory(prefix="accel-") as scratch:
        built = Path(scratch, f"{key}.so")
        _compile(clang, source, flags, built)
        # A cache that is full or read-only, or whose files may not be run, costs only time.
        with suppress(OSError, DeviceError):
            content = built.read_bytes()
            with replacing(_cached(key)) as partial:
                partial.write_bytes(content + _checksum(key, content))
            return Library(_cached(key))
        return Library(built)


def _cached(key: str) -> Path:
    return cache_folder("cpu").absolute() / f"{key}.so"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _compile(clang: Path, source: str, flags: Sequence[str], output: Path) -> None:
    command = [str(clang), *flags, "-", "-o", str(output)]
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise DeviceError(f"{clang} cannot be started ({error.strerror})") from None
    if result.returncode:
        errors = (line.strip() for line in result.stderr.splitlines() if "error" in line)
        raise DeviceError(f"{clang} failed ({next(errors, f'exit status {result.returncode}')})")
