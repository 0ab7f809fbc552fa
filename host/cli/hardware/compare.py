"""`accel compare`: two reports side by side."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from accel.host.cli import common

SHOWN = 10
"""The terminal lists this many layers, those that differ most."""


def _summary(result: dict[str, Any]) -> list[str]:
    from accel.reports.output.text import compared, most_changed, numbered, printable

    lines = [
        printable(f"{place}: {about['name']}: {about['target']} on {about['board']}")
        for place, about in zip(("first", "second"), result["reports"])
    ]
    sections = {
        "predicted": compared(result["figures"], are_figures=True),
        "setting": compared(result["settings"]),
        "cycles by kind": compared(result["kinds"]),
        "cycles of the layers that differ most": compared(most_changed(numbered(result["layers"]), SHOWN)),
    }
    for title, rows in sections.items():
        if rows:
            lines += ["", common.table([title, "first", "second", "ratio"], rows)]
    return lines


def compare(
    first: Annotated[Path, typer.Argument(help="A file from `accel report -o FILE.json`.")],
    second: Annotated[Path, typer.Argument(help="Another.")],
    outputs: Annotated[
        list[Path] | None,
        typer.Option("-o", "--output", help="A .html, .json or .csv file. May be repeated."),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Set two reports side by side: their speed, energy, area and layers."""
    import json

    from accel.reports.comparison import compare_reports
    from accel.reports.output.files import check_outputs, write_outputs
    from accel.reports.output.page import comparison_page
    from accel.reports.output.text import to_csv

    paths = outputs or []
    check_outputs(paths, (".html", ".json", ".csv"), [first, second])
    result = compare_reports(first, second)
    tables = ("figures", "settings", "kinds", "layers")
    formats = {
        ".html": lambda: comparison_page(result),
        ".json": lambda: json.dumps(result, indent=1),
        ".csv": lambda: to_csv([{"table": table} | row for table in tables for row in result[table]]),
    }
    write_outputs(paths, formats)
    common.finish(result, as_json, *_summary(result), *(f"wrote {path}" for path in paths))
