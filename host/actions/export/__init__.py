"""Writing every clip's dense descriptors to a file of its own."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.files import nearest_existing, refuse_overwriting
from accel.host.actions.export.records import file_size, record_type, writing
from accel.host.devices import Device
from accel.host.files.arrays import Entry, contents
from accel.host.files.video import Clip
from accel.host.files.video.discovery import files_of
from accel.host.files.video.screening import Progress, screen, silent
from accel.host.workloads.isa.model import IsaModel
from accel.version import __version__

JOURNAL = "features.jsonl"


@dataclass(frozen=True)
class Written:
    """A finished file. `source` identifies what it was made from, and `digest` is the SHA-256 of its rows."""

    file: str
    source: str
    frames: int
    digest: str


@dataclass(frozen=True)
class Export:
    files: list[Written]
    reused: int
    skipped: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(written.digest for written in self.files).encode()).hexdigest()


def export_features(
    device: Device,
    model: IsaModel,
    clips: Sequence[Clip],
    folder: Path,
    *,
    skip_bad: bool = False,
    progress: Progress = silent,
    announce: Callable[[int], None] = lambda size: None,
) -> Export:
    """Write `NAME.npy` for each clip, unless an earlier run did. `announce` gets the bytes to be written."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder to write into")
    sizes, skipped = screen(clips, lambda x: file_size(x, model), skip_bad=skip_bad, progress=progress)
    names, inputs = _file_names(clips), files_of(clips)
    digest, dtype = model.digest, record_type(model.recipe)
    refuse_overwriting(folder / JOURNAL, inputs)
    earlier = _journal(folder)
    sources = {clip: _source(clip, digest, model.recipe) for clip in sizes}
    done = {
        clip: Written(names[clip], source, clip.frame_count, content)
        for clip, source in sources.items()
        # A kill, or another run in the same folder, can leave a file that the journal does not describe.
        if (content := earlier.get((names[clip], source))) and content == _digest(folder / names[clip], dtype)
    }
    # With the longest first, the devices finish together.
    pending = sorted((clip for clip in sizes if clip not in done), key=lambda clip: -sizes[clip])
    noted = {name for name, _ in earlier}
    for clip in pending:
        if (folder / names[clip]).exists():
            _check_replaceable(folder / names[clip], inputs, noted=names[clip] in noted)
    needed = sum(sizes[clip] for clip in pending)
    announce(needed)
    free = shutil.disk_usage(nearest_existing(folder)).free
    if needed > free:
        raise InputError(
            f"{folder}: the features need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
        )

    orders = [(clip.absolute(), (folder / names[clip]).absolute()) for clip in pending]
    faults: dict[int, str] = {}
    for count, (place, outcome) in enumerate(device.each(partial(writing, model, skip_bad), orders), 1):
        clip = pending[place]
        if isinstance(outcome, InputError):
            faults[place] = str(outcome)
            continue
        if not (folder / names[clip]).exists():
            raise InputError(
                f"{folder}: is not shared with the workers; name a folder that all of them mount"
            )
        done[clip] = Written(names[clip], sources[clip], clip.frame_count, outcome)
        with (folder / JOURNAL).open("a", encoding="utf-8") as journal:
            # The line break comes first, to end a line that a kill has cut short.
            journal.write("\n" + json.dumps(asdict(done[clip])))
        progress("features", count, len(pending), "")
    skipped += [faults[place] for place in sorted(faults)]
    files = [written for clip in sizes if (written := done.get(clip))]
    return Export(files, len(sizes) - len(pending), skipped)


def _file_names(clips: Sequence[Clip]) -> dict[Clip, str]:
    """Each clip's own name, with a mark of its path where several share one."""
    uses = Counter(clip.name.casefold() for clip in clips)
    names = {}
    for clip in clips:
        mark = "-" + hashlib.sha256(bytes(clip.path.resolve())).hexdigest()[:8]
        names[clip] = f"{clip.name}{mark * (uses[clip.name.casefold()] > 1)}.npy"
    return names


def _source(clip: Clip, digest: str, recipe: Recipe) -> str:
    statuses = [(str(path.resolve()), path.stat()) for path in files_of([clip])]
    files = [(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses]
    return hashlib.sha256(json.dumps([__version__, digest, asdict(recipe), files]).encode()).hexdigest()


def _journal(folder: Path) -> dict[tuple[str, str], str]:
    """The digest of each file and source. A damaged line is left out."""
    digests = {}
    with suppress(FileNotFoundError):
        for line in (folder / JOURNAL).read_bytes().splitlines():
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                entry = json.loads(line)
                digests[entry["file"], entry["source"]] = entry["digest"]
    return digests


def _rows_in(path: Path) -> Entry | None:
    with suppress(InputError, OSError):
        return contents(path)[""]
    return None


def _digest(path: Path, dtype: np.dtype) -> str | None:
    """The SHA-256 of a file's rows, if it has rows of that type."""
    rows = _rows_in(path)
    if rows is None or rows.dtype != dtype or len(rows.shape) != 1:
        return None
    with path.open("rb") as file:
        file.seek(-rows.shape[0] * dtype.itemsize, os.SEEK_END)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_replaceable(path: Path, inputs: Sequence[Path], *, noted: bool) -> None:
    """Features may be replaced, and so may what is left of a damaged file that the journal has `noted`."""
    rows = _rows_in(path)
    if rows and "descriptor" in (rows.dtype.names or ()):
        return
    refuse_overwriting(path, inputs)
    if rows or not noted:
        raise InputError(f"{path}: exists and holds something else; write the features into another folder")
