"""The engine's on-chip memories."""

from __future__ import annotations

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
        banked("matrix", config.a_words, config.a_banks, config.operand_bits),
        banked("matrix", config.b_words, config.b_banks, config.operand_bits),
        *(banked("lanes", words, lanes) for words in (config.x_words, config.y_words, config.z_words)),
        banked("lanes", config.mask_words, lanes, 1),
        banked("lanes", config.sum_words, 2 * lanes, config.sum_bits),
        banked("lanes", config.wide_sum_words, 2 * lanes, VALUE_BITS - config.sum_bits),
        banked("lanes", config.tables * TABLE_WORDS * lanes, 2 * lanes),
        Ram("lanes", lanes, VALUE_BITS, DELAY_WORDS),
        banked("store", config.out_words, lanes),
        banked("top", config.local_bytes, config.port_bytes, 8),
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
    return [ram for ram in found if ram.width and ram.depth]
