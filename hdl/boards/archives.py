"""Sets of files that take minutes to make, kept in the cache."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress

from accel.files import cache_folder, replacing
from accel.hdl.digests import digest

_NAMES = ".names"
"""An entry that lists the others, as nothing else checks an archive's own list."""


def cached_files(kind: str, key: object, make: Callable[[], dict[str, bytes]]) -> dict[str, bytes]:
    """What `make` returns, or returned for an equal `key` of plain data."""
    archive = cache_folder(kind) / f"{digest(key)[:24]}.zip"
    # A damaged archive fails in many ways, and is then made again like a missing one.
    with suppress(Exception), zipfile.ZipFile(archive) as cached:
        return {name: cached.read(name) for name in json.loads(cached.read(_NAMES))}
    files = make()
    with replacing(archive) as partial, zipfile.ZipFile(partial, "w") as cached:
        for name, content in {_NAMES: json.dumps(list(files)).encode(), **files}.items():
            cached.writestr(name, content)
    return files
