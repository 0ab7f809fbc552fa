"""Commands of the matrix unit."""

from __future__ import annotations

from collections.abc import Sequence

from accel.compiler.issue.command import Command
from accel.compiler.issue.slots import Slot
from accel.compiler.issue.traffic import Traffic
from accel.compiler.tiling.footprint import Footprint
from accel.compiler.tiling.transfers import nest_fields
from accel.engine.commands import MATRIX_LEVELS, Pattern, Unit, descriptors
from accel.engine.config import EngineConfig
from accel.ir.placement import round_up


def products_pattern(
    config: EngineConfig, loops: Sequence[tuple[int, int, int]], depth: int, b: Footprint
) -> Pattern:
    """`loops` have a count and a stride in `A` and in `B`. The first `depth` of them are summed over."""
    counts, in_a, in_b = (list(column) for column in zip(*loops))
    fields = nest_fields(MATRIX_LEVELS, counts, {"a": in_a, "b": in_b})
    fields |= {"depth": depth, "b_phase": b.phase_pitch}
    if config.b_stride > 1:
        fields["b_skips"] = b.skip > 1
    return descriptors(config)[Unit.MATRIX].pack(fields)


def issue_products(traffic: Traffic, pattern: Pattern, terms: int, a: Slot, b: Slot) -> Command:
    """A command whose tiles each sum `terms` products of what two slots hold."""
    cycles = round_up(terms, traffic.config.packing)
    command = Command(Unit.MATRIX, pattern.bits, pattern.care, cycles, a.writers + b.writers)
    a.reader = b.reader = traffic.issue(command)
    return command
