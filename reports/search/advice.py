"""What limits a design, and which change would help most."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from accel.engine.config import EngineConfig
from accel.hdl.boards.board import Board
from accel.ir.batching import batched, is_batchable
from accel.ir.program import Program, kernels
from accel.quantisation.ladder import GIVEN
from accel.reports.resources import predict_resources
from accel.reports.search.space import doublings
from accel.reports.search.trials import LARGEST_WHOLE, Job, Trial, cropped, rough_cycles

BUSY = 0.5
"""A part that works for less of the time than this is not what limits the design."""
WELL_FILLED = 0.6
"""If a busy array uses less than this share of its multipliers, its shape is the limit."""
WORTHWHILE = 0.02
"""The share of cycles that a change must save to stand out from the model's error."""

BATCH, SMALL_BATCH = 16, 4
"""The second is tried where the first would take long to predict."""
IN_BYTES = "8 bits"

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


class Change(NamedTuple):
    """Another engine, or another form of the program. A run of that form does `batch` of the program's."""

    description: str
    config: EngineConfig
    form: str = GIVEN
    batch: int = 1


class Advice:
    """The changes to try for a program on an engine. Large programs are tried in part.

    `in_bytes` is the program at 8 bits, if it has such a form.
    """

    def __init__(
        self, program: Program, config: EngineConfig, in_bytes: Program | None, samples: int
    ) -> None:
        self.config, self._parts = config, {GIVEN: cropped(program)}
        part, shares = self._parts[GIVEN]
        self.is_cropped = part is not program
        self.changes = [Change(*each) for each in doublings(config).items()]
        if samples == 1 and is_batchable(program) and _has_weights(program):
            batch = BATCH if BATCH * rough_cycles(part) <= LARGEST_WHOLE else SMALL_BATCH
            self._parts["batched"] = batched(part, batch), shares
            self.changes.append(Change(f"running {batch} samples at once", config, "batched", batch))
        if in_bytes:
            self._parts[IN_BYTES] = cropped(in_bytes)
            self.changes.append(Change("importing the network at 8 bits", config, IN_BYTES))
        self.forms = {name: [part] for name, (part, _) in self._parts.items()}
        # A cropped program is tried on this engine too, and only the ratios are used.
        self.jobs = [Job(GIVEN, config)] * self.is_cropped + [Job(x.form, x.config) for x in self.changes]

    def ranked(self, trials: Iterator[Trial], cycles: np.ndarray, board: Board) -> list[dict[str, Any]]:
        """The changes that fit the board, best first, and then the others. `cycles` are each kernel's now."""
        scales = {name: 1 / shares for name, (_, shares) in self._parts.items()}
        if self.is_cropped and not isinstance(unchanged := next(trials), str):
            exact = cycles / np.maximum(unchanged[0].cycles, 1)
            mean = cycles.sum() / (unchanged[0].cycles @ scales[GIVEN])
            scales = {name: mean * scale if name == IN_BYTES else exact for name, scale in scales.items()}
        rows = []
        for change, trial in zip(self.changes, trials):
            if isinstance(trial, str):
                continue
            after = round(trial[0].cycles @ scales[change.form] / change.batch)
            resources = predict_resources(change.config, board.family)
            settings = dataclasses.asdict(change.config).items() - dataclasses.asdict(self.config).items()
            rows.append(
                {
                    "change": change.description,
                    "settings": dict(sorted(settings)),
                    "batch": change.batch,
                    "bits": 8 if change.form == IN_BYTES else None,
                    "cycles": after,
                    "saving": 1 - after / int(cycles.sum()),
                    "resources": resources,
                    "exceeds": board.exceeded(change.config, resources),
                }
            )
        return sorted(rows, key=lambda row: (bool(row["exceeds"]), row["cycles"]))


def _has_weights(program: Program) -> bool:
    """A batch pays by using each weight for several samples."""
    sums = (kernel.reduction for kernel, _ in kernels(program.steps) if kernel.reduction)
    return any(factor.view.buffer.role == "constant" for each in sums for factor in each.multiplied or ())


def excess(limits: list[str], board: Board) -> str:
    *others, last = (NAMES[name] for name in limits)
    return f"exceeds the {', '.join(others) + ' and ' if others else ''}{last} of {board.name}"


def recommendation(changes: list[dict[str, Any]], board: Board) -> str:
    """A clause on the best change that fits the board, and then on any better one that does not."""
    helpful = [row for row in changes if row["saving"] >= WORTHWHILE]
    if not helpful:
        return f"no change that was tried saves even {WORTHWHILE:.0%} of cycles"
    first, best = helpful[0], max(helpful, key=lambda row: row["saving"])
    if first["exceeds"]:
        clause = f"no change that fits {board.name} saves even {WORTHWHILE:.0%} of cycles"
    else:
        clause = f"{first['change']} would help most, with {first['saving']:.0%} fewer cycles"
        clause += " a sample" * (first["batch"] > 1)
    if best["exceeds"]:
        change = best["change"][0].upper() + best["change"][1:]
        clause += f". {change} would save {best['saving']:.0%}, but {excess(best['exceeds'], board)}"
    return clause
