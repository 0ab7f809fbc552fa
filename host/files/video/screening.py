"""Going over many clips at once, so that a bad one is named before any long work."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from accel.errors import InputError
from accel.host.files.video.clip import Clip

Result = TypeVar("Result")

Progress = Callable[[str, int, int, str], None]
"""Takes the stage's name, how much of it is done, its total and a remark."""


def silent(stage: str, done: int, total: int, remark: str) -> None:
    """The progress that shows nothing."""


def check_clips(
    clips: Sequence[Clip], work: Callable[[Clip], Result], *, skip_bad: bool, progress: Progress = silent
) -> tuple[dict[Clip, Result], list[str]]:
    """The result of `work` for each good clip, and the messages of those that were left out."""

    def attempt(clip: Clip) -> Result | InputError:
        try:
            return work(clip)
        except InputError as error:
            return InputError(str(error))
        except OSError as error:
            return InputError(f"{clip.path}: {error.strerror}")

    results, skipped = {}, []
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))
    try:
        for done, (clip, result) in enumerate(zip(clips, pool.map(attempt, clips)), 1):
            if not isinstance(result, InputError):
                results[clip] = result
            elif skip_bad:
                skipped.append(str(result))
            else:
                raise InputError(f"{result}, or add --skip-bad") if len(clips) > 1 else result
            progress("checking clips", done, len(clips), "")
    finally:
        pool.shutdown(cancel_futures=True)
    if not results:
        raise InputError(f"no clip can be used; the first: {skipped[0]}")
    return results, skipped
