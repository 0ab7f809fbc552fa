"""Labelled examples from files, for `accel finetune`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel.errors import InputError, InputWarning
from accel.frontends.network import Input
from accel.host.files.arrays import contents, read_array
from accel.host.files.pictures import PICTURES
from accel.host.files.splits import split_name, take_split_level
from accel.host.files.video.images import visible
from accel.host.learning.data import checked_array
from accel.host.targets.pictures.preparing import Preparation
from accel.host.targets.pictures.samples import PictureArray, picture_files
from accel.host.targets.pictures.settings import PictureSettings

_LARGEST_BYTES = 8 << 30
"""Of prepared pictures, which are held in memory."""


@dataclass(frozen=True)
class Examples:
    """`classes` has the folders' names, in the order of the numbers in `y`.

    `is_unseen` marks the examples that the data set itself keeps for measuring, if it is divided so.
    """

    x: np.ndarray
    y: np.ndarray
    classes: list[str] | None = None
    is_unseen: np.ndarray | None = None

    def part(self, rows: np.ndarray) -> Examples:
        return Examples(self.x[rows], self.y[rows], self.classes)


def read_examples(path: Path, name: str, declared: Input, pictures: PictureSettings | None) -> Examples:
    """The arrays `x` and `y` of a file, or a folder of pictures for each class."""
    if path.is_dir():
        return _from_folders(path, Preparation.of(pictures, name, declared.shape, declared.format))
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() not in (".npz", ".mat"):
        raise InputError(f"{path}: is not a .npz or .mat file with `x` and `y`, or a folder for each class")
    return _from_arrays(path, declared.shape[1:] if declared.shape else None)


def _measured_split(splits: Sequence[str | None]) -> str | None:
    """The part to measure on, if there is one to train on too."""
    return next((name for name in ("test", "val") if {"train", name} <= set(splits)), None)


def _from_arrays(path: Path, shape: tuple[int | None, ...] | None) -> Examples:
    names: dict[str | None, dict[str, str]] = {}
    # Small letters come last, so `x` wins over `X`.
    for name in sorted(contents(path)):
        letter, _, ending = name.lower().partition("_")
        if letter in ("x", "y") and (split_name(ending) or not ending):
            names.setdefault(split_name(ending), {})[letter] = name
    pairs = {split: pair for split, pair in names.items() if len(pair) == 2}
    if not pairs.keys() & {None, "train"}:
        raise InputError(
            f"{path}: needs the inputs in an array `x`, and their classes or targets in `y`; "
            f"it has {', '.join(contents(path)) or 'no arrays'}"
        )
    x, y = _read_pair(path, pairs.get(None) or pairs["train"], shape)
    if None in pairs or not (measured := _measured_split(list(pairs))):
        return Examples(x, y)
    other_x, other_y = _read_pair(path, pairs[measured], shape)
    if (x.shape[1:], y.shape[1:]) != (other_x.shape[1:], other_y.shape[1:]):
        raise InputError(f"{path}: its examples for `train` and for `{measured}` differ in shape")
    is_unseen = np.arange(len(x) + len(other_x)) >= len(x)
    return Examples(np.concatenate([x, other_x]), np.concatenate([y, other_y]), is_unseen=is_unseen)


def _read_pair(
    path: Path, names: dict[str, str], shape: tuple[int | None, ...] | None
) -> tuple[np.ndarray, np.ndarray]:
    if contents(path)[names["y"]].dtype.kind in "OSU":
        raise InputError(
            f"{path}: {names['y']} holds names; number them, as np.unique(y, return_inverse=True)[1] does"
        )
    x, y = (checked_array(f"{path}: {names[key]}", read_array(path, names[key])) for key in "xy")
    if y.shape == (1, len(x)):
        # MATLAB's files have no vectors, and SciPy saves one as a row.
        y = y[0]
    if len(x) != len(y):
        raise InputError(f"{path}: {names['x']} has {len(x):,} examples, but {names['y']} has {len(y):,}")
    if shape and None not in shape and [n for n in shape if n != 1] == [n for n in x.shape[1:] if n != 1]:
        x = x.reshape(len(x), *filter(None, shape))
    return x, y


def _labelled_files(path: Path) -> list[tuple[Path, str, str | None]]:
    """Each picture, with its class and its split."""
    # Folders are listed one by one, so that a class without pictures is refused and not passed over.
    entries = [entry for entry in visible(path) if entry.is_dir() or entry.suffix.lower() in PICTURES]
    if not (files := picture_files(entries)):
        return []
    trails = [list(file.relative_to(path).parts[:-1]) for file in files]
    splits = take_split_level(path, trails, "pictures")
    if loose := [file for file, trail in zip(files, trails) if not trail]:
        message = f"{path}: {len(loose)} picture(s) in no class's folder are left out, such as {loose[0]}"
        warnings.warn(message, InputWarning, stacklevel=1)
    return [(file, trail[0], split) for file, trail, split in zip(files, trails, splits) if trail]


def _from_folders(path: Path, preparation: Preparation) -> Examples:
    found = _labelled_files(path)
    measured = _measured_split([split for *_, split in found])
    if any(split == "train" for *_, split in found):
        found = [(file, label, split) for file, label, split in found if split in ("train", measured)]
    classes = list(dict.fromkeys(label for _, label, split in found if not measured or split == "train"))
    if len(classes) < 2:
        raise InputError(f"{path}: needs a folder of pictures for each of two classes or more")
    numbers = {label: number for number, label in enumerate(classes)}
    if strays := [file for file, label, _ in found if label not in numbers]:
        raise InputError(f"{strays[0]}: its class is not among those to train on: {', '.join(classes)}")
    pictures = PictureArray([file for file, *_ in found], preparation)
    if 4 * np.prod(pictures.shape, dtype=float) > _LARGEST_BYTES:
        raise InputError(f"{path}: needs over {_LARGEST_BYTES >> 30} GiB; use fewer or smaller pictures")
    x = np.empty(pictures.shape, np.float32)
    for place in range(len(x)):
        x[place] = pictures[np.array([place])][0]
    is_unseen = np.array([split == measured for *_, split in found]) if measured else None
    return Examples(x, np.array([numbers[label] for _, label, _ in found]), classes, is_unseen)
