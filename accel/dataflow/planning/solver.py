"""The search for the fastest plan within a budget, or the smallest for an interval."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from accel.dataflow.circuits.datapath import factors_of
from accel.dataflow.circuits.technology import Technology
from accel.dataflow.network.nodes import Calculation, Node
from accel.dataflow.planning.folding import stages_for
from accel.dataflow.planning.plan import UNLIMITED, Plan
from accel.errors import InputError

BLOCK_RAM_PRICES = (150, 40, 1000)
"""LUTs that a block RAM is worth: as a rule, when LUTs are short, and when block RAMs are."""
LOGIC_MARGIN = 0.88
"""The search uses only this share of the LUTs and registers, since its count is a prediction."""
FEWEST_LUTS_A_LANE = 3
CLOSE_ENOUGH = 1.02
LONGEST_INTERVAL = 1 << 31
SIMULATED_LANES = 32


def fastest(network: Sequence[Node], family: str, limits: Mapping[str, int]) -> Plan:
    """The plan of the shortest interval that fits, or the one that comes nearest to fitting."""
    search = _Search(network, family, limits)
    slow, fast = _most_beats(network), 0
    best = search.plan(slow)
    if search.share(best) > 1:
        return best
    while slow > fast + 1 and slow > fast * CLOSE_ENOUGH:
        middle = max(math.isqrt(slow * fast), fast + 1) if fast else max(search.first_guess(slow), 1)
        plan = None if search.is_hopeless(middle) else search.plan(middle)
        if plan and search.share(plan) <= 1 and plan.timing.interval <= best.timing.interval:
            best, slow = plan, min(middle, max(stage.beats for stage in plan.stages))
        else:
            fast = middle
    return best


def smallest(network: Sequence[Node], family: str, limits: Mapping[str, int], interval: int) -> Plan:
    """The plan with the fewest lanes that takes at most `interval` cycles a run."""
    search, beats = _Search(network, family, limits), min(interval, _most_beats(network))
    while True:
        slowest = max(stages_for(network, beats)[0], key=lambda stage: stage.beats)
        if slowest.beats > interval:
            raise InputError(
                f"no design takes only {interval:,} cycles a run: the {slowest.kind} stage of "
                f"'{slowest.node.name}' takes at least {slowest.beats:,}"
            )
        plan = search.plan(beats)
        if plan.timing.interval <= interval or search.share(plan) > 1 / LOGIC_MARGIN:
            return plan
        if beats == 1:
            raise InputError(
                f"no design takes only {interval:,} cycles a run: each run must end before the next starts, "
                f"which takes at least {plan.timing.interval:,}"
            )
        beats = max(min(beats * interval // plan.timing.interval, int(beats / CLOSE_ENOUGH), beats - 1), 1)


def for_simulation(network: Sequence[Node], family: str) -> Plan:
    """A plan with few lanes, which is quick to compile, and of which few stand idle."""
    work = sum(math.prod(node.extents) for node in network)
    longest = max(math.prod(node.shape) for node in network)
    return Plan.make(network, max(work // SIMULATED_LANES, longest), Technology(family), UNLIMITED)


def _most_beats(network: Sequence[Node]) -> int:
    return min(max(math.prod(node.extents) for node in network), LONGEST_INTERVAL)


class _Search:
    def __init__(self, network: Sequence[Node], family: str, limits: Mapping[str, int]) -> None:
        self._network, self._family, self._limits = network, family, limits

    def first_guess(self, slow: int) -> int:
        """Where the multiplier blocks alone would be busy, or else half way."""
        products = (node for node in self._network if isinstance(node, Calculation) and factors_of(node))
        macs = sum(math.prod(node.extents) for node in products)
        return min(macs // (4 * self._limits.get("dsps", UNLIMITED)) or math.isqrt(slow), slow // 2)

    def is_hopeless(self, beats: int) -> bool:
        stages, _ = stages_for(self._network, beats)
        lanes = sum(stage.operations for stage in stages)
        return lanes * FEWEST_LUTS_A_LANE > self._limits.get("luts", UNLIMITED)

    def share(self, plan: Plan) -> float:
        """Of the scarcest resource. Buffers are sized only if the rest fits, since that takes time."""
        if max(self._shares(plan).values(), default=0) <= 1:
            plan.size_buffers()
        return max(self._shares(plan).values(), default=0)

    def _shares(self, plan: Plan) -> dict[str, float]:
        used = plan.resources()
        return {
            name: used[name] / limit / (LOGIC_MARGIN if name in ("luts", "ffs") else 1)
            for name, limit in self._limits.items()
        }

    def plan(self, beats: int) -> Plan:
        """With memories moved between LUTs and block RAMs, if only one of those is short."""
        usual, short_of_luts, short_of_blocks = BLOCK_RAM_PRICES
        plan = self._priced(beats, usual)
        if self.share(plan) <= 1:
            return plan
        shares = self._shares(plan)
        luts, blocks = shares.get("luts", 0), shares.get("block_rams", 0)
        if (luts > 1) == (blocks > 1) or luts > 1.5:
            return plan
        return min(plan, self._priced(beats, short_of_luts if luts > 1 else short_of_blocks), key=self.share)

    def _priced(self, beats: int, price: int) -> Plan:
        return Plan.make(
            self._network, beats, Technology(self._family, price), self._limits.get("dsps", UNLIMITED)
        )
