"""Clips saved from NumPy (time first) and MATLAB (time last)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays import Entry, contents, is_matlab, reading, stream
from accel.host.files.video.pixels import (
    WHITE,
    Header,
    Mode,
    Size,
    check_size,
    convert,
    resize,
    stored_mode,
    value_peak,
)


def is_stray(path: Path) -> bool:
    """Whether a file is whole but holds no clip, as a list of labels does."""
    try:
        return not any(len(entry.shape) in (3, 4) for entry in contents(path).values())
    except (InputError, OSError):
        return False


def _choose(path: Path, entries: Mapping[str, Entry], mode: Mode | None) -> str:
    shapes = {name: entry.shape for name, entry in entries.items()}
    names = [name for name, shape in shapes.items() if len(shape) in (3, 4)]
    names = names or [name for name, shape in shapes.items() if len(shape) == 2]
    if not names:
        raise InputError(f"{path}: holds no array of frames, only shapes {list(shapes.values())}")
    usual = ["frames", "video", "rgb", "depth"]
    for wanted in reversed(usual) if mode == "depth" else usual:
        if found := [name for name in names if name.lower() == wanted]:
            return found[0]
    if len(names) > 1:
        raise InputError(f"{path}: holds the arrays {', '.join(names)}; name the clip's array 'frames'")
    return names[0]


class _Frames:
    """The clip in a file, as a sequence of (y, x) or (y, x, channel) arrays. Values are read on first use."""

    def __init__(self, path: Path, mode: Mode | None, given: np.ndarray | None) -> None:
        entries = contents(path) if given is None else {"": Entry(given.shape, given.dtype)}
        self.path, self.name, self.given = path, _choose(path, entries, mode), given
        shape, self.type = entries[self.name]
        if self.type.kind not in "buif":
            raise InputError(f"{path}: holds {self.type}, not real numbers")
        if 0 in shape:
            raise InputError(f"{path}: is empty: its array has shape {shape}")
        self.matlab = is_matlab(path)
        self.still = len(shape) == 2 or (len(shape) == 3 and shape[2] == 3)
        size = list(shape)
        self.count = 1 if self.still else size.pop(-1 if self.matlab else 0)
        self.channels_first = len(size) == 3 and size[2] > 4
        self.channels = size.pop(0 if self.channels_first else 2) if len(size) == 3 else 1
        if self.channels > 4:
            raise InputError(f"{path}: has shape {shape}, in which no axis is 1 to 4 colour channels")
        self.height, self.width = size
        check_size(path, self.height, self.width)

    @cached_property
    def array(self) -> Any:
        """The array with time first, which is MATLAB's with all its axes reversed."""
        array = stream(self.path, self.name) if self.given is None else self.given
        return np.asarray(array)[None] if self.still else array

    @cached_property
    def peak(self) -> float:
        return WHITE.get(self.type.name) or max(map(value_peak, self))

    def __iter__(self) -> Iterator[np.ndarray]:
        for stored in self.array:
            frame = np.asarray(stored).T if self.matlab else np.asarray(stored)
            frame = frame.astype(self.type.newbyteorder("="), copy=False)
            yield np.moveaxis(frame, 0, 2) if self.channels_first else frame


def header(path: Path, given: np.ndarray | None = None) -> Header:
    with reading(path):
        clip = _Frames(path, None, given)
        mode = stored_mode(clip.channels, clip.peak)
        in_metres = clip.type.kind == "f" and 1.5 < clip.peak <= 20
        if mode == "grey" and (in_metres or "depth" in clip.name.lower()):
            mode = "depth"
        return Header(mode, clip.height, clip.width, clip.count)


def count_frames(path: Path, given: np.ndarray | None = None) -> int:
    with reading(path):
        return len(_Frames(path, None, given).array)


def frames(
    path: Path, mode: Mode, size: Size | None, given: np.ndarray | None = None
) -> Iterator[tuple[float | None, np.ndarray]]:
    with reading(path):
        clip = _Frames(path, mode, given)
        for frame in clip:
            yield None, resize(convert(path, frame, mode, clip.peak), size, mode)
