"""What takes long to work out, kept in the user's cache for later processes.

An entry is a `.accel` file, so it has a checksum and holds no code. Its key covers the source of the code
that made it. An entry that is missing, damaged or cannot be written costs only time.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import accel
from accel import store
from accel.errors import InputError
from accel.files import cache_folder
from accel.ir.program import Program
from accel.ir.serialise import decode, encode
from accel.version import __version__

MOST_BYTES = 256 << 20
"""Of the entries of one kind. Those that were used longest ago make room."""

PROGRAMS = "programs"

GRAPH_PACKAGES: tuple[str, ...] = ("ir", "graph", "layers", "quantisation")
"""Those that make a graph and turn it into a program."""

_SOURCE_SUFFIXES = (".py", ".cl")


@functools.cache
def source_digest(*packages: str) -> str:
    """The hash of all the source in some of accel's packages, such as `ir`."""
    result = hashlib.sha256()
    for package in packages:
        for folder, inner, names in os.walk(Path(accel.__file__).parent / package):
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            for name in sorted(names):
                if name.endswith(_SOURCE_SUFFIXES):
                    with open(os.path.join(folder, name), "rb", buffering=0) as file:
                        result.update(name.encode() + b"\0" + file.read() + b"\0")
    return result.hexdigest()


def find(kind: str, key: str) -> store.Stored | None:
    """The entry that `keep` was given, if it is there and whole."""
    with suppress(OSError, InputError):
        path = cache_folder(kind) / f"{key}.accel"
        # The key is under the checksum, so that one entry cannot pass for another.
        entry = store.load(path, f"{kind} {key}")
        with suppress(OSError):
            os.utime(path)
        return entry
    return None


def keep(kind: str, key: str, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Store an entry under a key from `key_of`."""
    if sum(array.nbytes for array in arrays.values()) > MOST_BYTES // 4:
        return
    with suppress(OSError, InputError):
        folder = cache_folder(kind)
        store.save(folder / f"{key}.accel", store.Stored(f"{kind} {key}", description, arrays))
        _make_room(folder)


def key_of(*parts: object) -> str:
    """A key for values whose `repr` tells all about them."""
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()


def kept_program(key: str, make: Callable[[], Program]) -> Program:
    """The program that `make` gave under this key, or else the one that it gives now."""
    return kept_with_notes(key, lambda: (make(), None))[0]


def kept_with_notes(key: str, make: Callable[[], tuple[Program, Any]]) -> tuple[Program, Any]:
    """As `kept_program`, for a program together with values that JSON can hold."""
    if entry := find(PROGRAMS, key):
        with suppress(InputError, KeyError):
            return decode(entry.description, entry.arrays), entry.description["notes"]
    program, notes = make()
    with suppress(InputError):
        description, arrays = encode(program)
        keep(PROGRAMS, key, description | {"notes": notes}, arrays)
    return program, notes


def _make_room(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("[!.]*.accel")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
