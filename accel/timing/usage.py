"""How much each kernel of a basic block uses of the on-chip memories."""

from __future__ import annotations

import numpy as np

from accel.engine.commands import TRANSFER_LEVELS, Memory, Unit, capacity, plane_distance
from accel.engine.config import EngineConfig
from accel.timing.blocks import BasicBlock, Commands
from accel.timing.bursts import dealing
from accel.timing.trace import covered

LOADED = (Memory.A, Memory.B, Memory.X, Memory.Y, Memory.Z)
APART = 1 << 20
"""More words than any memory has."""


def buffer_words(config: EngineConfig) -> dict[str, int]:
    """The memories whose use is followed, with their sizes."""
    loaded = {memory.name.lower(): capacity(config, memory) for memory in LOADED}
    return loaded | {"out": config.out_words, "sum": config.sum_words}


def _extents(config: EngineConfig, commands: Commands) -> np.ndarray:
    """Each transfer's first on-chip word, and one past its last."""
    first, outer = commands.field("chip"), np.ones(len(commands), np.int64)
    last = first.copy()
    for level in reversed(range(TRANSFER_LEVELS)):
        last += outer * (commands.counts[level] - 1) * commands.field(f"chip_step{level}")
        outer *= commands.counts[level]
    last %= 1 << commands.descriptor.fields["chip"].bits
    pitch, length, deals = commands.optional("pitch", 1), commands.field("length"), dealing(commands)
    first, last = first >> deals, last >> deals
    row = np.where(deals, length // 2 + plane_distance(config, pitch), length * pitch) + 1
    return np.column_stack([np.minimum(first, last), np.maximum(first, last) + row])


def usage(basic_block: BasicBlock) -> np.ndarray:
    """For each kernel and for what follows the last, words by `buffer_words`."""
    config = basic_block.config
    loads, lanes, stores = (basic_block.units[unit] for unit in (Unit.LOAD, Unit.LANES, Unit.STORE))
    count = len(basic_block.last_stores) + 1
    kernel = {
        unit: np.repeat(np.arange(count), np.diff(edges)) for unit, edges in basic_block.kernels.items()
    }

    def written(unit: Unit, extents: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        """The words that lie in any extent. Kernels are set apart, so that one sweep serves all."""
        apart = (extents + APART * kernel[unit][:, None])[chosen]
        return np.diff(covered(apart, APART * np.arange(count + 1))).astype(np.int64)

    filled, memory = _extents(config, loads), loads.field("memory")
    rows = lanes.turns // np.where(lanes.field("reduce"), lanes.group, 1)
    sums = config.lanes * np.column_stack([lanes.field("sum"), lanes.field("sum") + rows])
    used = [written(Unit.LOAD, filled, memory == each) for each in LOADED]
    used.append(written(Unit.STORE, _extents(config, stores), slice(None)))
    used.append(np.add(*(written(Unit.LANES, sums, lanes.field(f"to_sum{half}") == 1) for half in (0, 1))))
    return np.column_stack(used)
