"""Tiling for kernels that run on the lanes alone."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator

from accel.compiler.lanes.routine import Routine, finishing, folding
from accel.compiler.tiling import plans
from accel.compiler.tiling.footprint import Footprint, footprint
from accel.compiler.tiling.grid import Part, Side, Span
from accel.compiler.tiling.plans import LanePlan
from accel.engine.commands import LANE_DELAY, LANE_LEVELS, PHASED, Memory, Unit, capacity, descriptors
from accel.engine.config import MEMORY_LATENCY, EngineConfig
from accel.ir.placement import ceil_div, round_up
from accel.ir.program import Kernel
from accel.ir.view import View


def plan_lanes(config: EngineConfig, kernel: Kernel) -> LanePlan | None:
    search = _Search(config, kernel)
    return min(search.candidates(), key=lambda plan: plan.cycles, default=None)


class _Search:
    def __init__(self, config: EngineConfig, kernel: Kernel) -> None:
        self.config, self.kernel = config, kernel
        reduction = kernel.reduction
        self.routine = finishing(kernel, config.alu, array=False)
        self.folding = folding(reduction, config.alu) if reduction else None
        self.extents = kernel.extents
        self.longest = 1 << descriptors(config)[Unit.LANES].fields["count0"].bits
        views = [view for _, view, _ in self.folding.loads] if self.folding else []
        reduced = range(len(kernel.shape), len(self.extents))
        order = sorted(reduced, key=lambda axis: max((abs(view.strides[axis]) for view in views), default=0))
        chunks = plans.chunks(self.extents, order, LANE_LEVELS - 2)
        self.chunks = [chunk for chunk in chunks if max(chunk.values(), default=1) <= self.longest]

    def candidates(self) -> Iterator[LanePlan]:
        shape = self.kernel.shape
        # Elements that a scatter may add to one place must go one after the other.
        added = [store.view for store in self.kernel.stores if store.add]
        free = [axis for axis in range(len(shape)) if all(view.strides[axis] for view in added)]
        by_stride = sorted(free, key=lambda axis: abs(self.kernel.writes[0].strides[axis]) or math.inf)
        useful = list(dict.fromkeys(by_stride[:2] + sorted(free, key=lambda axis: -shape[axis])[:1]))
        pairs = [(Side(None, y), Side(None, x)) for x, y in itertools.permutations(useful, 2)]
        for rows, columns in pairs or [(Side(), Side(None, *useful))]:
            height, width = rows.of(shape, 1)[1], columns.of(shape, 1)[1]
            for across in plans.sizes(width, self.config.lanes, 1.3):
                downs = [down for down in plans.sizes(height, 1, 1.2) if down <= self.longest]
                fitting = [down for down in downs if self._fits(rows, columns, down, across, {})]
                if not fitting:
                    break
                for down in fitting if self.folding else fitting[-5::2] + fitting[-1:]:
                    yield self._plan(rows, columns, down, across)

    def _footprints(self, tile: dict[int, int], x: int | None) -> dict[tuple[Memory, View], Footprint]:
        return {
            (memory, view): footprint(
                view.strides,
                tile,
                x if x is not None and view.strides[x] else None,
                slots=self.config.slots,
                phased=memory in PHASED,
            )
            for memory, view, _ in (self.folding.loads if self.folding else [])
        }

    def _tile(
        self, rows: Side, columns: Side, down: int, across: int, chunk: dict[int, int]
    ) -> dict[int, int]:
        return chunk | dict.fromkeys(rows.axes, down) | dict.fromkeys(columns.axes, across)

    def _slot_size(self, piece: tuple[int, int], chunk: dict[int, int]) -> int:
        unfolded = self.folding is not None and len(self.folding.steps) > 1
        return piece[0] * piece[1] * (math.prod(chunk.values()) if unfolded else 1)

    def _fits(self, rows: Side, columns: Side, down: int, across: int, chunk: dict[int, int]) -> bool:
        config, routines = self.config, [each for each in (self.routine, self.folding) if each]
        piece = (down, round_up(across, config.lanes))
        room = plans.sum_capacity(config, max(routine.bits for routine in routines))
        if (
            self._slot_size(piece, chunk) * max(slots for routine in routines for slots in routine.slots)
            > room
        ):
            return False
        if piece[1] > min(
            self.longest * config.lanes, config.mask_words if _counts(self.folding) else math.inf
        ):
            return False
        footprints = self._footprints(self._tile(rows, columns, down, across, chunk), columns.inner)
        if any(2 * each.size > capacity(config, memory) for (memory, _), each in footprints.items()):
            return False
        return plans.piece_fits(config, self.routine, rows, columns, piece, 2)

    def _plan(self, rows: Side, columns: Side, down: int, across: int) -> LanePlan:
        config = self.config
        fitting = bisect.bisect(
            self.chunks, False, key=lambda chunk: not self._fits(rows, columns, down, across, chunk)
        )
        chunk = self.chunks[fitting - 1]
        chosen = self._tile(rows, columns, down, across, chunk)
        tile = tuple(chosen.get(axis, 1) for axis in range(len(self.extents)))
        piece = (down, round_up(across, config.lanes))
        spans = Span(0, down, down, down, down), Span(0, piece[1], piece[1], across, across)
        lanes, port = plans.piece_cycles(config, self.routine, (rows, spans[0]), (columns, spans[1]))
        footprints = self._footprints(chosen, columns.inner)
        counts = [ceil_div(extent, size) for extent, size in zip(self.extents, tile)]
        rank, first = len(self.kernel.shape), port
        if self.folding:
            repeats, beats = math.prod(counts[rank:]), piece[0] * piece[1] // config.lanes
            passes = len(self.folding.steps) * (beats * math.prod(chunk.values()) + plans.SWITCH_WORDS)
            lanes += repeats * (passes + LANE_DELAY) + (repeats - 1) * (beats + plans.SWITCH_WORDS)
            loads = (
                plans.load_cycles(config, view, [Part(footprints[memory, view].load(tile)[1])])
                for memory, view, _ in self.folding.loads
            )
            first = sum(loads)
            port += repeats * first
        # With two slots a piece's loads, passes and stores overlap those of its neighbours only in part.
        each = max(lanes, port, (lanes + port + 2 * MEMORY_LATENCY + LANE_DELAY) / 2) + min(lanes, port) / 20
        return LanePlan(
            kernel=self.kernel,
            routine=self.routine,
            rows=rows,
            columns=columns,
            tile=tile,
            piece=piece,
            cycles=each * math.prod(counts[:rank]) + min(lanes, first),
            folding=self.folding,
            footprints=footprints,
            slot_size=self._slot_size(piece, chunk),
        )


def _counts(routine: Routine | None) -> bool:
    return routine is not None and any(step.counts for step in routine.steps)
