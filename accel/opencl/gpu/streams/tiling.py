"""The sizes of a streamed product's tiles and of its queue, and what they cost.

On Hopper, copies into local memory and the tensor cores' products both run while the threads do other work.
The operands therefore stream through a queue of steps in local memory: while a team of four warps multiplies
one step, the next ones are on their way. A tile is a grid of such teams.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from accel.ir.placement import ceil_div, round_up
from accel.opencl.gpu import maps
from accel.opencl.gpu.copies import CopyPlan
from accel.opencl.gpu.costs import Epilogue, overlapped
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
SHORTEST_QUEUE = 3
TURNS_QUEUE = 4
"""The steps that teams need who take turns: two that they work on, and two on their way."""
TABLE_BYTES = 1024
"""The room for a table's points in local memory. The queue after them must start at a multiple of it."""
CACHE_BYTES_PER_CYCLE = 40


@dataclass(frozen=True)
class Side:
    """An operand's layout, and the work of making it."""

    layout: Layout
    units: int

    @cached_property
    def plans(self) -> list[CopyPlan]:
        layout = self.layout
        return [CopyPlan(layout.kernel, self.units, layout.once)] if layout.kernel else []

    @cached_property
    def cost(self) -> float:
        return cost(*self.plans)

    @property
    def planes(self) -> int:
        return len(self.layout.planes)

    @property
    def is_window(self) -> bool:
        return len(self.layout.planes[0].terms) > 1

    def copying(self, lines: int) -> float:
        """The cycles that copying a stage of some lines takes."""
        each = 1 / CACHE_BYTES_PER_CYCLE + 0.16 * (1 / self.layout.copy_bytes - 1 / WIDEST)
        return self.planes * lines * STAGE * (each + 0.012 * self.is_window)

    def routines(self) -> list[Routine]:
        return [each for plan in self.plans for each in plan.routines()]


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
    longest_queue: int
    epilogue: Epilogue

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
        """Those of local memory that are not the queue's: the rows, and then small tables."""
        return self.row_bytes + TABLE_BYTES * len(self.epilogue.small_tables) if self.rows_stay else 0

    @cached_property
    def queue(self) -> int:
        """The steps that local memory holds."""
        return min((LOCAL_BYTES - self.staying_bytes) // self.step_bytes, self.longest_queue)

    @property
    def scratch(self) -> int:
        return (
            self.staying_bytes
            + (self.queue if self.rows_stay else min(self.queue, self.steps)) * self.step_bytes
        )

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Rows come last, so that the tasks that read the same columns run together."""
        product = self.product
        down, across = (
            ceil_div(product.rows.lines, self.height),
            ceil_div(product.columns.lines, self.breadth),
        )
        if self.rows_stay:
            units = self.units // product.batches
            across = min(across, max(int(units / (down - 1 + self._last_share)), 1))
        return product.batches, across, down

    @property
    def _last_share(self) -> float:
        """The work of the last rows beside that of others. Teams without rows still multiply."""
        teams = ceil_div((self.product.rows.lines - 1) % self.height + 1, TEAM_ROWS)
        return (teams + 0.5) / (self.arrangement[0] + 0.5) if self.product.rows.lines > self.height else 1

    @cached_property
    def last_across(self) -> int:
        """The tasks that share the last rows. If those stay and are few, they get fewer compute units."""
        batches, across, down = self.grid
        if not self.rows_stay or self._last_share == 1:
            return across
        left = self.units // batches - across * (down - 1)
        return min(max(left, int(across * self._last_share), 1), across)

    @property
    def tasks(self) -> int:
        batches, across, down = self.grid
        return batches * (across * (down - 1) + self.last_across)

    @cached_property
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
    def _likely_registers(self) -> int:
        """The assembler takes more if it can, for the addresses of copies and for a long epilogue."""
        copies = (self.height + self.breadth) * self.block / WIDEST / self.threads
        return round_up(int(self.registers - 12 + 2.5 * copies + self.epilogue.operations / 3), 8)

    @property
    def is_possible(self) -> bool:
        is_needed = self.height - TEAM_ROWS < self.product.rows.lines
        if not is_needed or self.registers > min(REGISTERS // self.threads, MOST_REGISTERS):
            return False
        if self.rows_stay:
            return self.queue == TURNS_QUEUE and self.teams > 1
        # A longer queue that is no larger would repeat the plan with the shortest.
        return self.queue >= SHORTEST_QUEUE and (
            self.longest_queue == SHORTEST_QUEUE or min(self.queue, self.steps) > SHORTEST_QUEUE
        )

    @cached_property
    def bundle(self) -> int:
        """The neighbouring results that a thread holds. Four threads share each row of a tile."""
        kernel, axis = self.epilogue.product.kernel, self.product.columns.axes[-1]
        most = min(WIDEST // view.buffer.dtype.itemsize for view in kernel.writes)
        return bundle_size(kernel, axis, min(most, (self.width & -self.width) // 4))

    @cached_property
    def _finishing(self) -> float:
        """The cycles of applying the rest of the kernel to a tile."""
        product, epilogue = self.product, self.epilogue
        each = 0.014 * epilogue.operations + 0.058 * epilogue.traffic + 0.042 * epilogue.constants
        for view in product.kernel.writes:
            # Memory is slow to write few bytes at a time, above all a part of a sector.
            written_bytes = 4 * self.bundle * view.buffer.dtype.itemsize
            if written_bytes <= SECTOR:
                each += 2.96 / written_bytes if written_bytes < SECTOR else 0.054
        return each * min(self.height, product.rows.lines) * self.breadth / len(product.members)

    @property
    def _multiplying(self) -> float:
        """The cycles of a step's products. Narrow ones wait for local memory, which has both operands."""
        products = 2 * self.stages * self.teams * self.rows.planes * self.columns.planes
        return products * max(self.width / 2, 16 + self.width / 4)

    @property
    def _copying(self) -> float:
        """Those of a step's copies. Short blocks waste requests, unless a window soon reads the rest."""
        product, rows, columns = self.product, self.rows, self.columns
        stage = columns.copying(min(self.breadth, product.columns.lines))
        if not self.rows_stay:
            stage += rows.copying(min(self.height, product.rows.lines))
        is_wasteful = self.block == STAGE and not (rows.is_window or columns.is_window)
        return stage * self.stages * (1.31 if is_wasteful else 1)

    @property
    def _many_tiles(self) -> float:
        """The cycles of one task whose rows stay."""
        working = 0.51 * self._multiplying + self._finishing * (0.45 + 0.305 / self.teams)
        step = overlapped(working, 0.88 * self._copying) + 350
        steps = (self.product.columns.lines / (self.breadth * self.grid[1]) + self.steps) / 2
        return steps * step + self.row_bytes / 39 + 1.84 * LATENCY

    def _single_tiles(self, tasks: int) -> float:
        """The cycles of a compute unit's tasks. Those that run side by side hide each other's waits."""
        multiplying, copying = self.steps * self._multiplying, self.steps * self._copying
        room = min(LOCAL_BYTES // self.scratch, REGISTERS // (self._likely_registers * self.threads))
        waiting = 2.06 * LATENCY + 1245 * self.steps / (self.queue - 1)
        alone = waiting + 0.46 * multiplying + 0.156 * copying + 0.405 * self._finishing
        barriers = self.teams * (19.6 * self.steps + 56)
        working = overlapped(1.16 * multiplying, 1.17 * copying, self._finishing) + barriers
        return 0.7 * overlapped(ceil_div(tasks, max(room, 1)) * alone, tasks * working)

    @cached_property
    def cost(self) -> float:
        tasks = ceil_div(self.tasks, self.units)
        busy = tasks * self._many_tiles if self.rows_stay else self._single_tiles(tasks)
        busy = maps.with_reading(busy, self.product, self.units, slowness=0.62)
        return maps.LAUNCH + busy + self.rows.cost + self.columns.cost
