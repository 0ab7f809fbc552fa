"""Issues a routine's passes over one subtile of a kernel, with the loads and stores around them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from accel.compiler.issue.command import Command
from accel.compiler.issue.slots import Slot, Slots
from accel.compiler.issue.traffic import Origin, Traffic, offset_at
from accel.compiler.lanes.routine import LaneStep, Place
from accel.compiler.tiling.footprint import PHASES
from accel.compiler.tiling.grid import Part, Span
from accel.compiler.tiling.tilings import Tiling
from accel.compiler.tiling.transfers import elements, nest_fields
from accel.engine.commands import (
    LANE_DELAY,
    LANE_LEVELS,
    LANE_SPACING,
    PHASED,
    SUM_READ_DELAY,
    TABLE_WORDS,
    Memory,
    Pattern,
    Source,
    Unit,
    descriptors,
)
from accel.ir.placement import round_up
from accel.ir.view import View

TILE_LOOPS = 2
"""The two inner loops of a drain cover one tile of the array."""

PassLoop = tuple[int, ...]
"""A loop of the lanes: its count, and how far a turn moves along each stride of a layout, columns last."""

Sums = Callable[[Place], tuple[int, int]]
"""The half of the sums, and the row in it, at which a place starts."""


@dataclass
class Operands:
    """What a pass reads on chip: the slots, and the descriptor fields that find them."""

    slots: list[Slot] = field(default_factory=list)
    fields: dict[str, int] = field(default_factory=dict)


class _Write(NamedTuple):
    """Rows of the sums that a pass writes, one a cycle. The first can be read at the time `ready`."""

    half: int
    first: int
    rows: int
    ready: int


class LaneIssuer:
    """Issues single passes, with a fence where one would read sums that are still in the pipeline."""

    def __init__(self, traffic: Traffic) -> None:
        self.traffic = traffic
        self.descriptor = descriptors(traffic.config)[Unit.LANES]
        self._clock = 0
        self._written: list[_Write] = []

    def common_operands(self, step: LaneStep, columns: Span) -> Operands:
        """A pass's table, and the mask that keeps columns that do not exist out of its count."""
        operands = Operands(fields={"masked": 0})
        if (table := step.table) is not None and table.data is not None:
            points = table.data.astype("<i2")
            slot = self.traffic.constant(
                Memory.TABLE, points.tobytes(), lambda: np.resize(points, TABLE_WORDS)
            )
            operands.slots.append(slot)
            operands.fields["table"] = slot.address
        if step.counts_saturations and (mask := _mask(columns)):
            slot = self.traffic.constant(Memory.MASK, mask, lambda: np.frombuffer(mask, np.uint8))
            operands.slots.append(slot)
            operands.fields |= {"masked": 1, "mask": slot.address}
        return operands

    def issue(
        self,
        pattern: Pattern,
        operands: Operands,
        vectors: int,
        reads: Mapping[str, tuple[int, int]],
        write: tuple[int, int] | None,
        result: Slot | None = None,
        written_rows: int | None = None,
    ) -> Command:
        """`reads` and `write` are halves and rows of the sums. A reduction writes fewer rows than vectors."""
        fields = operands.fields | {"to_sum0": 0, "to_sum1": 0, "to_out": result is not None, "fence": 0}
        if "unit" in self.descriptor.fields:
            fields.setdefault("unit", 0)
        self._written = [each for each in self._written if each.ready + each.rows > self._clock]
        for name, (half, row) in reads.items():
            fields |= {name: Source.SUM0 + half, f"sum{half}": row}
            for other_half, first, rows, ready in self._written:
                overlaps = half == other_half and first < row + vectors and row < first + rows
                # Reads and writes both advance a row a cycle, so comparing them at one row is enough.
                if overlaps and self._clock + SUM_READ_DELAY - row <= ready - first:
                    fields["fence"] = 1
        if fields["fence"]:
            self._written = []
        if write is not None:
            fields |= {f"to_sum{write[0]}": 1, "sum": write[1]}
            rows = written_rows or vectors
            self._written.append(_Write(*write, rows, self._clock + vectors - rows + LANE_DELAY))
        self._clock += vectors
        pattern |= self.descriptor.pack(fields)
        after = [writer for slot in operands.slots for writer in slot.writers]
        cycles = max(vectors, LANE_SPACING) + LANE_DELAY * fields["fence"]
        command = Command(
            Unit.LANES, pattern.bits, pattern.care, cycles, after, result.reader if result else None
        )
        for slot in operands.slots:
            slot.reader = command
        return self.traffic.issue(command)


@functools.lru_cache(maxsize=1024)
def _mask(columns: Span) -> bytes:
    mask = columns.mask()
    return b"" if all(mask) else bytes(mask)


class EpilogueIssuer:
    """Runs a tiling's passes over subtiles, with their operands laid out as the tiling says."""

    def __init__(
        self,
        lanes: LaneIssuer,
        tiling: Tiling,
        least: Mapping[Memory, int] | None = None,
        beside: EpilogueIssuer | None = None,
    ) -> None:
        """Divides the lanes' memories into slots of `least` words or more, that suit one `beside` it."""
        self.lanes, self.traffic, self.tiling = lanes, lanes.traffic, tiling
        config, routine = self.traffic.config, tiling.routine
        self._dense = {view: tiling.layout(config, view) for _, view, _ in routine.loads}
        self._results = {view: tiling.layout(config, view, result=True) for view in routine.stores}
        sizes = dict(least or {})
        for memory, view, _ in routine.loads:
            sizes[memory] = max(sizes.get(memory, 1), self._dense[view].size)
        sizes[Memory.MASK] = min(round_up(tiling.subtile[1], config.lanes), config.mask_words)
        self.sizes: dict[Slots, int] = {self.traffic.slots[memory]: size for memory, size in sizes.items()}
        self.sizes[self.traffic.results] = max(layout.size for layout in self._results.values())
        for slots, size in self.sizes.items():
            slots.divide(max(size, beside.sizes.get(slots, 0)) if beside else size)
        self._scatters = any(store.add for store in tiling.kernel.stores)
        self._patterns: dict[tuple[LaneStep, tuple[PassLoop, ...]], tuple[Pattern, dict[str, int]]] = {}
        self._blanks: dict[Hashable, Origin] = {}
        self._parts = functools.cache(lambda layout, region: layout.parts(region))

        # A store waits for the last pass that reads what it overwrites.
        root = self.traffic.memory.aliases.root
        steps = list(enumerate(routine.steps))
        last_read = {root(view.buffer)[0]: place for place, step in steps for view, _ in step.loads.values()}
        self._held_until = {
            view: max(place, last_read.get(root(view.buffer)[0], 0))
            for place, step in steps
            for view in step.stores
        }

    def _pattern(self, step: LaneStep, loops: tuple[PassLoop, ...]) -> tuple[Pattern, dict[str, int]]:
        """A pass's fields, and how far into its slot each stream starts if a loop runs backwards."""
        if (step, loops) not in self._patterns:
            fields = step.settings | {"depth": TILE_LOOPS}
            counts, moves = [loop[0] for loop in loops], np.array(loops)[:, 1:]
            strides = {"out": moves @ self._results[step.stores[0]].strides} if step.stores else {}
            if step.counts_saturations:
                strides["mask"] = moves[:, -1]
            for memory, (view, _) in step.loads.items():
                dense, name, scale = self._dense[view], memory.name.lower(), PHASES if memory in PHASED else 1
                strides[name] = moves @ dense.strides * scale
                fields[f"{name}_same"] = not dense.strides[-1]
            fields |= nest_fields(
                LANE_LEVELS, counts, {name: each.tolist() for name, each in strides.items()}
            )
            starts = {
                name: int(np.maximum(-each, 0) @ np.subtract(counts, 1)) for name, each in strides.items()
            }
            self._patterns[step, loops] = self.lanes.descriptor.pack(fields), starts
        return self._patterns[step, loops]

    def operands(self, step: LaneStep, origin: Origin, region: Any, columns: Span) -> Operands:
        operands = self.lanes.common_operands(step, columns)
        for memory, (view, plane) in step.loads.items():
            shape = self._dense[view].held(region)
            parts = functools.partial(self._parts, self._dense[view], shape)
            content = None if self._scatters else (self, shape)
            slot = self.traffic.fetch(
                memory, view, plane, self._source(view, origin, content, parts), content, parts
            )
            operands.slots.append(slot)
            operands.fields[memory.name.lower()] = slot.address * (PHASES if memory in PHASED else 1)
        return operands

    def _source(
        self, view: View, origin: Origin, content: Hashable, parts: Callable[[], list[Part]]
    ) -> Origin:
        """Subtiles that read only a buffer's `fill` all read the first of them, which then stays on chip."""
        written = self.traffic.memory.sparse.get(view.buffer)
        if written is None or view.dynamic:
            return origin
        offset = offset_at(view, origin)
        is_blank = not any(elements(written, offset + part.memory, part.box).any() for part in parts())
        return self._blanks.setdefault((view, content), origin) if is_blank and content else origin

    def run(
        self,
        steps: tuple[LaneStep, ...],
        origin: Origin,
        region: Any,
        columns: Span,
        loops: tuple[PassLoop, ...],
        sums: Sums,
        matrix: Command | None = None,
    ) -> None:
        """`region` is the subtile as the layouts take it, from the block's first element `origin` on."""
        vectors = math.prod(loop[0] for loop in loops)
        # By the pass after which they may go: each store's view, its parts, and the slot with its values.
        held: dict[int, list[tuple[View, list[tuple[Slot | None, Part]], Slot]]] = {}
        for place, step in enumerate(steps):
            operands = self.operands(step, origin, region, columns)
            result = self.traffic.results.take() if step.stores else None
            for view in step.stores:
                assert result is not None
                parts = self.traffic.prepare_store(view, origin, self._parts(self._results[view], region))
                held.setdefault(self._held_until[view], []).append((view, parts, result))
                operands.slots += [Slot(0, writers=offsets.writers) for offsets, _ in parts if offsets]
            reads = {name: sums(place) for name, place in step.reads.items()}
            pattern, starts = self._pattern(step, loops)
            if result:
                operands.fields["out"] = result.address
            for name in starts.keys() & operands.fields.keys():
                operands.fields[name] += starts[name]
            command = self.lanes.issue(
                pattern, operands, vectors, reads, step.write and sums(step.write), result
            )
            if step.drains:
                tile_vectors = math.prod(loop[0] for loop in loops[:TILE_LOOPS])
                command.matrix, command.tiles = matrix, vectors // tile_vectors
            for view, parts, slot in held.get(place, []):
                self.traffic.store(view, origin, parts, slot, command)
        if self._scatters:
            self.traffic.hazards.settle()
