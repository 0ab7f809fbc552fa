"""The sizes of a direct product, and what they cost.

Each warp works by itself on a tile of 16 x 8 fragments, and relies on the caches for what it shares with
others. With no barrier to wait at, it starts quickly, and many warps hide each other's waits. That suits
short sums, and products that are too small to fill the card.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from accel.ir.placement import ceil_div
from accel.opencl.gpu import maps
from accel.opencl.gpu.costs import Epilogue, overlapped
from accel.opencl.gpu.direct.operands import SHARERS, WORD, Runs, signs_of
from accel.opencl.gpu.elements import WIDEST
from accel.opencl.gpu.maps import REGISTERS, WARP
from accel.opencl.product import Product
from accel.opencl.values import is_wide

MOST_FETCHED = 96
"""Registers of a thread that hold terms."""
FEW_REGISTERS = 96
OTHER_REGISTERS = 32

Source = Literal["packed", "terms", "lines"]
"""The columns are constants in the order of their use, or lie with their terms or their lines contiguous."""


@dataclass(frozen=True)
class DirectTiling:
    """`fragments` count down the rows and across the columns.

    `warps` count down, across, and along the sum, which they then share. `runs` are those of the rows.
    """

    product: Product
    units: int
    tensor_cores: bool
    runs: Runs
    source: Source
    fragments: tuple[int, int]
    warps: tuple[int, int, int]
    epilogue: Epilogue

    @property
    def threads(self) -> int:
        return math.prod(self.warps) * WARP

    @property
    def height(self) -> int:
        return 16 * self.fragments[0]

    @property
    def width(self) -> int:
        return 8 * self.fragments[1]

    @cached_property
    def tiles(self) -> tuple[int, int]:
        rows, columns = self.product.rows, self.product.columns
        return ceil_div(rows.lines, self.height), ceil_div(columns.lines, self.width)

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Columns come last, so that the groups that read the same rows run together."""
        down, across = map(ceil_div, self.tiles, self.warps)
        return self.product.batches, down, across

    @cached_property
    def steps(self) -> int:
        """Those of one warp."""
        return ceil_div(self.runs.steps, self.warps[2])

    @cached_property
    def planes(self) -> tuple[int, int]:
        return len(signs_of(self.product.rows)), len(signs_of(self.product.columns))

    @property
    def line_words(self) -> int:
        """Those that a thread takes of one plane of a line in a step."""
        return self.runs.length // SHARERS // WORD

    @cached_property
    def step_words(self) -> tuple[int, int]:
        """Those that a thread takes of the rows and of the columns in a step."""
        (down, across), (row_planes, column_planes) = self.fragments, self.planes
        return 2 * down * row_planes * self.line_words, across * column_planes * self.line_words

    @property
    def sum_registers(self) -> int:
        return 4 * math.prod(self.fragments) * (sum(self.planes) - 1)

    @cached_property
    def abreast(self) -> int:
        """The steps whose terms are fetched together. Few warps need many, to wait seldom."""
        is_crowded = math.prod(self.grid) * self.threads > 256 * self.units
        most = max((MOST_FETCHED // 2 if is_crowded else MOST_FETCHED) // sum(self.step_words), 1)
        return ceil_div(self.steps, ceil_div(self.steps, most))

    @cached_property
    def neighbours(self) -> int:
        """The columns of a thread that follow each other."""
        size = max(view.buffer.dtype.itemsize for view in self.product.kernel.writes)
        return min(2 * self.fragments[1], WIDEST // size)

    @property
    def total_kind(self) -> str:
        return "long" if is_wide(self.product.reduction) else "int"

    @property
    def scratch(self) -> int:
        size = 8 if self.total_kind == "long" else 4
        return self.threads * 4 * math.prod(self.fragments) * size if self.warps[2] > 1 else 0

    @property
    def register_limit(self) -> int:
        """Small tiles do well with fewer than the assembler takes, if more warps then run side by side."""
        is_small = self.fragments[0] == 1 and 2 * self.sum_registers <= FEW_REGISTERS
        is_crowded = math.prod(self.grid) * self.threads > 512 * self.units
        return FEW_REGISTERS if is_small and is_crowded and self.fragments[1] == 4 else 0

    @property
    def registers(self) -> int:
        wanted = self.sum_registers + self.abreast * sum(self.step_words) + OTHER_REGISTERS
        return self.register_limit or wanted

    @property
    def _loads(self) -> tuple[float, float]:
        """Those of a warp, for its rows and for its columns. Columns that are not packed take many."""
        row_words, column_words = (self.steps * words for words in self.step_words)
        return row_words * WORD / self.runs.load_bytes, column_words / (
            4 if self.source == "packed" else 0.18
        )

    @property
    def _instructions(self) -> tuple[float, float]:
        """Those of a warp for its sums, and for the rest of the kernel."""
        fragments, (row_words, column_words) = math.prod(self.fragments), self.step_words
        products = fragments * math.prod(self.planes) * self.line_words / 2
        turned = {"packed": 0, "terms": 1, "lines": 2}[self.source]
        shuffles = row_words * (self.planes[0] - 1) + column_words * turned
        starting = 34 + 114 * self.fragments[0] + 87 * fragments * (self.warps[2] > 1)
        summing = self.steps * (3.8 * products + 0.68 * shuffles) + 1.5 * sum(self._loads)
        return starting + summing, 6 * fragments * self.epilogue.operations

    @property
    def _near_cache(self) -> float:
        """The cycles that a warp takes of the nearest cache."""
        (row_loads, column_loads), epilogue = self._loads, self.epilogue
        stores = 1.36 * math.prod(self.fragments) * epilogue.traffic * max(1, 5.5 / self.neighbours)
        constants = 3.6 * self.fragments[1] * epilogue.constants
        return 4.9 * row_loads + 0.68 * column_loads + (stores + constants) / self.warps[2]

    def _far_cache(self, groups: int) -> float:
        """The cycles of fetching terms for a compute unit. Windows overlap, and groups share columns."""
        rows = (
            self.warps[0] * self.height * self.planes[0] * (0.55 if len(self.product.rows.terms) > 1 else 1)
        )
        columns = self.warps[1] * self.width * self.planes[1]
        return (groups * rows + groups**0.44 * columns) * self.runs.steps * self.runs.length / 42.5

    @cached_property
    def cost(self) -> float:
        groups, (summing, finishing) = ceil_div(math.prod(self.grid), self.units), self._instructions
        warps = groups * math.prod(self.warps)
        issuing = (summing + finishing / self.warps[2]) / 4
        busy = overlapped(warps * issuing, warps * self._near_cache, self._far_cache(groups))
        waves = ceil_div(groups, max(REGISTERS // (self.registers * self.threads), 1))
        alone = 590 * ceil_div(self.steps, self.abreast) + 0.9 * (summing + finishing)
        busy = maps.with_reading(overlapped(busy, waves * alone), self.product, self.units, slowness=0.69)
        return 1.12 * maps.LAUNCH + busy
