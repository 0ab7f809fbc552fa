"""Reading `.npy`, `.npz` and MATLAB files. Nothing is unpickled, and no other file is followed."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays.matlab import check_types

SUFFIXES = frozenset({".mat", ".npy", ".npz"})

LARGEST_ARRAY = 1 << 30
"""Values in an array that is unpacked whole."""

_CHUNK_CACHE_BYTES = 256 << 20
"""MATLAB compresses blocks that span many frames, and each frame would unpack them again."""


class Entry(NamedTuple):
    """An array as its file lists it."""

    shape: tuple[int, ...]
    dtype: np.dtype


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    """Blame the file for the errors of its format's library, which are of many types."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or getattr(error, "filename", None):
            raise
        raise InputError(
            f"{path}: is not a {path.suffix} file of numbers, or is truncated ({error}); save it again"
        ) from None


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _format(path: Path) -> str:
    """The suffix, but `.h5` for MATLAB's version 7.3, which is HDF5."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: is not a .npy, .npz or .mat file")
    if not is_matlab(path):
        return path.suffix.lower()
    from scipy.io.matlab import matfile_version

    return ".h5" if matfile_version(path)[0] == 2 else ".mat"


def contents(path: Path) -> dict[str, Entry]:
    """The arrays in a file by name, which is empty in `.npy`. They are remembered, as MATLAB's take long."""
    status = path.stat()
    with blaming_file(path):
        return _contents(path, (status.st_ino, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=1 << 14)
def _contents(path: Path, version: tuple[int, ...]) -> dict[str, Entry]:
    """`version` is only part of the key under which the answer is remembered."""
    format = _format(path)
    if format == ".npy":
        array = np.lib.format.open_memmap(path, "r")
        return {"": Entry(array.shape, array.dtype)}
    if format == ".mat":
        from scipy.io import whosmat

        types = {name: name for name in np.sctypeDict} | {"logical": "bool"}
        return {name: Entry(shape, np.dtype(types[x])) for name, shape, x in whosmat(path) if x in types}
    if format == ".h5":
        import h5py

        with h5py.File(path, "r") as file:
            # Links and external storage would read other files.
            own = {x: file[x] for x in file if isinstance(file.get(x, getlink=True), h5py.HardLink)}
            return {
                name: Entry(x.shape[::-1], np.dtype(bool) if _class_of(x) == b"logical" else x.dtype)
                for name, x in own.items()
                if isinstance(x, h5py.Dataset) and not (x.external or x.is_virtual or _class_of(x) == b"char")
            }
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy"): _entry(archive.open(name)) for name in archive.namelist()}


def _class_of(dataset: Any) -> object:
    return dataset.attrs.get("MATLAB_class")


def _entry(member: IO[bytes]) -> Entry:
    """An array in a `.npz`, from its header alone."""
    with member:
        short = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return Entry(shape, dtype)


def open_array(path: Path, name: str) -> Any:
    """An array to be read along its first axis, inside `blaming_file`. MATLAB's has all its axes reversed."""
    with blaming_file(path):
        format, entry = _format(path), contents(path)[name]
        if entry.dtype.kind not in "buif":
            raise InputError(f"{path}: holds {entry.dtype}, not real numbers")
        if format == ".npy":
            return np.lib.format.open_memmap(path, "r")
        if format == ".h5":
            import h5py

            return h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=100_003)[name]
        _check_size(path, entry)
        if format == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return archive[name]
        from scipy.io import loadmat

        check_types(path, name)
        return loadmat(path, variable_names=[name])[name].T


def _check_size(path: Path, entry: Entry) -> None:
    if math.prod(entry.shape) > LARGEST_ARRAY:
        raise InputError(f"{path}: has over {LARGEST_ARRAY:,} values; split it, or save it as .npy")


def read_array(path: Path, name: str) -> np.ndarray:
    """An array of real numbers, with the axes that its writer saw. That of a `.npy` stays on disk."""
    if not is_matlab(path):
        return open_array(path, name)
    _check_size(path, contents(path)[name])
    with blaming_file(path):
        return np.asarray(open_array(path, name)).T
