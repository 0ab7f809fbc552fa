"""A benchmark's table, and the summary of them all."""

from __future__ import annotations

import importlib
import inspect
import statistics
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

from benchmarks.comparison import OTHERS, Bench, Missing, Row
from benchmarks.timing import duration, print_table

HEADER = ("work", "precision", "accel", "best peer", "its time", "ratio", "first call: accel, peer", "note")


class Result(TypedDict):
    rows: list[dict[str, Any]]
    missing: str | None
    failed: bool


def _cells(row: Row) -> tuple[object, ...]:
    firsts = ", ".join(duration(first) for first in (row.first, row.peer_first) if first)
    theirs = row.peer, duration(row.peer_seconds), row.ratio or ""
    return row.work, row.precision, duration(row.seconds), *theirs, firsts, row.note


def measure(name: str, backend: str | None, scratch: Path) -> Result:
    """Run a module of `benchmarks.speed`, and print its rows as they come."""
    result = Result(rows=[], missing=None, failed=False)

    def recorded(rows: Iterator[Row]) -> Iterator[tuple[object, ...]]:
        for row in rows:
            result["rows"].append(asdict(row))
            yield _cells(row)

    try:
        module = importlib.import_module(f"benchmarks.speed.{name}")
        with Bench(backend, scratch) as bench:
            print(f"## {name}, on {bench.device.name}\n\n{inspect.getdoc(module)}\n")
            print_table(HEADER, recorded(module.rows(bench)))
    except (Missing, ModuleNotFoundError) as cause:
        result["missing"] = str(cause)
    except Exception as error:
        # The rows so far, and the other benchmarks, are still worth having.
        traceback.print_exc()
        result.update({"missing": f"it failed with {type(error).__name__}", "failed": True})
    print(flush=True)
    return result


def _judged(name: str, rows: Sequence[Row]) -> tuple[object, ...]:
    worst = min(rows, key=lambda row: row.ratio)
    mean = statistics.geometric_mean(row.ratio for row in rows)
    holds = worst.ratio >= worst.least and (mean >= 1 or worst.least != Row.least)
    where = f"{worst.work}; {worst.precision}"
    return name, len(rows), f"{worst.least:.3g}", worst.ratio, where, mean, "yes" if holds else "no"


def summarise(results: Mapping[str, Result]) -> None:
    goals: dict[str, list[Row]] = defaultdict(list)
    others: dict[str, list[Row]] = defaultdict(list)
    for name, result in results.items():
        for row in (Row(**fields) for fields in result["rows"]):
            if row.goal and row.ratio:
                goals[row.goal].append(row)
            if row.goal == OTHERS and row.ratio:
                others[f"of those, {name}"].append(row)
    goals = {goal: goals[goal] for goal in sorted(goals, key=OTHERS.__eq__)} | others
    print(
        f"## Summary\n\nNo ratio may be under its least. Where that is {Row.least}, the mean must reach 1.\n"
    )
    header = ("goal", "rows", "least", "worst ratio", "at", "geometric mean", "holds")
    print_table(header, (_judged(*each) for each in goals.items()))
    for name, result in results.items():
        if result["missing"]:
            print(f"\nIncomplete: {name} ({result['missing']})")
