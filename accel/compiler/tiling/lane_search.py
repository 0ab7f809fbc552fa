"""Tiling for kernels that run on the lanes alone.

Subtiles of many shapes are tried. One fits if every memory holds two of it, so that the next loads while this
one is worked on. A reduction takes the deepest chunk that still fits beside it.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator

from accel.compiler.lanes.routine import Routine, epilogue, reducing
from accel.compiler.tiling import candidates, costs
from accel.compiler.tiling.footprint import Footprint, footprint
from accel.compiler.tiling.grid import Side, Span
from accel.compiler.tiling.tilings import Decisions, LaneTiling
from accel.engine.commands import LANE_DELAY, LANE_LEVELS, PHASED, Memory, Unit, capacity, descriptors
from accel.engine.config import MEMORY_LATENCY, EngineConfig
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import View

OUTPUT_LOOPS = 2
"""The loops of a pass that go over outputs: across and down. The rest are reduced over."""
HEIGHT_GROWTH, WIDTH_GROWTH = 1.2, 1.3
"""How far apart the tried sizes of a subtile are."""
OVERLAP_LOSS = 20
"""A rule of thumb: one part in this many of the shorter activity is not hidden behind the longer."""
GUEST_COPIES = 4
"""The slots in each memory of a kernel that runs beside a contraction, whose transfers it waits behind."""


def lane_tilings(config: EngineConfig, kernel: Kernel, wanted: Decisions | None) -> Iterator[LaneTiling]:
    return _Search(config, kernel).tilings()


def guest_tiling(config: EngineConfig, kernel: Kernel, longest_run: float) -> LaneTiling | None:
    """The best that can run beside a contraction, which spares the lanes for `longest_run` at a time."""
    tilings = _Search(config, kernel, longest_run).tilings()
    return min(tilings, key=lambda tiling: tiling.cycles, default=None)


class _Search:
    def __init__(self, config: EngineConfig, kernel: Kernel, longest_run: float = math.inf) -> None:
        self.config, self.kernel, self.longest_run = config, kernel, longest_run
        is_guest = longest_run < math.inf
        self.copies, self.taken_sums = (GUEST_COPIES, costs.hosting_sums(config)) if is_guest else (2, 0)
        reduction = kernel.reduction
        self.routine = epilogue(kernel, config.alu, array=False)
        self.reducing = reducing(reduction, config.alu) if reduction else None
        self.extents = kernel.extents
        self.longest_loop = 1 << descriptors(config)[Unit.LANES].fields["count0"].bits
        views = [view for _, view, _ in self.reducing.loads] if self.reducing else []
        reduced = range(len(kernel.shape), len(self.extents))
        order = sorted(reduced, key=lambda axis: max((abs(view.strides[axis]) for view in views), default=0))
        chunks = candidates.chunks(self.extents, order, LANE_LEVELS - OUTPUT_LOOPS)
        self.chunks = [chunk for chunk in chunks if max(chunk.values(), default=1) <= self.longest_loop]

    def tilings(self) -> Iterator[LaneTiling]:
        shape = self.kernel.shape
        # Elements that a scatter may add to one place must go one after the other.
        added = [store.view for store in self.kernel.stores if store.add]
        free = [axis for axis in range(len(shape)) if all(view.strides[axis] for view in added)]
        by_stride = sorted(free, key=lambda axis: abs(self.kernel.writes[0].strides[axis]) or math.inf)
        useful = list(dict.fromkeys(by_stride[:2] + sorted(free, key=lambda axis: -shape[axis])[:1]))
        pairs = [(Side(None, y), Side(None, x)) for x, y in itertools.permutations(useful, 2)]
        for rows, columns in pairs or [(Side(), Side(None, *useful))]:
            height, width = rows.of(shape, 1)[1], columns.of(shape, 1)[1]
            for across in candidates.sizes(width, self.config.lanes, WIDTH_GROWTH):
                downs = [
                    down for down in candidates.sizes(height, 1, HEIGHT_GROWTH) if down <= self.longest_loop
                ]
                fitting = [down for down in downs if self._fits(rows, columns, down, across, {})]
                if not fitting:
                    break
                # A map gains only from height, so a few of the tallest are enough.
                for down in fitting if self.reducing else fitting[-5::2] + fitting[-1:]:
                    yield self._tiling(rows, columns, down, across)

    def _footprints(self, tile: dict[int, int], x: int | None) -> dict[tuple[Memory, View], Footprint]:
        return {
            (memory, view): footprint(
                self.config,
                view,
                self.extents,
                tile,
                x if x is not None and view.strides[x] else None,
                phased=memory in PHASED,
            )
            for memory, view, _ in (self.reducing.loads if self.reducing else [])
        }

    def _tile(
        self, rows: Side, columns: Side, down: int, across: int, chunk: dict[int, int]
    ) -> dict[int, int]:
        return chunk | dict.fromkeys(rows.axes, down) | dict.fromkeys(columns.axes, across)

    def _slot_size(self, subtile: tuple[int, int], chunk: dict[int, int]) -> int:
        # A body that needs several passes keeps a temporary for every term.
        keeps_terms = self.reducing is not None and len(self.reducing.steps) > 1
        return subtile[0] * subtile[1] * (math.prod(chunk.values()) if keeps_terms else 1)

    def _run_cycles(self, subtile: tuple[int, int], chunk: dict[int, int]) -> float:
        """A pass may wait for the results of the one before. The passes that finish a sum are left out."""
        vectors = subtile[0] * subtile[1] // self.config.lanes
        if self.reducing is None:
            return len(self.routine.steps) * max(vectors, LANE_DELAY)
        return len(self.reducing.steps) * vectors * math.prod(chunk.values()) + vectors + 2 * LANE_DELAY

    def _fits(self, rows: Side, columns: Side, down: int, across: int, chunk: dict[int, int]) -> bool:
        config, routines = self.config, [each for each in (self.routine, self.reducing) if each]
        subtile = (down, round_up(across, config.lanes))
        room = costs.sum_capacity(config, max(routine.bits for routine in routines))
        temporaries = max(slots for routine in routines for slots in routine.slots)
        if self._slot_size(subtile, chunk) * temporaries > room - self.taken_sums:
            return False
        if self.taken_sums and self._run_cycles(subtile, chunk) > self.longest_run:
            return False
        if subtile[1] > self.longest_loop * config.lanes or (
            _counts_saturations(self.reducing) and subtile[1] > config.mask_words
        ):
            return False
        footprints = self._footprints(self._tile(rows, columns, down, across, chunk), columns.inner)
        if any(
            self.copies * each.size > capacity(config, memory) for (memory, _), each in footprints.items()
        ):
            return False
        return costs.subtile_fits(config, self.routine, rows, columns, subtile, self.copies)

    def _tiling(self, rows: Side, columns: Side, down: int, across: int) -> LaneTiling:
        config = self.config
        fitting = bisect.bisect(
            self.chunks, False, key=lambda chunk: not self._fits(rows, columns, down, across, chunk)
        )
        chunk = self.chunks[fitting - 1]
        chosen = self._tile(rows, columns, down, across, chunk)
        tile = tuple(chosen.get(axis, 1) for axis in range(len(self.extents)))
        subtile = (down, round_up(across, config.lanes))
        spans = Span(0, down, down, down, down), Span(0, subtile[1], subtile[1], across, across)
        lanes, port = costs.subtile_cycles(config, self.routine, (rows, spans[0]), (columns, spans[1]))
        footprints = self._footprints(chosen, columns.inner)
        counts = [ceil_div(extent, size) for extent, size in zip(self.extents, tile)]
        rank, first_loads = len(self.kernel.shape), port
        if self.reducing:
            repeats, beats = math.prod(counts[rank:]), subtile[0] * subtile[1] // config.lanes
            passes = len(self.reducing.steps) * (beats * math.prod(chunk.values()) + costs.SWITCH_WORDS)
            lanes += repeats * (passes + LANE_DELAY) + (repeats - 1) * (beats + costs.SWITCH_WORDS)
            loads = (
                costs.load_cycles(config, view, [footprints[memory, view].load(tile)[0]])
                for memory, view, _ in self.reducing.loads
            )
            first_loads = sum(loads)
            port += repeats * first_loads
        # With two slots a subtile's loads, passes and stores overlap those of its neighbours only in part.
        round_trip = lanes + port + 2 * MEMORY_LATENCY + LANE_DELAY
        each = max(lanes, port, round_trip / 2) + min(lanes, port) / OVERLAP_LOSS
        return LaneTiling(
            kernel=self.kernel,
            routine=self.routine,
            rows=rows,
            columns=columns,
            tile=tile,
            subtile=subtile,
            cycles=each * math.prod(counts[:rank]) + min(lanes, first_loads),
            reducing=self.reducing,
            footprints=footprints,
            slot_size=self._slot_size(subtile, chunk),
            runs=math.prod(counts[:rank]) + (math.prod(counts) if self.reducing else 0),
            run_cycles=self._run_cycles(subtile, chunk),
            port_cycles=port * math.prod(counts[:rank]),
        )


def _counts_saturations(routine: Routine | None) -> bool:
    return routine is not None and any(step.counts_saturations for step in routine.steps)
