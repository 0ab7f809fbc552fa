"""The `.accel` file: named arrays and a JSON description in a safetensors container. It holds no code."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from accel.errors import InputError
from accel.files import replacing
from accel.version import __version__

FORMAT_VERSION = 1

_LARGEST_REAL = 1e12
"""No learned value comes near it, and products of values under it cannot overflow."""


@dataclass(frozen=True)
class Stored:
    """The content of a `.accel` file.

    Args:
        kind: What the file is, such as `program`.
        description: That kind's own settings, as values that JSON can hold.
        arrays: Its arrays by name.
    """

    kind: str
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """Hash integer arrays, so that results can be compared across backends and machines.

    Args:
        arrays: Arrays by name. Their order and their integer types make no difference.

    Returns:
        The SHA-256 of their names, shapes and values, in hexadecimal.
    """
    result = hashlib.sha256()
    for name in sorted(arrays):
        result.update(f"{name}{arrays[name].shape}".encode())
        result.update(np.ascontiguousarray(arrays[name].astype("<i8", casting="safe")).data)
    return result.hexdigest()


def _checksum(stored: Stored) -> str:
    result = hashlib.sha256(json.dumps([stored.kind, stored.description], sort_keys=True).encode())
    for name, array in sorted(stored.arrays.items()):
        result.update(f"{name}{array.dtype}{array.shape}".encode())
        result.update(array.tobytes())
    return result.hexdigest()


def save(path: str | Path, stored: Stored) -> None:
    """Write a file with a checksum, in one step, so that a failure leaves the old one.

    Args:
        path: The `.accel` file.
        stored: Its content.

    Raises:
        InputError: The path is a folder, or a read-only file.
    """
    description = json.loads(json.dumps(stored.description))
    arrays = {name: np.array(array, order="C", copy=None) for name, array in stored.arrays.items()}
    header = {
        "format": FORMAT_VERSION,
        "writer": __version__,
        "kind": stored.kind,
        "description": description,
        "checksum": _checksum(Stored(stored.kind, description, arrays)),
    }
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(arrays, {"accel": json.dumps(header)}))


def load(path: str | Path, *kinds: str) -> Stored:
    """Read a file, and check that it is whole.

    Args:
        path: The `.accel` file.
        *kinds: Those that are accepted. Default: any.

    Returns:
        Its content.

    Raises:
        InputError: The file is missing, damaged, from a newer release, or of another kind.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["accel"])
            newer = header["format"] > FORMAT_VERSION
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if not newer:
            stored = Stored(header["kind"], header["description"], arrays)
            whole = header["checksum"] == _checksum(stored)
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(f"{path}: not an .accel file, or a damaged one") from None
    if newer:
        raise InputError(f"{path}: has format {header['format']}, from a newer accel; upgrade to open it")
    if not whole:
        raise InputError(f"{path}: is damaged; its checksum does not match")
    if kinds and stored.kind not in kinds:
        raise InputError(f"{path}: holds '{stored.kind}', but '{' or '.join(kinds)}' is needed here")
    return stored


@contextmanager
def restoring(path: str | Path) -> Iterator[None]:
    """Blame a file for what fails as it is turned into objects. It can be whole, and yet not be ours."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: does not hold what accel writes ({error!r:.200})") from None


def checked(array: np.ndarray, shape: tuple[int | None, ...], dtype: DTypeLike) -> np.ndarray:
    """A stored array, if it has this shape, and values of that type and a sane size. None is any length."""
    fits = array.ndim == len(shape) and all(want in (None, have) for want, have in zip(shape, array.shape))
    real = np.issubdtype(dtype, np.floating)
    typed = array.dtype.kind in ("f" if real else "iu") and np.can_cast(array.dtype, dtype)
    if not (fits and typed) or (real and not float(np.abs(array).max(initial=0)) < _LARGEST_REAL):
        raise InputError(f"its array of {array.dtype}, with shape {array.shape}, does not fit its settings")
    return array
