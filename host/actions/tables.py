"""The rows of a data set's CSV file, as spreadsheets and people save it."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from accel.errors import InputError

LARGEST_TABLE = 64 << 20

_COLUMNS = ("path", "label", "subject", "depth", "split")


def read_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row with its line number. The header may stand under a title, and have any usual separator."""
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
                return _rows_under(path, header, lines[place + 1 :])
    raise InputError(f"{path}: has no header with the columns path and label")


def _rows_under(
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
