"""Labelled clips: a folder for each class, a CSV, or files named as the public data sets name them."""

from __future__ import annotations

import csv
import io
import random
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from accel.errors import InputError
from accel.host.files.video import Clip, find_clips, open_clip
from accel.host.files.video.discovery import COLOUR_FOLDERS, Inputs, paired

LARGEST_TABLE = 64 << 20
PARTS = 5

_NAMINGS = (
    r"person(?P<subject>[0-9]+)_(?P<label>[a-z]+)_d[0-9]",  # KTH
    r"(?P<label>a[0-9]+)_s(?P<subject>[0-9]+)_[et][0-9]",  # MSR Action3D and its successors
    r"(?P<label>a[0-9]+)p(?P<subject>[0-9]+)t[0-9]",
)
_SUBJECT_WORD = r"(?:subject|person|sub|s|p)[ _-]?"
_SUBJECT = rf"(?<![a-z]){_SUBJECT_WORD}([0-9]{{1,4}})(?![0-9])"
"""Longer numbers are a camera's count, as in P1010042."""
_COLUMNS = ("path", "label", "subject", "depth")


@dataclass(frozen=True)
class Example:
    clip: Clip
    label: str
    subject: str | None


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def subject_name(text: str) -> str:
    """One spelling for `2`, `02`, `2.0` and `S02`. What spreadsheets write for a missing value is empty."""
    name = _tidied(text).casefold()
    if name in ("nan", "n/a") or re.fullmatch(r"#(n/a|.*[!?])", name):
        return ""
    number = re.fullmatch(rf"(?:{_SUBJECT_WORD})?([0-9]{{1,12}}(?:[.,][0-9]+)?(?:e\+[0-9]{{1,2}})?)", name)
    return f"{float(number[1].replace(',', '.')):.12g}" if number else name


def read_dataset(path: str | Path, depth: Inputs | None = None) -> list[Example]:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    examples = _from_folder(path, depth) if path.is_dir() else _from_table(path)
    if depth is not None and not path.is_dir():
        clips = paired([example.clip for example in examples], find_clips(depth))
        examples = [replace(old, clip=clip) for clip, old in zip(clips, examples)]
    return examples


def dealt(examples: Sequence[Example], seed: int) -> list[Example]:
    """Each class's clips shuffled and dealt into parts, which stand in for subjects that are unknown."""
    order = list(range(len(examples)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda index: examples[index].label)
    parts = {index: place % PARTS + 1 for place, index in enumerate(order)}
    return [replace(example, subject=str(parts[index])) for index, example in enumerate(examples)]


def _from_folder(folder: Path, depth: Inputs | None) -> list[Example]:
    clips = find_clips(folder, depth)
    named = [_by_name(clip) for clip in clips]
    classes = [_class_folder(clip) for clip in clips]
    actions = [example.label for example in named if example]
    # Folders that split one action, as folders by subject do, are not classes.
    split = len(set(zip(actions, classes))) > len(set(actions))
    if len(actions) == len(clips) and (split or len(set(classes)) < 2):
        return [example for example in named if example]
    examples = []
    for clip, label, example in zip(clips, classes, named):
        if label is None:
            odd = clip if not example else next(x for x, y in zip(clips, named) if not y)
            raise InputError(
                f"{odd.path}: its class is unknown; put clips in a folder for each class, name them like "
                "a01_s01_e01 or person01_boxing_d1, or list them in a CSV with columns path and label"
            )
        found = re.search(_SUBJECT, clip.name.casefold().partition(label.casefold())[2])
        subject = example.subject if example else found and subject_name(found[1])
        examples.append(Example(clip, label, subject))
    return examples


def _by_name(clip: Clip) -> Example | None:
    for naming in _NAMINGS:
        if found := re.search(naming, clip.name.rpartition("/")[2].casefold()):
            return Example(clip, found["label"], subject_name(found["subject"]))
    return None


def _class_folder(clip: Clip) -> str | None:
    folders = clip.name.split("/")[:-1]
    if clip.depth:
        folders = [name for name in folders if name.lower() not in COLOUR_FOLDERS]
    return folders[0] if folders else None


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, wherever that stands and whatever separates its columns."""
    if path.stat().st_size > LARGEST_TABLE:
        raise InputError(f"{path}: is over {LARGEST_TABLE >> 20} MiB; a data set is a folder or a CSV")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: is not UTF-8 text; a data set is a folder, or a CSV saved as UTF-8"
        ) from None
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        for place, (_, cells) in enumerate(lines):
            header = [cell.casefold() for cell in cells]
            if {"path", "label"} <= set(header):
                return _under(path, header, lines[place + 1 :])
    raise InputError(f"{path}: has no header with the columns path and label")


def _under(
    path: Path, header: list[str], lines: list[tuple[int, list[str]]]
) -> list[tuple[int, dict[str, str]]]:
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path}: has two columns named {repeated[0]}")
    rows = []
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {number}: has more cells than the header; quote those with separators"
            )
        if any(cells) and [cell.casefold() for cell in cells] != header:
            rows.append((number, dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells))))
    return rows


def _from_table(path: Path) -> list[Example]:
    examples: dict[Path, Example] = {}
    spellings: dict[str, str] = {}
    for number, row in _rows(path):
        place, label = f"{path}, line {number}", " ".join(row["label"].split())
        if not (row["path"] and label) or "\0" in row["path"] + row["depth"]:
            raise InputError(f"{place}: needs both a path and a label")
        earlier = spellings.setdefault(_tidied(label).casefold().rstrip("."), label)
        if _tidied(earlier) != _tidied(label):
            raise InputError(f"{place}: '{label}' was written '{earlier}' before; use one")
        depth = _clip(path.parent, row["depth"]) if row["depth"] else None
        clip = _clip(path.parent, row["path"], depth)
        example = Example(clip, earlier, subject_name(row["subject"]) or None)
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
