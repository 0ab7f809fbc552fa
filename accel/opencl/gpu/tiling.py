"""The sizes of a tiled product on a graphics processor, and what they cost.

A group of threads computes one tile of the result. Its warps form a grid, and each holds a grid of fragments:
the 16 x 8 sums of one tensor-core instruction. Terms pass through local memory in stages of 64. Larger tiles
read each operand less often, but need more registers, so that fewer groups run side by side.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from accel.ir.placement import ceil_div
from accel.opencl.gpu import maps
from accel.opencl.gpu.maps import LATENCY, REGISTERS, WARP
from accel.opencl.gpu.planes import STAGE, Planes
from accel.opencl.product import Product
from accel.opencl.values import is_wide

LONGEST_UNROLLED = 8
"""Stages. Up to here, the offsets of a window's terms are constants in the code."""
MOST_FETCHED = 96
"""Registers of a thread that hold terms on their way to local memory."""


@dataclass(frozen=True)
class Tiling:
    """`warps` and `fragments` count down the rows and across the columns.

    One that `is_whole` fetches all its stages at once, and so waits for memory only once.
    """

    product: Product
    units: int
    tensor_cores: bool
    warps: tuple[int, int]
    fragments: tuple[int, int]
    rows: Planes
    columns: Planes
    epilogue: float
    """The cost of the rest of the kernel, for one result."""
    is_whole: bool = False

    @property
    def threads(self) -> int:
        return self.rows.threads

    @property
    def is_oversized(self) -> bool:
        sides = zip((self.rows, self.columns), self.fragments)
        return any(count > 1 and side.width >= 2 * side.operand.lines for side, count in sides)

    @cached_property
    def wide(self) -> bool:
        return is_wide(self.product.reduction)

    @property
    def weights(self) -> int:
        """The sums kept for each result: on tensor cores, one for each power of 256."""
        return len(self.rows.signs) + len(self.columns.signs) - 1 if self.tensor_cores else 1

    @cached_property
    def sum_registers(self) -> int:
        each = self.weights if self.tensor_cores else 2 if self.wide else 1
        return 4 * self.fragments[0] * self.fragments[1] * each

    @cached_property
    def stages(self) -> int:
        return ceil_div(self.product.depth, STAGE)

    @property
    def fetched_registers(self) -> int:
        return (self.rows.registers + self.columns.registers) * (self.stages if self.is_whole else 1)

    @property
    def may_be_whole(self) -> bool:
        if (
            not self.tensor_cores
            or not 1 < self.stages <= LONGEST_UNROLLED
            or math.prod(self.grid) > self.units
        ):
            return False
        return (self.rows.registers + self.columns.registers) * self.stages <= MOST_FETCHED

    @cached_property
    def stage_bytes(self) -> int:
        return self.rows.bytes + self.columns.bytes

    @property
    def slab_rows(self) -> int:
        return 16 * self.warps[0]

    @property
    def slab_pitch(self) -> int:
        """A slab holds one row of every warp's fragments. Its padding spreads them over the memory banks."""
        return self.columns.width + 8

    @property
    def scratch(self) -> int:
        slab = self.slab_rows * self.slab_pitch * (8 if self.wide else 4)
        return max((self.stages if self.is_whole else min(self.stages, 2)) * self.stage_bytes, slab)

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Rows come last, so that the groups that read the same columns run together."""
        columns, rows = (ceil_div(side.operand.lines, side.width) for side in (self.columns, self.rows))
        return self.product.batches, columns, rows

    @cached_property
    def cost(self) -> float:
        """The weights are fitted to an H100, where the units that these terms stand for work side by side."""
        rows, columns, product = self.rows, self.columns, self.product
        products = rows.width * columns.width * STAGE
        arithmetic = products / 8 * (2 if self.wide else 1)
        if self.tensor_cores:
            arithmetic = products * len(rows.signs) * len(columns.signs) / 2700
        local = (rows.bytes * (self.warps[1] + 2) + columns.bytes * (self.warps[0] + 2)) / 128
        staging = (rows.operations + columns.operations) / maps.OPERATIONS_PER_CYCLE
        stage = 0.27 * (arithmetic + local) + 0.16 * staging + self.stage_bytes / 133
        results = min(rows.width, product.rows.lines) * columns.width / len(product.members)
        finish = 0.56 * results * self.epilogue
        barriers = 0.42 * self.threads * (self.stages + self.fragments[0])
        busy = product.depth / STAGE * stage + finish + barriers
        if columns.width == self.threads and columns.packet_lines == columns.vector_terms == 1:
            # Each thread then stages one whole line, without a branch.
            busy *= 0.8
        groups = ceil_div(math.prod(self.grid), self.units)
        together = min(max(REGISTERS // (self.registers * self.threads), 1), groups, 8)
        # Few warps cannot hide each other's waits, least of all those of one group, which move in step.
        waits = 4.9 * WARP / (together * self.threads) + 0.56 / together
        latency = LATENCY * (1 if self.is_whole or together > 1 else 1 + self.stages / 4)
        # Few stages are on their way at a time, which leaves memory idle at times.
        busy = maps.with_reading(groups * busy * (1 + waits), product, self.units, slowness=1.54)
        return 0.6 * maps.LAUNCH + latency + 0.69 * busy

    @property
    def registers(self) -> int:
        fragments = self.fragments[0] * len(self.rows.signs) + self.fragments[1] * len(self.columns.signs)
        multiplying = self.sum_registers + 8 * fragments
        if self.is_whole:
            return max(multiplying, self.fetched_registers) + 32
        return multiplying + self.fetched_registers + 32
