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
    """A field's values. `1.12` is one column if it is a time, and two if it is frame 12 of camera 1."""
    is_plain_number = all(re.fullmatch(r"\d+(\.\d+)?", text) for text in texts)
    if not is_plain_number or not any("." in text for text in texts):
        return [[tuple(map(int, re.findall(r"\d+", text))) for text in texts]]
    if _is_decimal(series, texts):
        return [[(Fraction(text),) for text in texts]]
    return [[(int(text.split(".")[side]),) for text in texts] for side in (0, 1)]


def _is_decimal(series: Sequence[Path], texts: Sequence[str]) -> bool:
    """Whether the point in a field is a decimal point, and not a mark between two counters."""
    wholes, _, tails = zip(*(text.partition(".") for text in texts))
    if not all(tails):
        return True
    unpadded = len(set(map(len, tails))) > 1 and not any(re.match(r"0\d", tail) for tail in tails)
    if unpadded and any(re.fullmatch(r"[1-9]\d*0", tail) for tail in tails):
        # Only a counter goes from 9 to 10: beside 1.2, a time is written 1.1 and not 1.10.
        return False
    if len(set(wholes)) > 1:
        # Cameras 1.001 to 1.050 and 2.001 to 2.050 each count by one, with a leap between them.
        steps, last_digit = _steps(texts), Fraction(1, 10 ** max(map(len, tails)))
        return not (len(steps) > 1 and last_digit in steps and len(set(tails)) < len(tails))
    orders_agree = sorted(tails, key=int) == sorted(tails)
    is_bare_number = series_name(series[0]) == "#"
    if not unpadded or orders_agree or is_bare_number or _is_evenly_spaced(texts):
        return True
    if _is_evenly_spaced(tails):
        return False
    raise InputError(
        f"{series[0].parent}: names such as {series[0].name} and {series[-1].name} may end in a frame's "
        "number or in a fraction of a second, and the orders differ; pad them with zeros to one length"
    )


def _steps(numbers: Sequence[str]) -> set[Fraction]:
    return {later - earlier for earlier, later in itertools.pairwise(sorted(map(Fraction, numbers)))}


def _is_evenly_spaced(numbers: Sequence[str]) -> bool:
    return len(numbers) > 2 and len(_steps(numbers)) == 1
