"""A product with constant columns, whose rows are read where they lie.

If a row's terms are side by side, as channels are when they come last, its words need no packing. A tile
broadcasts each from memory, so a convolution makes no copy of its windows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from accel.ir.placement import round_up
from accel.ir.view import Buffer, View, dense_strides
from accel.opencl.cpu.matrices.blocking import Blocking
from accel.opencl.cpu.matrices.blocks import BlockWriter, routines
from accel.opencl.cpu.matrices.panels import Panels
from accel.opencl.cpu.matrices.tiles import DirectTile, Tile
from accel.opencl.product import Operand, Product
from accel.opencl.source import Routine, c_type, word_table
from accel.opencl.values import LANES, Point, is_wide

MOST_ROWS = 1 << 19
"""A table holds the start of each."""

FETCHING = 4
"""The operations that a vector of rows costs, as it comes from another cache."""

LARGEST_PADDED = 1 << 16
"""Elements of a constant that is copied with zeros between its runs of terms."""


def in_whole_words(product: Product, group: int) -> Product | None:
    """The product with each word of a row contiguous in memory, if it can be a direct one.

    A run of terms that does not fill its last word reads on, and meets weights of zero.
    """
    rows, columns = product.rows, product.columns
    run, stride = rows.terms[-1]
    if not columns.is_constant or rows.is_constant or stride != 1 or is_wide(product.reduction):
        return None
    if rows.lines > MOST_ROWS or rows.view.buffer.size >= 1 << 31:
        return None
    if rows.has_adjacent(group):
        return product
    if columns.lines * columns.depth > LARGEST_PADDED or any(columns.view.strides[x] for x in product.batch):
        return None
    view, padded = columns.view, round_up(run, group)
    weights = view.buffer.initial()[view.offset + _line_offsets(columns)[:, None] + columns.offsets]
    weights = np.pad(weights.reshape(-1, run), ((0, 0), (0, padded - run)))
    depth, low, high = weights.size // columns.lines, min(view.buffer.low, 0), max(view.buffer.high, 0)
    buffer = Buffer("padded weights", weights.size, low, high, "constant", weights.ravel())
    own = dict(zip(columns.axes, dense_strides((*columns.extents, depth))))
    strides = tuple(own.get(axis, 0) for axis in range(columns.rank))
    return replace(
        product,
        rows=replace(rows, terms=(*rows.terms[:-1], (padded, 1))),
        columns=replace(columns, view=View(buffer, 0, strides), terms=((depth, 1),)),
    )


@dataclass(frozen=True)
class DirectPlan(Blocking):
    """A panel of rows is one tile's, and is never packed."""

    @cached_property
    def block_words(self) -> int:
        return self.words

    @cached_property
    def tile(self) -> Tile:
        instruction, excess = self._instruction(moves_rows=True)
        kind = c_type(self.product.rows.view.buffer)
        return DirectTile(self.tile_rows, self.tile_vectors, instruction, False, excess, False, kind)

    @cached_property
    def rows(self) -> Panels:
        return Panels(self.product.rows, self.tile_rows, self.words, self.group)

    @cached_property
    def columns(self) -> Panels:
        panels = Panels(self.product.columns, self.tile_vectors * LANES, self.words, self.group)
        return replace(panels, measure="excess") if self.tile.excess else panels

    def _reading(self, side: Panels) -> float:
        if side is self.columns:
            return super()._reading(side)
        rows = side.operand
        words = min(rows.lines * self.words, rows.view.buffer.size / self.group / self.product.batches)
        return FETCHING * words / LANES

    def routines(self) -> list[Routine]:
        return routines(self, _Writer)


class _Writer(BlockWriter):
    @property
    def packs_rows(self) -> bool:
        return False

    def _panels(self, down: str, across: str) -> None:
        plan, code, rows = self.plan, self.code, self.plan.product.rows
        code.overread.add(rows.view.buffer)
        terms, first = Point(code, self.indices).address(rows.view), code.index(f"{down} * {plan.tile.rows}")
        # A last tile that lacks rows repeats one.
        starts = code.pointer(word_table("starts", np.pad(_line_offsets(rows), (0, plan.tile.rows), "edge")))
        offsets = code.pointer(word_table("offsets", rows.offsets[:: plan.group]))
        panel = self._panel(plan.columns, across)
        self._call(
            (plan.tile, plan.last_tile),
            across,
            f"{terms}, {starts} + {first}, {offsets}, {panel} + {plan.columns.header}, {plan.columns.width}, "
            f"{plan.words}, {panel}, {self.sums}",
        )
        self._finish(self.sums, first, code.index(f"{across} * {plan.columns.width}"))


def _line_offsets(operand: Operand) -> np.ndarray:
    """The distance of each line from the first."""
    indices = np.indices(operand.extents, sparse=True)
    return np.ravel(sum(index * operand.view.strides[axis] for index, axis in zip(indices, operand.axes)))
