"""Writing arrays as `.npy` and `.npz` files."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from accel.files import replacing


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write one array as `.npy`, or any by name as `.npz`."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".npy":
            _write(file, *arrays.values())
            return
        # `np.savez` takes names as keywords, so it cannot write an array called `file`.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write(member, array)


def _write(file: IO[bytes], array: np.ndarray) -> None:
    """`np.save` writes through C's buffers, and does not notice if the disk fills on the last of them."""
    dense = np.array(array, order="C", copy=None)
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(dense))
    file.write(dense.reshape(-1).view(np.uint8).data)
