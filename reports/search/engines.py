"""The search among engines and precisions.

It starts from the presets and from the array shapes that promise most. Each round then draws many designs
near the best so far, and tries those for which `hoped_costs` is least, and a few near the rest of the front.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from accel.engine.config import PRESETS, EngineConfig
from accel.hdl.boards.board import Board
from accel.ir.placement import ceil_div
from accel.reports.energy import EnergyTable
from accel.reports.search.designs import Design, Wanted, pareto_front, size_on
from accel.reports.search.estimate import Demand, hoped_costs
from accel.reports.search.space import Space, switched
from accel.reports.search.trials import Job, Trials
from accel.reports.system import memory_model

LEADERS = 4
"""Steps are taken from this many of the best designs, half of them from the very best."""
DRAWN = 12
"""Designs that are drawn for each one that is tried."""
FRONT_SHARE = 1 / 6
"""Of the trials, the share that spreads the front rather than improves the best."""


class Form(NamedTuple):
    """The programs at one precision."""

    snr_db: float | None
    demand: Demand


class Candidate(NamedTuple):
    precision: str
    config: EngineConfig


class EngineSearch:
    def __init__(
        self,
        board: Board,
        base: EngineConfig,
        forms: Mapping[str, Form],
        wanted: Wanted,
        table: EnergyTable,
        seed: int,
    ) -> None:
        self.board, self.forms, self.wanted, self.table = board, forms, wanted, table
        self.base, self.random = board.suited(base), np.random.default_rng(seed)
        self.space = Space(board, self.random)
        self.allowed = [name for name, form in forms.items() if wanted.is_accurate(form)]
        self.designs: list[Design] = []
        self.seen: set[Candidate] = set()
        self.refusal = ""

    def _new(self, candidates: Iterable[tuple[str, EngineConfig | None]]) -> list[Candidate]:
        found = dict.fromkeys(Candidate(precision, config) for precision, config in candidates if config)
        return [each for each in found if each not in self.seen]

    def starts(self, count: int) -> list[Candidate]:
        """The given engine, the most promising preset, and shapes: the best, then ever more thinly."""
        precision = min(self.allowed, key=lambda name: self.forms[name].demand.cycles(self.base))
        demand = self.forms[precision].demand
        # A preset lacks the user's additions.
        presets = [] if self.base.extension else [self.space.on_board(each) for each in PRESETS.values()]
        fitting = sorted(filter(self.space.fits, presets), key=demand.cycles)
        given = [self.base] * self.space.fits(self.base) + fitting[:1]
        shapes = sorted(self.space.shapes(self.base, demand), key=demand.cycles)
        wanted = min(len(shapes), max(ceil_div(count, 5), min(count - 1, 6)))
        skipped = (np.linspace(0, 1, wanted) ** 6 * (len(shapes) - wanted)).astype(int)
        chosen = [self.space.filled(shapes[place], demand) for place in np.arange(wanted) + skipped]
        return self._new((precision, config) for config in [*given, *chosen])[:count]

    def _leaders(self) -> list[Design]:
        """The best design of each of the best shapes, so that one lucky start does not take every step."""
        best: dict[tuple[object, ...], Design] = {}
        for design in sorted(self.designs, key=self.wanted.cost):
            if design.config and design.precision in self.allowed:
                shape = design.config.rows, design.config.columns, design.config.lanes
                best.setdefault((design.precision, *shape), design)
        return list(best.values())[:LEADERS]

    def _at(self, precision: str, config: EngineConfig | None) -> tuple[str, EngineConfig | None]:
        return precision, config and self.space.fitted(
            self.space.for_operands(config, self.forms[precision].demand)
        )

    def other_precisions(self) -> list[Candidate]:
        """The best engine so far, made to suit each precision."""
        return self._new(self._at(name, self._leaders()[0].config) for name in self.forms)

    def other_strides(self) -> list[Candidate]:
        """The two best shapes with the other `b_stride`, which trades half of `B` for local memory."""
        return self._new(
            (x.precision, self.space.fitted(self.space.with_local(other, self.forms[x.precision].demand)))
            for x in self._leaders()[:2]
            if x.config and (other := switched(x.config, "b_stride"))
        )

    def _near(self, parents: Sequence[Design], count: int) -> list[Candidate]:
        drawn = (parents[place] for place in self.random.integers(len(parents), size=count))
        return self._new(
            (x.precision, x.config and self.space.neighbour(x.config, self.forms[x.precision].demand))
            for x in drawn
        )

    def _crossings(self, count: int) -> list[Candidate]:
        best, *others = sorted((x for x in self.designs if x.precision in self.allowed), key=self.wanted.cost)
        demand = self.forms[best.precision].demand
        return self._new(
            (best.precision, self.space.crossed(best.config, other.config, demand))
            for other in others[:count] * 2
            if best.config and other.config
        )

    def steps(self, count: int) -> list[Candidate]:
        spreading = int(FRONT_SHARE * count)
        chosen = self._near(pareto_front(self.designs), 3 * spreading)[:spreading]
        if drawn := self._near(self._leaders()[:1] * 2 + self._leaders(), DRAWN * count):
            drawn += self._crossings(count)
            tried = [(self.forms[x.precision].demand, x.config) for x in self.designs if x.config]
            untried = [(self.forms[x.precision].demand, x.config) for x in drawn]
            hopes = hoped_costs(tried, list(map(self.wanted.cost, self.designs)), untried)
            chosen += [drawn[place] for place in np.argsort(hopes, kind="stable")]
        return self._new(chosen)[:count]

    def evaluate(
        self,
        trials: Trials,
        candidates: Sequence[Candidate],
        shares: Mapping[str, Sequence[np.ndarray]],
        report: Callable[[int], None],
    ) -> list[Design]:
        """`shares` say, by precision, how much of each kernel the trials' programs have."""
        self.seen.update(candidates)
        jobs = [Job(*each, memory_model(self.board, each.config)) for each in candidates]
        designs = []
        for (precision, config), trial in zip(candidates, trials.run(jobs)):
            if isinstance(trial, str):
                self.refusal = trial
                continue
            parts, resources = list(zip(trial, shares[precision])), self.space.resources(config)
            cycles = [round((outcome.cycles / share).sum()) for outcome, share in parts]
            static = self.table.static_watts * sum(cycles) / (self.board.clock_mhz * 1e6)
            designs.append(
                Design(
                    precision=precision,
                    snr_db=self.forms[precision].snr_db,
                    resources=resources,
                    size=size_on(self.board, resources),
                    by_target=cycles,
                    energy=static + sum(float((outcome.joules / share).sum()) for outcome, share in parts),
                    whole=all((share == 1).all() for share in shares[precision]),
                    config=config,
                )
            )
            report(len(designs))
        return designs
