"""A clip: one run of frames on disk, whatever holds them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays.reading import SUFFIXES as ARRAY_SUFFIXES
from accel.host.files.video.arrays import ArrayPages
from accel.host.files.video.decoders import SUFFIXES as IMAGE_SUFFIXES
from accel.host.files.video.images import ImagePages
from accel.host.files.video.movies import Movie
from accel.host.files.video.pixels import Header, Mode, Range, Size, Stated
from accel.host.files.video.sequence import StoredSequence

_ARRAY_NUMBERS = itertools.count(1)


@dataclass(frozen=True)
class Clip:
    """A video file, an image, an array file or a folder of frames. Nothing is read until it is asked for.

    Attributes:
        path: Where it is.
        name: Its path below the folder that it was found in, without a suffix.
        depth: The depth recording that goes with it.
        array: Its frames, if they are in memory and not in a file.
        stated: What the user has said of its modality and its range.
    """

    path: Path
    name: str
    depth: Clip | None = None
    array: np.ndarray | None = field(default=None, compare=False, repr=False)
    stated: Stated = field(default=Stated(), repr=False)

    @classmethod
    def of(cls, array: np.ndarray) -> Clip:
        """Make a clip of frames that are already in memory.

        Args:
            array: Frames with time first, or one picture.

        Returns:
            A clip with a name of its own, such as `array 1`.
        """
        name = f"array {next(_ARRAY_NUMBERS)}"
        return cls(Path(name), name, array=array)

    def absolute(self) -> Clip:
        """Make the clip usable by a process in another folder.

        Returns:
            The same clip, with absolute paths.
        """
        return replace(self, path=self.path.absolute(), depth=self.depth and self.depth.absolute())

    @cached_property
    def as_depth(self) -> Clip:
        """The same file, taken as depth whatever else it might be."""
        return replace(self, stated=Stated("depth"))

    @cached_property
    def _reader(self) -> Movie | StoredSequence:
        path, suffix = self.path, self.path.suffix.lower()
        if self.array is not None:
            return StoredSequence(path, self.stated, partial(ArrayPages, path, self.stated, self.array))
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path}: is empty (0 bytes); copy or record it again")
        if path.is_dir() or suffix in IMAGE_SUFFIXES:
            return StoredSequence(path, self.stated, partial(ImagePages, path))
        if suffix in ARRAY_SUFFIXES:
            return StoredSequence(path, self.stated, partial(ArrayPages, path, self.stated))
        return Movie(path, self.stated)

    @cached_property
    def header(self) -> Header:
        """Its mode, size, length and rate."""
        return self._reader.header()

    def timed_frames(
        self, mode: Mode = "grey", size: Size | None = None
    ) -> Iterator[tuple[float | None, np.ndarray]]:
        """Decode one frame at a time, with its time.

        Args:
            mode: As for `frames`.
            size: As for `frames`.

        Returns:
            Pairs of a time in seconds and a frame. Only video files have times; the others give None.

        Raises:
            InputError: As for `frames`.
        """
        if mode not in get_args(Mode):
            raise InputError(f"there is no mode '{mode}'; choose {', '.join(get_args(Mode))}")
        return (self.as_depth if mode == "depth" else self)._reader.frames(mode, size)

    def frames(self, mode: Mode = "grey", size: Size | None = None) -> Iterator[np.ndarray]:
        """Decode one frame at a time, so that a clip of any length fits in memory.

        Args:
            mode: `grey` or `rgb` for uint8, `grey16` or `rgb16` for uint16, and `unsigned` for whichever
                of those loses least. `own` also leaves real, signed and 32-bit numbers as they are stored.
                `depth` is uint16 with holes at 0.
            size: The (height, width) to scale to. Default: the clip's own.

        Returns:
            Upright frames, (y, x) or (y, x, 3).

        Raises:
            InputError: The file is missing, truncated or damaged, or does not say what its numbers mean.
        """
        return (frame for _, frame in self.timed_frames(mode, size))

    def read(
        self,
        mode: Mode = "grey",
        size: Size | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> np.ndarray:
        """Decode a run of frames into one array.

        Args:
            mode: As for `frames`.
            size: As for `frames`.
            start: The first frame, counted from 0.
            stop: The frame after the last. Default, or if the clip is shorter: its end.

        Returns:
            The frames, with time first.

        Raises:
            InputError: As for `frames`, or the clip ends before `start`.
        """
        frames = list(itertools.islice(self.frames(mode, size), start, stop))
        if not frames:
            raise InputError(f"{self.path}: is too short to have a frame {start}, counted from 0")
        return np.stack(frames)

    @cached_property
    def frame_count(self) -> int:
        """Found by reading the clip and its depth to their ends, which finds a truncated one too.

        Video is not decoded for it, so it is quick.
        """
        count = self._reader.count_frames()
        if self.depth:
            self.check_depth_length(count, self.depth.as_depth.frame_count)
        return count

    def check_depth_length(self, frames: int, depth_frames: int) -> None:
        """Check that the clip and its depth, if it has any, are equally long.

        Args:
            frames: How many frames the clip gave.
            depth_frames: How many its depth gave.

        Raises:
            InputError: They differ.
        """
        if self.depth and frames != depth_frames:
            raise InputError(
                f"{self.depth.path}: has {depth_frames} depth frames, but {self.path} has {frames} frames; "
                "trim them to the same length"
            )


def read_image(
    path: str | Path,
    mode: Mode = "grey",
    *,
    modality: str | None = None,
    value_range: str | float | Range | None = None,
) -> np.ndarray:
    """Read a picture, or the first frame of any clip.

    Args:
        path: A picture, a video, an array file or a folder of frames.
        mode: `grey`, `rgb`, `grey16`, `rgb16`, `unsigned`, `own` or `depth`, as for a clip's `frames`.
        modality: As for `find_clips`.
        value_range: As for `find_clips`.

    Returns:
        The upright picture, (y, x) or (y, x, 3), without transparency.

    Raises:
        InputError: The file is missing, truncated or damaged, or does not say what its numbers mean.
    """
    return next(Clip(Path(path), Path(path).stem, stated=Stated.of(modality, value_range)).frames(mode))
