"""The record that a folder of descriptors keeps of its files, one JSON object a line.

A line is added before a file is written, which reserves its name for one clip, and another afterwards, with
its digest. Lines are only ever appended, so a kill can spoil no more than the last.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accel.files import errors_naming
from accel.host.files.video import Clip

JOURNAL = "features.jsonl"


@dataclass(frozen=True)
class Written:
    """A finished file. `source` identifies what it was made from, and `digest` is the SHA-256 of its rows."""

    file: str
    source: str
    frames: int
    digest: str


class Journal:
    """What earlier runs wrote into a folder, and for which clips. A damaged line is left out."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.digests: dict[tuple[str, str], str] = {}
        """By file and source."""
        self._owners: dict[str, str] = {}
        """The path of each file's clip. The first release did not record it."""
        with suppress(FileNotFoundError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError, RecursionError):
                    entry = json.loads(line)
                    if "clip" in entry:
                        self._owners[entry["file"]] = entry["clip"]
                    else:
                        self.digests[entry["file"], entry["source"]] = entry["digest"]

    def is_for(self, name: str, clip: Clip, source: str) -> bool:
        """Whether a file was last written for this clip, though perhaps by another model."""
        if name in self._owners:
            return self._owners[name] == str(clip.path.resolve())
        return (name, source) in self.digests

    def reserve(self, names: Mapping[Clip, str]) -> None:
        """Record whose these files are."""
        entries = [{"file": name, "clip": str(clip.path.resolve())} for clip, name in names.items()]
        self._append([x for x in entries if self._owners.get(x["file"]) != x["clip"]])

    def record(self, written: Written) -> None:
        self._append([asdict(written)])

    def _append(self, entries: list[dict[str, Any]]) -> None:
        if not entries:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with errors_naming(self.path), self.path.open("a", encoding="utf-8") as journal:
            # Each line break comes first, to end a line that a kill has cut short.
            journal.writelines("\n" + json.dumps(entry) for entry in entries)
