"""Labelled clips: a folder for each class, a CSV, or files named as the public data sets name them.

In a tree of folders, each level has one meaning. A level of `train`, `val` and `test` is the split, one of
`person1`, `person2` and so on is the subjects, and the first level that is neither is the classes.
"""

from __future__ import annotations

import random
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from accel.errors import InputError
from accel.host.actions.tables import read_rows
from accel.host.files.splits import split_name, take_split_level
from accel.host.files.video import Clip, find_clips, open_clip
from accel.host.files.video.discovery import COLOUR_FOLDERS, Inputs, paired
from accel.host.files.video.pixels import Stated

PARTS = 5
"""Of a cross-validation over clips that name no subject."""

_NAMINGS = (
    r"person(?P<subject>[0-9]+)_(?P<label>[a-z]+)_d[0-9]",  # KTH
    r"(?P<label>a[0-9]+)_s(?P<subject>[0-9]+)_[et][0-9]",  # MSR Action3D and its successors
    r"(?P<label>a[0-9]+)p(?P<subject>[0-9]+)t[0-9]",  # Georgia Tech's PS7
)
_SUBJECT_WORD = r"(?:subject|person|sub|s|p)[ _-]?"
_SUBJECT = rf"(?<![a-z]){_SUBJECT_WORD}([0-9]{{1,4}})(?![0-9])"
"""Longer numbers are a camera's count, as in P1010042."""

_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
"""Such as #N/A, #REF! and #DIV/0!."""


@dataclass(frozen=True)
class Example:
    """A labelled clip. `split` is `train`, `val` or `test`, if the data set is divided so."""

    clip: Clip
    label: str
    subject: str | None
    split: str | None = None


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def subject_name(text: str) -> str:
    """One spelling for `2`, `02`, `2.0` and `S02`. What spreadsheets write for a missing value is empty."""
    name = _tidied(text).casefold()
    if name in ("nan", "n/a") or _SPREADSHEET_ERROR.fullmatch(name):
        return ""
    number = re.fullmatch(rf"(?:{_SUBJECT_WORD})?([0-9]{{1,12}}(?:[.,][0-9]+)?(?:e\+[0-9]{{1,2}})?)", name)
    return f"{float(number[1].replace(',', '.')):.12g}" if number else name


def read_dataset(
    path: str | Path,
    depth: Inputs | None = None,
    *,
    modality: str | None = None,
    value_range: str | None = None,
) -> list[Example]:
    """The examples in a folder or a CSV file. The other arguments are those of `find_clips`."""
    path, stated = Path(path), Stated.of(modality, value_range)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    examples = _from_folder(path, depth) if path.is_dir() else _from_table(path)
    clips = [replace(example.clip, stated=stated) for example in examples]
    if depth is not None and not path.is_dir():
        clips = paired(clips, find_clips(depth))
    # One part alone, or parts without one to learn from, divide nothing.
    splits = {example.split for example in examples}
    divided = "train" in splits and len(splits) > 1
    return [replace(x, clip=clip, split=x.split if divided else None) for x, clip in zip(examples, clips)]


def with_random_parts(examples: Sequence[Example], seed: int) -> list[Example]:
    """Each class's clips shuffled and dealt into parts, which stand in for subjects that are unknown."""
    order = list(range(len(examples)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda index: examples[index].label)
    parts = {index: place % PARTS + 1 for place, index in enumerate(order)}
    return [replace(example, subject=str(parts[index])) for index, example in enumerate(examples)]


def _from_folder(folder: Path, depth: Inputs | None) -> list[Example]:
    clips = find_clips(folder, depth)
    trails = [_folders_above(clip) for clip in clips]
    splits = take_split_level(folder, trails, "clips")
    subjects = _take_subject_level(trails)
    classes = [trail[0] if trail else None for trail in trails]

    named = [_by_name(clip) for clip in clips]
    actions = [example.label for example in named if example]
    # Folders that divide one action, as folders by scene or by day do, are not classes.
    divide_actions = len(set(zip(actions, classes))) > len(set(actions))
    if len(actions) == len(clips) and (divide_actions or len(set(classes)) < 2):
        return [replace(example, split=split) for example, split in zip(named, splits) if example]

    examples = []
    spellings: dict[str, str] = {}
    for clip, trail, example, subject, split in zip(clips, trails, named, subjects, splits):
        if not trail:
            odd = clip if not example else next(x for x, y in zip(clips, named) if not y)
            raise InputError(
                f"{odd.path}: its class is unknown; put clips in a folder for each class, name them like "
                "a01_s01_e01 or person01_boxing_d1, or list them in a CSV with columns path and label"
            )
        label, *below = trail
        if split or subject:
            # `train/Boxing` and `test/boxing` are one class.
            label = spellings.setdefault(_tidied(label).casefold(), label)
        found = re.search(_SUBJECT, "/".join([*below, clip.name.rpartition("/")[2]]).casefold())
        in_name = example.subject if example else found and subject_name(found[1])
        examples.append(Example(clip, label, subject or in_name, split))
    return examples


def _folders_above(clip: Clip) -> list[str]:
    """The folders from the data set's down to a clip, but for one that only tells colour from depth."""
    folders = clip.name.split("/")[:-1]
    return [name for name in folders if not (clip.depth and name.lower() in COLOUR_FOLDERS)]


def _take_subject_level(trails: list[list[str]]) -> list[str | None]:
    """Each clip's subject, if the classes' folders lie inside a folder for each subject."""

    def names_subjects(level: int) -> bool:
        return all(re.fullmatch(_SUBJECT, trail[level].casefold()) for trail in trails)

    if min(map(len, trails)) > 1 and names_subjects(0) and not names_subjects(1):
        return [subject_name(trail.pop(0)) for trail in trails]
    return [None] * len(trails)


def _by_name(clip: Clip) -> Example | None:
    for naming in _NAMINGS:
        if found := re.search(naming, clip.name.rpartition("/")[2].casefold()):
            return Example(clip, found["label"], subject_name(found["subject"]))
    return None


def _from_table(path: Path) -> list[Example]:
    examples: dict[Path, Example] = {}
    spellings: dict[str, str] = {}
    rows = read_rows(path)
    has_splits = any(split_name(row["split"]) for _, row in rows)
    for number, row in rows:
        place, label = f"{path}, line {number}", " ".join(row["label"].split())
        if not (row["path"] and label) or "\0" in row["path"] + row["depth"]:
            raise InputError(f"{place}: needs both a path and a label")
        if _SPREADSHEET_ERROR.fullmatch(label):
            raise InputError(f"{place}: its label is a spreadsheet's error, {label}")
        earlier = spellings.setdefault(_tidied(label).casefold().rstrip("."), label)
        if _tidied(earlier) != _tidied(label):
            raise InputError(f"{place}: '{label}' was written '{earlier}' before; use one")
        split = split_name(row["split"])
        if has_splits and not split:
            raise InputError(f"{place}: its split must be train, val or test, not '{row['split']}'")
        depth = _clip(path.parent, row["depth"]) if row["depth"] else None
        clip = _clip(path.parent, row["path"], depth)
        example = Example(clip, earlier, subject_name(row["subject"]) or None, split)
        if examples.setdefault(clip.path.resolve(), example) != example:
            raise InputError(f"{place}: {row['path']} is listed twice, with different values")
    if not examples:
        raise InputError(f"{path}: lists no clips under its header")
    return list(examples.values())


def _clip(folder: Path, cell: str, depth: Clip | None = None) -> Clip:
    """A missing file is still a clip, so that it is named with the other bad ones, and can be skipped."""
    path = folder / cell.replace("\\", "/")
    found = open_clip(path) if path.is_dir() else Clip(path, path.stem)
    return Clip(found.path, found.name, depth or found.depth)
