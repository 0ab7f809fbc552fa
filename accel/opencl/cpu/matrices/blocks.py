"""The loops of a blocked product, with the rest of the kernel applied to each finished tile.

A task packs a block of rows, which stays in the second-level cache. It then packs one panel of columns at
a time and sweeps the rows past it. Packing reads any strided view, so a convolution is never unrolled in
memory. Constant operands are packed once, when the program is loaded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from accel.ir.placement import ceil_div
from accel.ir.program import Kernel
from accel.ir.view import Buffer
from accel.opencl.cpu import maps
from accel.opencl.cpu.matrices.blocking import Blocking
from accel.opencl.cpu.matrices.panels import Panels, segments
from accel.opencl.cpu.matrices.tiles import Tile
from accel.opencl.source import Code, Routine
from accel.opencl.values import LANES, Point

POINTER = "__global int *"


def routines(plan: Blocking, writer: type[BlockWriter]) -> list[Routine]:
    stores = {side: _Store(plan, side) for side in (plan.rows, plan.columns) if side.operand.is_constant}
    return [*(store.preparation() for store in stores.values()), writer(plan, stores).routine()]


@dataclass(frozen=True)
class _Depth:
    """A block of the sum: its number, its first word and its count of words."""

    block: str
    word: str
    words: str


@contextmanager
def _depths(code: Code, plan: Blocking) -> Iterator[_Depth]:
    with code.loop(0, plan.depth_blocks) as block:
        word = code.index(f"{block} * {plan.block_words}")
        yield _Depth(block, word, code.index(f"min({plan.words} - {word}, {plan.block_words}L)"))


class _Store:
    """Every panel of a constant operand."""

    def __init__(self, plan: Blocking, side: Panels) -> None:
        self.plan, self.side = plan, side
        shape, strides = plan.product.kernel.shape, side.operand.view.strides
        self.extents = [
            n if axis in plan.product.batch and strides[axis] else 1 for axis, n in enumerate(shape)
        ]
        size = math.prod(self.extents) * plan.depth_blocks * side.count * side.size
        self.buffer = Buffer("panels", size, -(1 << 31), (1 << 31) - 1, "constant")

    def panel(self, code: Code, indices: Sequence[str], depth: _Depth, number: str) -> str:
        batch = "0"
        for index, extent in zip(indices, self.extents):
            batch = f"({batch} * {extent} + {index})" if extent > 1 else batch
        place = f"({batch} * {self.plan.depth_blocks} + {depth.block}) * {self.side.count} + {number}"
        return code.let(POINTER, f"{code.pointer(self.buffer)} + ({place}) * {self.side.size}", "panel")

    def preparation(self) -> Routine:
        code, side = Code(), self.side
        with code.loop(0, math.prod(self.extents)) as batch, _depths(code, self.plan) as depth:
            indices = code.unravel(batch, self.extents)
            with code.loop(0, side.count) as number:
                panel, line = self.panel(code, indices, depth, number), code.index(f"{number} * {side.width}")
                side.pack(code, panel, indices, line, depth.word, depth.words)
        return replace(code.routine(1), once=True)


class BlockWriter:
    def __init__(self, plan: Blocking, stores: dict[Panels, _Store]) -> None:
        self.plan, self.stores, self.code = plan, stores, Code()
        self.scratch = 0
        self.tiles: dict[Tile, None] = {}
        row_panels = ceil_div(plan.rows.count, plan.blocks[0])
        self.halves = 2 if plan.tile.wide else 1
        self.tile_sums = plan.tile.rows * plan.columns.width
        self.panel_sums = row_panels * plan.rows.width * plan.columns.width * self.halves
        self.packed_columns = self._reserve(0 if plan.columns in stores else plan.columns.size)
        self.packed_rows = self._reserve(row_panels * plan.rows.size if self.packs_rows else 0)
        # Sums wait in memory only if the sum has further blocks.
        waiting = self.panel_sums * ceil_div(plan.columns.count, plan.blocks[1])
        self.sums = self._reserve((waiting if plan.depth_blocks > 1 else 2 * self.tile_sums) + LANES)
        self.split_columns = self._reserve(2 * plan.columns.size if plan.measures_norms else 0)

    @property
    def packs_rows(self) -> bool:
        return self.plan.rows not in self.stores

    def _reserve(self, words: int) -> str:
        self.scratch += words
        return self.code.let(POINTER, f"({POINTER})scratch + {self.scratch - words}", "scratch")

    def routine(self) -> Routine:
        plan, code, product = self.plan, self.code, self.plan.product
        extents = (product.batches, *plan.blocks)
        with maps.counting_saturations(code, product.kernel):
            with maps.share(code, math.prod(extents), plan.tasks) as unit:
                batch, row_block, column_block = code.unravel(unit, extents)
                self.rows = self._span(row_block, plan.rows.count, plan.blocks[0])
                self.columns = self._span(column_block, plan.columns.count, plan.blocks[1])
                self.indices = product.place(code, batch)
                with _depths(code, plan) as self.depth:
                    self._block()
        helpers = tuple(tile.source() for tile in self.tiles)
        return replace(code.routine(plan.tasks), scratch=4 * self.scratch, helpers=helpers)

    def _span(self, block: str, count: int, blocks: int) -> tuple[str, str]:
        start, stop = (self.code.index(f"({block} + {end}) * {count}L / {blocks}") for end in (0, 1))
        return start, stop

    def _panel(self, side: Panels, number: str) -> str:
        if side in self.stores:
            return self.stores[side].panel(self.code, self.indices, self.depth, number)
        if side is self.plan.columns:
            return self.packed_columns
        return self.code.let(POINTER, f"{self.packed_rows} + ({number} - {self.rows[0]}) * {side.size}")

    def _pack(self, side: Panels, number: str) -> None:
        panel, line = self._panel(side, number), self.code.index(f"{number} * {side.width}")
        side.pack(self.code, panel, self.indices, line, self.depth.word, self.depth.words)

    def _block(self) -> None:
        plan, code = self.plan, self.code
        if self.packs_rows:
            with code.loop(*self.rows) as down:
                self._pack(plan.rows, down)
        with code.loop(*self.columns) as across:
            if plan.columns not in self.stores:
                self._pack(plan.columns, across)
            code.line("int is_split = 0;")
            with code.loop(*self.rows) as down:
                self._panels(down, across)

    def _panels(self, down: str, across: str) -> None:
        plan, code, words = self.plan, self.code, self.depth.words
        size = f"{words} * {plan.columns.width}"
        a, b = self._panel(plan.rows, down), self._panel(plan.columns, across)
        code.line(
            f"int period = {min(plan.proved_period, plan.block_words)}, passes = 1;",
            f"{POINTER}columns = {b} + {plan.columns.header};",
        )
        if plan.measures_norms:
            code.line(f"period = safe_words({a}, {b}, period);")
            with code.block("if (period < SHORT_BLOCK)"):
                code.line(
                    f"if (!is_split) split_bytes({self.split_columns}, columns, {size});",
                    f"is_split = 1, passes = 2, period = PERIOD_OF_BYTES, columns = {self.split_columns};",
                )
        first = code.index(f"{down} * {plan.rows.width}")
        lines = code.index(f"min({plan.product.rows.lines} - {first}, {plan.rows.width}L)")
        column, tiles = code.index(f"{across} * {plan.columns.width}"), (plan.tile, plan.last_tile)
        with code.loop(0, lines, plan.tile.rows) as line:
            row, lower = code.index(f"{first} + {line}"), self._tile_sums(down, across, line)

            def arguments(turn: str) -> str:
                return (
                    f"{a} + {plan.rows.header} + {line}, {plan.rows.width}, "
                    f"columns + {turn} * {size}, {plan.columns.width}, {words}, "
                    f"period, 8 * {turn}, {a} + {line}, {lower}, {lower} + {self.tile_sums}"
                )

            if narrow := plan.narrow_kernel:
                with code.block(f"if (is_narrow({a}, {b}, {words}))"):
                    self._call([replace(x, wide=False, adds=False) for x in tiles], across, arguments("0"))
                    self._finish(lower, row, column, narrow)
                    code.line("continue;")
            if plan.tile.adds:
                with code.block(f"if ({self.depth.block} == 0)"):
                    code.line(f"clear({lower}, {self.tile_sums * self.halves});")
            with code.loop(0, "passes") as turn:
                self._call(tiles, across, arguments(turn))
            with code.block(f"if ({self.depth.block} == {plan.depth_blocks - 1})"):
                self._finish(lower, row, column)

    def _call(self, tiles: Sequence[Tile], across: str, arguments: str) -> None:
        """Call the first of two tiles, or for the last panel of columns the second."""
        usual, last = tiles
        self.tiles |= dict.fromkeys(tiles)
        if last != usual:
            self.code.line(f"if ({across} == {self.plan.columns.count - 1}) {last.name}({arguments}); else")
        self.code.line(f"{usual.name}({arguments});")

    def _tile_sums(self, down: str, across: str, line: str) -> str:
        """The address of a tile's sums."""
        plan, code, address = self.plan, self.code, self.sums
        if plan.depth_blocks > 1:
            lines_before = f"({down} - {self.rows[0]}) * {plan.rows.width} + {line}"
            address += f" + ({across} - {self.columns[0]}) * {self.panel_sums}"
            address += f" + ({lines_before}) * {plan.columns.width * self.halves}"
        return code.let(POINTER, address, "sums")

    def _finish(self, lower: str, row: str, column: str, narrow: Kernel | None = None) -> None:
        """Apply the rest of the kernel to a tile, or the rest of one whose sums are `narrow`."""
        plan, code, product = self.plan, self.code, self.plan.product
        kernel, is_wide = narrow or product.kernel, plan.tile.wide and not narrow
        width = plan.columns.width
        rows = code.index(f"min({product.rows.lines} - {row}, {plan.tile.rows}L)")
        columns = code.index(f"min({product.columns.lines} - {column}, {width}L)")
        for lane, valid, lanes in self._vectors(column, columns):
            indices = product.columns.place(code, self.indices, f"{column} + {lane}")
            with code.loop(0, rows) as line:
                indices = product.rows.place(code, indices, f"{row} + {line}")
                point = Point(code, indices, product.columns.axes[-1], valid, lanes)
                address = f"{lower} + {line} * {width} + {lane}"
                value = point.let(f"*(UNALIGNED(int{lanes}))({address})", "int", lanes)
                if is_wide:
                    upper = point.let(f"*(UNALIGNED(int{lanes}))({address} + {self.tile_sums})", "int", lanes)
                    low = point.let(value.to("uint", lanes), "uint", lanes).to("long", lanes)
                    value = point.let(f"{low} + {upper.to('long', lanes)} * 65536", "long", lanes)
                point.finish(kernel, {kernel.reduction: value} if kernel.reduction else {})

    def _vectors(self, column: str, count: str) -> Iterator[tuple[str, str, int]]:
        """Inside a loop over a tile's columns: a vector's place, how many of its lanes are valid, and all."""
        columns, width, lanes = self.plan.product.columns, self.plan.columns.width, self.plan.finished_lanes
        if lanes == LANES:
            with segments(self.code, columns, width, column, count) as (lane, valid):
                yield lane, valid, LANES
        else:
            with self.code.loop(0, count, lanes) as lane:
                yield lane, str(lanes), lanes
