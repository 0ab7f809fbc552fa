"""A compiled program's cycles, traffic and timeline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.compiler.image import Image, without_collection
from accel.engine.commands import PAYLOAD_BITS, WORD_BYTES
from accel.timing.alignment import offset_alignments
from accel.timing.blocks import BasicBlock, basic_blocks
from accel.timing.events import command_words, events, fetched_on_leaving
from accel.timing.port import MemoryModel
from accel.timing.sampling import EFFORT, SLICES, Played, play
from accel.timing.trace import BUSY, CAUSES, resampled
from accel.timing.usage import buffer_words, usage

TRAFFIC = ("load", "store", "commands")
LEAST_EFFORT = 0.1
"""A basic block gets its share of the effort by its words, but no less than this."""


@dataclass(frozen=True)
class Prediction:
    """One run. Tables have a row for each kernel, in the order of `kernels(program.steps)`.

    As in simulation, a kernel's cycles run from the end of the one before to its own last store.
    """

    causes: np.ndarray
    """Whole cycles by `Activity`."""
    busy: np.ndarray
    """Cycles in which each `Unit` has work."""
    traffic: np.ndarray
    """Bytes across the port, by `TRAFFIC`."""
    events: dict[str, np.ndarray]
    """By name, the counts of operations, of accesses to memories and of bytes across the port."""
    buffers: np.ndarray
    """The words that it uses, by `buffer_words`."""
    timeline: np.ndarray
    """For equal slices of the run, the share of it in which each `Unit` has work."""
    played: float
    """The share of the cycles that were played, rather than inferred from others like them."""

    @property
    def cycles(self) -> int:
        return int(self.causes.sum())


@without_collection()
def predict(image: Image, memory: MemoryModel | None = None, *, effort: float = EFFORT) -> Prediction:
    """One run of a compiled program on `memory`, or on the simulated memory.

    `effort` is about how many events are played. With infinity, every command is.
    """
    config, memory = image.config, memory or MemoryModel()
    order = [place for places, _ in image.kernel_order for place in places]
    alignments = np.array(offset_alignments(image.program))[order].tolist()
    count = len(image.tilings) or 1
    buffers = np.zeros((count, len(buffer_words(config))), np.int64)
    table, last_fetches = np.zeros(0), np.zeros(count, np.int64)
    known: dict[bytes, tuple[Played, np.ndarray, np.ndarray, int]] = {}
    timeline, ended, played = [], 0, 0.0
    for words, turns in basic_blocks(config, image.code):
        # Blocks that differ only in where their last word jumps to take the same time.
        key = words[:-1].tobytes() + bytes([words[-1] >> PAYLOAD_BITS])
        if key not in known:
            basic_block = BasicBlock(config, words, alignments[ended:])
            result = play(basic_block, memory, effort * max(len(words) / len(image.code), LEAST_EFFORT))
            sums = np.cumsum(np.vstack([np.zeros(BUSY.stop), result.slices]), axis=0)
            times = np.diff(sums[[0, *result.kernel_ends, -1]], axis=0)
            counts = events(basic_block)
            rows = np.column_stack([times, command_words(basic_block), *counts.values()])
            known[key] = result, rows, usage(basic_block), fetched_on_leaving(basic_block)
        result, rows, used, last_fetch = known[key]
        if not table.size:
            table = np.zeros((count, rows.shape[1]))
        places = order[ended : ended + len(rows) - 1]
        ended += len(places)
        # What follows a basic block's last kernel counts towards the next to end: in a loop, its first.
        np.add.at(table, places, rows[:-1] * turns)
        table[places[:1]] += rows[-1] * (turns - 1)
        following = order[min(ended, len(order) - 1)] if order else 0
        table[following] += rows[-1]
        last_fetches[following] += last_fetch
        np.maximum.at(buffers, [*places, following], used)
        shown = min(turns, SLICES)
        turn = result.slices if turns == 1 else resampled(result.slices, SLICES // shown)
        timeline.append(np.tile(turn, (shown, 1)) * (turns / shown))
        played += result.played_cycles * turns

    causes = np.rint(table[:, CAUSES]).astype(np.int64)
    slices = resampled(np.concatenate(timeline), SLICES)
    total = table[:, CAUSES].sum()
    dealt, *columns = np.rint(table[:, BUSY.stop :]).astype(np.int64).T
    counts = dict(zip(counts, columns))
    counts["port_fetch"] += last_fetches
    return Prediction(
        causes,
        table[:, BUSY],
        np.column_stack([counts["port_read"], counts["port_write"], WORD_BYTES * dealt]),
        counts,
        buffers,
        np.minimum(slices[:, BUSY] * (SLICES / total), 1),
        min(played / total, 1.0),
    )
