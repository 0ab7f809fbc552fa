"""Labelled examples from files, for `accel finetune`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.frontends.network import Input
from accel.host.files.arrays import contents, read_array
from accel.host.files.video.images import visible
from accel.host.learning.data import checked_array
from accel.host.targets.pictures.preparing import Preparation
from accel.host.targets.pictures.samples import PictureArray, picture_files
from accel.host.targets.pictures.settings import PictureSettings

_LARGEST_BYTES = 8 << 30
"""Of prepared pictures, which are held in memory."""


@dataclass(frozen=True)
class Examples:
    """`classes` has the folders' names, in the order of the numbers in `y`."""

    x: np.ndarray
    y: np.ndarray
    classes: list[str] | None = None

    def part(self, rows: np.ndarray) -> Examples:
        return Examples(self.x[rows], self.y[rows], self.classes)


def read_examples(path: Path, name: str, declared: Input, pictures: PictureSettings | None) -> Examples:
    """The arrays `x` and `y` of a file, or a folder of pictures for each class."""
    if path.is_dir():
        return _from_folders(path, Preparation.of(pictures, name, declared.shape, declared.format))
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if not contents(path).keys() >= {"x", "y"}:
        raise InputError(f"{path}: needs the inputs in an array `x`, and their classes or targets in `y`")
    x, y = (checked_array(f"{path}: {key}", read_array(path, key)) for key in ("x", "y"))
    if len(x) != len(y):
        raise InputError(f"{path}: x has {len(x):,} examples, but y has {len(y):,}")
    shape = declared.shape[1:] if declared.shape else None
    if shape and None not in shape and [n for n in shape if n != 1] == [n for n in x.shape[1:] if n != 1]:
        x = x.reshape(len(x), *shape)
    return Examples(x, y)


def _from_folders(path: Path, preparation: Preparation) -> Examples:
    folders = [folder for folder in visible(path) if folder.is_dir()]
    if len(folders) < 2:
        raise InputError(f"{path}: needs a folder of pictures for each of two classes or more")
    groups = [picture_files(folder) or [] for folder in folders]
    pictures = PictureArray([file for group in groups for file in group], preparation)
    if 4 * np.prod(pictures.shape, dtype=float) > _LARGEST_BYTES:
        raise InputError(f"{path}: needs over {_LARGEST_BYTES >> 30} GiB; use fewer or smaller pictures")
    x = np.empty(pictures.shape, np.float32)
    for place in range(len(x)):
        x[place] = pictures[np.array([place])][0]
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Examples(x, labels, [folder.name for folder in folders])
