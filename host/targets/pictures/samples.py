"""Picture files as samples, each read only when it is needed."""

from __future__ import annotations

import mimetypes
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError, InputWarning
from accel.host.files.arrays.reading import SUFFIXES as ARRAYS
from accel.host.files.pictures import PICTURES, read_picture
from accel.host.files.video.images import visible
from accel.host.targets.pictures.preparing import Preparation


class PictureArray:
    """Stands in for an array with one prepared picture for each file, however many there are."""

    def __init__(self, files: Sequence[Path], preparation: Preparation) -> None:
        self.files, self.preparation = tuple(files), preparation
        self.shape = (len(files), *preparation.layout.shape)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        ends = self.preparation.value_range
        stated = ends and f"{ends[0]}:{ends[1]}"
        return np.stack([self.preparation.apply(read_picture(self.files[i], stated)) for i in places])


def picture_files(given: object) -> list[Path] | None:
    """The files that a picture, a folder or a list of those names. None for anything else, such as arrays."""
    names: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        return None
    paths = [Path(name) for name in names]
    if names is not given and not (paths[0].is_dir() or _is_picture(paths[0])):
        if not paths[0].suffix and not paths[0].exists():
            raise InputError(f"{given}: no such file or folder")
        return None
    return [file for path in paths for file in _named_by(path)]


def _is_picture(path: Path) -> bool:
    """By its name, and whether or not its kind can be read."""
    if path.suffix.lower() in ARRAYS:
        return False
    return path.suffix.lower() in PICTURES or (mimetypes.guess_type(path.name)[0] or "").startswith("image/")


def _named_by(path: Path) -> list[Path]:
    found = list(_below(path, set())) if path.is_dir() else [path]
    files = [file for file in found if file.suffix.lower() in PICTURES]
    if not files:
        fault = "holds no pictures" if path.is_dir() else "is not a picture"
        raise InputError(f"{path}: {fault} of a kind that can be read: {', '.join(PICTURES)}")
    if others := [file for file in found if file.suffix.lower() not in PICTURES]:
        warnings.warn(
            f"{path}: {len(others)} picture(s) of unreadable kinds are left out, such as {others[0]}",
            InputWarning,
            stacklevel=1,
        )
    return files


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The pictures in and below a folder, in natural order. `seen` stops circles of links."""
    seen.add(folder.resolve())
    for path in visible(folder):
        if path.is_dir():
            yield from () if path.resolve() in seen else _below(path, seen)
        elif _is_picture(path):
            yield path
