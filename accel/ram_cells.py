"""The cells that Yosys makes of an on-chip memory."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple


class Mapped(NamedTuple):
    """One memory as cells. `selected` counts the two-way choices that join cells which are too shallow."""

    block_rams: int
    luts: int
    selected: int


@dataclass(frozen=True)
class Cell:
    """A shape of RAM cell, with the cost by which Yosys chooses. It is `block_rams` or `luts` in size.

    Slices of a deep memory can lie side by side in one cell, each from the start of a `byte`. The part of
    the cost that is `by_width` is paid only for the bits used.
    """

    width: int
    depth: int
    cost: float
    block_rams: int = 0
    luts: int = 0
    byte: int = 9
    by_width: float = 0.0

    def holding(self, width: int, depth: int) -> tuple[float, Mapped]:
        slices, byte = math.ceil(depth / self.depth), min(self.byte, self.width)
        cells = math.ceil(slices * math.ceil(width / byte) * byte / self.width)
        selected = (slices - 1) * width
        cost = cells * (self.cost - self.by_width) + self.by_width * slices * width / self.width
        # Yosys adds half a unit for each choice on the way out, and for each slice's write enable.
        cost += (selected + slices * (slices > 1)) / 2
        return cost, Mapped(cells * self.block_rams, cells * self.luts, selected)


def _shapes(words: int, widths: tuple[int, ...], cost: int, block_rams: int) -> list[Cell]:
    return [Cell(width, words >> place, cost, block_rams) for place, width in enumerate(widths)]


_WIDTHS = (1, 2, 4, 9, 18, 36)
CELLS = {
    "ecp5": [Cell(4, 16, 4, luts=6, byte=4), *_shapes(1 << 14, _WIDTHS, 128, 1)],
    "xc7": [
        Cell(6, 32, 8, luts=4, byte=6, by_width=7),
        Cell(3, 64, 8, luts=4, byte=3, by_width=7),
        *_shapes(1 << 14, _WIDTHS, 129, 1),
        *_shapes(1 << 15, (*_WIDTHS, 72), 257, 2),
        *_shapes(1 << 16, _WIDTHS[:1], 513, 4),
    ],
}
CELLS["xcup"] = [
    Cell(14, 32, 16, luts=8, byte=14, by_width=14),
    Cell(7, 64, 16, luts=8, byte=7, by_width=14),
    *_shapes(1 << 14, _WIDTHS, 129, 1),
    *_shapes(1 << 15, (*_WIDTHS, 72), 257, 2),
]

M10K = ((1, 8192), (2, 4096), (5, 2048), (10, 1024), (20, 512), (40, 256))
MLAB_DEPTH = 32
LEAST_FILL = 5
"""The per cent of an M10K below which Yosys uses LUTs instead."""


def _on_cyclone(bits: int, words: int, style: str) -> Mapped:
    options = []
    for width, depth in M10K:
        slices = math.ceil(words / depth)
        cells = slices * math.ceil(bits / width)
        options.append((100 * bits * words // (cells * width * depth), -cells, -slices))
    fill, cells, slices = map(abs, max(options))
    if fill >= LEAST_FILL and style != "distributed":
        return Mapped(cells, 0, (slices - 1) * bits)
    slices = math.ceil(words / MLAB_DEPTH)
    return Mapped(0, slices * bits, (slices - 1) * bits)


@functools.cache
def mapped(width: int, depth: int, family: str, style: str = "auto") -> Mapped:
    """A memory whose `ram_style` is "block", "distributed" or "auto"."""
    if family == "cyclonev":
        return _on_cyclone(width, depth, style)
    cells = [
        cell for cell in CELLS[family] if style in ("auto", "block" if cell.block_rams else "distributed")
    ]
    return min((cell.holding(width, depth) for cell in cells), key=lambda option: option[0])[1]
