"""Where `accel flow` writes. Nothing appears under its final name until the whole run has succeeded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from accel.files import new_folder, replacing
from accel.host.files.flo import write_flo
from accel.host.files.pictures import PICTURES, write_picture
from accel.host.files.video.writing import VIDEOS, video_writer

Writer = Callable[[int, np.ndarray], None]
"""Takes a frame's number, and its vectors or its picture."""


def holds_many(path: Path) -> bool:
    """Whether a path names a video or a folder, rather than a file for one frame."""
    return is_folder(path) or path.suffix.lower() in VIDEOS


def is_folder(path: Path) -> bool:
    return path.is_dir() or not path.suffix


def is_picture(path: Path) -> bool:
    return not is_folder(path) and path.suffix.lower() in PICTURES + VIDEOS


@contextmanager
def writing(path: Path, size: tuple[int, int], rate: float) -> Iterator[Writer]:
    """A writer of vectors to a `.flo` file or a folder of them, or of pictures to an image or a video."""
    if is_folder(path):
        with new_folder(path) as folder:
            yield lambda number, vectors: write_flo(folder / f"{number:06}.flo", vectors)
        return
    with replacing(path) as scratch:
        if path.suffix.lower() in VIDEOS:
            with video_writer(scratch, size, rate) as append:
                yield lambda _, picture: append(picture)
        else:
            write = write_picture if is_picture(path) else write_flo
            yield lambda _, values: write(scratch, values)
