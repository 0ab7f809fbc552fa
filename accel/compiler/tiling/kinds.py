"""The kinds of tiling, each with the kernels that it takes and its search."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from accel.compiler.tiling.array_search import array_tilings
from accel.compiler.tiling.group_search import group_tilings
from accel.compiler.tiling.lane_search import lane_tilings
from accel.compiler.tiling.tilings import ArrayTiling, Decisions, GroupTiling, LaneTiling, Tiling
from accel.engine.config import EngineConfig
from accel.ir.program import Kernel


def suits_array(config: EngineConfig, kernel: Kernel) -> bool:
    factors = kernel.reduction.factors if kernel.reduction else None
    return factors is not None and all(factor.bits <= config.operand_bits for factor in factors)


class Kind(NamedTuple):
    """`search` gives tilings among which is the best or, given decisions, any that has those.

    No tiling of the kind takes less than `least_cycles`, which spares a search that cannot win.
    """

    takes: Callable[[EngineConfig, Kernel], bool]
    search: Callable[[EngineConfig, Kernel, Decisions | None], Iterable[Tiling]]
    least_cycles: Callable[[EngineConfig, Kernel], float] = lambda config, kernel: 0


KINDS: dict[type[Tiling], Kind] = {
    ArrayTiling: Kind(suits_array, array_tilings),
    GroupTiling: Kind(suits_array, group_tilings),
    LaneTiling: Kind(
        lambda config, kernel: True, lane_tilings, lambda config, kernel: kernel.macs / config.lanes
    ),
}


def best_tiling(
    config: EngineConfig,
    kernel: Kernel,
    kinds: Iterable[type[Tiling]] = KINDS,
    wanted: Decisions | None = None,
) -> Tiling | None:
    """The one with the fewest estimated cycles, or the one with the `wanted` decisions, if any fits."""
    best = None
    for tiling_type in kinds:
        kind = KINDS[tiling_type]
        if wanted is not None and wanted.get("kind") != tiling_type.kind:
            continue
        if kind.takes(config, kernel) and (best is None or kind.least_cycles(config, kernel) <= best.cycles):
            for tiling in kind.search(config, kernel, wanted):
                if (wanted is None or tiling.decisions() == wanted) and (
                    best is None or tiling.cycles < best.cycles
                ):
                    best = tiling
    return best
