"""The kinds of tiling, each with the kernels that it takes and its search."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from accel.compiler.tiling.array_search import array_tilings
from accel.compiler.tiling.group_search import group_tilings
from accel.compiler.tiling.lane_search import lane_tilings
from accel.compiler.tiling.tilings import ArrayTiling, Decisions, GroupTiling, LaneTiling, Tiling, UnitTiling
from accel.compiler.tiling.unit_search import unit_tilings
from accel.engine.config import EngineConfig
from accel.engine.extensions import is_same
from accel.errors import InputError
from accel.ir.program import Kernel


def suits_array(config: EngineConfig, kernel: Kernel) -> bool:
    """An array with a user's multiplier has no exact one."""
    total = kernel.reduction
    if total is None or total.multiplied is None:
        return False
    if total.multiplier is None:
        return config.multiplier is None and all(
            each.bits <= config.operand_bits for each in total.multiplied
        )
    if config.multiplier is None or not is_same(total.multiplier, config.multiplier.primitive):
        raise InputError(
            f"the engine's array has no multiplier '{total.multiplier}'; add it with `with_multiplier`"
        )
    return True


def _suits_lanes(config: EngineConfig, kernel: Kernel) -> bool:
    return kernel.reduction is None or kernel.reduction.multiplier is None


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
    LaneTiling: Kind(_suits_lanes, lane_tilings, lambda config, kernel: kernel.macs / config.lanes),
    UnitTiling: Kind(lambda config, kernel: kernel.reduction is not None, unit_tilings),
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
