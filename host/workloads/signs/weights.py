"""The detector's original weight files: headerless little-endian float32."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from accel.algorithms.signs import WEIGHT_SHAPES, Layer
from accel.errors import InputError


def read_weights(folder: Path) -> list[Layer]:
    """Read `weight01.bin` to `weight04.bin` and `bias01.bin` to `bias04.bin`, in any letter case."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder; name the one that holds weight01.bin")
    return [
        Layer(
            _read(folder, f"weight{number:02}.bin", shape), _read(folder, f"bias{number:02}.bin", (biases,))
        )
        for number, (shape, biases) in enumerate(WEIGHT_SHAPES, 1)
    ]


def _read(folder: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    path = folder / name
    if not path.exists():
        path = next((other for other in folder.iterdir() if other.name.lower() == name), path)
    size, expected = path.stat().st_size, 4 * math.prod(shape)
    if size != expected:
        raise InputError(
            f"{path}: has {size:,} bytes, but {expected // 4:,} float32 values take {expected:,}"
        )
    values = np.fromfile(path, "<f4")
    if not (np.abs(values) < 1 << 12).all():
        raise InputError(f"{path}: holds NaN or huge values; it must be little-endian float32")
    return values.astype(np.float64).reshape(shape)
