"""Choose how each kernel runs: on the array or on the lanes, as it is or in an equivalent form.

Each form is tiled, and the one with the fewest estimated cycles wins. A kernel that fits in no form is split
in two, and each half is tried again.
"""

from __future__ import annotations

from accel.compiler.legalise import legalise
from accel.compiler.memory import Aliases
from accel.compiler.tiling.array_search import tile_for_array
from accel.compiler.tiling.folding import foldings
from accel.compiler.tiling.lane_search import tile_for_lanes
from accel.compiler.tiling.splitting import with_odd_filters_apart, with_row_phases
from accel.compiler.tiling.tilings import Tiling
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.ir.axes import coalesced
from accel.ir.expr import reductions, walk
from accel.ir.program import Kernel
from accel.ir.splitting import split_out

KERNEL_CYCLES = 100
"""What a further kernel costs beyond its estimate, in commands and pipelines."""


def choose_tilings(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> list[Tiling]:
    """Tiled kernels that together do the work of a kernel."""
    kernel = coalesced(kernel)
    options, found = [[kernel]], []
    if kernel.reduction and kernel.reduction.factors:
        options += foldings(kernel, config.rows)
        options += ([each] for each in with_row_phases(kernel, config.columns))
        for parts in with_odd_filters_apart(kernel, config.rows):
            found.append([each for part in parts for each in choose_tilings(config, part, aliases)])
    for option in options:
        tilings = [_best(config, part) for each in option for part in legalise(each, aliases)]
        if all(tilings):
            found.append([each for each in tilings if each])
    if found:
        return min(found, key=lambda tilings: sum(each.cycles + KERNEL_CYCLES for each in tilings))
    return [each for half in _halves(kernel) for each in choose_tilings(config, half, aliases)]


def _best(config: EngineConfig, kernel: Kernel) -> Tiling | None:
    reduction = kernel.reduction
    on_array = tile_for_array(config, kernel) if reduction and reduction.factors else None
    # A lane does one multiply-add a cycle, so there is no need to search what cannot win.
    if on_array and on_array.cycles * config.lanes < kernel.macs:
        return on_array
    tilings: list[Tiling | None] = [on_array, tile_for_lanes(config, kernel)]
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
