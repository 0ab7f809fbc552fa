"""What the commands of a basic block make the hardware do, counted exactly: the basis of its energy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from accel.engine.commands import FETCH_AHEAD, WORD_BYTES, Control, Memory, Source, Unit
from accel.engine.config import EngineConfig
from accel.timing.blocks import BasicBlock, Commands, block_words
from accel.timing.bursts import port_words

OPERANDS = "abmcnds"
"""The lanes' fields that name a source."""
SOURCES = {
    "x": (Source.X,),
    "y": (Source.Y, Source.YZ),
    "z": (Source.Z, Source.YZ),
    "sum0": (Source.SUM0,),
    "sum1": (Source.SUM1,),
}

Counted = Iterator[tuple[str, np.ndarray]]
"""Events by name, each with its count in every command of a unit."""


def events(basic_block: BasicBlock) -> dict[str, np.ndarray]:
    """By name, each event's count in each kernel and in what follows the last.

    Memories count elements, but for the local one, which counts bytes as the port does. A read counts only
    if its value is used.
    """
    config, found = basic_block.config, dict[str, np.ndarray]()
    for unit, count in {
        Unit.LOAD: _load,
        Unit.MATRIX: _matrix,
        Unit.LANES: _lanes,
        Unit.STORE: _store,
    }.items():
        for name, values in count(config, basic_block.units[unit]):
            found[name] = found.get(name, 0) + by_kernel(basic_block, unit, values)
    found["port_fetch"] = _fetched(basic_block)
    return found


def by_kernel(basic_block: BasicBlock, unit: Unit, values: np.ndarray) -> np.ndarray:
    """The sums of a value of each of a unit's commands."""
    return np.diff(np.append(0, np.cumsum(values))[basic_block.kernels[unit]])


def command_words(basic_block: BasicBlock) -> np.ndarray:
    lengths = {unit: basic_block.units[unit].lengths for unit in basic_block.kernels}
    return np.sum([by_kernel(basic_block, *each) for each in lengths.items()], axis=0)


def fetched_on_leaving(basic_block: BasicBlock) -> int:
    """The jump out of a loop is one more word, which may make room for one more fetch."""
    block = block_words(basic_block.config)
    ends_a_fetch = basic_block.ending is Control.LOOP and (basic_block.length + 1) % block == 0
    return WORD_BYTES * block * ends_a_fetch


def _fetched(basic_block: BasicBlock) -> np.ndarray:
    """Bytes of commands. The dispatcher reads ahead, and what it drops at the jump goes to the last row."""
    config = basic_block.config
    fetched = command_words(basic_block) * WORD_BYTES
    whole_blocks = basic_block.length // block_words(config) * block_words(config)
    fetched[-1] += WORD_BYTES * whole_blocks + FETCH_AHEAD * config.port_bytes - fetched.sum()
    return fetched


def _transfer(config: EngineConfig, commands: Commands, direction: str) -> Counted:
    moved, is_local = config.port_bytes * port_words(config, commands), commands.optional("local")
    yield f"port_{direction}", moved * (1 - is_local)
    yield f"local_{direction}", moved * is_local
    # An offset lies in two elements.
    yield "index_read", 2 * commands.turns * commands.field("indexed")


def _elements(commands: Commands) -> np.ndarray:
    return commands.turns * (commands.field("length") + 1)


def _load(config: EngineConfig, commands: Commands) -> Counted:
    yield from _transfer(config, commands, "read")
    elements, memories = _elements(commands), commands.field("memory")
    copies = {Memory.TABLE: config.lanes, Memory.INDEX: 2}
    for memory in Memory:
        yield f"{memory.name.lower()}_write", elements * (memories == memory) * copies.get(memory, 1)


def _store(config: EngineConfig, commands: Commands) -> Counted:
    yield from _transfer(config, commands, "write")
    yield "out_read", _elements(commands)


def _matrix(config: EngineConfig, commands: Commands) -> Counted:
    yield "multiply_add", commands.turns * config.multipliers
    yield "a_read", commands.turns * config.rows
    yield "b_read", commands.turns * config.columns


def _lanes(config: EngineConfig, commands: Commands) -> Counted:
    elements = commands.turns * config.lanes
    results = elements // np.where(commands.field("reduce"), commands.group, 1)
    yield "lane_operation", elements
    chosen = np.bitwise_or.reduce([1 << commands.field(operand) for operand in OPERANDS])
    for memory, sources in SOURCES.items():
        is_read = chosen & sum(1 << source for source in sources) != 0
        yield f"{memory.rstrip('01')}_read", elements * is_read
    yield "mask_read", elements * commands.field("masked")
    yield "table_read", 2 * elements * commands.field("lookup")
    yield "sum_write", results * (commands.field("to_sum0") + commands.field("to_sum1"))
    yield "out_write", results * commands.field("to_out")
