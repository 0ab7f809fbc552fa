"""Finding the least precision at which a graph is right on its samples, or refusing it.

The cheapest design is lowered, run, and judged against float64. While it falls short, `blame` finds the
operations at fault, and those that remove the most error for their cost go up a level.

A design is refused under the floor. The search goes on to a margin above it, for inputs that the samples
do not show, and further where that is cheap.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NoReturn

import numpy as np

from accel.errors import GraphError, PrecisionError, TooWideError
from accel.graph.computation import Sample
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS
from accel.quantisation.blame import blame
from accel.quantisation.calibration import Calibration
from accel.quantisation.design import FLOATING, WORD, Design, Levels, may_float
from accel.quantisation.judge import Judge, Verdict
from accel.quantisation.network import NetworkDesign
from accel.quantisation.structure import is_operation, multiply_adds

FLOOR_DB = {16: 40.0, 8: 20.0}
MARGIN_DB = 4.0
AMPLE_DB = {16: 20.0, 8: 10.0}
"""Above the floor. A design is raised this far only where that is cheap."""

PARTS_SLACK_DB = {16: 8.0, 8: 12.0}

WIDE_SHARE = 0.2
"""An 8-bit network that is right already gives up at most this share of its multiply-adds for more."""

MOST_ROUNDS = 8

# Work is counted in multiply-adds. The weights are rough cycles on the engine, whose array does 128 a cycle.
ELEMENT_WORK = 16
FLOATING_WORK = 30 * ELEMENT_WORK
SMALL_WORK = 1 << 20
"""A graph with less work than this can afford whatever makes it right."""

JUDGING_WORK = 2e9
"""For each design, as many samples are run as take this much, within limits."""

BLAMED_SAMPLES = 4, 12

FARTHEST_AIM_DB = 40.0
"""Gross errors hide the lesser ones behind them, so no round aims higher above the last than this."""


def work_of(tensors: Iterable[Tensor]) -> int:
    return sum(multiply_adds(x) + ELEMENT_WORK * x.size for x in tensors if is_operation(x))


def design_of(calibration: Calibration, levels: Levels) -> Design:
    return (Design if calibration.bits is None else NetworkDesign)(calibration, levels)


class Search:
    """`best` is the best design so far, at first the cheapest. `goal` is the score that it should reach."""

    def __init__(self, calibration: Calibration, judged: Sequence[Sample], floor: float) -> None:
        self._calibration, self._floor = calibration, floor
        self._operations = list(filter(is_operation, calibration.structure.tensors))
        self._work = work_of(self._operations) or 1
        bits = calibration.bits or OPERAND_BITS
        self._is_narrow = bits < OPERAND_BITS
        self._is_small = self._work < SMALL_WORK and not self._is_narrow
        self._judge = Judge(
            calibration, judged, 10 ** (-floor / 20), 0.0 if self._is_small else PARTS_SLACK_DB[bits]
        )
        self._ample = floor + AMPLE_DB[bits]
        self.goal = floor + MARGIN_DB
        if self._is_small:
            self.goal = self.goal + MARGIN_DB if calibration.structure.after_product else self._ample
        self.best = self._first()

    @property
    def falls_short(self) -> bool:
        return self.best.score < self.goal

    def _first(self) -> Verdict:
        try:
            return self._tried({})
        except (TooWideError, OverflowError) as error:
            # What fixed point cannot even hold, floating point may.
            try:
                return self._tried(self._all_floating())
            except (GraphError, OverflowError):
                raise GraphError(str(error)) from None

    def _tried(self, levels: dict[Tensor, int]) -> Verdict:
        return self._judge.measure(design_of(self._calibration, levels))

    def _all_floating(self) -> dict[Tensor, int]:
        return {x: FLOATING if may_float(x) else OPERAND_BITS for x in self._operations}

    def finish(self) -> Verdict:
        latest = self.best
        for turn in range(MOST_ROUNDS):
            wants_more = self._is_narrow and turn < 2 and latest.noise_db < self._ample
            if not (self.falls_short or wants_more) or not (raised := self._raised(latest)):
                break
            latest = self._tried({**latest.design.levels, **raised})
            if latest.score > self.best.score + 1 or (self.falls_short and latest.score >= self.goal):
                self.best = latest
        can_float_all = self._work * FLOATING_WORK < JUDGING_WORK * ELEMENT_WORK
        if can_float_all and self.best.score < (self.goal if self._is_small else self._floor):
            latest = self._tried(self._all_floating())
            self.best = latest if latest.score > self.best.score + 1 else self.best
        if self.best.score < self._floor:
            self.best = max(self.best, latest, key=lambda verdict: verdict.score)
        if self.best.score < self._floor:
            self._refuse()
        return self.best

    def _blamed(self, verdict: Verdict, goal: float) -> dict[Tensor, float]:
        count = int(np.clip(JUDGING_WORK / 4 / self._work, *BLAMED_SAMPLES))
        return blame(self._judge.checks, verdict, goal, count)

    def _raised(self, verdict: Verdict) -> dict[Tensor, int]:
        """The cheapest operations to raise, so that what is left of the error would meet the goal."""
        shares = self._blamed(verdict, max(self.goal, verdict.score + MARGIN_DB))
        # Shares are rough, so an 8-bit network first tries how far the cheap operations take it.
        if self._is_narrow and (verdict.score >= self.goal or not verdict.design.levels):
            cheap = self._chosen(verdict, shares, self.goal - MARGIN_DB / 2)
            if cheap or verdict.score >= self.goal:
                return cheap
        return self._chosen(verdict, shares, self.goal + 1)

    def _chosen(self, verdict: Verdict, shares: dict[Tensor, float], aim: float) -> dict[Tensor, int]:
        """Until the score would reach `aim`, operations are raised whatever they cost."""
        levels = {x: level for x in shares if (level := verdict.design.next_level(x))}
        costs = {x: cost_of_raising(x, verdict.design.level(x), level) for x, level in levels.items()}

        def share_allowed(score: float) -> float:
            return float(10 ** (max(verdict.score - score, -FARTHEST_AIM_DB) / 10))

        needed, ample = share_allowed(aim), share_allowed(self._ample + 1)
        worthwhile = ample if self._is_narrow or self._is_small else share_allowed(self.goal + 2 * MARGIN_DB)
        spare = WIDE_SHARE * verdict.program.macs - sum(map(multiply_adds, verdict.design.levels))
        left, raised = 1.0, {}
        for tensor in sorted(costs, key=lambda x: -shares[x] / costs[x]):
            is_cheap = levels[tensor] <= WORD and (not self._is_narrow or multiply_adds(tensor) <= spare)
            if left > (worthwhile if is_cheap or self._is_small else needed) and shares[tensor] > ample / len(
                shares
            ):
                raised[tensor] = levels[tensor]
                left -= shares[tensor]
                spare -= multiply_adds(tensor)
        return raised

    def _refuse(self) -> NoReturn:
        finding, shares = self.best.worst, self._blamed(self.best, self._floor)
        culprit = next((x for x in shares if shares[x] > max(shares.values()) / 4), finding.check.owner)
        raise PrecisionError(
            f"{finding.check.name} is only {finding.worst:.0f} dB above its error against float64"
            f"{finding.part}, and the floor is {self._floor:g} dB. The first tensor at fault is "
            f"{culprit.op.label} at {culprit.name or culprit.source}, and more precision does not mend it. "
            "Rewrite that step so that it takes no small difference of large values, or accept less with "
            "--min-snr (`min_snr=`)"
        )


def cost_of_raising(tensor: Tensor, old: int, level: int) -> int:
    if level == FLOATING:
        return 3 * multiply_adds(tensor) + FLOATING_WORK * sum(x.size for x in (tensor, *tensor.args))
    lanes = tensor.size * level // OPERAND_BITS
    return (multiply_adds(tensor) or lanes) if old < OPERAND_BITS else lanes * ELEMENT_WORK // 2
