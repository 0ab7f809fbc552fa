"""Two reports side by side."""

from __future__ import annotations

import difflib
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from accel.errors import InputError
from accel.hdl.synthesis import RESOURCES

FIGURES = {
    "per_second": ("per_second",),
    "energy": ("energy",),
    "watts": ("watts",),
    "cycles": ("cycles",),
    "samples": ("samples",),
    "utilization": ("utilization",),
    **{name: ("resources", name) for name in RESOURCES},
}
"""Each with its place in a report."""

LARGEST_FILE = 256 << 20

Report = Mapping[str, Any]


def compare_reports(first: Report | str | Path, second: Report | str | Path) -> dict[str, Any]:
    """Set two reports side by side.

    Args:
        first: What `performance_report` returns, or a file from `accel report -o FILE.json`.
        second: Another, of any program, engine and board.

    Returns:
        Lists of rows: `figures`, `kinds` and `layers` of cycles, and the engines' `settings` that differ. A
        row has a `name`, the values `first` and `second`, and `ratio`, the second over the first. What a
        report lacks is None. `reports` says what each is about.

    Raises:
        InputError: If either is not a report.

    Example:
        >>> program = accel.load_target("matmul:m=16,n=16,k=64").program
        >>> reports = (accel.performance_report(program, name, advise=False) for name in ("tiny", "large"))
        >>> accel.compare_reports(*reports)["settings"][0]
        {'name': 'rows', 'first': 4, 'second': 16, 'ratio': 4.0}
    """
    left, right = _extract(first, "the first"), _extract(second, "the second")

    def rows(key: str) -> list[dict[str, Any]]:
        return [_row(name, left[key].get(name), right[key].get(name)) for name in left[key] | right[key]]

    return {
        "reports": [left["about"], right["about"]],
        "figures": rows("figures"),
        "kinds": rows("kinds"),
        "layers": list(_paired_layers(left["layers"], right["layers"])),
        "settings": [row for row in rows("settings") if row["first"] != row["second"]],
    }


def _row(name: str, first: float | None, second: float | None) -> dict[str, Any]:
    ratio = second / first if first and second is not None else None
    return {"name": name, "first": first, "second": second, "ratio": ratio}


def _paired_layers(
    first: list[tuple[str, float]], second: list[tuple[str, float]]
) -> Iterator[dict[str, Any]]:
    """Layers pair up by their labels. Between those that do, the others pair up in order."""
    labels, others = ([label for label, _ in layers] for layers in (first, second))
    for _, *ends in difflib.SequenceMatcher(None, labels, others, autojunk=False).get_opcodes():
        parts = first[ends[0] : ends[1]], second[ends[2] : ends[3]]
        for (name, left), (other, right) in itertools.zip_longest(*parts, fillvalue=("", None)):
            yield _row(" / ".join(dict.fromkeys(filter(None, (name, other)))), left, right)


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file; `accel report TARGET -o FILE.json` writes one")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path}: is over {LARGEST_FILE >> 20} MiB, so it is not a report")
    try:
        # Given bytes, the parser finds the encoding: a shell's redirection may have written UTF-16.
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a report in JSON: {error}") from None


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf or value > 1e30:
        raise ValueError(f"{str(value)[:40]} is not a count")
    return value


def _extract(source: Report | str | Path, name: str) -> dict[str, Any]:
    """Only what is compared, checked. Energy and kinds may be missing, as they are from older files."""
    report = _read(Path(source)) if isinstance(source, str | Path) else source
    name = str(source) if isinstance(source, str | Path) else name
    try:
        figures = {}
        for figure, (key, *inner) in FIGURES.items():
            if key in report:
                figures[figure] = _number(report[key][inner[0]] if inner else report[key])
        return {
            "about": {
                "name": name,
                "target": str(report.get("target", "")),
                "board": str(report["board"]["name"]),
                "summary": str(report["summary"]),
            },
            "figures": figures,
            "kinds": {kind: _number(cycles) for kind, cycles in report.get("kinds", {}).items()},
            "settings": {setting: _number(value) for setting, value in report["engine"].items()},
            "layers": [(str(x.get("label", x["name"])), _number(x["cycles"])) for x in report["layers"]],
        }
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name}: is not a report from `accel report`: {problem}") from None
