"""What SciPy does not check in a MATLAB file before version 7.3.

After its header, such a file is a list of variables, each perhaps compressed. A variable is a list of parts:
flags, shape, name and values. Each part has a tag with its type and its length, and is padded to 8 bytes.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from accel.errors import InputError

# From MathWorks' "MAT-File Format": types of data, classes of array, and a flag.
_NUMBERS, _COMPRESSED = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13), 15
_NUMBER_CLASSES, _OPAQUE = range(6, 16), 17
_COMPLEX = 0x800
_HEADER_BYTES, _TAG_BYTES, _FLAGS_BYTES = 128, 8, 16

_BYTES_LOOKED_AT = 4096
"""Of each variable, which is ample for all that comes before its values."""


def check_types(path: Path, name: str) -> None:
    """SciPy takes the type of a variable's values on trust, and a damaged one crashes the interpreter."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and (tag := file.read(_TAG_BYTES)):
            kind, size = struct.unpack(f"{order}II", tag)
            end, start = file.tell() + size, file.read(min(size, _BYTES_LOOKED_AT))
            if kind == _COMPRESSED:
                start = zlib.decompressobj().decompress(start, _BYTES_LOOKED_AT)[_TAG_BYTES:]
            if _is_unfit(start, order, name):
                raise InputError(f"{path}: '{name}' is damaged, or does not hold real numbers")
            file.seek(end)


def _is_unfit(variable: bytes, order: str, name: str) -> bool:
    """Whether a variable has that name, and holds anything but real numbers of a known type."""
    (flags,) = struct.unpack_from(f"{order}I", variable, _TAG_BYTES)
    array_class = flags & 0xFF
    if array_class == _OPAQUE:
        return False
    parts = _parts(variable[_FLAGS_BYTES:], order)
    _shape, (_, own_name) = next(parts), next(parts)
    if own_name != name.encode("latin-1"):
        return False
    is_real = array_class in _NUMBER_CLASSES and not flags & _COMPLEX
    return not (is_real and next(parts)[0] in _NUMBERS)


def _parts(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """The type and the bytes of a variable's shape, name and values. A short part lies within its tag."""
    while True:
        kind, size = struct.unpack_from(f"{order}II", data)
        start = _TAG_BYTES
        if kind >> 16:
            kind, size, start = kind & 0xFFFF, kind >> 16, _TAG_BYTES // 2
        yield kind, data[start : start + size]
        data = data[math.ceil((start + size) / _TAG_BYTES) * _TAG_BYTES :]
