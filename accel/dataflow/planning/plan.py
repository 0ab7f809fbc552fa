"""A plan: the stages of a design for one interval, with multipliers shared out and buffers sized."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from accel.dataflow.circuits.datapath import factors_of
from accel.dataflow.circuits.technology import Resources, Technology
from accel.dataflow.network.nodes import Calculation, Node
from accel.dataflow.planning.folding import stages_for
from accel.dataflow.planning.schedule import Timing, runs_overlap, size_buffers
from accel.dataflow.planning.stages import Stage

UNLIMITED = 1 << 30
CONTROL = Counter(luts=100, ffs=110)
"""The registers, the count of saturations and the start of runs."""
LONGEST_NAME = 24


@dataclass(eq=False)
class Plan:
    """Stages in an order in which each comes after those that it reads."""

    stages: list[Stage]
    technology: Technology
    _timing: Timing | None = None

    @classmethod
    def make(cls, network: Sequence[Node], interval: int, technology: Technology, multipliers: int) -> Plan:
        """No stage takes more than `interval` beats, if it can be helped. Buffers are not yet sized."""
        stages, widths = stages_for(network, interval)
        for number, stage in enumerate(stages):
            label = stage.node.label[:LONGEST_NAME].strip("_")
            stage.name = f"{stage.kind}{number}_{label}".rstrip("_")
            stage.connect(widths, technology)
        _share_multipliers(
            [each for each in stages if isinstance(each.node, Calculation)], technology, multipliers
        )
        return cls(stages, technology)

    def size_buffers(self) -> Timing:
        """The first call gives the queues and windows their depth, which takes time."""
        self._timing = self._timing or size_buffers(self.stages)
        return self._timing

    @property
    def timing(self) -> Timing:
        return self.size_buffers()

    @property
    def runs_overlap(self) -> bool:
        return runs_overlap(self.stages)

    def resources(self) -> Resources:
        return sum((stage.resources(self.technology) for stage in self.stages), CONTROL)


def _share_multipliers(stages: list[Stage], technology: Technology, count: int) -> None:
    """Blocks go first where they save most LUTs: to maps, and then to products of the widest operands.

    If they are short, each product stage first gets only what it needs with two terms in a block.
    """
    products = sorted((each for each in stages if _product_bits(each)), key=lambda each: -_product_bits(each))
    for stage in stages:
        if stage not in products:
            stage.build(technology, count)
            count -= stage.multipliers
    for stage in products:
        stage.build(technology, count if count >= UNLIMITED // 2 else min(count, _paired(stage)))
        count -= stage.multipliers
    for stage in products if count < UNLIMITED // 2 else ():
        had = stage.multipliers
        is_short = had >= _paired(stage) - stage.lanes and had > 0
        if is_short and count >= min(stage.operations - had, stage.lanes) and count > 0:
            stage.build(technology, had + count)
            count -= stage.multipliers - had


def _product_bits(stage: Stage) -> int:
    first = stage.nodes[0]
    factors = factors_of(first) if isinstance(first, Calculation) else None
    return math.prod(factor.bits for factor in factors) if factors else 0


def _paired(stage: Stage) -> int:
    terms = stage.operations // stage.lanes
    return min(terms // 2 * (stage.lanes + 1) + terms % 2 * stage.lanes, stage.operations)
