"""Tiling for contractions on the array, by branch and bound.

Choices of sides and columns are taken in order of the array's own work, which no tiling can beat, until that
bound passes the best estimate so far. For each, a few depths of chunk that fit are tried. The subtile is then
the largest that fits, and a few heights of panel and block are estimated in both loop orders.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator

from accel.compiler.tiling import candidates, costs
from accel.compiler.tiling.array_estimate import Estimate
from accel.compiler.tiling.candidates import balanced
from accel.compiler.tiling.contraction import ColumnChoice, Contraction, column_span, panel_layout
from accel.compiler.tiling.footprint import PHASES, Footprint
from accel.compiler.tiling.grid import Span
from accel.compiler.tiling.tilings import ArrayTiling, Decisions
from accel.engine.config import EngineConfig
from accel.ir.placement import round_up
from accel.ir.program import Kernel

LARGEST_SUBTILE = 8
"""Tiles of the array. The last subtile is stored after all else is done, so subtiles stay small."""

CHUNK_STEP = 0.6
"""Each further chunk that is tried has at most this share of the terms of the one before."""

SHORT_PANEL_CYCLES = 1024
"""One tried panel keeps the array busy for about this long, since a short one lets it start sooner."""

SHORTENED = 1.02
"""A rule of thumb: a still shorter panel has more commands to wait for, so it must gain clearly."""

HOSTING_SUBTILE, HOSTING_DRAINS = 2, 8
"""Other kernels get the lanes between subtiles, for about as long as the array takes over a tile. So a
subtile then has few tiles, and a tile lasts as long as several drains."""
HOSTING_LOSS, PORT_WORTH = 1.05, 0.5
"""Such a tiling may be that much slower, and a cycle that it leaves of the port is worth this much."""


def array_tilings(config: EngineConfig, kernel: Kernel, wanted: Decisions | None) -> Iterator[ArrayTiling]:
    """Ever better tilings, if the contraction shares an operand; or all with the `wanted` columns."""
    search = _Search(config, kernel)
    for columns in sorted(search.column_choices(), key=lambda choice: choice.least_cycles):
        if columns.least_cycles >= search.fewest_cycles:
            break
        if wanted is None:
            for tiling in search.tilings(columns):
                search.fewest_cycles = tiling.cycles
                yield tiling
        elif _is_wanted(columns, wanted):
            yield from search.tilings(columns)


def hosting_tiling(config: EngineConfig, tiling: ArrayTiling) -> ArrayTiling | None:
    """One about as fast, with the same sides, that leaves the lanes and the port time for other kernels."""
    search = _Search(config, tiling.kernel, hosting=True)
    search.fewest_cycles = HOSTING_LOSS * tiling.cycles
    found = (
        each
        for choice in search.column_choices((tiling.a, tiling.b, tiling.rows, tiling.columns))
        if choice.least_cycles < search.fewest_cycles
        for each in search.tilings(choice)
    )
    return min(found, key=lambda each: each.cycles + PORT_WORTH * each.port_cycles, default=None)


def _is_wanted(choice: ColumnChoice, wanted: Decisions) -> bool:
    tile = dict(enumerate(wanted["tile"])) if isinstance(wanted.get("tile"), list) else {}
    block = [1 if axis is None else tile.get(axis) for axis in choice.columns]
    return wanted.get("columns") == list(choice.columns) and block == [choice.down, choice.across]


class _Search(Contraction):
    def __init__(self, config: EngineConfig, kernel: Kernel, *, hosting: bool = False) -> None:
        super().__init__(config, kernel)
        self.fewest_cycles = math.inf
        self.room = costs.sum_capacity(config, self.routine.bits)
        self.largest_subtile, self.shallowest = LARGEST_SUBTILE, 0
        if hosting:
            self.room = min(self.room, costs.hosting_sums(config))
            self.largest_subtile = HOSTING_SUBTILE
            self.shallowest = min(self.depth, HOSTING_DRAINS * config.multipliers // config.lanes)

    def tilings(self, choice: ColumnChoice) -> Iterator[ArrayTiling]:
        """Those that take less than `fewest_cycles`."""
        config, chunks = self.config, self.chunks(choice.b)
        height = min(math.prod(choice.rows.of(self.shape, 1)), config.rows)

        def layout(chunk: dict[int, int]) -> Footprint:
            return self.layout(choice, chunk)

        def too_large(chunk: dict[int, int]) -> bool:
            panel = panel_layout(config, choice.a, choice.rows, chunk, height)[1]
            # Each memory holds two, so that one loads while the other is read.
            return 2 * panel > config.a_words or 2 * layout(chunk).size > config.b_words

        fitting = chunks[: bisect.bisect(chunks, False, key=too_large)]
        tried = fitting[-2:]
        # Shallower chunks start sooner and leave room for taller panels, until the drain cannot keep up.
        drain_cycles = config.multipliers // config.lanes
        for chunk in reversed(fitting):
            if drain_cycles <= math.prod(chunk.values()) <= CHUNK_STEP * math.prod(tried[0].values()):
                tried.insert(0, chunk)
        for chunk in tried:
            if math.prod(chunk.values()) >= self.shallowest:
                yield from self._with_chunk(choice, chunk, layout(chunk))

    def _subtile(self, choice: ColumnChoice, span: Span, height: int, sums: int) -> tuple[int, int] | None:
        """The largest subtile that leaves room for three in each memory, or else for fewer."""
        config = self.config
        rows, tile = min(height, config.rows), config.multipliers
        widths = candidates.sizes(span.length, config.columns)
        if span.pitch % config.columns == 0:
            widths = (
                *candidates.sizes(span.pitch, config.columns),
                *range(2 * span.pitch, span.length + 1, span.pitch),
            )
        options = [(rows, width) for width in widths]
        options += [
            (tall, span.length)
            for tall in range(2 * config.rows, min(height, LARGEST_SUBTILE * config.rows) + 1, config.rows)
        ]
        options = [each for each in options if math.prod(each) <= min(self.largest_subtile * tile, sums)]
        for copies, least in ((3, min(2 * tile, rows * span.length)), (2, 0), (1, 0)):
            count = bisect.bisect(
                options,
                False,
                key=lambda subtile: not self.subtile_fits(choice.rows, choice.columns, subtile, copies),
            )
            if count and math.prod(options[count - 1]) >= least:
                return options[count - 1]
        return None

    def _with_chunk(
        self, choice: ColumnChoice, chunk: dict[int, int], layout: Footprint
    ) -> Iterator[ArrayTiling]:
        config, routine, room = self.config, self.routine, self.room
        row = layout.stride(choice.columns.outer) if choice.flat else 0
        pitch, quarters = divmod(row, PHASES * layout.skip)
        if choice.flat and (quarters or pitch < choice.across):
            return
        span = column_span(config, pitch, choice.flat, choice.down, choice.across)
        height = math.prod(choice.rows.of(self.shape, 1))
        depth = math.prod(chunk.values())
        is_chunked = depth < self.depth
        # With chunks, the drain's result takes the place of the partial sums, and needs no slot.
        temporaries = max(routine.slots[0] - is_chunked, routine.slots[1])
        each_temporary = room // max(temporaries, 1)
        most = each_temporary
        if is_chunked and temporaries:
            # Three quarters are left to the partial sums, as long as a subtile still has one array tile.
            most = max(each_temporary // 4, min(config.multipliers, each_temporary))
        if span.length > self.longest_loop * config.columns:
            return
        # The array runs on for one tile while later passes do, which hides those of a small subtile.
        hidden = depth * config.lanes // max(len(routine.steps) - 1, 1)
        small = [max(hidden, config.multipliers) * times for times in (1, 2)]
        limits = [most, *(min(most, each) for each in small[: len(routine.steps) - 1])]
        chosen = chunk | self.block(choice)
        tile = tuple(chosen.get(axis, 1) for axis in range(len(self.extents)))
        tried: list[tuple[int, int]] = []
        for limit in limits:
            subtile = self._subtile(choice, span, height, limit)
            if subtile is None or subtile in tried:
                continue
            estimate = Estimate(config, self, choice, layout, tile, span, subtile, is_reduced=bool(tried))
            tried.append(subtile)
            if estimate.least_cycles < self.fewest_cycles:
                free = room - temporaries * subtile[0] * subtile[1]
                yield from self._with_subtile(estimate, layout, span, subtile, free)
            if not estimate.may_gain_from_reducing(self.fewest_cycles):
                return

    def _with_subtile(
        self, estimate: Estimate, layout: Footprint, span: Span, subtile: tuple[int, int], free: int
    ) -> Iterator[ArrayTiling]:
        """`free` words in each half of the sums are left for partial sums."""
        config, routine, choice, chunk = self.config, self.routine, estimate.choice, estimate.chunk
        height, depth = math.prod(choice.rows.of(self.shape, 1)), math.prod(chunk.values())
        tallest = round_up(height, config.rows)
        if depth < self.depth:
            in_half = free // (min(height, config.rows) * span.length)
            layers = 1 if choice.layers is None else self.shape[choice.layers]
            if 2 * in_half < layers:
                return
            tallest = min(tallest, 2 * in_half // layers * config.rows)
        fitting = config.a_words // panel_layout(config, choice.a, choice.rows, chunk, 1)[1]
        padding = 0 if choice.a.buffer.role == "constant" else 1
        # Heights in array tiles: so that `A` holds two panels, so that it holds three, and a short one.
        panels = [
            min(max((fitting // copies - padding) // config.rows, 1), self.longest_loop) for copies in (2, 3)
        ]
        panels.append(min(max(1, SHORT_PANEL_CYCLES * config.columns // (span.length * depth)), panels[0]))
        handicaps = {count * config.rows: 1.0 for count in panels}
        if estimate.is_brief and choice.a.buffer.role == "input":
            # At the start of a program, nothing hides the load of the first panel.
            third = max(min(panels[-1], tallest // config.rows) // 3, 1)
            handicaps.setdefault(third * config.rows, SHORTENED)
        for panel, handicap in sorted(handicaps.items()):
            # The rows whose panels all stay in `A`, for every chunk.
            resident = estimate.panel_slots(min(panel, height)) // estimate.chunks * panel
            for block, columns_outer in {
                (tallest, True),
                (tallest, False),
                (min(resident, tallest) or tallest, False),
            }:
                block = balanced(height, block, config.rows)
                panel_rows = balanced(block, panel, config.rows)
                cycles, port_cycles = estimate.cycles(block, panel_rows, columns_outer)
                cycles *= handicap
                if cycles >= self.fewest_cycles:
                    continue
                yield ArrayTiling(
                    kernel=self.kernel,
                    routine=routine,
                    rows=choice.rows,
                    columns=choice.columns,
                    tile=estimate.tile,
                    subtile=subtile,
                    cycles=cycles,
                    a=choice.a,
                    b=choice.b,
                    footprint=layout,
                    flat=choice.flat,
                    unrolled=choice.unrolled,
                    pitch=span.pitch if choice.flat else 0,
                    layers=choice.layers,
                    block_rows=block,
                    panel_rows=panel_rows,
                    columns_outer=columns_outer,
                    port_cycles=port_cycles,
                )
