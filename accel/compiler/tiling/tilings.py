"""What the tiling search decides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from accel.compiler.lanes.routine import Routine
from accel.compiler.tiling.footprint import Footprint
from accel.compiler.tiling.grid import BoxLayout, DenseLayout, Side
from accel.engine.commands import Memory
from accel.engine.config import EngineConfig
from accel.engine.units import CustomUnit
from accel.ir.program import Kernel
from accel.ir.view import View

Decisions = dict[str, Any]
"""What tells a tiling from the others of its kernel, as plain data."""


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How one kernel runs, with its estimated `cycles`.

    `tile` has an extent for each axis, the reduced ones too: a block's columns and a chunk of the sum. The
    lanes run `routine` on subtiles of at most `subtile` (rows, columns).
    """

    kind: ClassVar[str]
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

    def decisions(self) -> Decisions:
        sizes = {"rows": self.rows, "columns": self.columns, "tile": self.tile, "subtile": self.subtile}
        return {"kind": self.kind} | {name: list(each) for name, each in sizes.items()}

    def _left_factor(self, a: View) -> int:
        """Which of the contraction's two factors goes to `A`."""
        assert self.kernel.reduction is not None and self.kernel.reduction.multiplied is not None
        return [factor.view for factor in self.kernel.reduction.multiplied].index(a)

    def layout(self, config: EngineConfig, view: View, *, result: bool = False) -> DenseLayout | BoxLayout:
        """How a subtile of an operand or a result of the lanes lies on chip."""
        results = self.routine.stores if result else ()
        return DenseLayout.of(config, view, self.rows, self.columns, self.subtile, results)


@dataclass(frozen=True, kw_only=True)
class LaneTiling(Tiling):
    """A map, or a reduction by `reducing`, whose loads lie as their `footprints` say.

    A subtile's passes, or a chunk's, are a *run*. It has `runs` of up to `run_cycles`, and its transfers take
    the port for `port_cycles`.
    """

    kind = "lanes"
    reducing: Routine | None
    footprints: dict[tuple[Memory, View], Footprint]
    slot_size: int
    runs: int
    run_cycles: float
    port_cycles: float


@dataclass(frozen=True, kw_only=True)
class UnitTiling(Tiling):
    """A reduction by a user's `unit`, which is fed all that one subtile needs."""

    kind = "unit"
    unit: CustomUnit

    def decisions(self) -> Decisions:
        return super().decisions() | {"unit": self.unit.name}


@dataclass(frozen=True, kw_only=True)
class ArrayTiling(Tiling):
    """A contraction. The sums of `block_rows` rows stay on chip while `a` streams by in panels.

    A block's columns are its `x` positions, row after row of `y`, each `pitch` apart. If `flat`, they lie so
    in `B` too, and a vector runs on from one row into the next. The axis `layers` is whole in a block too.
    """

    kind = "array"
    a: View
    b: View
    footprint: Footprint
    flat: bool
    unrolled: bool
    layers: int | None
    pitch: int
    block_rows: int
    panel_rows: int
    columns_outer: bool
    port_cycles: float

    @property
    def depth(self) -> int:
        """The terms in a chunk, and so the array's cycles for a tile."""
        return math.prod(self.tile[len(self.kernel.shape) :])

    def decisions(self) -> Decisions:
        names = ("flat", "unrolled", "layers", "block_rows", "panel_rows", "columns_outer")
        return (
            super().decisions()
            | {"a": self._left_factor(self.a)}
            | {name: getattr(self, name) for name in names}
        )


@dataclass(frozen=True, kw_only=True)
class GroupTiling(Tiling):
    """Many small contractions that share no operand, such as a depthwise layer's channels.

    The outer axis of `rows` counts the groups, and the inner one fills the array's rows. A block has several
    groups and the whole sum, and is also the subtile. `footprints` are those of `a` and `b`.
    """

    kind = "groups"
    a: View
    b: View
    footprints: tuple[Footprint, Footprint]

    def decisions(self) -> Decisions:
        return super().decisions() | {"a": self._left_factor(self.a)}

    @property
    def axes(self) -> tuple[int | None, ...]:
        """A block's axes as its results lie on chip. A fold's rows are neighbours."""
        return self.rows.outer, self.columns.outer, self.rows.inner, self.columns.inner

    def region(self, extents: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else extents[axis] for axis in self.axes)

    def layout(self, config: EngineConfig, view: View, *, result: bool = False) -> BoxLayout:
        return BoxLayout.of(view, self.axes, self.region(self.tile), config.columns * result)
