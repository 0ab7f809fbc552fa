"""The sizes of a blocked product's tiles and blocks, and what they cost.

The scheme is that of BLAS libraries. Operands are packed into panels of 32-bit words, each of which holds two
or four terms for a dot-product instruction. A tile of the result stays in registers while it sums over a
block of terms, and blocks of rows and columns are sized for the caches and then shared among the workers. The
instructions sum in 32 bits, so a wider sum carries its upper half into a second word every `period` words.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

from accel.ir.expr import reduce
from accel.ir.placement import ceil_div
from accel.ir.program import Kernel
from accel.opencl.cpu import maps
from accel.opencl.cpu.matrices.panels import Panels, segment_count
from accel.opencl.cpu.matrices.tiles import ROOM, Instruction, Tile
from accel.opencl.product import Product
from accel.opencl.values import LANES, is_wide

ROW_PANEL = 48
"""The most rows in a panel: a multiple of every tile's."""
LONGEST_BLOCK = 512
"""Words of the sum that are packed at once."""
ROW_BLOCK_BYTES = 400 << 10
"""Of packed rows, which stay in the second-level cache beside the columns and the sums."""
FEW_BYTES = 256 << 10
"""Of constant columns that cost little to read again, for each block of `NEAR_ROWS`."""
NEAR_ROWS = 96
SUMS_BYTES = 1 << 20
"""Of a task's sums that wait for a further block of terms."""
REREADING = 0.05
"""The cost of reading a constant's panels again, as a share of packing them."""
NARROW = 7 << 28
"""As in products.cl. A sum of this size leaves room in 32 bits for most biases."""
LONGEST_NARROW = 64
"""Words."""
LONG_PERIOD = 32
"""Carries this rare cost less than measuring the operands' norms does."""


def evened(count: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most`."""
    return ceil_div(count, ceil_div(count, most))


def terms_in_a_word(product: Product, has_byte_products: bool) -> int:
    return 4 if has_byte_products and product.rows.is_byte and product.columns.is_byte else 2


@dataclass(frozen=True)
class Blocking:
    """A tile has `tile_rows` rows and `tile_vectors` vectors of columns."""

    product: Product
    tile_rows: int
    tile_vectors: int
    has_byte_products: bool
    workers: int

    @cached_property
    def group(self) -> int:
        return terms_in_a_word(self.product, self.has_byte_products)

    @cached_property
    def words(self) -> int:
        return ceil_div(self.product.depth, self.group)

    @cached_property
    def block_words(self) -> int:
        return evened(self.words, LONGEST_BLOCK)

    @cached_property
    def depth_blocks(self) -> int:
        return ceil_div(self.words, self.block_words)

    @cached_property
    def proved_period(self) -> int:
        """The words between carries that suit any operands within their bounds."""
        return ROOM // (self.group * self.product.rows.peak * self.product.columns.peak)

    def _instruction(self, *, moves_rows: bool) -> tuple[Instruction, bool]:
        """And whether the bytes of the rows, or else the columns, move by 128, as only one may be signed."""
        if self.group == 2:
            return "shorts", False
        rows, columns = self.product.rows.view.buffer, self.product.columns.view.buffer
        kept, other = (columns, rows) if moves_rows else (rows, columns)
        is_signed = kept.high < 128 and (kept.low < 0 or other.low >= 0)
        instruction: Instruction = "unsigned_rows" if is_signed == moves_rows else "signed_rows"
        return instruction, other.low < 0 if is_signed else other.high >= 128

    @cached_property
    def tile(self) -> Tile:
        instruction, excess = self._instruction(moves_rows=False)
        wide = is_wide(self.product.reduction)
        adds = wide or self.depth_blocks > 1
        return Tile(self.tile_rows, self.tile_vectors, instruction, wide, excess, adds)

    @cached_property
    def measures_norms(self) -> bool:
        return self.tile.wide and self.proved_period < min(LONG_PERIOD, self.words)

    @cached_property
    def narrow_kernel(self) -> Kernel | None:
        """The kernel for panels whose norms keep every sum within `NARROW`. Only short sums are often so."""
        total = self.product.reduction
        if not self.measures_norms or self.words > LONGEST_NARROW or not total.low <= 0 <= total.high:
            return None
        bounds = max(total.low, -NARROW), min(total.high, NARROW)
        return self.product.kernel.with_reduction(reduce(total.primitive, total.extents, total.body, bounds))

    @cached_property
    def rows(self) -> Panels:
        operand, tile = self.product.rows, self.tile
        tiles = 1 if operand.is_constant else min(ROW_PANEL // tile.rows, ceil_div(operand.lines, tile.rows))
        panels = Panels(operand, tiles * tile.rows, self.block_words, self.group)
        return replace(panels, measure="norms" if self.measures_norms else "excess" if tile.excess else None)

    @cached_property
    def columns(self) -> Panels:
        panels = Panels(self.product.columns, self.tile_vectors * LANES, self.block_words, self.group)
        return replace(panels, measure="norms" if self.measures_norms else None, flip=self.tile.excess)

    @cached_property
    def last_tile(self) -> Tile:
        """The tile for the last panel of columns, which may be narrower."""
        lines = (self.product.columns.lines - 1) % self.columns.width + 1
        return replace(self.tile, vectors=ceil_div(lines, LANES))

    @property
    def finished_lanes(self) -> int:
        """Of the vectors that take a tile through the rest of the kernel. No run may split a broad one."""
        whole = math.gcd(self.product.columns.run, self.columns.width)
        return max(min(maps.broadest_lanes(self.product.kernel.values), whole & -whole), LANES)

    @cached_property
    def arithmetic(self) -> float:
        """The operations of one product of the batch, without packing."""
        product, tile = self.product, self.tile
        sweep = (self.columns.count - 1) * tile.cost + self.last_tile.cost
        each = self.words + self.depth_blocks * (6 if tile.wide else 2)
        finish = maps.epilogue_cost(product.kernel, product.columns.axes[-1]) * product.rows.lines
        tiles = ceil_div(product.rows.lines, tile.rows)
        return tiles * sweep * each + finish * segment_count(product.columns, self.columns.width)

    def _reading(self, side: Panels) -> float:
        """The cost of an operand, for each block of the other."""
        return side.cost * REREADING if side.operand.is_constant else side.cost

    def _packing(self, row_blocks: int, column_blocks: int) -> float:
        return self._reading(self.rows) * column_blocks + self._reading(self.columns) * row_blocks

    @cached_property
    def blocks(self) -> tuple[int, int]:
        """Into how many blocks the rows and the columns are cut: for the caches, then for the workers."""
        rows, columns, batches = self.rows, self.columns, self.product.batches
        row_blocks = ceil_div(rows.count, max(ROW_BLOCK_BYTES // (4 * rows.size), 1))
        if columns.operand.is_constant and 4 * columns.size * columns.count * self.depth_blocks <= FEW_BYTES:
            # Each panel of columns writes a part of every row, which should stay near until it is whole.
            row_blocks = ceil_div(rows.count, max(NEAR_ROWS // rows.width, 1))
        column_blocks = 1
        if self.depth_blocks > 1:
            panel_bytes = 8 * ceil_div(rows.count, row_blocks) * rows.width * columns.width
            column_blocks = ceil_div(columns.count, max(SUMS_BYTES // panel_bytes, 1))
        most = maps.task_count(batches * self.arithmetic, self.workers)
        row_share, column_share = cache(rows.largest_share), cache(columns.largest_share)

        def duration(blocks: tuple[int, int]) -> float:
            count = batches * math.prod(blocks)
            # Workers of uneven speed lose part of a task at the end.
            rounds = ceil_div(count, self.workers) + (0.1 if self.workers > 1 else 0)
            largest = self.arithmetic * row_share(blocks[0]) * column_share(blocks[1])
            return rounds * (largest + self._packing(*blocks) / math.prod(blocks))

        choices = {
            (min(row_blocks * down, rows.count), min(column_blocks * across, columns.count))
            for down in range(1, most + 1)
            for across in range(1, most // down + 1)
        }
        return min(sorted(choices), key=duration)

    @cached_property
    def operations(self) -> float:
        return self.product.batches * (self.arithmetic + self._packing(*self.blocks))

    @property
    def tasks(self) -> int:
        return min(
            maps.task_count(self.operations, self.workers), self.product.batches * math.prod(self.blocks)
        )

    @property
    def cost(self) -> float:
        return maps.duration(self.operations, min(self.tasks, self.workers))
