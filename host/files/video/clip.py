"""A clip: one run of frames on disk, whatever holds them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files import arrays as array_files
from accel.host.files.video import arrays, images, movies
from accel.host.files.video.pixels import Header, Mode, Size

_ARRAY_NUMBERS = itertools.count(1)


@dataclass(frozen=True)
class Clip:
    """A video file, an image, an array file or a folder of frames. Nothing is read until it is asked for.

    `name` is its path below the folder that it was found in, without a suffix. `depth` is the depth
    recording that goes with it.
    """

    path: Path
    name: str
    depth: Clip | None = None
    array: np.ndarray | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, array: np.ndarray) -> Clip:
        """Frames that are already in memory, time first."""
        name = f"array {next(_ARRAY_NUMBERS)}"
        return cls(Path(name), name, array=array)

    def absolute(self) -> Clip:
        """The same clip for a process in another folder."""
        return replace(self, path=self.path.absolute(), depth=self.depth and self.depth.absolute())

    def _ask(self, question: str, *arguments: object) -> Any:
        """Call the function of that name in the module that reads this kind of clip."""
        if self.array is not None:
            return getattr(arrays, question)(self.path, *arguments, self.array)
        return getattr(self._reader, question)(self.path, *arguments)

    @property
    def _reader(self) -> ModuleType:
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder")
        if self.path.is_dir():
            return images
        if not self.path.stat().st_size:
            raise InputError(f"{self.path}: is empty (0 bytes); copy or record it again")
        suffix = self.path.suffix.lower()
        return arrays if suffix in array_files.SUFFIXES else images if suffix in images.SUFFIXES else movies

    @cached_property
    def header(self) -> Header:
        return self._ask("header")

    def timed_frames(
        self, mode: Mode = "grey", size: Size | None = None
    ) -> Iterator[tuple[float | None, np.ndarray]]:
        """Each frame with its time in seconds, which only video files have."""
        return self._ask("frames", mode, size)

    def frames(self, mode: Mode = "grey", size: Size | None = None) -> Iterator[np.ndarray]:
        """Decode one frame at a time, at its own size or at (height, width)."""
        return (frame for _, frame in self.timed_frames(mode, size))

    def read(
        self,
        mode: Mode = "grey",
        size: Size | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> np.ndarray:
        """Frames `start` to `stop`, or as many of them as there are, as one array with time first."""
        frames = list(itertools.islice(self.frames(mode, size), start, stop))
        if not frames:
            raise InputError(f"{self.path}: is too short to have a frame {start}, counted from 0")
        return np.stack(frames)

    @cached_property
    def frame_count(self) -> int:
        """Found by reading the clip and its depth to their ends, which finds a truncated one too.

        Video is not decoded for it, so it is quick.
        """
        count = self._ask("count_frames")
        if self.depth:
            self.check_depth_length(count, self.depth.frame_count)
        return count

    def check_depth_length(self, frames: int, depth_frames: int) -> None:
        if self.depth and frames != depth_frames:
            raise InputError(
                f"{self.depth.path}: has {depth_frames} depth frames, but {self.path} has {frames} frames; "
                "trim them to the same length"
            )


def read_image(path: str | Path, mode: Mode = "grey") -> np.ndarray:
    """An image, or the first frame of any clip."""
    return next(Clip(Path(path), Path(path).stem).frames(mode))
