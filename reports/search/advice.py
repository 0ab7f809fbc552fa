"""What limits a design, and which change would help most."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from accel.engine.config import EngineConfig
from accel.hdl.boards.board import Board
from accel.reports.resources import predict_resources
from accel.reports.search.trials import Trial

BUSY = 0.5
"""A part that works for less of the time than this is not what limits the design."""
WELL_FILLED = 0.6
"""If a busy array uses less than this share of its multipliers, its shape is the limit."""
WORTHWHILE = 0.02
"""The share of cycles that a change must save to stand out from the model's error."""

NAMES = {
    "luts": "LUTs",
    "ffs": "flip-flops",
    "dsps": "multipliers",
    "block_rams": "memory blocks",
    "memory_bits": "memory bits",
    "port_bits": "port width",
}


def limit(config: EngineConfig, busy: Mapping[str, float], utilization: float) -> tuple[str, str]:
    """The limit's name and a clause about it, from the share of cycles in which each part works."""
    part = max(busy, key=busy.__getitem__)
    share = f"{busy[part]:.0%}"
    if busy[part] < BUSY:
        return (
            "latency",
            f"Waiting limits this design: no part is in use for more than {share} of cycles",
        )
    if part == "array" and utilization < WELL_FILLED * busy[part]:
        return "shape", (
            f"The array's shape limits this design: it runs in {share} of cycles, but the layers fill only "
            f"{utilization / busy[part]:.0%} of its {config.rows} x {config.columns} multipliers"
        )
    clauses = {
        "array": f"The array limits this design: it multiplies in {share} of cycles",
        "lanes": f"The lanes limit this design: they work in {share} of cycles",
        "port": f"The memory port limits this design: it moves a word in {share} of cycles",
        "dispatcher": f"The dispatcher limits this design: it deals a command word in {share} of cycles",
    }
    return part, clauses[part]


def ranked_changes(
    config: EngineConfig,
    options: Mapping[str, EngineConfig],
    trials: Iterable[Trial],
    scale: np.ndarray,
    cycles: int,
    board: Board,
) -> list[dict[str, Any]]:
    """The changes that can run the program, best first. `scale` takes a trial's kernels to full size."""
    rows = []
    for (description, option), trial in zip(options.items(), trials):
        if isinstance(trial, str):
            continue
        resources, after = predict_resources(option, board.family), round(trial[0] @ scale)
        settings = dataclasses.asdict(option).items() - dataclasses.asdict(config).items()
        rows.append(
            {
                "change": description,
                "settings": dict(sorted(settings)),
                "cycles": after,
                "saving": 1 - after / cycles,
                "resources": resources,
                "exceeds": board.exceeded(option, resources),
            }
        )
    return sorted(rows, key=lambda row: row["cycles"])


def excess(limits: list[str], board: Board) -> str:
    *others, last = (NAMES[name] for name in limits)
    return f"exceeds the {', '.join(others) + ' and ' if others else ''}{last} of {board.name}"


def recommendation(changes: list[dict[str, Any]], board: Board) -> str:
    """A clause on the best change, and on the best that fits the board if that is another."""
    helpful = [row for row in changes if row["saving"] >= WORTHWHILE]
    if not helpful:
        return f"no doubling of one part saves even {WORTHWHILE:.0%} of cycles"
    best = helpful[0]
    clause = f"{best['change']} would help most, with {best['saving']:.0%} fewer cycles"
    if not best["exceeds"]:
        return clause
    clause += f", but {excess(best['exceeds'], board)}"
    fitting = next((row for row in helpful if not row["exceeds"]), None)
    return clause + (f", where {fitting['change']} saves {fitting['saving']:.0%}" if fitting else "")
