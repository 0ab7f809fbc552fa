"""Choose how each kernel runs: on the array, folded or not, or on the lanes."""

from __future__ import annotations

from accel.compiler.legalise import legalise
from accel.compiler.memory import Aliases
from accel.compiler.tiling.array_search import plan_array
from accel.compiler.tiling.folding import foldings
from accel.compiler.tiling.lane_search import plan_lanes
from accel.compiler.tiling.plans import Plan
from accel.compiler.tiling.splitting import with_odd_filters_apart, with_row_phases
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.ir.axes import coalesced
from accel.ir.expr import reductions, walk
from accel.ir.program import Kernel
from accel.ir.splitting import split_out

KERNEL_CYCLES = 100
"""What a further kernel costs beyond its estimate, in commands and pipelines."""


def plan(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> list[Plan]:
    """Plans that together do the work of a kernel."""
    kernel = coalesced(kernel)
    options, found = [[kernel]], []
    if kernel.reduction and kernel.reduction.factors:
        options += foldings(kernel, config.rows)
        options += ([each] for each in with_row_phases(kernel, config.columns))
        for parts in with_odd_filters_apart(kernel, config.rows):
            found.append([each for part in parts for each in plan(config, part, aliases)])
    for option in options:
        plans = [_best(config, part) for each in option for part in legalise(each, aliases)]
        if all(plans):
            found.append([each for each in plans if each])
    if found:
        return min(found, key=lambda plans: sum(each.cycles + KERNEL_CYCLES for each in plans))
    return [each for half in _halves(kernel) for each in plan(config, half, aliases)]


def _best(config: EngineConfig, kernel: Kernel) -> Plan | None:
    reduction = kernel.reduction
    on_array = plan_array(config, kernel) if reduction and reduction.factors else None
    if on_array and on_array.cycles * config.lanes < kernel.macs:
        return on_array
    plans: list[Plan | None] = [on_array, plan_lanes(config, kernel)]
    return min((each for each in plans if each), key=lambda each: each.cycles, default=None)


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
