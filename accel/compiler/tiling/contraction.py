"""The ways in which a contraction can lie on the array, and how its operands then lie on chip."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from accel.compiler.lanes.chunked import Chunked
from accel.compiler.lanes.routine import epilogue
from accel.compiler.tiling import candidates, costs
from accel.compiler.tiling.footprint import Footprint, footprint
from accel.compiler.tiling.grid import Side, Span
from accel.compiler.tiling.transfers import Box, Dim, even_spans, spans, transposing_pitch
from accel.engine.commands import MATRIX_LEVELS, Unit, descriptors
from accel.engine.config import EngineConfig
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import Shape, View

OUTPUT_LOOPS = 3
"""The loops of a matrix command that go over outputs: across, down and rows. The rest are summed."""
HEIGHT_GROWTH, WIDTH_GROWTH = 1.15, 1.1
"""How far apart the tried sizes of a block are. Finer steps make the search slower."""
SHORT_BLOCKS = 8
"""Every height of block up to this is tried."""
MOST_LAYERS = 16


def panel_layout(
    config: EngineConfig, a: View, rows: Side, chunk: dict[int, int], height: int
) -> tuple[dict[int, int], int]:
    """The strides in `A` of a chunk's axes, rows being neighbours, and the size of a panel."""
    axes = sorted(
        (axis for axis, size in chunk.items() if size > 1 and a.strides[axis]),
        key=lambda axis: abs(a.strides[axis]),
    )
    size, strides = height, {}
    if axes and a.buffer.role != "constant" and rows.of(a.strides, 0)[1] != 1:
        size = transposing_pitch(size, config.port_elements)
    for axis in axes:
        strides[axis], size = size, size * chunk[axis]
    return strides, size


def panel_box(a: View, strides: dict[int, int], extents: Sequence[int]) -> Box:
    return tuple(Dim(extents[axis], a.strides[axis], stride) for axis, stride in strides.items())


def column_span(config: EngineConfig, pitch: int, flat: bool, down: int, across: int) -> Span:
    """The columns of a block of `down` by `across` outputs, as a whole number of the array's tiles."""
    pitch = pitch if flat else round_up(across, config.columns)
    end = (down - 1) * pitch + across
    return Span(0, round_up(end, config.columns), pitch, across, end)


def column_spans(
    config: EngineConfig, columns: Side, shape: Shape, size: int, axis: int
) -> list[tuple[int, int]]:
    """Blocks along an axis of the columns. A narrow one would wait for its loads, so widths are evened."""
    if axis == columns.inner:
        return even_spans(shape[axis], ceil_div(shape[axis], size), config.columns)
    return spans(shape[axis], size)


@dataclass(frozen=True)
class ColumnChoice:
    """The operands for `A` and `B`, the axes for rows and columns, and a block's `down` by `across` columns.

    With `flat`, an array tile runs on from one image row into the next. With `unrolled` too, each tap along a
    row has its own copy of the image, so that no column falls on a border. No tiling with this choice can
    take less than `least_cycles`, the array's own work.

    A block also has the whole of the axis `layers`, if that is given. Its indices share a panel, and a
    footprint in which they may overlap. Each has a matrix command of its own.
    """

    a: View
    b: View
    rows: Side
    columns: Side
    down: int
    across: int
    flat: bool
    unrolled: bool
    least_cycles: float
    layers: int | None


class Contraction:
    """A kernel with a contraction, on one engine."""

    def __init__(self, config: EngineConfig, kernel: Kernel) -> None:
        reduction = kernel.reduction
        assert reduction is not None
        self.config, self.kernel, self.shape = config, kernel, kernel.shape
        self.orders = reduction.operand_orders
        # Without an operand to share, one cell would do all the work. But the lanes lack a user's multiplier.
        self.has_no_other_way = reduction.multiplier is not None
        self.extents = kernel.shape + reduction.extents
        self.depth = math.prod(reduction.extents)
        self.routine = epilogue(kernel, config.alu, array=True)
        self.adds_early = Chunked.of(self.routine, config.sum_bits).adds_early
        self.longest_loop = 1 << descriptors(config)[Unit.MATRIX].fields["count0"].bits
        self.subtile_fits = functools.cache(functools.partial(costs.subtile_fits, config, self.routine))
        self.subtile_cycles = functools.cache(functools.partial(costs.subtile_cycles, config, self.routine))
        self.chunks = functools.cache(self._find_chunks)
        self.deepest = self.depth
        if reduction.bits > config.accumulator_bits:
            # A chunk may have only as many terms as the array's accumulators are sure to hold.
            largest_sum = (1 << (config.accumulator_bits - 1)) - 1
            self.deepest = largest_sum // max(-reduction.body.low, reduction.body.high)

    def _sides(self) -> Iterator[tuple[View, View, Side, Side]]:
        """Each `(a, b, rows, columns)` worth trying. `b` must not move along rows, nor `a` along columns."""
        shape, result = self.shape, self.kernel.writes[0]
        for a, b in self.orders:
            across = [axis for axis in range(len(shape)) if not a.strides[axis] and b.strides[axis]]
            down = sorted(
                (axis for axis in range(len(shape)) if not b.strides[axis]), key=lambda axis: -shape[axis]
            )
            row_sides = [Side(None, down[0] if down else None)]
            if len(down) > 1 and shape[down[0]] % self.config.rows:
                outer, inner = down[1], down[0]
                # A store that transposes needs its rows along the inner axis.
                is_across = self.config.stores_transpose and result.strides[outer] == 1
                row_sides.append(Side(inner, outer) if is_across else Side(outer, inner))
            # Columns are best where results are neighbours in memory, or else where they are many.
            near = sorted(across, key=lambda axis: abs(result.strides[axis]))
            useful = list(dict.fromkeys(near[:2] + sorted(across, key=lambda axis: -shape[axis])[:1]))
            column_sides = [Side(y, x) for x, y in itertools.permutations(useful, 2)]
            if across or down or self.has_no_other_way:
                for rows, columns in itertools.product(row_sides, column_sides or [Side(None, *useful)]):
                    yield a, b, rows, columns

    def _find_chunks(self, b: View) -> list[dict[int, int]]:
        order = sorted(range(len(self.shape), len(self.extents)), key=lambda axis: abs(b.strides[axis]))
        deepest = min(self.deepest, self.config.a_words // 2)
        return [
            chunk
            for chunk in candidates.chunks(
                self.extents, order, MATRIX_LEVELS - OUTPUT_LOOPS, self.config.port_elements
            )
            if math.prod(chunk.values()) <= deepest and max(chunk.values(), default=1) <= self.longest_loop
        ]

    def block(self, choice: ColumnChoice) -> dict[int, int]:
        """The extents of a block along the axes that move only `b`."""
        sizes = zip(choice.columns, (choice.down, choice.across))
        layers = {} if choice.layers is None else {choice.layers: self.shape[choice.layers]}
        return {axis: size for axis, size in sizes if axis is not None} | layers

    def _layer_axes(self, a: View, rows: Side, columns: Side) -> list[int]:
        """Layers are for long sums with few results, as in a filter's gradient, whose operands stream by."""
        if self.depth < math.prod(columns.of(self.shape, 1)) * self.config.columns:
            return []
        others = self.others(rows, columns)
        return [axis for axis in others if not a.strides[axis] and self.shape[axis] <= MOST_LAYERS]

    def layout(self, choice: ColumnChoice, chunk: dict[int, int]) -> Footprint:
        y, x = choice.columns
        tile = chunk | self.block(choice)
        return footprint(
            self.config,
            choice.b,
            self.extents,
            tile,
            x,
            phased=True,
            flat=y if choice.flat else None,
            unrolled=choice.unrolled,
            longest_skip=self.config.b_stride,
        )

    def others(self, rows: Side, columns: Side) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in (*rows, *columns)]

    def vectors(self, columns: Side, down: int, across: int, flat: bool, pitch: int) -> int:
        """The array tiles that cover all the columns, in blocks of `down` by `across` and what is left."""
        height, width = columns.of(self.shape, 1)
        sizes = (
            ((size, extent // size), (extent % size, 1)) for extent, size in ((height, down), (width, across))
        )
        blocks = [(y, x, ys * xs) for (y, ys), (x, xs) in itertools.product(*sizes) if y and x]
        return (
            sum(column_span(self.config, pitch, flat, y, x).length * n for y, x, n in blocks)
            // self.config.columns
        )

    def column_choices(self, only: tuple[View, View, Side, Side] | None = None) -> Iterator[ColumnChoice]:
        config = self.config
        for a, b, rows, columns in [only] if only else self._sides():
            height, width = columns.of(self.shape, 1)
            tiles = ceil_div(math.prod(rows.of(self.shape, 1)), config.rows)
            tiles *= math.prod(self.shape[axis] for axis in self.others(rows, columns))
            downs = sorted(
                {*range(1, min(height, SHORT_BLOCKS + 1)), *candidates.sizes(height, 1, HEIGHT_GROWTH)}
            )
            for across, down in itertools.product(
                candidates.sizes(width, config.columns, WIDTH_GROWTH), downs
            ):
                if (
                    down * across > config.b_words // 2
                    or max(down, across // config.columns) > self.longest_loop
                ):
                    continue
                kinds = [(False, False)]
                if down > 1 and across == width and width % config.columns:
                    kinds += [(True, False), (True, True)]
                is_whole = (down, across) == (height, width)
                layer_axes = [None, *self._layer_axes(a, rows, columns)] if is_whole else [None]
                for (flat, unrolled), layers in itertools.product(kinds, layer_axes):
                    least = self.vectors(columns, down, across, flat, across) * tiles * self.depth
                    yield ColumnChoice(a, b, rows, columns, down, across, flat, unrolled, least, layers)
