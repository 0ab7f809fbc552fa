"""Writing one result in several formats, each chosen by a path's suffix."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from accel.errors import InputError
from accel.files import refuse_overwriting, replacing


def check_outputs(paths: Sequence[Path], suffixes: Sequence[str], inputs: Iterable[str | Path]) -> None:
    """Refuse a path before any work is done for it."""
    sources = list(inputs)
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file to write")
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")
        refuse_overwriting(path, sources)


def write_outputs(
    paths: Sequence[Path],
    formats: Mapping[str, Callable[[], str]],
    writers: Mapping[str, Callable[[Path], None]] | None = None,
) -> None:
    """`formats` give text, and `writers` write a file. No file is replaced until all are written."""
    with ExitStack() as stack:
        for path in paths:
            suffix, scratch = path.suffix.lower(), stack.enter_context(replacing(path))
            if writers and suffix in writers:
                writers[suffix](scratch)
            else:
                scratch.write_text(formats[suffix](), encoding="utf-8")
