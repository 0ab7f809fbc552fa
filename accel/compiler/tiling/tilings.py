"""What the tiling search decides."""

from __future__ import annotations

from dataclasses import dataclass

from accel.compiler.lanes.routine import Routine
from accel.compiler.tiling.footprint import Footprint
from accel.compiler.tiling.grid import Side
from accel.engine.commands import Memory
from accel.ir.program import Kernel
from accel.ir.view import View


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How one kernel runs, with its estimated `cycles`.

    `tile` has an extent for each axis, the reduced ones too: a block's columns and a chunk of the sum. The
    lanes run `routine` on subtiles of at most `subtile` (rows, columns).
    """

    kernel: Kernel
    routine: Routine
    rows: Side
    columns: Side
    tile: tuple[int, ...]
    subtile: tuple[int, int]
    cycles: float

    @property
    def extents(self) -> tuple[int, ...]:
        return self.kernel.extents


@dataclass(frozen=True, kw_only=True)
class LaneTiling(Tiling):
    """A map, or a reduction by `reducing`, whose loads lie as their `footprints` say."""

    reducing: Routine | None
    footprints: dict[tuple[Memory, View], Footprint]
    slot_size: int


@dataclass(frozen=True, kw_only=True)
class ArrayTiling(Tiling):
    """A contraction. The sums of `block_rows` rows stay on chip while `a` streams by in panels.

    A block's columns are its `x` positions, row after row of `y`, each `pitch` apart. If `flat`, they lie so
    in `B` too, and a vector runs on from one row into the next.
    """

    a: View
    b: View
    footprint: Footprint
    flat: bool
    pitch: int
    block_rows: int
    panel_rows: int
    columns_outer: bool
