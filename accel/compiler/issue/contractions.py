"""Issues a contraction on the array.

The loops are, from the outside in: blocks, chunks of the sum, and panels. Each panel is a load into `A`, a
matrix command, and the passes that drain its subtiles. All but a block's last chunk only add to the partial
sums; the last runs the epilogue and stores the results.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel.compiler.issue.products import issue_products, products_pattern
from accel.compiler.issue.routines import EpilogueIssuer, LaneIssuer
from accel.compiler.lanes.chunked import PARTIAL, Chunked
from accel.compiler.lanes.routine import FIRST, LaneStep, Place
from accel.compiler.tiling.contraction import column_span, column_spans, panel_box, panel_layout
from accel.compiler.tiling.costs import hosting_sums, sum_capacity
from accel.compiler.tiling.footprint import PHASES
from accel.compiler.tiling.grid import Part, Span, parts
from accel.compiler.tiling.tilings import ArrayTiling
from accel.compiler.tiling.transfers import even_spans, spans
from accel.engine.commands import Memory, Pattern, Unit, descriptors
from accel.ir.placement import ceil_div, round_up

AxisSpans = dict[int, tuple[int, int]]
"""A start and a length for some of a kernel's axes."""


class _Task(NamedTuple):
    """One chunk of one `layer` of a panel, whose rows count from the block's first.

    Its partial sums lie after those of `sums` rows.
    """

    origin: tuple[int, ...]
    extents: tuple[int, ...]
    first_row: int
    start: int
    height: int
    chunk: int
    layer: int
    sums: int


class _Subtile(NamedTuple):
    """Equal tiles whose partial sums start at row `partial` of one `half`, and the passes that they get."""

    steps: tuple[LaneStep, ...]
    row: int
    rows: int
    row_tiles: int
    columns: Span
    half: int
    partial: int


def _combinations(choices: dict[int, list[tuple[int, int]]]) -> list[AxisSpans]:
    return [dict(zip(choices, each)) for each in itertools.product(*choices.values())]


class ContractionIssuer:
    """Blocks and chunks go back and forth, so that the operands on chip at each turn are used again."""

    def __init__(
        self, lanes: LaneIssuer, tiling: ArrayTiling, between: Callable[[int], None] | None = None
    ) -> None:
        """After each subtile, `between` is given the array's cycles for it, and may issue other passes."""
        self.between = between
        self.tiling, self.traffic, self.config = tiling, lanes.traffic, lanes.traffic.config
        self.epilogue = EpilogueIssuer(lanes, tiling)
        shape, config = tiling.kernel.shape, self.config
        self.extents = tiling.extents
        self.height, self.row_pitch = math.prod(tiling.rows.of(shape, 1)), tiling.rows.of(shape, 1)[1]
        self.reduced = sorted(
            range(len(shape), len(self.extents)), key=lambda axis: abs(tiling.b.strides[axis])
        )
        self.chunks = _combinations({axis: self._chunk_spans(axis) for axis in self.reduced[::-1]})
        chunk = {axis: tiling.tile[axis] for axis in self.reduced}
        self.panel_strides, size = panel_layout(
            config, tiling.a, tiling.rows, chunk, min(tiling.panel_rows, self.height)
        )
        self.traffic.slots[Memory.A].divide(size)
        self.traffic.slots[Memory.B].divide(tiling.footprint.size)

        routine, chunked = tiling.routine, len(self.chunks) > 1
        self.slot_rows = tiling.subtile[0] * tiling.subtile[1] // config.lanes
        self.reserved_rows = max(routine.slots[0] - chunked, routine.slots[1]) * self.slot_rows
        room = min(sum_capacity(config, routine.bits), hosting_sums(config) if between else config.sum_words)
        self.free_rows = room // config.lanes - self.reserved_rows
        self.chunked = Chunked.of(routine, config.sum_bits)
        self.longest_loop = 1 << lanes.descriptor.fields["count0"].bits
        self._matrix_pattern = functools.cache(self._matrix_fields)
        self._b_load = functools.cache(tiling.footprint.load)
        self._subtiles = functools.cache(self._cut_into_subtiles)

    def _ordered_blocks(self) -> Iterator[tuple[AxisSpans, tuple[int, int]]]:
        tiling, shape = self.tiling, self.tiling.kernel.shape
        others = {
            axis: spans(shape[axis], tiling.tile[axis])
            for axis in range(len(shape))
            if axis not in (*tiling.rows, *tiling.columns)
        }
        # Axes that move only `b` add columns, those that move only `a` add rows, and the rest share nothing.
        wider = {axis: cuts for axis, cuts in others.items() if not tiling.a.strides[axis]}
        taller = {
            axis: cuts for axis, cuts in others.items() if axis not in wider and not tiling.b.strides[axis]
        }
        groups = {axis: cuts for axis, cuts in others.items() if axis not in wider | taller}
        columns = _combinations(
            wider
            | {
                axis: column_spans(self.config, tiling.columns, shape, tiling.tile[axis], axis)
                for axis in tiling.columns.axes
            }
        )
        rows = list(itertools.product(_combinations(taller), spans(self.height, tiling.block_rows)))
        for group in _combinations(groups):
            if tiling.columns_outer:
                for across in columns:
                    yield from ((group | across | down, span) for down, span in rows)
                    rows.reverse()
            else:
                for down, span in rows:
                    yield from ((group | across | down, span) for across in columns)
                    columns.reverse()

    def _chunk_spans(self, axis: int) -> list[tuple[int, int]]:
        extent, size = self.extents[axis], self.tiling.tile[axis]
        return even_spans(
            extent,
            ceil_div(extent, size),
            1 if size % self.config.port_elements else self.config.port_elements,
        )

    def _sweeps(self, cut: AxisSpans, first_row: int, panels: list[tuple[int, int]]) -> list[list[_Task]]:
        """For each chunk in turn, a block's panels."""
        sweeps, layers = [], 1 if self.tiling.layers is None else self.extents[self.tiling.layers]
        parts = [
            (start, height, layer, start * layers + layer * round_up(height, self.config.rows))
            for start, height in panels
            for layer in range(layers)
        ]
        for place, chunk in enumerate(self.chunks):
            both = cut | chunk
            of_axes = [both.get(axis, (0, 1)) for axis in range(len(self.extents))]
            origin, extents = tuple(start for start, _ in of_axes), tuple(count for _, count in of_axes)
            sweeps.append(
                [
                    _Task(origin, extents, first_row, start, height, place, layer, sums)
                    for start, height, layer, sums in parts
                ]
            )
        return sweeps

    def _tasks(self) -> Iterator[_Task]:
        tiling, chunked = self.tiling, len(self.chunks) > 1
        ending: list[_Task] = []
        previous = None
        for number, (cut, (first_row, height)) in enumerate(self._ordered_blocks()):
            panels = even_spans(height, ceil_div(height, tiling.panel_rows), self.config.rows)
            sweeps = self._sweeps(cut, first_row, panels if chunked or number % 2 == 0 else panels[::-1])
            self.chunks.reverse()
            columns = {
                axis: span for axis, span in cut.items() if tiling.b.strides[axis] or axis in tiling.columns
            }
            if ending and columns == previous:
                # This block opens on the tile of B that the last one closes on, so the port has none to
                # load. Each panel opens as soon as its sums are free, which spreads the stores over both.
                timed = [(float(task.sums), task) for task in ending]
                # Half a row early, so that it follows the panels that it overlaps, and precedes the next.
                timed += [(task.sums + task.height - 0.5, task) for task in sweeps.pop(0)]
                ending = [task for _, task in sorted(timed, key=lambda entry: entry[0])]
            yield from ending
            ending, previous = sweeps.pop() if chunked else [], columns
            yield from itertools.chain(*sweeps)
        yield from ending

    def blocks(self) -> Iterator[None]:
        """Issue the kernel, pausing before each panel."""
        for task in self._tasks():
            yield
            self._panel(task)

    def _rows(self, start: int, count: int) -> Span:
        return Span(start, count, self.row_pitch, self.row_pitch, self.height)

    def _panel(self, task: _Task) -> None:
        tiling, config = self.tiling, self.config
        origin, extents, first_row, start, height, *_ = task
        rows, chunk = self._rows(first_row + start, height), extents[len(tiling.kernel.shape) :]

        def panel() -> list[Part]:
            return parts(tiling.a, [(tiling.rows, rows, 1)], panel_box(tiling.a, self.panel_strides, extents))

        part, address = self._b_load(extents)
        b = self.traffic.fetch_box(Memory.B, tiling.b, 0, origin, part)
        a = self.traffic.fetch(Memory.A, tiling.a, 0, origin, (rows, chunk), panel)
        if tiling.layers is not None:
            address += task.layer * tiling.footprint.stride(tiling.layers)
            origin = (*origin[: tiling.layers], task.layer, *origin[tiling.layers + 1 :])
        pattern = self._matrix_pattern(extents, ceil_div(height, config.rows))
        pattern |= descriptors(config)[Unit.MATRIX].pack({"a": a.address, "b": b.quarters + address})
        matrix = issue_products(self.traffic, pattern, math.prod(chunk), a, b)

        columns = column_span(config, tiling.pitch, tiling.flat, *tiling.columns.of(extents, 1))
        for subtile in self._subtiles(start, height, columns, task.chunk, task.sums):
            loops = (
                (config.columns // config.lanes, 0, config.lanes),
                (subtile.rows, 1, 0),
                (subtile.columns.length // config.columns, 0, config.columns),
                (subtile.row_tiles, config.rows, 0),
            )
            rows = self._rows(first_row + subtile.row, subtile.rows * subtile.row_tiles)
            sums = functools.partial(self._sums, subtile.half, subtile.partial)
            region = (rows, subtile.columns)
            self.epilogue.run(subtile.steps, origin, region, subtile.columns, loops, sums, matrix)
            if self.between:
                self.between(subtile.row_tiles * subtile.columns.length // config.columns * math.prod(chunk))

    def _sums(self, half: int, partial: int, place: Place) -> tuple[int, int]:
        """The drain's result takes the place of the partial sums, so the halves swap with theirs."""
        if len(self.chunks) == 1:
            return place[0], place[1] * self.slot_rows
        if place in (PARTIAL, FIRST):
            return half, partial
        own_half, slot = place
        if own_half == 0:
            slot -= 1
        return own_half ^ half, slot * self.slot_rows

    def _cut_into_subtiles(
        self, start: int, height: int, columns: Span, chunk: int, sums: int
    ) -> list[_Subtile]:
        config, (most_rows, most_columns), chunks = self.config, self.tiling.subtile, len(self.chunks)
        tile_rows = min(self.height, config.rows) * columns.length // config.lanes
        in_half = self.free_rows // tile_rows if chunks > 1 else sums + height
        subtiles: list[_Subtile] = []
        # Subtiles are numbered through the block, which staggers their early terms.
        row, number = start, start // max(most_rows, config.rows) * ceil_div(columns.length, most_columns)
        while row < start + height:
            half, tile = divmod((sums + row - start) // config.rows, in_half)
            rows = min(config.rows, start + height - row)
            tiles = min((start + height - row) // rows, max(most_rows // config.rows, 1), in_half - tile)
            for first, count in spans(columns.length, most_columns):
                steps = self.chunked.steps(chunk, chunks, number) if chunks > 1 else self.tiling.routine.steps
                partial = self.reserved_rows + tile * tile_rows + first * rows // config.lanes
                span = columns._replace(start=first, length=count)
                subtiles[-1:] = self._joined(
                    subtiles[-1:], _Subtile(steps, row, rows, tiles, span, half, partial)
                )
                number += 1
            row += rows * tiles
        return subtiles

    def _joined(self, before: list[_Subtile], subtile: _Subtile) -> list[_Subtile]:
        """Passes that only add to the sums see just a run of tiles, so neighbours become one command."""
        step, config = subtile.steps[0], self.config
        if before and step.write is PARTIAL and not step.loads and not self.between:
            (last,) = before
            length = last.row_tiles * last.columns.length
            follows = last.partial + length * last.rows // config.lanes == subtile.partial
            alike = (last.steps, last.rows, last.half) == (subtile.steps, subtile.rows, subtile.half)
            length += subtile.row_tiles * subtile.columns.length
            if follows and alike and length <= self.longest_loop * config.columns:
                return [last._replace(row_tiles=1, columns=last.columns._replace(length=length))]
        return [*before, subtile]

    def _matrix_fields(self, extents: Sequence[int], row_tiles: int) -> Pattern:
        tiling, config, layout = self.tiling, self.config, self.tiling.footprint
        down, across = tiling.columns.of(extents, 1)
        if tiling.flat:
            down, across = 1, (down - 1) * tiling.pitch + across
        loops = [
            (extents[axis], self.panel_strides.get(axis, 0), layout.stride(axis))
            for axis in self.reduced
            if extents[axis] > 1
        ]
        depth = len(loops)
        loops += [
            (ceil_div(across, config.columns), 0, config.columns * PHASES * layout.skip),
            (down, 0, layout.stride(tiling.columns.outer)),
            (row_tiles, config.rows, 0),
        ]
        return products_pattern(config, loops, depth, layout)
