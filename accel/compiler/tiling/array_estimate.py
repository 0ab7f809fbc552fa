"""What a tiling of a contraction is likely to cost.

The array and the port work at once, so the estimate is the larger of their times, as in a roofline. To that
come the stalls that overlap cannot hide, and the first loads and last stores, which overlap nothing. What
depends only on the columns and the chunk is worked out once; `cycles` adds what depends on the rows.
"""

from __future__ import annotations

import math

from accel.compiler.tiling import costs
from accel.compiler.tiling.contraction import ColumnChoice, Contraction, panel_box, panel_layout
from accel.compiler.tiling.footprint import Footprint
from accel.compiler.tiling.grid import Span, parts
from accel.compiler.tiling.transfers import spans
from accel.engine.commands import LANE_DELAY, WORD_BYTES
from accel.engine.config import EngineConfig
from accel.ir.placement import ceil_div

SLOT_TURN = 300
"""Cycles from a slot falling free until a load into it starts to arrive, on a busy port."""

TILE_CHANGE = 0.25
"""Cycles that an array tile is taken to lose when the drain sets the pace."""

UNHIDDEN = 0.25
"""A rule of thumb: the share of a constant's first load that adds to a kernel that the port limits."""

ACROSS, REDUCED = 1.02, 1.05
"""Rules of thumb: results hold up loads if they leave across the rows, or in smaller subtiles than fit."""

BRIEF = 0.03
"""A kernel is brief if its last subtile takes more than this share of it."""

PANEL_COMMANDS = 3
"""A load, a matrix command and a drain."""


def _overlap_penalty(compute: float, port: float) -> float:
    """Up to 1% more when both are equally busy, fading quickly as one has time to spare.

    This is a rule of thumb: between tilings with the same bottleneck, it prefers the one with slack.
    """
    return min(compute, port) ** 4 / max(compute, port) ** 3 / 100


def _loads_of_each(sweeps: int, slots: int, needed: int) -> float:
    """Sweeps go back and forth, so what is still on chip at a turn is not loaded again."""
    return 1 + (sweeps - 1) * max(0.0, 1 - slots / needed)


class Estimate:
    """Cycles of a contraction from its work on the array, the lanes and the port."""

    def __init__(
        self,
        config: EngineConfig,
        work: Contraction,
        choice: ColumnChoice,
        layout: Footprint,
        tile: tuple[int, ...],
        span: Span,
        subtile: tuple[int, int],
        is_reduced: bool,
    ) -> None:
        self.config, self.choice, self.tile = config, choice, tile
        shape, rank = work.shape, len(work.shape)
        self.chunk = dict(enumerate(tile[rank:], rank))
        self.chunks = math.prod(
            ceil_div(extent, size) for extent, size in zip(work.extents[rank:], tile[rank:])
        )
        # The last chunk along an axis may be short.
        self.fullness = work.depth / (self.chunks * math.prod(tile[rank:]))
        self.height = math.prod(choice.rows.of(shape, 1))
        self.width = choice.rows.of(shape, 1)[1]
        vectors = work.vectors(choice.columns, choice.down, choice.across, choice.flat, span.pitch)

        # Of the other axes, some move only `b` and add columns, some only `a` and add rows, and some both.
        others = work.others(choice.rows, choice.columns)
        wider = math.prod(shape[axis] for axis in others if not choice.a.strides[axis])
        self.taller = math.prod(
            shape[axis] for axis in others if choice.a.strides[axis] and not choice.b.strides[axis]
        )
        self.groups = math.prod(shape[axis] for axis in others) // wider // self.taller
        self.layers = 1 if choice.layers is None else shape[choice.layers]
        apart = wider // self.layers
        self.column_blocks = apart * math.prod(
            ceil_div(shape[axis], tile[axis]) for axis in choice.columns.axes
        )
        self.b_slots = config.b_words // layout.size
        self.b_load = costs.load_cycles(config, choice.b, [layout.load(tile)[0]])
        self.b_once = (
            self.b_load * self.chunks * self.fullness * apart * vectors * config.columns / span.length
        )

        rows = Span(0, subtile[0], self.width, self.width, self.height)
        lanes, port = work.subtile_cycles(
            (choice.rows, rows), (choice.columns, span._replace(length=subtile[1]))
        )
        row_tiles = ceil_div(self.height, config.rows)
        subtiles = wider * self.taller * vectors * config.columns * self.height / (subtile[0] * subtile[1])
        drain, depth = self.height / row_tiles * config.columns / config.lanes, work.depth / self.chunks
        depth += -math.prod(tile[rank:]) % config.packing
        tiles = wider * self.taller * vectors * row_tiles
        self.chunk_compute = tiles * max(depth, drain + TILE_CHANGE)
        # While later passes run, the array can finish one tile but no more.
        self.later_passes = subtiles * max(lanes - subtile[0] * subtile[1] / config.lanes - depth, 0)
        if is_reduced:
            self.later_passes = max(self.later_passes, subtiles * (lanes + LANE_DELAY) - self.chunk_compute)
        self.compute = self.chunks * self.chunk_compute + self.later_passes
        self.epilogue_port = subtiles * port
        self.tail = lanes + port
        is_across = config.stores_transpose and choice.rows.of(work.kernel.writes[0].strides, 0)[1] == 1
        self.handicap = REDUCED if is_reduced else ACROSS if is_across else 1
        self.early_port = work.adds_early * subtiles * subtile[0] * subtile[1] * 2 / config.port_bytes
        least_port = self.groups * (self.b_once + self.epilogue_port)
        self.least_cycles = max(self.groups * self.compute + self.b_load, least_port) + self.tail

    @property
    def is_brief(self) -> bool:
        """Whether the ends of the kernel, which overlap nothing, are a fair share of it."""
        return self.tail > BRIEF * self.least_cycles

    def may_gain_from_reducing(self, fewest_cycles: float) -> bool:
        """Whether a smaller subtile, whose later passes the array need not wait for, could take less."""
        least = REDUCED * self.groups * self.chunks * self.chunk_compute
        return least < min(fewest_cycles, self.groups * self.compute)

    def panel_slots(self, rows: int) -> int:
        """How many panels of this height `A` holds."""
        _, size = panel_layout(self.config, self.choice.a, self.choice.rows, self.chunk, rows)
        return self.config.a_words // size

    def cycles(self, block: int, panel: int, columns_outer: bool) -> tuple[float, float]:
        """In all and of the port, for blocks and panels of these heights, and either order of the loops."""
        config, choice = self.config, self.choice
        rows = min(panel, self.height)
        strides, size = panel_layout(config, choice.a, choice.rows, self.chunk, rows)
        span = Span(0, rows, self.width, self.width, self.height)
        a_load = costs.load_cycles(
            config,
            choice.a,
            parts(choice.a, [(choice.rows, span, 1)], panel_box(choice.a, strides, self.tile)),
        )
        panels = sum(ceil_div(extent, panel) for _, extent in spans(self.height, block)) * self.taller
        a_once = a_load * self.chunks * self.fullness * self.taller * self.height / rows
        row_blocks = ceil_div(self.height, block) * self.taller

        a_slots = config.a_words // size
        a_needed = self.chunks * (panels if columns_outer else ceil_div(block, panel))
        if a_slots < a_needed and not columns_outer:
            a_repeats: float = self.column_blocks
        else:
            a_repeats = _loads_of_each(self.column_blocks, a_slots, a_needed)
        b_needed = self.chunks * (1 if columns_outer else self.column_blocks)
        a_port, b_port = a_once * a_repeats, self.b_once * _loads_of_each(row_blocks, self.b_slots, b_needed)
        panel_runs = self.column_blocks * self.chunks * panels
        commands = (
            panel_runs * self.layers * PANEL_COMMANDS * costs.PASS_WORDS * WORD_BYTES / config.port_bytes
        )
        loading = a_port + b_port + commands
        port = loading + self.epilogue_port

        stalls = 0.0
        if self.chunks > 1:
            # Results leave around a block's last chunk, so the port's idle time in the others does not help.
            # Where the next block reuses `B`, its first chunk has time to spare too.
            reusing = 1 - 1 / row_blocks if columns_outer else 0
            spare = self.chunk_compute - loading / self.chunks
            spare += reusing * (self.chunk_compute + (b_port - a_port) / self.chunks)
            queued = self.column_blocks * row_blocks * config.out_words / 2 / config.port_elements
            stalls = max(
                0.0, self.epilogue_port - self.early_port - max(spare, 0) - self.later_passes - queued
            )
        if a_slots < min(a_needed, 3):
            # With two slots, a panel can load only while the one before it runs, and behind what else does.
            stalls += max(0.0, a_port + panel_runs * SLOT_TURN - self.compute)
        # The array waits for both first loads. The port can make those of constants during the kernel before.
        firsts = [(a_load, choice.a), (self.b_load, choice.b)]
        waiting = sum(time * (UNHIDDEN if view.buffer.role == "constant" else 1) for time, view in firsts)
        busiest = max(
            self.groups * (self.compute + stalls) + a_load + self.b_load, self.groups * port + waiting
        )
        # What stays on chip is all loaded in the first sweep, for which the port's later idle time is no use.
        sweeps = self.column_blocks if columns_outer else row_blocks
        once, repeated = (a_once, a_port) if columns_outer else (self.b_once, b_port)
        first_sweep = once + (port - repeated) / sweeps
        busiest = max(busiest, self.groups * self.compute + first_sweep - self.compute / sweeps)
        total = busiest + self.groups * _overlap_penalty(self.compute, port) + self.tail
        return self.handicap * total, self.groups * port
