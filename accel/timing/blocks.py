"""A program's words as basic blocks, and their commands as columns of fields.

A command is only the words that changed, so a field's value at a launch is that of the last write before it.
That is found for all commands at once, with NumPy, and only for the fields that are asked for.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from accel.engine.commands import (
    LARGEST_PAYLOAD,
    PAYLOAD_BITS,
    WORD_BYTES,
    Control,
    Descriptor,
    Source,
    Unit,
    descriptors,
)
from accel.engine.config import FETCH_BURST, EngineConfig


def rows_of(*columns: np.ndarray) -> Iterator[Any]:
    """As Python's own numbers, which are several times faster one by one than NumPy's."""
    return zip(*(column.tolist() for column in columns))


def union(*parts: ArrayLike) -> np.ndarray:
    """The distinct values in order. `np.unique` imports `numpy.ma`, which takes a tenth of a prediction."""
    values = np.sort(np.concatenate(parts))
    return values[np.diff(values, prepend=values[:1] - 1) != 0]


class Commands:
    """One unit's commands in a basic block.

    `words` has the place in the block of each of the unit's words, and `launches` says which of those end a
    command. For each command, `positions` has the place of its last word, `lengths` the count of its words,
    and `alignments` the bytes that divide its dynamic offsets.
    """

    def __init__(self, descriptor: Descriptor, registers: np.ndarray, payloads: np.ndarray) -> None:
        self.descriptor, self._payloads = descriptor, payloads
        self._registers = registers - np.uint8(descriptor.first_register)
        self.words = np.flatnonzero(self._registers < descriptor.words)
        self.launches = np.flatnonzero(self._registers[self.words] == 0)
        self.positions = self.words[self.launches]
        self.lengths = np.diff(self.launches, prepend=-1)
        self.alignments = np.ones(len(self.positions), np.int64)
        self._columns: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.positions)

    def _column(self, register: int) -> np.ndarray:
        """What a register holds at each launch."""
        if register not in self._columns:
            written = self._registers[self.words] == register
            values = np.append(0, self._payloads[self.words[written]]).astype(np.int64)
            self._columns[register] = values[np.cumsum(written)[self.launches]]
        return self._columns[register]

    def field(self, name: str, part: slice = slice(None)) -> np.ndarray:
        field = self.descriptor.fields[name]
        register, shift = divmod(field.position, PAYLOAD_BITS)
        values = self._column(register)[part] >> shift
        for taken in range(PAYLOAD_BITS - shift, field.bits, PAYLOAD_BITS):
            register += 1
            values |= self._column(register)[part] << taken
        values &= (1 << field.bits) - 1
        return values - (values >> (field.bits - 1) << field.bits) if field.signed else values

    def optional(self, name: str, default: int = 0) -> np.ndarray:
        """A field that only some units or engines have."""
        return self.field(name) if name in self.descriptor.fields else np.full(len(self), default)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """The turns of each loop, innermost first."""
        return np.array([self.field(name) + 1 for name in self.descriptor.fields if name.startswith("count")])

    @functools.cached_property
    def turns(self) -> np.ndarray:
        """Rows of a transfer, outer products of the array, or vectors of the lanes."""
        return self.counts.prod(0)

    @functools.cached_property
    def group(self) -> np.ndarray:
        """The turns that make one tile."""
        inner = np.arange(len(self.counts))[:, None] < self.field("depth")
        return np.where(inner, self.counts, 1).prod(0)


class Runs(NamedTuple):
    """Runs of equal tiles, each made by one matrix command and drained by one command of the lanes."""

    tiles: np.ndarray
    matrix: np.ndarray
    lanes: np.ndarray


class BasicBlock:
    """The words from a jump's target to the next jump. The engine is idle at both ends.

    `alignments` divide the dynamic offsets of its kernels, in their order. `last_stores` are the stores that
    end a kernel. `tile_cycles` is the array's time for one tile of each matrix command.
    """

    def __init__(self, config: EngineConfig, words: np.ndarray, alignments: Sequence[int] = ()) -> None:
        self.config, self.length = config, len(words)
        self.ending = Control(int(words[-1]) >> PAYLOAD_BITS)
        registers, payloads = (words >> PAYLOAD_BITS).astype(np.uint8), words & LARGEST_PAYLOAD
        self.units = [Commands(descriptors(config)[unit], registers, payloads) for unit in Unit]

        matrix, lanes = self.units[Unit.MATRIX], self.units[Unit.LANES]
        self.tile_cycles = matrix.group + -matrix.group % config.packing
        # A run ends wherever a matrix command or a drain does.
        made = np.cumsum(matrix.turns // matrix.group)
        drains = (lanes.field("a") == Source.ARRAY) & (lanes.optional("unit") == 0)
        drained = np.cumsum(lanes.turns // lanes.group * drains)
        edges = union(made, drained[drained > 0])
        self.runs = Runs(np.diff(edges, prepend=0), made.searchsorted(edges), drained.searchsorted(edges))
        self.last_stores = np.flatnonzero(self.units[Unit.STORE].field("mark"))
        self.kernels = self._kernel_edges()
        for unit in (Unit.LOAD, Unit.STORE):
            counts = np.diff(self.kernels[unit])
            padded = [*alignments, *[1] * len(counts)]
            self.units[unit].alignments = np.repeat(padded[: len(counts)], counts)

    def _kernel_edges(self) -> dict[Unit, np.ndarray]:
        """Where each unit's commands pass from one kernel to the next. A load belongs to its reader's."""
        loads, matrix, lanes, stores = self.units
        passes = np.concatenate([[0], stores.field("after")[self.last_stores], [len(lanes)]])
        products = np.append(self.runs.matrix, len(matrix))[self.runs.lanes.searchsorted(passes)]
        needed = [np.maximum.accumulate(np.append(0, unit.field("after"))) for unit in (lanes, matrix)]
        return {
            Unit.LOAD: np.append(np.maximum(needed[0][passes], needed[1][products])[:-1], len(loads)),
            Unit.MATRIX: products,
            Unit.LANES: passes,
            Unit.STORE: np.concatenate([[0], self.last_stores + 1, [len(stores)]]),
        }


def block_words(config: EngineConfig) -> int:
    """The command words in one fetch."""
    return FETCH_BURST * config.port_bytes // WORD_BYTES


def basic_blocks(config: EngineConfig, code: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """The words of each basic block in the order that they run, with how many times they do."""
    # The image's entry point comes before its code.
    yield np.array([Control.CHECK, Control.JUMP], np.uint32) << PAYLOAD_BITS, 1
    start, turns, block = 0, 1, block_words(config)
    for position in np.flatnonzero(code >> PAYLOAD_BITS >= Control.COUNT).tolist():
        control = code[position] >> PAYLOAD_BITS
        if control == Control.COUNT:
            turns = int(code[position]) & LARGEST_PAYLOAD
            continue
        # The jump that leaves a loop follows the loop's own word, and costs what a turn's jump does.
        if code[position - 1] >> PAYLOAD_BITS != Control.LOOP:
            yield code[start : position + 1], turns if control == Control.LOOP else 1
        start = (position // block + 1) * block
