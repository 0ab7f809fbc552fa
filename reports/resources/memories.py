"""The engine's on-chip memories, and the cells that Yosys makes of them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from accel.engine.commands import FETCH_AHEAD, PAYLOAD_BITS, TABLE_WORDS, Unit, descriptors
from accel.engine.config import OUTSTANDING, EngineConfig
from accel.ir.format import VALUE_BITS

ELEMENT_BITS = 16
NARROW_QUEUE_BITS = 8
"""As in the hardware's `queue`, which is not imported so that a report does not wait for Amaranth."""
DELAY_WORDS = 4
"""Each lane delays its operand d through a memory this deep."""
ROW_FIELDS = ("chip", "length", "stride", "wide", "pitch", "signed", "negative", "memory")
"""What a transfer's queue of rows holds, besides a byte's place in a word and a flag."""


class Ram(NamedTuple):
    """Equal memories in a block of the engine. Buffers are `forced` into block RAM, queues not."""

    block: str
    copies: int
    width: int
    depth: int
    forced: bool = True


def rams(config: EngineConfig) -> list[Ram]:
    lanes, layouts = config.lanes, descriptors(config)

    def banked(block: str, words: int, banks: int, width: int = ELEMENT_BITS) -> Ram:
        return Ram(block, banks, width, words // banks)

    def queue(block: str, width: int, depth: int) -> Ram:
        """A wide queue keeps one of its entries in a register."""
        return Ram(block, 1, width, depth - 1 if width > NARROW_QUEUE_BITS else depth, forced=False)

    found = [
        banked("matrix", config.a_words, config.rows, config.operand_bits),
        banked("matrix", config.b_words, config.b_banks, config.operand_bits),
        *(banked("lanes", words, lanes) for words in (config.x_words, config.y_words, config.z_words)),
        banked("lanes", config.mask_words, lanes, 1),
        banked("lanes", config.sum_words, 2 * lanes, config.sum_bits),
        banked("lanes", config.wide_sum_words, 2 * lanes, VALUE_BITS - config.sum_bits),
        banked("lanes", config.tables * TABLE_WORDS * lanes, 2 * lanes),
        Ram("lanes", lanes, VALUE_BITS, DELAY_WORDS),
        banked("store", config.out_words, lanes),
        queue("dispatch", config.port_bits, FETCH_AHEAD),
        *(queue("port", width, OUTSTANDING) for width in (1, 2, config.max_burst.bit_length() - 1)),
    ]
    for unit, layout in layouts.items():
        block = unit.name.lower()
        found.append(queue(block, PAYLOAD_BITS + (layout.words - 1).bit_length(), config.queue_words))
        if unit in (Unit.LOAD, Unit.STORE):
            row = sum(field.bits for name, field in layout.fields.items() if name in ROW_FIELDS)
            found.append(queue(block, row + config.port_bytes.bit_length(), OUTSTANDING + 2))
            found.append(banked(block, config.index_words, 2))
    return [ram for ram in found if ram.width]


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

    def holding(self, ram: Ram) -> tuple[float, Mapped]:
        slices, byte = math.ceil(ram.depth / self.depth), min(self.byte, self.width)
        cells = math.ceil(slices * math.ceil(ram.width / byte) * byte / self.width)
        selected = (slices - 1) * ram.width
        cost = cells * (self.cost - self.by_width) + self.by_width * slices * ram.width / self.width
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

M10K = ((1, 8192), (2, 4096), (5, 2048), (10, 1024), (20, 512), (40, 256))
MLAB_DEPTH = 32
LEAST_FILL = 5
"""The per cent of an M10K below which Yosys uses LUTs instead."""


def _on_cyclone(ram: Ram) -> Mapped:
    options = []
    for width, depth in M10K:
        slices = math.ceil(ram.depth / depth)
        cells = slices * math.ceil(ram.width / width)
        options.append((100 * ram.width * ram.depth // (cells * width * depth), -cells, -slices))
    fill, cells, slices = map(abs, max(options))
    if fill >= LEAST_FILL:
        return Mapped(cells, 0, (slices - 1) * ram.width)
    slices = math.ceil(ram.depth / MLAB_DEPTH)
    return Mapped(0, slices * ram.width, (slices - 1) * ram.width)


@functools.cache
def mapped(ram: Ram, family: str) -> Mapped:
    """One of a `Ram`'s memories."""
    if family == "cyclonev":
        return _on_cyclone(ram)
    options = [cell.holding(ram) for cell in CELLS[family] if cell.block_rams or not ram.forced]
    return min(options, key=lambda option: option[0])[1]
