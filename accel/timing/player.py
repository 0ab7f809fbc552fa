"""The dispatcher and the units, command by command.

Each is a coroutine that appends the times of its events to lists. `yield times, n` waits until entry `n` of
such a list is known, and gives it. A list starts with an entry for "none", so entry `n` is the nth event.
There is no clock: a coroutine works out its next time as the latest of those that it waits for, and runs as
far ahead as it can. Only the port, where transfers compete, takes its events in order of time.
"""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from accel.engine.commands import (
    FETCH_AHEAD,
    LANE_SPACING,
    UNITS,
    WORD_BYTES,
    Control,
    Memory,
    Unit,
    lane_delay,
    reader,
)
from accel.engine.config import FETCH_BURST
from accel.timing.blocks import BasicBlock, block_words, rows_of, union
from accel.timing.bursts import Burst, bursts
from accel.timing.port import BURST_DELAY, Client, MemoryModel, serve, serve_locally
from accel.timing.units import OwnUnits, uses

Process = Generator[tuple[list[float], int], float, None]

REQUEST_DELAY = 1
"""Cycles from there being room for a block until its fetch is on offer."""
FETCH_DELAY = 5
"""From the memory's reading a word until the dispatcher can deal it."""
QUEUE_DELAY = 2
"""From dealing a word until its unit can take it."""
START_DELAY = 2
"""From a command's last word, or from the end of what it waits for, until it starts."""
LOAD_DELAY = 2
"""From the end of a load's last burst until it is done."""
STORE_DELAY = 10
"""From a store's row until its first word."""
MATRIX_DELAY = 1
"""From the last product until the command is done."""
IDLE_DELAY = 2
"""From the last command's end until a jump is taken."""
END_DELAY = 2
"""From the last jump until the engine is no longer busy."""

BLOCKS_AHEAD = FETCH_AHEAD // FETCH_BURST
IN_HAND = 2
"""The commands that a unit has when a part of a basic block begins: one runs, and one waits."""

READERS = np.array([reader(memory) for memory in Memory])

_NEVER: tuple[list[float], int] = ([], 0)


@dataclass(slots=True)
class _Waiting:
    """A coroutine that waits for entry `index` of `times`."""

    times: list[float]
    index: int
    send: Callable[[float], tuple[list[float], int]]


class Player:
    """Plays a basic block, or its words from `first` to `last` with everything before them done.

    `parts` are the commands that take part. `starts` and `ends` have the times of those that could run, and
    `multiplying` and `working` the intervals in which the array and the lanes did.
    """

    def __init__(
        self, basic_block: BasicBlock, memory: MemoryModel, first: int = 0, last: int | None = None
    ) -> None:
        self.basic_block, self.config = basic_block, basic_block.config
        block = block_words(self.config)
        self._first, self._last = first // block * block, min(last or basic_block.length, basic_block.length)
        self._choose_parts()
        self.multiplying: list[tuple[float, float]] = []
        self.working: list[tuple[float, float]] = []
        self._dealt = [[-inf] * (1 + early) for early in self._early]
        # For each run of tiles: when the array has finished its first, and when the lanes have read its last.
        self._captured, self._released = [-inf], [-inf]
        self._jump = 0.0

        blocks = range(1, 1 + (self._last - self._first) // block + BLOCKS_AHEAD)
        delay = REQUEST_DELAY - BURST_DELAY
        self._fetch = Client(Burst(number, FETCH_BURST, FETCH_BURST, delay=delay) for number in blocks)
        self.starts: dict[int, list[float]] = {unit: [-inf] for unit in Unit}
        self.ends: dict[int, list[float]] = {unit: [-inf] for unit in Unit}
        (load, loader), (store, storer) = self._transfers(Unit.LOAD), self._transfers(Unit.STORE)
        processes = [self._dispatch(), loader, self._matrix(), self._lanes(), storer]
        self._waiting = [_Waiting(*next(process, _NEVER), process.send) for process in processes]
        serve(memory, self.config.read_ahead, self._fetch, load, store, self._wake)

    def _choose_parts(self) -> None:
        """Each unit's commands among the words, and the `_early` ones that it already has as they begin."""
        units, runs = self.basic_block.units, self.basic_block.runs
        edges = [unit.positions.searchsorted([self._first, self._last]).tolist() for unit in units]
        self.parts = [slice(max(low - IN_HAND, 0), high) for low, high in edges]
        self._run = int(runs.lanes.searchsorted(self.parts[Unit.LANES].start))
        if self._run < len(runs.tiles):
            matrix = self.parts[Unit.MATRIX]
            self.parts[Unit.MATRIX] = slice(min(matrix.start, int(runs.matrix[self._run])), matrix.stop)
        self._early = [low - part.start for (low, _), part in zip(edges, self.parts)]

    def _wake(self) -> None:
        """Run every coroutine until all wait for something that is not yet known."""
        progress = True
        while progress:
            progress = False
            for entry in self._waiting:
                if entry.index < len(entry.times):
                    progress = True
                    times, index, send = entry.times, entry.index, entry.send
                    try:
                        while index < len(times):
                            times, index = send(times[index])
                    except StopIteration:
                        times, index = _NEVER
                    entry.times, entry.index = times, index

    def _needs(self, unit: Unit) -> Iterator[Any]:
        """For each command: its words, and for each of its waits, a unit and an entry of that one's ends."""
        commands, part = self.basic_block.units[unit], self.parts[unit]
        firsts, waits = np.array([each.start for each in self.parts]), []
        for field, other in UNITS[unit].waits.items():
            counts = commands.field(field, part)
            others = READERS[commands.field("memory", part)] if other is None else np.full(len(counts), other)
            waits.append(rows_of(others, np.maximum(counts - firsts[others], 0)))
        return zip(commands.lengths[part].tolist(), *waits)

    def _ready(self, unit: Unit, needs: Any) -> Generator[tuple[list[float], int], float, float]:
        """When a unit's next command is assembled, and all that it waits for has finished."""
        starts, (words, *waits) = self.starts[unit], needs
        ready = max((yield self._dealt[unit], len(starts)) + QUEUE_DELAY, starts[-1] + words)
        for other, entry in waits:
            if entry:
                ready = max(ready, (yield self.ends[other], entry) + LOAD_DELAY * (other == Unit.LOAD))
        return ready

    def _segments(self) -> Iterator[Any]:
        """The words, cut at the ends of commands and of fetch blocks.

        A segment's last word finds room in its unit's queue `lag` cycles after the command `blocker` starts.
        """
        block, first = block_words(self.config), self._first
        launches = [
            unit.positions[part][early:]
            for unit, part, early in zip(self.basic_block.units, self.parts, self._early)
        ]
        ends = union(*launches, np.arange(first + block - 1, self._last, block), [self._last - 1])
        owner, blocker, lag = np.zeros((3, len(ends)), np.int64)
        for unit, commands, part in zip(Unit, self.basic_block.units, self.parts):
            if len(commands):
                word = np.minimum(commands.words.searchsorted(ends), len(commands.words) - 1)
                own = commands.words[word] == ends
                leaving = word[own] - self.config.queue_words
                command = commands.launches.searchsorted(leaving)
                owner[own], blocker[own] = unit, np.maximum(command - part.start, 0)
                lag[own] = leaving - commands.launches[command] + commands.lengths[command] + QUEUE_DELAY
        columns = (
            np.diff(ends, prepend=first - 1),
            owner,
            blocker,
            lag,
            np.isin(ends, np.concatenate(launches), assume_unique=True),
            (ends + 1) % block == 0,
        )
        return rows_of(*columns)

    def _dispatch(self) -> Process:
        """A word a cycle, in order, as far as it has been fetched and its unit's queue has room."""
        fetch, per_port_word = self._fetch, self.config.port_bytes // WORD_BYTES
        fetch.starts += [0] * BLOCKS_AHEAD
        time, blocks, opens = 0.0, 0, True
        for words, unit, blocker, lag, launches, closes in self._segments():
            if opens:
                blocks += 1
                time = max(time, (yield fetch.began, blocks) + FETCH_DELAY - 1)
            time = max(time + words, (yield self.starts[unit], blocker) + lag)
            opens = closes
            if closes:
                time = max(time, fetch.ended[blocks] + FETCH_DELAY + per_port_word - 2)
                fetch.starts.append(time)
            if launches:
                self._dealt[unit].append(time)
        # A control word takes a cycle more.
        self._jump = time + self.basic_block.length - sum(len(unit.words) for unit in self.basic_block.units)

    def _transfers(self, unit: Unit) -> tuple[Client, Process]:
        commands, part = self.basic_block.units[unit], self.parts[unit]
        found = bursts(self.config, commands, part, storing=unit is Unit.STORE)
        is_local = commands.optional("local")[part].tolist()
        far = [burst for burst in found if not is_local[burst.command - 1]] if any(is_local) else found
        client = Client(far, STORE_DELAY if unit is Unit.STORE else 0)
        self.starts[unit], self.ends[unit] = client.starts, client.ended
        by_command = (list(own) for _, own in itertools.groupby(found, operator.attrgetter("command")))
        return client, self._transfer(unit, client, zip(by_command, is_local))

    def _transfer(self, unit: Unit, client: Client, transfers: Iterable[tuple[list[Burst], int]]) -> Process:
        """A command starts once the last row of the one before is out, long before that one is done."""
        commands, part = self.basic_block.units[unit], self.parts[unit]
        # An indexed load waits for the last load of offsets before it.
        loads_offsets = commands.optional("memory")[part] == Memory.INDEX
        offsets = np.maximum.accumulate(np.arange(1, len(loads_offsets) + 1) * loads_offsets)
        offsets = np.append(0, offsets)[:-1] * commands.field("indexed", part)
        free, was_local = 0.0, 0
        for (own, is_local), needs, awaited in zip(transfers, self._needs(unit), offsets.tolist()):
            ready = yield from self._ready(unit, needs)
            # And one for the other side of the local memory waits for all before it.
            if awaited := own[0].command - 1 if is_local != was_local else awaited:
                ready = max(ready, (yield client.ended, awaited) + LOAD_DELAY * (unit is Unit.LOAD))
            start, was_local = max(ready + START_DELAY, free), is_local
            client.starts.append(start)
            if is_local:
                serve_locally(client, own)
            free = max(start + own[-1].delay, (yield client.issued, own[-1].held_by) + 1)

    def _run_counts(self, unit: Unit, owners: np.ndarray) -> np.ndarray:
        """How many runs of tiles each of a unit's commands has."""
        part = self.parts[unit]
        return np.diff(owners[self._run :].searchsorted(np.arange(part.start, part.stop + 1)))

    def _matrix(self) -> Process:
        """A tile's last product waits until the lanes have drained the tile before it."""
        part, runs = self.parts[Unit.MATRIX], self.basic_block.runs
        drains = self.basic_block.units[Unit.LANES].group
        mine = slice(self._run, runs.matrix.searchsorted(part.stop))
        tiles = enumerate(rows_of(runs.tiles[mine], drains[runs.lanes[mine]]))
        rows = rows_of(self.basic_block.tile_cycles[part], self._run_counts(Unit.MATRIX, runs.matrix))
        free = 0.0
        for needs, (depth, count) in zip(self._needs(Unit.MATRIX), rows):
            ready = yield from self._ready(Unit.MATRIX, needs)
            start = free = max(ready + START_DELAY, free)
            self.starts[Unit.MATRIX].append(start)
            for run, (length, drain) in itertools.islice(tiles, count):
                captured = max(free + depth, (yield self._released, run))
                self._captured.append(captured)
                self.multiplying += [(free + 1, free + depth), (captured, captured + 1)]
                free = captured
                if length > 1:
                    free = (yield self._released, run + 1) - drain
                    second = free - (length - 2) * max(depth, drain)
                    self.multiplying.append((captured + 1, captured + 1 + depth))
                    self.multiplying.append((second + 1, second + 1 + (length - 2) * depth))
            self.ends[Unit.MATRIX].append(free + MATRIX_DELAY)

    def _lanes(self) -> Process:
        """A vector a cycle, unless it is from the array and its tile is not complete."""
        commands, part, runs = (
            self.basic_block.units[Unit.LANES],
            self.parts[Unit.LANES],
            self.basic_block.runs,
        )
        depths = self.basic_block.tile_cycles
        mine = slice(self._run, runs.lanes.searchsorted(part.stop))
        tiles = enumerate(rows_of(runs.tiles[mine], depths[runs.matrix[mine]]), 1)
        columns = (commands.field("fence", part), commands.turns[part], commands.group[part])
        rows = rows_of(*columns, self._run_counts(Unit.LANES, runs.lanes))
        first, free, delay = -inf, 0.0, lane_delay(self.config)
        own_units, own_uses = OwnUnits(self.config), uses(self.config, commands, part)
        for needs, (fence, vectors, drain, count), use in zip(self._needs(Unit.LANES), rows, own_uses):
            ready = max((yield from self._ready(Unit.LANES, needs)), free + delay if fence else 0)
            start = free = max(ready + START_DELAY, first + LANE_SPACING - 1, free)
            self.starts[Unit.LANES].append(start)
            first = inf if count else start + 1
            if not count:
                free = own_units.end(use, start, vectors) if use else free + vectors
                self.working.append((first, free + 1))
            for run, (length, depth) in itertools.islice(tiles, count):
                captured = yield self._captured, run
                free = max(captured, free) + drain
                first = min(first, free - drain + 1)
                self.working.append((free - drain + 1, free + 1))
                if length > 1:
                    free = max(captured + depth, free) + (length - 2) * max(depth, drain) + drain
                    self.working.append((free - (length - 1) * drain + 1, free + 1))
                self._released.append(free)
            self.ends[Unit.LANES].append(free + delay)

    def finish(self) -> float:
        """When the next basic block is first fetched, or the run ends. Words fetched ahead are dropped."""
        jump = max(self._jump, *(ends[-1] + IDLE_DELAY for ends in self.ends.values()))
        # With a small `read_ahead`, the last fetches still wait for the port, and are never made.
        made = bisect.bisect(self._fetch.issued, jump)
        arrived = self._fetch.ended[made - 1]
        if self.basic_block.ending is Control.END:
            return max(jump, arrived) + END_DELAY
        used = self.basic_block.length // (self.config.port_bytes // WORD_BYTES) % FETCH_BURST
        dropped = FETCH_AHEAD - used - FETCH_BURST * (len(self._fetch.issued) - made)
        return max(jump + dropped + 2, arrived + FETCH_DELAY)
