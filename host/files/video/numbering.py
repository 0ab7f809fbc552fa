"""The order of a folder's frames, from the numbers in their names.

Names that differ only in their numbers form a series. One of its numbers must count the frames. Where
another goes back and forth meanwhile, or none tells all the frames apart, the folder holds several cameras
or takes, and is refused.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

from accel.errors import InputError

_DATE = r"\d{4}[-_.]?\d\d[-_.]?\d\d[-_ t]"
_CLOCK = r"\d\d(?:[-_.:]\d\d[-_.:]|h\d\dm)\d\d(?!\d)"
_FIELD = re.compile(
    # A date and a time of day; a long time stamp with its finer parts; a number, perhaps with a point.
    rf"(?:{_DATE})?{_CLOCK}(?:s?[-_.]\d{{3,}})?|\d{{6,}}(?:[-_]\d{{3,}})+|\d+(?:\.\d+)?",
    re.ASCII,
)

Column = Sequence[tuple[int | Fraction, ...]]
"""One field of each name in a series, as a value that sorts."""


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted as people count: `take2` before `take10`."""

    def key(path: Path) -> tuple[list[str | float], str]:
        parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.name.casefold())
        return [float(part) if place % 2 else part for place, part in enumerate(parts)], path.name

    return sorted(paths, key=key)


def series_name(path: Path) -> str:
    """A file's name with `#` for each number, which all the frames of a series share."""
    return _FIELD.sub("#", path.stem.casefold())


def in_time_order(series: Sequence[Path]) -> list[Path]:
    """The frames of one series, from the first to the last."""
    fields = zip(*(_FIELD.findall(path.stem.casefold()) for path in series))
    columns = [column for texts in fields for column in _columns(series, texts)]
    count = len(series)
    counter = next((column for column in columns if len(set(column)) == count), None)
    if counter is not None:
        order = sorted(range(count), key=counter.__getitem__)
        if not any(_alternates([column[place] for place in order]) for column in columns):
            return [series[place] for place in order]
    raise InputError(
        f"{series[0].parent}: no one number counts its frames ({series[0].name}, {series[1].name}, ..., "
        f"{series[-1].name}), so it mixes cameras or takes; give each series its own folder"
    )


def _alternates(column: Column) -> bool:
    """Whether a few values keep coming back, as the numbers of cameras that record side by side do."""
    runs = sum(1 for _ in itertools.groupby(column))
    return len(set(column)) < runs and 2 * len(set(column)) <= len(column)


def _columns(series: Sequence[Path], texts: Sequence[str]) -> list[Column]:
    """A field's values. `1.12` is one number if it is a time, and two if it is frame 12 of camera 1."""
    if not all(re.fullmatch(r"\d+(\.\d+)?", text) for text in texts):
        return [[tuple(map(int, re.findall(r"\d+", text))) for text in texts]]
    if not any("." in text for text in texts):
        return [[(int(text),) for text in texts]]
    times = [(Fraction(text),) for text in texts]
    wholes, _, parts = zip(*(text.partition(".") for text in texts))
    if not all(parts):
        return [times]
    counters = [[(int(digits),) for digits in half] for half in (wholes, parts)]
    # Only a counter goes from 9 to 10: a time is written 1.1 beside 1.12, never 1.10.
    unpadded = len(set(map(len, parts))) > 1 and not any(re.match(r"0\d", part) for part in parts)
    if unpadded and any(re.fullmatch(r"[1-9]\d*0", part) for part in parts):
        return list(counters)
    if len(set(wholes)) > 1:
        return [times] if _is_one_run_of_time(series, texts) else list(counters)
    as_time, as_counter = (sorted(range(len(texts)), key=x.__getitem__) for x in (times, counters[1]))
    if not unpadded or as_time == as_counter or _is_evenly_spaced(texts) or series_name(series[0]) == "#":
        return [times]
    if _is_evenly_spaced(parts):
        return list(counters)
    raise InputError(
        f"{series[0].parent}: names such as {series[0].name} and {series[-1].name} may end in a frame's "
        "number or in a fraction of a second, and the orders differ; pad them with zeros to one length"
    )


def _is_one_run_of_time(series: Sequence[Path], texts: Sequence[str]) -> bool:
    """Not so for `cam1.001` to `cam1.050` with `cam2.001` to `cam2.050`: each counts by one, then leaps."""
    steps = {b - a for a, b in itertools.pairwise(sorted(map(Fraction, texts)))}
    last_digit = Fraction(1, 10 ** max(len(text.partition(".")[2]) for text in texts))
    parts = {text.partition(".")[2] for text in texts}
    return not (len(steps) > 1 and last_digit in steps and len(parts) < len(series))


def _is_evenly_spaced(texts: Sequence[str]) -> bool:
    steps = {b - a for a, b in itertools.pairwise(sorted(map(Fraction, texts)))}
    return len(texts) > 2 and len(steps) == 1
