"""A data set's own division into parts for training, validation and testing."""

from __future__ import annotations

import re
from pathlib import Path

from accel.errors import InputError

_SPLITS = {"train": "train(ing)?", "val": "val(id(at(e|ion))?)?|dev", "test": "test(ing)?|eval(uation)?"}
_ENDING = r"([ _-]?(set|data|split|videos|clips|images))?"


def split_name(text: str) -> str | None:
    """One spelling for `Train`, `training` and `train_set`. None for any other word."""
    word = text.strip().casefold()
    return next((name for name, x in _SPLITS.items() if re.fullmatch(f"({x}){_ENDING}", word)), None)


def take_split_level(folder: Path, trails: list[list[str]], things: str) -> list[str | None]:
    """Each file's split, taken out of its trail of folders. Beside `car` or `bus`, `train` is a class."""
    for level in range(max(map(len, trails))):
        splits = [split_name(trail[level]) if level < len(trail) else None for trail in trails]
        if all(splits):
            for trail in trails:
                del trail[level]
            return splits
        if "train" in splits and len(set(splits) - {None}) > 1:
            outside = Path(folder, *trails[splits.index(None)][: level + 1])
            raise InputError(
                f"{outside}: has {things} beside the folders for training and testing, and in neither; "
                "move them into one, or out of the data set"
            )
    return [None] * len(trails)
