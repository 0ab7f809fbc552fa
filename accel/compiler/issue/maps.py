"""Issues a kernel that runs on the lanes alone."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from accel.compiler.issue.routines import EpilogueIssuer, LaneIssuer, Operands
from accel.compiler.lanes.passes import IDLE
from accel.compiler.lanes.routine import FIRST, LaneStep, Place
from accel.compiler.tiling.costs import hosting_sums
from accel.compiler.tiling.footprint import PHASES
from accel.compiler.tiling.grid import Span
from accel.compiler.tiling.tilings import LaneTiling
from accel.compiler.tiling.transfers import nest_fields, spans
from accel.engine.commands import LANE_LEVELS, PHASED, Memory, Pattern
from accel.engine.extensions import ALU
from accel.ir.placement import round_up

LATER: Place = (1, 0)
"""Where a chunk after the first is reduced, before it joins the total."""


def boxes(extents: Sequence[int], tile: Sequence[int]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The origin and extents of each tile, in row-major order."""
    for each in itertools.product(*(spans(extent, size) for extent, size in zip(extents, tile))):
        yield tuple(start for start, _ in each), tuple(length for _, length in each)


class MapIssuer:
    def __init__(self, lanes: LaneIssuer, tiling: LaneTiling, beside: EpilogueIssuer | None = None) -> None:
        """`beside` is that of a contraction which runs meanwhile, and keeps the first of the sums."""
        self.lanes, self.tiling, self.config = lanes, tiling, lanes.traffic.config
        least: dict[Memory, int] = {}
        for (memory, _), layout in tiling.footprints.items():
            least[memory] = max(least.get(memory, 1), layout.size)
        self.epilogue = EpilogueIssuer(lanes, tiling, least, beside)
        self._first_sum = hosting_sums(self.config) if beside else 0
        rank = len(tiling.kernel.shape)
        self._chunks = list(boxes(tiling.extents[rank:], tiling.tile[rank:])) if tiling.reducing else []
        self._pattern = functools.cache(self._reducing_pattern)

    def _sums(self, place: Place) -> tuple[int, int]:
        return place[0], (self._first_sum + place[1] * self.tiling.slot_size) // self.config.lanes

    def blocks(self) -> Iterator[None]:
        """Issue the kernel, pausing before each run."""
        for origin, extents in boxes(self.tiling.kernel.shape, self.tiling.tile):
            yield from self.subtile(origin, extents)

    def subtile(self, origin: tuple[int, ...], extents: tuple[int, ...]) -> Iterator[None]:
        tiling, width = self.tiling, self.config.lanes
        down, across = tiling.rows.of(extents, 1)[1], tiling.columns.of(extents, 1)[1]
        rows = Span(0, down, down, down, down)
        columns = Span(0, round_up(across, width), round_up(across, width), across, across)
        for place, (start, chunk) in enumerate(self._chunks):
            yield
            self._reduce(origin + start, extents + chunk, columns, first=place == 0)
        yield
        loops = ((columns.length // width, 0, width), (down, 1, 0))
        self.epilogue.run(tiling.routine.steps, origin, (rows, columns), columns, loops, self._sums)

    def _reduce(
        self, origin: tuple[int, ...], extents: tuple[int, ...], columns: Span, *, first: bool
    ) -> None:
        tiling, reduction = self.tiling, self.tiling.kernel.reduction
        assert tiling.reducing is not None and reduction is not None
        results = tiling.rows.of(extents, 1)[1] * columns.length // self.config.lanes
        vectors = results * math.prod(extents[len(tiling.kernel.shape) :])
        for step in tiling.reducing.steps:
            operands = self.lanes.common_operands(step, columns)
            for memory, (view, plane) in step.loads.items():
                part, address = tiling.footprints[memory, view].load(extents)
                slot = self.lanes.traffic.fetch_box(memory, view, plane, origin, part)
                operands.slots.append(slot)
                operands.fields[memory.name.lower()] = (slot.quarters + address) // _unit(memory)
            reads = {name: self._sums(place) for name, place in step.reads.items()}
            write = self._sums(step.write or (FIRST if first else LATER))
            pattern = self._pattern(step, extents, columns.length)
            self.lanes.issue(
                pattern, operands, vectors, reads, write, written_rows=None if step.write else results
            )
        if not first:
            # One more pass joins this chunk's result to the total so far.
            fields = {name: value for name, value in IDLE.items() if name not in "ad"}
            fields |= {"arithmetic": 1, "primitive": ALU.index(reduction.primitive), "masked": 0}
            loops = [columns.length // self.config.lanes, tiling.rows.of(extents, 1)[1]]
            pattern = self.lanes.descriptor.pack(fields | nest_fields(LANE_LEVELS, loops, {}))
            reads = {"a": self._sums(LATER), "d": self._sums(FIRST)}
            self.lanes.issue(pattern, Operands(), results, reads, self._sums(FIRST))

    def _reducing_pattern(self, step: LaneStep, extents: tuple[int, ...], columns: int) -> Pattern:
        tiling, width = self.tiling, self.config.lanes
        reduced = [axis for axis in range(len(tiling.kernel.shape), len(extents)) if extents[axis] > 1]
        counts = [*(extents[axis] for axis in reduced), columns // width, tiling.rows.of(extents, 1)[1]]
        fields = step.settings | {"depth": len(reduced)}
        strides = {"mask": [0] * len(reduced) + [width, 0]} if step.counts_saturations else {}
        for memory, (view, _) in step.loads.items():
            layout, name = tiling.footprints[memory, view], memory.name.lower()
            along = layout.stride(tiling.columns.inner)
            quarters = [*map(layout.stride, reduced), along * width, layout.stride(tiling.rows.inner)]
            strides[name] = [stride // _unit(memory) for stride in quarters]
            fields[f"{name}_same"] = along == 0
            if memory in PHASED:
                fields[f"{name}_phase"] = layout.phase_pitch
        return self.lanes.descriptor.pack(fields | nest_fields(LANE_LEVELS, counts, strides))


def _unit(memory: Memory) -> int:
    """The quarters of an element that a step of the memory's address stands for."""
    return 1 if memory in PHASED else PHASES
