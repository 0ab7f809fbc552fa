"""Middlebury's `.flo` files."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np

from accel.errors import InputError

_HEADER = struct.Struct("<4sii")
_MAGIC = b"PIEH"
_VECTOR_BYTES = 8


def write_flo(path: str | Path, vectors: np.ndarray) -> None:
    """Write a flow field in Middlebury's format.

    Args:
        path: The `.flo` file.
        vectors: [y, x, 2], in pixels (right, down). They are stored as float32.
    """
    height, width, _ = vectors.shape
    Path(path).write_bytes(_HEADER.pack(_MAGIC, width, height) + vectors.astype("<f4").tobytes())


def read_flo(path: str | Path) -> np.ndarray:
    """Read a flow field in Middlebury's format.

    Args:
        path: The `.flo` file.

    Returns:
        float32 vectors [y, x, 2], in pixels (right, down). By convention, values over 1e9 mean unknown.

    Raises:
        InputError: The file is of another format, or truncated.
    """
    with Path(path).open("rb") as file:
        magic, width, height = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        whole = Path(path).stat().st_size == _HEADER.size + _VECTOR_BYTES * width * height
        if magic != _MAGIC or min(width, height) < 1 or not whole:
            raise InputError(f"{path}: is not a .flo file, or is truncated")
        return np.fromfile(file, "<f4").reshape(height, width, 2)
