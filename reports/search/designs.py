"""A design's four figures, the front of designs that nothing beats, and the choice among them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.boards.board import Board

CLOSE = 0.005
SIZE_WEIGHT = 0.1
"""The choice gives up at most the first share of cycles, or of energy, and each 0.1% only for 1% of size."""

GOALS = ("latency", "energy")
HARDWARE = ("engine", "dataflow", "any")


@dataclass(eq=False, kw_only=True)
class Design:
    """An engine, or without a `config` a dataflow design, with the programs at one precision.

    `size` is the mean share that it takes of the board's limits, and `whole` says that nothing was cropped.
    A dataflow design starts a run every `interval` cycles. `design_dataflow` makes it for `asked_interval`.
    """

    precision: str
    snr_db: float | None
    resources: dict[str, int]
    size: float
    by_target: list[int]
    energy: float
    whole: bool = True
    config: EngineConfig | None = None
    interval: int | None = None
    asked_interval: int | None = None

    @property
    def hardware(self) -> str:
        return "engine" if self.config else "dataflow"

    @property
    def cycles(self) -> int:
        return sum(self.by_target)

    @property
    def costs(self) -> tuple[float, ...]:
        """Less of each is better."""
        return self.size, self.cycles, self.energy, -(self.snr_db or 0)


def size_on(board: Board, resources: Mapping[str, int]) -> float:
    return statistics.fmean(board.shares(resources).values())


def pareto_front(designs: Iterable[Design]) -> list[Design]:
    """Those that no other of the same hardware equals or beats in all of size, cycles, energy and accuracy.

    A dataflow design never displaces an engine, which can also run other programs.
    """
    front: list[Design] = []
    for design in sorted(designs, key=lambda design: design.costs):
        rivals = (other for other in front if other.hardware == design.hardware)
        if not any(all(a <= b for a, b in zip(other.costs, design.costs)) for other in rivals):
            front.append(design)
    return front


@dataclass(frozen=True)
class Wanted:
    """What a choice must be, and what it should have least of."""

    goal: str
    hardware: str
    min_snr: float | None

    def __post_init__(self) -> None:
        for name, allowed in (("goal", GOALS), ("hardware", HARDWARE)):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}, not '{getattr(self, name)}'")
        if self.min_snr is not None and not math.isfinite(self.min_snr):
            raise InputError(f"the least SNR is a number of dB, not {self.min_snr}")

    def cost(self, design: Design) -> float:
        return design.cycles if self.goal == "latency" else design.energy

    def is_accurate(self, form: Any) -> bool:
        """For a design or a precision."""
        return self.min_snr is None or form.snr_db >= self.min_snr

    def choice(self, designs: Sequence[Design]) -> Design | None:
        """The best of those that are allowed, or one that is close to it and clearly smaller."""
        allowed = [x for x in designs if self.is_accurate(x) and self.hardware in ("any", x.hardware)]
        least = min(map(self.cost, allowed), default=0)
        close = (design for design in allowed if self.cost(design) <= least * (1 + CLOSE))
        return min(close, key=lambda x: (self.cost(x) * x.size**SIZE_WEIGHT, x.costs), default=None)
