"""The equivalent forms in which a kernel can run, each by a name."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from accel.compiler.lanes.routine import epilogue
from accel.compiler.lanes.shared import with_shared_part_first
from accel.compiler.lanes.tabulate import tabulated
from accel.compiler.legalise import legalise
from accel.compiler.memory import Aliases
from accel.compiler.tiling.folding import foldings, group_foldings
from accel.compiler.tiling.kinds import suits_array
from accel.compiler.tiling.resizing import as_products
from accel.compiler.tiling.splitting import with_odd_filters_apart, with_row_phases
from accel.compiler.tiling.windows import Written, as_slices, in_two_steps
from accel.engine.commands import TABLE_WORDS
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.ir.expr import reductions, walk
from accel.ir.program import Kernel
from accel.ir.splitting import split_out


class Variant(NamedTuple):
    """Kernels that together do the work of one. Each is then tiled, tiled as groups, or varied again."""

    kernels: Sequence[Kernel]
    then: Literal["tile", "group", "vary"]


def variants(config: EngineConfig, kernel: Kernel, written: Written) -> dict[str, Variant]:
    """Between equal estimates, the first wins."""
    found: dict[str, Variant] = {}

    def add(
        name: str, then: Literal["tile", "group", "vary"], options: Iterable[Sequence[Kernel] | None]
    ) -> None:
        for number, kernels in enumerate(filter(None, options)):
            found[f"{name} {number + 1}" if number else name] = Variant(kernels, then)

    on_array = suits_array(config, kernel)
    if on_array:
        add("groups folded", "group", group_foldings(kernel, config.rows))
        add("odd filters apart", "vary", with_odd_filters_apart(kernel, config.rows))
    add("two steps", "vary", [in_two_steps(kernel, written)])
    add("slices", "vary", [as_slices(kernel)])
    if config.multiplier is None:
        add("products", "vary", [as_products(config, kernel)])
    add("plain", "tile", [[kernel]])
    if on_array:
        add("shared part first", "vary", [_with_fewer_passes(config, kernel)])
        add("folded", "tile", foldings(kernel, config.rows))
        add("row phases", "tile", ([each] for each in with_row_phases(kernel, config.columns)))
    return found


def _with_fewer_passes(config: EngineConfig, kernel: Kernel) -> tuple[Kernel, Kernel] | None:
    pair = with_shared_part_first(kernel)
    if pair is None:
        return None
    before, after = (_passes(config, form, Aliases()) for form in (kernel, pair[1]))
    return pair if after < before else None


def _passes(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> int:
    parts = legalise(kernel, aliases)
    return sum(len(epilogue(part, config.alu, array=suits_array(config, part)).steps) for part in parts)


def with_fewest_passes(config: EngineConfig, kernel: Kernel, aliases: Aliases) -> Kernel:
    """With a table, if that spares passes which take longer than it does to load."""
    other = tabulated(kernel) if math.prod(kernel.shape) > TABLE_WORDS * config.lanes else None
    if other is None or len(other.tables) > config.tables:
        return kernel
    return other if _passes(config, other, aliases) < _passes(config, kernel, aliases) else kernel


def halves(kernel: Kernel) -> tuple[Kernel, Kernel]:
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
