"""Figures as words, and tables as CSV."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from accel.reports.search.advice import NAMES, WORTHWHILE

LONGEST_NAME = 36
PLAIN_NAME = 20
"""A longer name is taken to be an exporter's, which says less than a layer's kind and shape."""
MANY_LAYERS, FEW_LAYERS = 30, 10
"""Of more layers than the first, a summary shows only as many as the second."""
FORMULA_STARTS = ("=", "+", "-", "@")


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale * 0.9995:
            return f"{number(seconds / scale)} {unit}"
    return f"{number(seconds / 1e-6)} us"


def joules(value: float) -> str:
    for unit, scale in (("J", 1.0), ("mJ", 1e-3), ("uJ", 1e-6)):
        if value >= scale * 0.9995:
            return f"{number(value / scale)} {unit}"
    return f"{number(value / 1e-9)} nJ"


def number(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def short(value: float) -> str:
    for suffix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= scale * 0.9995:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}"


def size(count: float) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{number(count / scale)} {unit}"
    return f"{count:,.0f} B"


def describe(engine: Mapping[str, int]) -> str:
    return "{rows} x {columns} array, {lanes} lanes, {port_bits}-bit port".format_map(engine)


def design_name(design: Mapping[str, Any]) -> str:
    if engine := design["engine"]:
        return describe(engine)
    return f"dataflow, a run every {design['interval_cycles']:,} cycles"


def alternatives(result: Mapping[str, Any]) -> list[str]:
    """Sentences on the designs that beat a search's choice but were not allowed, or were not there."""
    choice, lines = result["choice"], []
    key = "cycles" if result["wanted"]["goal"] == "latency" else "energy"
    better = [
        design
        for design in sorted(result["designs"] + result["dataflow"], key=lambda design: design[key])
        if design["pareto"] and design[key] < choice[key] * (1 - WORTHWHILE)
    ]
    as_accurate = [x for x in better if (x["snr_db"] or 0) >= (result["wanted"]["min_snr"] or -math.inf)]
    for design in as_accurate[:1]:
        name = "An engine" if design["engine"] else "A dataflow design"
        lines.append(
            f"{name} saves {1 - design[key] / choice[key]:.0%} of the {key}; allow it with --hardware any."
        )
    for design in [x for x in better if x["hardware"] == choice["hardware"]][:1]:
        lines.append(
            f"The precision '{design['precision']}' saves {1 - design[key] / choice[key]:.0%} of the {key}; "
            f"allow it with --min-snr {math.floor(design['snr_db'])}."
        )
    return lines + [f"No dataflow designs: {note}." for note in [result["dataflow_note"]] if note]


def layer_title(layer: Mapping[str, Any]) -> str:
    """Its kind and shape, after its name if a person seems to have chosen that."""
    name = printable(layer["name"])
    is_plain = len(name) <= PLAIN_NAME and not re.search(r"\.py:\d+$", name)
    return f"{name}: {layer['label']}" if is_plain else layer["label"]


def slowest(layers: Sequence[Mapping[str, Any]]) -> list[tuple[int, Mapping[str, Any]]]:
    """With their numbers: all of a few layers, or the slowest of many."""
    listed = list(enumerate(layers, 1))
    if len(layers) <= MANY_LAYERS:
        return listed
    return sorted(listed, key=lambda each: -each[1]["cycles"])[:FEW_LAYERS]


def numbered(rows: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Many layers have the same name."""
    return [{**row, "name": f"{place}: {row['name']}"} for place, row in enumerate(rows, 1)]


def most_changed(rows: Sequence[Mapping[str, Any]], count: int) -> list[Mapping[str, Any]]:
    return sorted(rows, key=lambda row: -abs((row["first"] or 0) - (row["second"] or 0)))[:count]


def compared(rows: Sequence[Mapping[str, Any]], *, are_figures: bool = False) -> list[list[str]]:
    """The rows of a comparison in words."""
    whole = "{:,.0f}".format
    figures: dict[str, tuple[str, Callable[[float], str]]] = {
        "per_second": ("samples a second", number),
        "energy": ("energy a sample", joules),
        "watts": ("power", lambda watts: f"{number(watts)} W"),
        "cycles": ("cycles a run", whole),
        "samples": ("samples a run", whole),
        "utilization": ("utilisation", "{:.1%}".format),
        **{name: (words, whole) for name, words in NAMES.items()},
    }
    cells = []
    for row in rows:
        name, shown = figures[row["name"]] if are_figures else (printable(row["name"]), whole)
        values = ["-" if row[side] is None else shown(row[side]) for side in ("first", "second")]
        cells.append([name, *values, "-" if row["ratio"] is None else f"{row['ratio']:,.2f}x"])
    return cells


def printable(name: str) -> str:
    """A user's name with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in name)


def brief(name: str) -> str:
    """A name for a table. Exporters join many names into one, and its end tells them apart best."""
    text = printable(name)
    return text if len(text) <= LONGEST_NAME else "..." + text[3 - LONGEST_NAME :]


def _flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}_")
        else:
            yield prefix + key, value


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """A column for each key, nested ones joined by an underscore. Text is always quoted."""
    flat = [dict(_flattened(row)) for row in rows]
    result = io.StringIO()
    writer = csv.writer(result, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    columns = dict.fromkeys(key for row in flat for key, value in row.items() if value is not None)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in flat)
    return result.getvalue()
