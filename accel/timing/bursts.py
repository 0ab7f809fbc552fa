"""Loads and stores as the bursts that they put on the port.

Commands are expanded into rows, and rows into bursts, as whole arrays. A burst has two lengths: its *words*
on the port, and the *beats* in which the unit packs or unpacks their elements. The longer one sets its time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from accel.engine.commands import NARROW, NARROW_SLOTS, TRANSFER_LEVELS
from accel.engine.config import EngineConfig
from accel.timing.blocks import Commands, rows_of

ROW_CYCLES = 2
"""The least time for a row. An indexed one takes the sequencer a cycle more."""
ROWS_AHEAD = 2
"""Rows that the sequencer has emitted while an earlier one still waits for the port."""

ROWS_AT_ONCE = 1 << 16
"""About as many rows are expanded together, where all of a basic block's are needed."""

SCATTER = 2531
"""Its multiples spread evenly, and in no simple order, modulo any power of two up to a page."""


class Burst(NamedTuple):
    command: int
    """Its command's number, from 1."""
    words: int
    beats: int
    """The cycles in which the unit moves its elements."""
    slack: int = 0
    """How far registers let those beats run apart from its words on the port."""
    delay: int = 0
    held_by: int = 0
    """Its row leaves the sequencer `delay` cycles after the start, or once `held_by` bursts are issued."""
    last: bool = True
    awaited: bool = False
    """Whether it ends its command, and whether its issue lets a command's last row out."""


def _expanded(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of `counts` items: each item's group, and its place there."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def dealing(commands: Commands) -> np.ndarray:
    """1 for each load that deals, and else 0."""
    return 1 - commands.optional("pitch", 1) % 2


def _row_addresses(commands: Commands, part: slice) -> tuple[np.ndarray, np.ndarray]:
    """Each row's command and byte address. Offsets that depend on data take every alignment in turn."""
    command, turn = _expanded(commands.turns[part])
    address = commands.field("address", part)[command]
    for level in range(TRANSFER_LEVELS):
        outer = turn // commands.counts[level, part][command]
        address += (turn - outer) * commands.field(f"address_step{level}", part)[command]
        turn = outer
    indexed = np.flatnonzero(commands.field("indexed", part)[command])
    address[indexed] += SCATTER * np.arange(len(indexed)) * commands.alignments[part][command[indexed]]
    address &= -(1 << dealing(commands)[part] * (1 + commands.field("wide", part)))[command]
    return command, address


def bursts(config: EngineConfig, commands: Commands, part: slice, *, storing: bool) -> list[Burst]:
    """Rows are cut at multiples of the longest burst, and a beat takes elements from one word only."""
    word, block = config.port_bytes, config.port_bytes * config.max_burst
    command, address = _row_addresses(commands, part)
    span = commands.field("span", part)[command]
    _, row_number = _expanded(commands.turns[part])
    delay = (row_number + 1) * (ROW_CYCLES + commands.field("indexed", part))[command]
    row_bursts = (address % block + span) // block + 1
    # From here on, arrays have an entry for each burst.
    row, nth = _expanded(row_bursts)
    command, address, span = command[row], address[row] % block, span[row]
    first = np.maximum(address, nth * block) // word
    last = np.minimum(address + span, (nth + 1) * block - 1) // word

    stride, elements = commands.field("stride", part)[command], commands.field("length", part)[command] + 1
    narrow = False if storing else np.isin(commands.field("memory", part), NARROW)[command]
    per_beat = np.where(narrow, NARROW_SLOTS, config.port_elements)

    def before(index: np.ndarray) -> np.ndarray:
        """The row's elements that lie before a word."""
        distance = index * word - address
        count = np.where(stride > 0, -(-distance // np.maximum(stride, 1)), elements * (distance > 0))
        return np.clip(count, 0, elements)

    def beats_in(index: np.ndarray) -> np.ndarray:
        elements_in_word = before(index + 1) - before(index)
        return -(-elements_in_word // per_beat)

    words, head, tail = last - first + 1, beats_in(first), beats_in(last)
    inner = -(-word // (np.maximum(stride, 1) * per_beat))
    beats = head + np.maximum(words - 2, 0) * inner + tail * (words > 1)
    beats = np.where(row_bursts[row] == 1, np.maximum(beats, ROW_CYCLES), beats)
    # Two registers hold a word each: a store's first two words, or a load's last two. Their beats can run
    # while the port does something else, all but one for each.
    near, far = (head, tail) if storing else (tail, head)
    beside = np.select([words > 2, words == 2], [inner, far], 1 if storing else np.roll(tail, 1))
    slack = near + beside - 2
    issued = np.append(np.zeros(ROWS_AHEAD + 1, np.int64), np.cumsum(row_bursts))
    held_by, closing = issued[row + 1], np.diff(command, append=-1) != 0
    awaited = np.bincount(held_by[closing], minlength=len(row) + 1)[1:] > 0
    columns = (command + 1, words, beats, slack, delay[row], held_by, closing, awaited)
    return list(map(Burst._make, rows_of(*columns)))


def port_words(config: EngineConfig, commands: Commands) -> np.ndarray:
    """Each command's port words. They are exact, unless a gather's offsets decide its rows' alignment."""
    word, span, words = config.port_bytes, commands.field("span"), np.zeros(len(commands), np.int64)
    rows = np.cumsum(commands.turns)
    edges = rows.searchsorted(np.arange(ROWS_AT_ONCE, rows[-1] if len(rows) else 0, ROWS_AT_ONCE)).tolist()
    for part in map(slice, [0, *edges], [*edges, len(commands)]):
        command, address = _row_addresses(commands, part)
        words[part] = np.bincount(command, (address % word + span[part][command]) // word + 1)
    return words


def average_traffic(config: EngineConfig, commands: Commands) -> tuple[np.ndarray, np.ndarray]:
    """Each command's bursts and port words, averaged over the alignments that its rows could have."""
    span = commands.field("span")
    alignment = (
        commands.field("address")
        | config.port_bytes * config.max_burst
        | commands.alignments * commands.field("indexed")
    )
    for level in range(TRANSFER_LEVELS):
        alignment |= commands.field(f"address_step{level}") * (commands.counts[level] > 1)
    # The lowest bit set in any address or step is the alignment of them all.
    alignment &= -alignment

    def touched(unit: int) -> np.ndarray:
        step = np.minimum(alignment, unit)
        return commands.turns * (1 + span // step * step / unit)

    return touched(config.port_bytes * config.max_burst), touched(config.port_bytes)
