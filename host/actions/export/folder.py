"""Writing every clip's dense descriptors to a file of its own.

A run can be repeated or interrupted: a file is kept if the folder's journal shows that it was made from the
same model and the same clip, and its rows still have the recorded digest.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError, InputWarning
from accel.files import claiming, nearest_existing, refuse_overwriting
from accel.host.actions.export.journal import Journal, Written
from accel.host.actions.export.records import file_size, record_type, writing
from accel.host.devices import Device
from accel.host.files.arrays import Entry, contents
from accel.host.files.video import Clip
from accel.host.files.video.discovery import files_of
from accel.host.files.video.pixels import Stated
from accel.host.files.video.screening import Progress, check_clips, silent
from accel.host.workloads.isa.model import IsaModel
from accel.version import __version__


@dataclass(frozen=True)
class Export:
    """Every clip's file, how many of them an earlier run wrote, and the messages of the clips left out."""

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
    with claiming(folder):
        sizes, skipped = check_clips(
            clips, lambda x: file_size(x, model), skip_bad=skip_bad, progress=progress
        )
        inputs, journal = files_of(clips), Journal(folder)
        refuse_overwriting(journal.path, inputs)
        model_digest, dtype = model.digest, record_type(model.recipe)
        sources = {clip: _source(clip, model_digest, model.recipe) for clip in sizes}
        names = _file_names(folder, clips, sources, journal, inputs)

        done = {}
        for clip, name in names.items():
            # A kill can leave a file that the journal does not describe.
            recorded = journal.digests.get((name, sources[clip]))
            if recorded and recorded == _digest(folder / name, dtype):
                done[clip] = Written(name, sources[clip], clip.frame_count, recorded)
        # With the longest first, the devices finish together.
        pending = sorted((clip for clip in sizes if clip not in done), key=lambda clip: -sizes[clip])
        needed = sum(sizes[clip] for clip in pending)
        announce(needed)
        _check_room(folder, needed)
        journal.reserve(names)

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
            journal.record(done[clip])
            progress("features", count, len(pending), "")
    skipped += [faults[place] for place in sorted(faults)]
    files = [done[clip] for clip in sizes if clip in done]
    return Export(files, len(sizes) - len(pending), skipped)


def _check_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(nearest_existing(folder)).free
    if needed > free:
        raise InputError(
            f"{folder}: the features need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
        )


def _file_names(
    folder: Path, clips: Sequence[Clip], sources: Mapping[Clip, str], journal: Journal, inputs: Sequence[Path]
) -> dict[Clip, str]:
    """Each clip's own name, with a mark of its path if another clip, of this run or an earlier, has it."""
    uses = Counter(clip.name.casefold() for clip in clips)
    names = {}
    for clip, source in sources.items():
        plain = f"{clip.name}.npy"
        marked = f"{clip.name}-{hashlib.sha256(bytes(clip.path.resolve())).hexdigest()[:8]}.npy"
        if own := [name for name in (plain, marked) if journal.is_for(name, clip, source)]:
            name = own[0]
        elif uses[clip.name.casefold()] > 1:
            name = marked
        elif _holds_descriptors(folder / plain):
            name = marked
            message = f"{folder / plain}: is kept, as it may be another clip's; {clip.path} goes to {marked}"
            warnings.warn(message, InputWarning, stacklevel=1)
        else:
            name = plain
        _check_replaceable(folder / name, inputs, is_own=bool(own))
        names[clip] = name
    return names


def _source(clip: Clip, model_digest: str, recipe: Recipe) -> str:
    """A hash of all that a clip's descriptors depend on. Its files count by their sizes and times."""
    statuses = [(str(path.resolve()), path.stat()) for path in files_of([clip])]
    files = [(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses]
    stated = [] if clip.stated == Stated() else [asdict(clip.stated)]
    parts = [__version__, model_digest, asdict(recipe), files, *stated]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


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


def _holds_descriptors(path: Path) -> bool:
    rows = _rows_in(path)
    return rows is not None and "descriptor" in (rows.dtype.names or ())


def _check_replaceable(path: Path, inputs: Sequence[Path], *, is_own: bool) -> None:
    """A clip's descriptors may be replaced, and so may what is left of its own file if that is damaged."""
    if not path.exists() or _holds_descriptors(path):
        return
    refuse_overwriting(path, inputs)
    if _rows_in(path) or not is_own:
        raise InputError(f"{path}: exists and holds something else; write the features into another folder")
