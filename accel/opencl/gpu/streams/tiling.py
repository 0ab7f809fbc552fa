"""The sizes of a streamed product's tiles and of its queue, and what they cost.

On Hopper, copies into local memory and the tensor cores' products both run while the threads do other work.
The operands therefore stream through a queue of steps in local memory: while a team of four warps multiplies
one step, the next ones are on their way. A tile is a grid of such teams.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from accel.ir.placement import ceil_div
from accel.opencl.gpu import maps
from accel.opencl.gpu.elements import WIDEST, bundle_size
from accel.opencl.gpu.maps import LATENCY, REGISTERS
from accel.opencl.gpu.planes import STAGE
from accel.opencl.gpu.streams.layout import SECTOR, Layout
from accel.opencl.planning import cost
from accel.opencl.product import Product
from accel.opencl.source import Routine

TEAM = 128
TEAM_ROWS = 64
"""Four warps multiply so many rows together."""
LOCAL_BYTES = 225 << 10
"""Hopper gives a group up to 227 KiB, of which the driver keeps a little."""
OTHER_REGISTERS = 36
MOST_REGISTERS = 240
"""Of a thread, which can have 255. The estimate needs some slack."""
LONGEST_QUEUE = 6
TURNS_QUEUE = 4
"""The steps that teams need who take turns: two that they work on, and two on their way."""
CACHE_BYTES_PER_CYCLE = 40
SHARE_OF_ONCE = 0.01
"""Of the cost of laying an input out. That follows a far slower upload, and may serve many runs."""


@dataclass(frozen=True)
class Side:
    """An operand's layout, and the work of making it."""

    layout: Layout
    units: int

    @cached_property
    def plans(self) -> list[maps.ThreadPlan]:
        kernel = self.layout.kernel
        return [min(maps.plans(kernel, self.units), key=cost)] if kernel else []

    @cached_property
    def cost(self) -> float:
        return cost(*self.plans) * (SHARE_OF_ONCE if self.layout.once else 1)

    @property
    def planes(self) -> int:
        return len(self.layout.planes)

    def routines(self) -> list[Routine]:
        return [replace(each, once=self.layout.once) for plan in self.plans for each in plan.routines()]


@dataclass(frozen=True)
class StreamTiling:
    """A tile has teams down and across, each with 64 rows and `width` columns. A queue of steps feeds it.

    A step brings `span` stages of both operands, and a task is one tile. With a span of 0 the rows stay in
    local memory, a step brings all the terms of the columns, and a task is many tiles.
    """

    product: Product
    units: int
    rows: Side
    columns: Side
    arrangement: tuple[int, int]
    width: int
    span: int
    epilogue: float
    """The cost of the rest of the kernel, for one result."""

    @property
    def teams(self) -> int:
        return math.prod(self.arrangement)

    @property
    def threads(self) -> int:
        return self.teams * TEAM

    @property
    def height(self) -> int:
        return self.arrangement[0] * TEAM_ROWS

    @property
    def breadth(self) -> int:
        return self.arrangement[1] * self.width

    @property
    def rows_stay(self) -> bool:
        return self.span == 0

    @cached_property
    def stages(self) -> int:
        """Those of a step."""
        return self.span or ceil_div(self.product.depth, STAGE)

    @property
    def block(self) -> int:
        """The bytes of a line that lie together in local memory. Longer blocks make fewer requests."""
        return STAGE * (2 - self.stages % 2)

    @cached_property
    def row_bytes(self) -> int:
        return self.rows.planes * self.stages * self.height * STAGE

    @cached_property
    def step_bytes(self) -> int:
        column_bytes = self.columns.planes * self.stages * self.breadth * STAGE
        return column_bytes if self.rows_stay else column_bytes + self.row_bytes

    @property
    def staying_bytes(self) -> int:
        """Those of local memory that are not the queue's."""
        return self.row_bytes if self.rows_stay else 0

    @cached_property
    def queue(self) -> int:
        """The steps that local memory holds."""
        most = TURNS_QUEUE if self.rows_stay else LONGEST_QUEUE
        return min((LOCAL_BYTES - self.staying_bytes) // self.step_bytes, most)

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Rows come last, so that the tasks that read the same columns run together."""
        product = self.product
        down, across = (
            ceil_div(product.rows.lines, self.height),
            ceil_div(product.columns.lines, self.breadth),
        )
        if self.rows_stay:
            across = min(across, max(self.units // (product.batches * down), 1))
        return product.batches, across, down

    @property
    def steps(self) -> int:
        """Those of the longest task."""
        if self.rows_stay:
            return ceil_div(self.product.columns.lines, self.breadth * self.grid[1])
        return ceil_div(self.product.depth, self.span * STAGE)

    @property
    def weights(self) -> int:
        """The sums kept for each result: one for each power of 256."""
        return self.rows.planes + self.columns.planes - 1

    @property
    def registers(self) -> int:
        """Of a thread: its share of the team's sums, and some for addresses and the rest of the kernel."""
        return TEAM_ROWS * self.width // TEAM * self.weights + OTHER_REGISTERS

    @property
    def is_possible(self) -> bool:
        is_needed = self.height - TEAM_ROWS < self.product.rows.lines
        fits = self.registers <= min(REGISTERS // self.threads, MOST_REGISTERS)
        flows = self.queue == TURNS_QUEUE and self.teams > 1 if self.rows_stay else self.queue >= 3
        return is_needed and fits and flows

    @cached_property
    def bundle(self) -> int:
        """The neighbouring results that a thread holds. Four threads share each row of a tile."""
        kernel = self.product.kernel
        most = min(WIDEST // view.buffer.dtype.itemsize for view in kernel.writes)
        return bundle_size(kernel, self.product.columns.axes[-1], min(most, (self.width & -self.width) // 4))

    @property
    def _finish_cost(self) -> float:
        """That of applying the rest of the kernel to a tile."""
        product = self.product
        each = self.epilogue
        for view in product.kernel.writes:
            # Memory is slow to write few bytes at a time, above all a part of a sector.
            written_bytes = 4 * self.bundle * view.buffer.dtype.itemsize
            if written_bytes <= SECTOR:
                each += 0.25 if written_bytes < SECTOR else 0.04
        return each * min(self.height, product.rows.lines) * self.breadth / len(product.members)

    @cached_property
    def cost(self) -> float:
        """The weights are fitted to an H100."""
        product, rows, columns, tasks = self.product, self.rows, self.columns, math.prod(self.grid)
        # Narrow products wait for local memory, from which each reads both its operands.
        products = 2 * self.stages * self.teams * rows.planes * columns.planes
        arithmetic = products * max(self.width / 2, 16 + self.width / 4)
        copying = self.step_bytes / CACHE_BYTES_PER_CYCLE * (1.3 if self.block == STAGE else 1)
        copy_bytes = min(columns.layout.copy_bytes, 16 if self.rows_stay else rows.layout.copy_bytes)
        short_copies = self.step_bytes / 32 * (1 / copy_bytes - 1 / 16)
        if self.rows_stay:
            step = max(arithmetic + self._finish_cost * (0.4 + 0.4 / self.teams), copying) + short_copies
            steps = (product.columns.lines / (self.breadth * self.grid[1]) + self.steps) / 2
            ends = self.row_bytes / 16
        else:
            step = max(1.3 * arithmetic, copying + 4 * short_copies) + 250
            steps, ends = self.steps, 0.8 * self._finish_cost
        waves = ceil_div(tasks, self.units)
        busy = maps.with_reading(waves * steps * step, product, self.units) + waves * (2 * LATENCY + ends)
        return maps.start_cost(tasks, self.units) + busy + rows.cost + columns.cost
