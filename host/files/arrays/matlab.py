"""What SciPy does not check in a MATLAB file before version 7.3."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from accel.errors import InputError

# From MathWorks' "MAT-File Format": types of data, classes of array, and a flag.
_NUMBERS, _COMPRESSED = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13), 15
_NUMBER_CLASSES, _OPAQUE = range(6, 16), 17
_COMPLEX = 0x800


def check_types(path: Path, name: str) -> None:
    """SciPy takes the type of a variable's values on trust, and a damaged one crashes the interpreter."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(f"{order}II", tag)
            end, start = file.tell() + size, file.read(min(size, 4096))
            start = zlib.decompressobj().decompress(start, 4096)[8:] if kind == _COMPRESSED else start
            (flags,) = struct.unpack_from(f"{order}I", start, 8)
            parts = _parts(start[16:], order)
            wanted = flags & 0xFF != _OPAQUE and next(parts) and next(parts)[1] == name.encode("latin-1")
            real = flags & 0xFF in _NUMBER_CLASSES and not flags & _COMPLEX
            if wanted and not (real and next(parts)[0] in _NUMBERS):
                raise InputError(f"{path}: '{name}' is damaged, or does not hold real numbers")
            file.seek(end)


def _parts(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """The type and the bytes of a variable's shape, name and values. A short part lies within its tag."""
    while True:
        kind, size = struct.unpack_from(f"{order}II", data)
        kind, size, start = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, size, 8)
        yield kind, data[start : start + size]
        data = data[-(-(start + size) // 8) * 8 :]
