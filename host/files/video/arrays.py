"""Clips saved from NumPy (time first) and MATLAB (time last)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays.reading import Entry, blaming_file, contents, is_matlab, open_array
from accel.host.files.video.pixels import Page, Stated, check_size, range_of_type
from accel.host.files.video.sequence import Layout

_MOST_CHANNELS = 4
_USUAL_NAMES = ("frames", "video", "rgb", "depth")
"""In a file with several arrays the clip has one of these names. For depth they are tried from the end."""

_CLIP_WORDS = ("frames", "video", "clip", "mov", "seq", "stack", "depth", "grey", "gray")
_PICTURE_WORDS = ("rgb", "colour", "color", "image", "img", "pic", "photo")


def is_stray(path: Path) -> bool:
    """Whether a file is whole but holds no clip, as a list of labels does."""
    try:
        return not any(len(entry.shape) in (3, 4) for entry in contents(path).values())
    except (InputError, OSError):
        return False


def _clip_name(path: Path, entries: Mapping[str, Entry], stated: Stated) -> str:
    """Which of a file's arrays is the clip."""
    shapes = {name: entry.shape for name, entry in entries.items()}
    names = [name for name, shape in shapes.items() if len(shape) in (3, 4)]
    names = names or [name for name, shape in shapes.items() if len(shape) == 2]
    if not names:
        raise InputError(f"{path}: holds no array of frames, only shapes {list(shapes.values())}")
    for wanted in reversed(_USUAL_NAMES) if stated.modality == "depth" else _USUAL_NAMES:
        if found := [name for name in names if name.lower() == wanted]:
            return found[0]
    if len(names) > 1:
        raise InputError(f"{path}: holds the arrays {', '.join(names)}; name the clip's array 'frames'")
    return names[0]


class ArrayPages:
    """The clip in an array file, or in the array that is `given`. Its values are read on first use."""

    def __init__(self, path: Path, stated: Stated, given: np.ndarray | None = None) -> None:
        entries = contents(path) if given is None else {"": Entry(given.shape, given.dtype)}
        self.path, self.name, self.given = path, _clip_name(path, entries, stated), given
        shape, self.dtype = entries[self.name]
        if self.dtype.kind not in "buif":
            raise InputError(f"{path}: holds {self.dtype}, not real numbers")
        if 0 in shape:
            raise InputError(f"{path}: is empty: its array has shape {shape}")
        self.matlab = is_matlab(path)
        self.still = self._is_one_picture(shape, stated)
        extents = list(shape)
        self.frames = 1 if self.still else extents.pop(-1 if self.matlab else 0)
        self.channels_first = len(extents) == 3 and extents[2] > _MOST_CHANNELS
        self.channels = extents.pop(0 if self.channels_first else 2) if len(extents) == 3 else 1
        if self.channels > _MOST_CHANNELS:
            raise InputError(f"{path}: has shape {shape}, in which no axis is 1 to 4 colour channels")
        self.height, self.width = extents
        check_size(path, self.height, self.width)

    def _is_one_picture(self, shape: tuple[int, ...], stated: Stated) -> bool:
        if len(shape) != 3:
            return len(shape) == 2
        if not self.matlab:
            # No clip is four pixels wide, so such an axis is one picture's channels.
            return shape[2] <= _MOST_CHANNELS
        if shape[2] != 3:
            return False
        # MATLAB gives a colour picture and three grey frames the same shape.
        if stated.modality:
            return stated.modality == "colour"
        name = self.name.lower()
        says_clip = any(word in name for word in _CLIP_WORDS) or name.endswith(("images", "imgs"))
        if not says_clip and not any(word in name for word in _PICTURE_WORDS):
            raise InputError(
                f"{self.path}: '{self.name}' of shape {shape} may be three frames or one colour picture; "
                "add --modality grey, depth or colour, or name the array 'frames' or 'rgb'"
            )
        return not says_clip

    @cached_property
    def _array(self) -> Any:
        """The array with time first, which is MATLAB's with all its axes reversed."""
        array = open_array(self.path, self.name) if self.given is None else self.given
        return np.asarray(array)[None] if self.still else array

    def layout(self) -> Layout:
        colour = self.channels >= 3
        return Layout(self.frames, self.height, self.width, colour, range_of_type(self.dtype), self.name)

    def count(self) -> int:
        with blaming_file(self.path):
            return len(self._array)

    def __iter__(self) -> Iterator[Page]:
        with blaming_file(self.path):
            for stored in self._array:
                frame = np.asarray(stored).T if self.matlab else np.asarray(stored)
                # MATLAB may store an array in a smaller type than the one that it declares.
                frame = frame.astype(self.dtype, copy=False)
                yield Page.of(np.moveaxis(frame, 0, 2) if self.channels_first else frame)
