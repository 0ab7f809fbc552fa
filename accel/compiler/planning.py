"""Choose how each kernel runs: on the array or on the lanes, as it is or in an equivalent form.

Each form is tiled, and the one with the fewest estimated cycles wins. A kernel that fits in no form is split
in two, and each half is tried again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from accel.compiler.lanes.routine import epilogue
from accel.compiler.lanes.tabulate import tabulated
from accel.compiler.legalise import legalise
from accel.compiler.memory import Aliases
from accel.compiler.tiling.array_search import tile_for_array
from accel.compiler.tiling.folding import foldings, group_foldings
from accel.compiler.tiling.group_search import tile_for_groups
from accel.compiler.tiling.lane_search import tile_for_lanes
from accel.compiler.tiling.splitting import with_odd_filters_apart, with_row_phases
from accel.compiler.tiling.tilings import Tiling
from accel.compiler.tiling.windows import as_slices, in_two_steps
from accel.compiler.turning import turned
from accel.engine.commands import TABLE_WORDS
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.ir.axes import coalesced
from accel.ir.expr import reductions, walk
from accel.ir.program import Kernel
from accel.ir.splitting import split_out

KERNEL_CYCLES = 100
"""What a further kernel costs beyond its estimate, in commands and pipelines."""
WORTH_TURNING = 0.9
"""Images are turned if their kernels' estimate falls below this share."""


def plan(config: EngineConfig, kernels: Sequence[Kernel], aliases: Aliases) -> dict[Kernel, list[Tiling]]:
    """Each kernel's tilings, with the program's narrow images turned if that clearly gains."""
    tilings = {kernel: choose_tilings(config, kernel, aliases) for kernel in kernels}
    others = {
        old: choose_tilings(config, new, aliases) for old, new in turned(kernels, config.columns).items()
    }
    before, after = (sum(_cycles(each[kernel]) for kernel in others) for each in (tilings, others))
    return tilings | others if after < WORTH_TURNING * before else tilings


def _cycles(tilings: list[Tiling]) -> float:
    return sum(each.cycles + KERNEL_CYCLES for each in tilings)


def choose_tilings(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> list[Tiling]:
    """Tiled kernels that together do the work of a kernel."""
    kernel = _with_fewest_passes(config, coalesced(kernel), aliases)
    options = [[kernel]]
    found: list[list[Tiling]] = []
    if _suits_array(config, kernel):
        for option in group_foldings(kernel, config.rows):
            parts = [part for each in option for part in legalise(each, aliases)]
            grouped = [tile_for_groups(config, part) for part in parts if _suits_array(config, part)]
            if all(grouped) and len(grouped) == len(parts):
                found.append([each for each in grouped if each])
        options += foldings(kernel, config.rows)
        options += ([each] for each in with_row_phases(kernel, config.columns))
        for pair in with_odd_filters_apart(kernel, config.rows):
            found.append([each for part in pair for each in choose_tilings(config, part, aliases)])
    for pieces in filter(None, (in_two_steps(kernel), as_slices(kernel))):
        found.append([each for piece in pieces for each in choose_tilings(config, piece, aliases)])
    for option in options:
        tilings = [_best(config, part) for each in option for part in legalise(each, aliases)]
        if all(tilings):
            found.append([each for each in tilings if each])
    if found:
        return min(found, key=_cycles)
    return [each for half in _halves(kernel) for each in choose_tilings(config, half, aliases)]


def _with_fewest_passes(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> Kernel:
    """With a table, if that spares passes which take longer than it does to load."""

    def passes(form: Kernel) -> int:
        parts = legalise(form, aliases)
        return sum(len(epilogue(part, config.alu, array=_suits_array(config, part)).steps) for part in parts)

    other = tabulated(kernel) if math.prod(kernel.shape) > TABLE_WORDS * config.lanes else None
    has_room = other is not None and len(other.tables) <= config.tables
    return other if other and has_room and passes(other) < passes(kernel) else kernel


def _suits_array(config: EngineConfig, kernel: Kernel) -> bool:
    factors = kernel.reduction.factors if kernel.reduction else None
    return factors is not None and all(factor.bits <= config.operand_bits for factor in factors)


def _best(config: EngineConfig, kernel: Kernel) -> Tiling | None:
    tilings: list[Tiling | None] = []
    if _suits_array(config, kernel):
        tilings += [tile_for_array(config, kernel), tile_for_groups(config, kernel)]
    # A lane does one multiply-add a cycle, so there is no need to search what cannot win.
    if not any(each and each.cycles * config.lanes < kernel.macs for each in tilings):
        tilings.append(tile_for_lanes(config, kernel))
    return min((each for each in tilings if each), key=lambda each: each.cycles, default=None)


def _halves(kernel: Kernel) -> tuple[Kernel, Kernel]:
    """Split a kernel that has more temporaries or results than the engine has room for."""
    inner = [expr for expr in walk(kernel.values) if expr.args or reductions([expr])]
    if len(kernel.stores) > 1:
        for value in kernel.values:
            if value in inner:
                return split_out(kernel, value)
    inner = [expr for expr in inner if expr not in kernel.values]
    if not inner:
        raise InputError(
            f"the kernel '{kernel.name}' does not fit this engine's buffers; use a larger engine"
        )
    return split_out(kernel, inner[len(inner) // 2])
