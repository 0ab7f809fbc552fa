"""Issues a kernel whose reduction a user's unit computes."""

from __future__ import annotations

import math
from collections.abc import Iterator

from accel.compiler.issue.maps import boxes
from accel.compiler.issue.routines import EpilogueIssuer, LaneIssuer, Operands
from accel.compiler.lanes.passes import IDLE
from accel.compiler.lanes.routine import FIRST, Place
from accel.compiler.tiling.footprint import PHASES
from accel.compiler.tiling.grid import Span
from accel.compiler.tiling.tilings import UnitTiling
from accel.compiler.tiling.transfers import nest_fields
from accel.compiler.tiling.unit_search import Portion, portions, slot_vectors
from accel.engine.commands import LANE_LEVELS, Memory, Source
from accel.ir.placement import round_up


class UnitIssuer:
    """For each part of the kernel: passes that feed the unit, one that collects, and the epilogue."""

    def __init__(self, lanes: LaneIssuer, tiling: UnitTiling) -> None:
        self.lanes, self.tiling, self.config = lanes, tiling, lanes.traffic.config
        self.number = 1 + self.config.units.index(tiling.unit)
        self.epilogue = EpilogueIssuer(
            lanes, tiling, {Memory.X: slot_vectors(self.config) * self.config.lanes}
        )

    def _sums(self, place: Place) -> tuple[int, int]:
        return place[0], place[1] * math.prod(self.tiling.subtile) // self.config.lanes

    def blocks(self) -> Iterator[None]:
        """Issue the kernel, pausing before each part."""
        tiling, width = self.tiling, self.config.lanes
        for origin, extents in boxes(tiling.kernel.shape, tiling.tile):
            yield
            for portion in portions(self.config, tiling.unit, tiling.kernel, origin, extents):
                self._feed(portion)
            down, across = tiling.rows.of(extents, 1)[1], tiling.columns.of(extents, 1)[1]
            rows = Span(0, down, down, down, down)
            columns = Span(0, round_up(across, width), round_up(across, width), across, across)
            self._collect(down * columns.length // width)
            loops = ((columns.length // width, 0, width), (down, 1, 0))
            self.epilogue.run(tiling.routine.steps, origin, (rows, columns), columns, loops, self._sums)

    def _feed(self, portion: Portion) -> None:
        slot = self.lanes.traffic.fetch_box(Memory.X, portion.view, 0, (), portion.part)
        fields = {"a": Source.X, "x_same": 0, "d_fixed": portion.setting, "feed_ends": portion.is_last}
        fields |= nest_fields(LANE_LEVELS, [portion.vectors], {"x": [self.config.lanes * PHASES]})
        pattern = self.lanes.descriptor.pack(IDLE | fields)
        operands = Operands([slot], {"x": slot.quarters, "unit": self.number})
        command = self.lanes.issue(pattern, operands, portion.vectors, {}, None)
        command.cycles = max(command.cycles, self.tiling.unit.busy_cycles(portion.vectors, portion.setting))

    def _collect(self, vectors: int) -> None:
        fields = IDLE | {"a": Source.ARRAY} | nest_fields(LANE_LEVELS, [vectors], {})
        operands = Operands(fields={"unit": self.number})
        self.lanes.issue(self.lanes.descriptor.pack(fields), operands, vectors, {}, self._sums(FIRST))
