"""Issues a grouped contraction: for each block, two loads, a matrix command and the epilogue.

Results lie on chip with no gap after a row, so that a block is stored in long bursts however narrow its
image is. A row's last vector therefore spills into the next row. The tiles across are taken from right to
left, and all else in order, so whatever is spilt on is written afterwards.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from accel.compiler.issue.maps import boxes
from accel.compiler.issue.products import issue_products, products_pattern
from accel.compiler.issue.routines import EpilogueIssuer, LaneIssuer
from accel.compiler.lanes.routine import Place
from accel.compiler.tiling.footprint import PHASES
from accel.compiler.tiling.grid import Span
from accel.compiler.tiling.tilings import GroupTiling
from accel.engine.commands import Memory, Pattern, Unit, descriptors
from accel.ir.placement import ceil_div


class GroupIssuer:
    def __init__(self, lanes: LaneIssuer, tiling: GroupTiling) -> None:
        self.tiling, self.traffic, self.config = tiling, lanes.traffic, lanes.traffic.config
        self.epilogue = EpilogueIssuer(lanes, tiling)
        for memory, layout in zip((Memory.A, Memory.B), tiling.footprints):
            self.traffic.slots[memory].divide(layout.size)
        self._pattern = functools.cache(self._matrix_fields)

    def blocks(self) -> Iterator[None]:
        """Issue the kernel, pausing before each block."""
        tiling, rank = self.tiling, len(self.tiling.kernel.shape)
        for origin, extents in boxes(tiling.extents, tiling.tile):
            yield
            self._block(origin, extents, math.prod(extents[rank:]))

    def _block(self, origin: tuple[int, ...], extents: tuple[int, ...], terms: int) -> None:
        tiling, config = self.tiling, self.config
        slots, addresses = [], []
        for memory, view, layout in zip((Memory.A, Memory.B), (tiling.a, tiling.b), tiling.footprints):
            part, first = layout.load(extents)
            slots.append(self.traffic.fetch_box(memory, view, 0, origin, part))
            addresses.append(slots[-1].quarters + first)
        region = groups, down, rows, across = tiling.region(extents)
        tiles = ceil_div(across, config.columns)
        rightmost = (tiles - 1) * config.columns * PHASES * tiling.footprints[1].skip
        start = {"a": addresses[0] // PHASES, "b": addresses[1] + rightmost}
        pattern = self._pattern(extents) | descriptors(config)[Unit.MATRIX].pack(start)
        matrix = issue_products(self.traffic, pattern, terms, *slots)

        loops = (
            (config.columns // config.lanes, 0, 0, 0, config.lanes),
            (rows, 0, 0, 1, 0),
            (tiles, 0, 0, 0, -config.columns),
            (down, 0, 1, 0, 0),
            (groups, 1, 0, 0, 0),
        )
        columns = Span(0, tiles * config.columns, tiles * config.columns, across, across)
        self.epilogue.run(tiling.routine.steps, origin, region, columns, loops, self._sums, matrix)

    def _sums(self, place: Place) -> tuple[int, int]:
        return place[0], place[1] * math.prod(self.tiling.subtile) // self.config.lanes

    def _matrix_fields(self, extents: tuple[int, ...]) -> Pattern:
        tiling, config, (a, b) = self.tiling, self.config, self.tiling.footprints
        groups, down, _, across = tiling.region(extents)
        summed = [axis for axis in range(len(tiling.kernel.shape), len(extents)) if extents[axis] > 1]
        loops = [(extents[axis], a.stride(axis) // PHASES, b.stride(axis)) for axis in summed]
        loops += [
            (ceil_div(across, config.columns), 0, -config.columns * PHASES * b.skip),
            (down, 0, b.stride(tiling.columns.outer)),
            (groups, a.stride(tiling.rows.outer) // PHASES, b.stride(tiling.rows.outer)),
        ]
        return products_pattern(config, loops, len(summed), b)
