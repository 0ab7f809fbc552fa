"""The room and the cycles that a subtile takes, for both kinds of search."""

from __future__ import annotations

import math
from collections.abc import Sequence

from accel.compiler.lanes.routine import Routine
from accel.compiler.memory import constant_bytes, element_bytes
from accel.compiler.tiling import transfers
from accel.compiler.tiling.grid import DenseLayout, Part, Side, Span
from accel.engine.commands import LANE_SPACING, WORD_BYTES, capacity
from accel.engine.config import EngineConfig
from accel.ir.view import View

TRANSFER_WORDS = 4
PASS_WORDS = 3
SWITCH_WORDS = 8
"""Typical command words: of a transfer, of a repeated pass, and more for a pass unlike the one before."""


def sum_capacity(config: EngineConfig, bits: int) -> int:
    """The words in each half of the sums that hold values of `bits` bits."""
    return (config.sum_words if bits <= config.sum_bits else config.wide_sum_words) // 2


def hosting_sums(config: EngineConfig) -> int:
    """The words in each half of the sums that a contraction keeps while other kernels run beside it."""
    return 3 * config.sum_words // 8 // config.lanes * config.lanes


def index_capacity(config: EngineConfig) -> int:
    """The offsets in one slot of the index memory. It has two slots, and an offset takes two words."""
    return config.index_words // 4


def result_slots(routine: Routine) -> int:
    """A store waits while a later pass reads what it overwrites, so each result may need its own slot."""
    in_place = any(view.buffer.role != "constant" for _, view, _ in routine.loads)
    storing = sum(bool(step.stores) for step in routine.steps)
    return max(2, storing) if in_place else 2


def subtile_fits(
    config: EngineConfig, routine: Routine, rows: Side, columns: Side, subtile: tuple[int, int], copies: int
) -> bool:
    """Whether each memory has room for `copies` of a subtile's operands."""
    result = DenseLayout.of(config, routine.stores[0], rows, columns, subtile, routine.stores)
    if result.size * max(result_slots(routine), copies) > config.out_words:
        return False
    if any(step.counts_saturations for step in routine.steps) and subtile[1] > config.mask_words:
        return False
    for view in [view for _, view, _ in routine.loads] + routine.stores:
        if view.dynamic:
            moving = (extent for extent, side in zip(subtile, (rows, columns)) if side.moves(view.dynamic))
            if math.prod(moving) > index_capacity(config):
                return False
    return all(
        DenseLayout.of(config, view, rows, columns, subtile).size * copies <= capacity(config, memory)
        for memory, view, _ in routine.loads
    )


def load_cycles(config: EngineConfig, view: View, parts: Sequence[Part]) -> float:
    """Port cycles to load boxes, with their commands. Constants are packed ahead, and load as one row."""
    commands = TRANSFER_WORDS * WORD_BYTES / config.port_bytes
    if view.buffer.role == "constant" and not view.dynamic:
        size = max((part.last_on_chip for part in parts), default=0)
        each_word = min(config.port_elements, config.port_bytes // constant_bytes(config, view.buffer))
        return size / each_word * 100 / config.port_percent + commands + 1
    size = element_bytes(view.buffer)
    return sum(transfers.cycles(config, part.box, size, dealing=part.dealing) + commands for part in parts)


def subtile_cycles(
    config: EngineConfig, routine: Routine, rows: tuple[Side, Span], columns: tuple[Side, Span]
) -> tuple[float, float]:
    """The cycles of the lanes and of the port for one subtile."""
    subtile = (rows[1].length, columns[1].length)
    steps = len(routine.steps)
    words = steps * (PASS_WORDS + SWITCH_WORDS) if steps > 1 else steps * PASS_WORDS
    port = words * WORD_BYTES / config.port_bytes
    for _, view, _ in routine.loads:
        dense = DenseLayout.of(config, view, rows[0], columns[0], subtile)
        if dense.by_column:
            port += load_cycles(config, view, dense.parts((rows[1], columns[1])))
    for view in routine.stores:
        dense = DenseLayout.of(config, view, rows[0], columns[0], subtile, routine.stores)
        for part in dense.parts((rows[1], columns[1])):
            port += transfers.cycles(config, part.box, element_bytes(view.buffer), storing=True)
            port += TRANSFER_WORDS * WORD_BYTES / config.port_bytes
    words += TRANSFER_WORDS * (len(routine.loads) + len(routine.stores))
    pass_cycles = max(subtile[0] * subtile[1] / config.lanes, LANE_SPACING)
    # The dispatcher deals one word a cycle, which bounds the lanes too.
    return max(steps * pass_cycles, words), port
