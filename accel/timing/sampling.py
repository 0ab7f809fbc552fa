"""Long kernels repeat themselves, so only some of their windows are played.

A window runs from the end of one command of the lanes to the end of a later one. A kernel's windows are
sorted into groups by the work in them; one of each group is played, and the others stall as it does.
"""

from __future__ import annotations

import heapq
import itertools
import math
from dataclasses import dataclass

import numpy as np

from accel.engine.commands import Unit
from accel.engine.registers import Activity
from accel.timing.blocks import BasicBlock, union
from accel.timing.bursts import average_traffic
from accel.timing.player import Player
from accel.timing.port import MemoryModel
from accel.timing.trace import BUSY, totals

EFFORT = 40_000
"""A program with up to this many events is played whole. A longer one gets a little more."""

WORDS_PER_EVENT = 2
"""A burst is one event, and this many command words take as long to play."""

WINDOW_QUEUES = 40
MARGIN_QUEUES = 4
"""The words in a window, and those played before and after it, in lengths of a unit's queue."""

FEWEST_GROUPS = 4
WORTH_SAMPLING = 1.5
"""A kernel is sampled only if it has this many times more windows than would be played."""
DRIFT = 0.02
"""How much windows at the two ends of a kernel are taken to differ, so that equal ones are sampled too."""

SLICES = 512
"""About this many slices make a basic block's timeline."""


@dataclass(frozen=True)
class Played:
    """A basic block as slices of time, of which the first `kernel_ends[i]` pass until its ith kernel ends."""

    slices: np.ndarray
    kernel_ends: np.ndarray
    played_cycles: float


def play(basic_block: BasicBlock, memory: MemoryModel, effort: float = EFFORT) -> Played:
    lanes, length = basic_block.units[Unit.LANES], WINDOW_QUEUES * basic_block.config.queue_words
    # Window `i` has the lanes' commands from `edges[i]` up to `edges[i + 1]`.
    inner = lanes.positions.searchsorted(np.arange(length, basic_block.length, length))
    edges = union([0], inner, [len(lanes)])
    if len(edges) <= 2:
        return _play_windows(basic_block, memory, np.array([0, len(lanes)]), 0, 1)[0]
    work, array, events = _work(basic_block, memory, edges)
    representatives = _representatives(basic_block, edges, work, events, effort)

    windows: dict[int, Played] = {}
    own = np.flatnonzero(representatives == np.arange(len(representatives)))
    for run in np.split(own, np.flatnonzero(np.diff(own) > 1) + 1):
        windows |= dict(zip(run.tolist(), _play_windows(basic_block, memory, edges, run[0], run[-1] + 1)))
    sums = {index: window.slices.sum(0) for index, window in windows.items()}
    slices, marks, count = [], [], 0
    for index, representative in enumerate(representatives.tolist()):
        if index == representative:
            marks.append(windows[index].kernel_ends + count)
            slices.append(windows[index].slices)
        else:
            row = sums[representative] * (work[index].sum() / work[representative].sum())
            row[Activity.ARRAY] = row[BUSY][Unit.MATRIX] = array[index]
            slices.append(row[None])
        count += len(slices[-1])
    played = sum(window.played_cycles for window in windows.values())
    return Played(np.concatenate(slices), np.concatenate(marks), played)


def _work(basic_block: BasicBlock, memory: MemoryModel, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each window: its work of each kind in cycles, that of the array alone, and its events."""
    units, runs = basic_block.units, basic_block.runs
    cuts = np.concatenate([[0], units[Unit.LANES].positions[edges[1:-1]], [basic_block.length]])

    def summed(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, np.cumsum(values))[firsts])

    array = summed(runs.tiles * basic_block.tile_cycles[runs.matrix], runs.lanes.searchsorted(edges))
    columns = [array, summed(units[Unit.LANES].turns, edges), np.diff(cuts)]
    events = np.diff(cuts) / WORDS_PER_EVENT
    for commands in (units[Unit.LOAD], units[Unit.STORE]):
        firsts = commands.positions.searchsorted(cuts)
        bursts, words = (summed(values, firsts) for values in average_traffic(basic_block.config, commands))
        columns += [bursts * memory.latency / memory.bursts, words / memory.words_per_cycle]
        events += bursts
    return np.array(columns, float).T, array, events


def _representatives(
    basic_block: BasicBlock, edges: np.ndarray, work: np.ndarray, events: np.ndarray, effort: float
) -> np.ndarray:
    """For each window, the one that stands for it. Those around the ends of kernels stand for themselves."""
    representatives = np.arange(len(work))
    if events.sum() <= effort:
        return representatives
    last_passes = basic_block.units[Unit.STORE].field("after")[basic_block.last_stores]
    ends = edges.searchsorted(last_passes) - 1
    bounds = union([-1], ends, [len(work) - 1])
    share = effort / events.sum()
    for before, end in itertools.pairwise(bounds.tolist()):
        inside = np.arange(before + 2, end)
        count = max(FEWEST_GROUPS, math.ceil(share * len(inside)))
        if len(inside) > WORTH_SAMPLING * count:
            drift = np.linspace(0, DRIFT * work[inside].sum(1).mean(), len(inside))
            points = np.column_stack([work[inside], drift])
            for group in _groups(points, count):
                distances = np.square(points[group] - points[group].mean(0)).sum(1)
                representatives[inside[group]] = inside[group[distances.argmin()]]
    return representatives


def _groups(points: np.ndarray, count: int) -> list[np.ndarray]:
    """Cut the group that would add the most error in two, across its widest axis, until there are `count`."""
    heap = [(0.0, 0, np.arange(len(points)))]
    while len(heap) < count:
        group = heapq.heappop(heap)[2]
        values = points[group, points[group].var(0).argmax()]
        for half in (group[values <= values.mean()], group[values > values.mean()]):
            heapq.heappush(heap, (-points[half].var(0).sum() * len(half) ** 2, int(half[0]), half))
    return [group for _, _, group in heap]


def _play_windows(
    basic_block: BasicBlock, memory: MemoryModel, edges: np.ndarray, first: int, last: int
) -> list[Played]:
    """Play the windows from `first` up to `last` in one go, with margins that settle the queues."""
    positions, stores = basic_block.units[Unit.LANES].positions, basic_block.units[Unit.STORE]
    opening, closing = first == 0, last == len(edges) - 1
    passes = stores.field("after")[basic_block.last_stores]
    marks = basic_block.last_stores[(passes > edges[first]) & (passes <= edges[last])]
    margin = MARGIN_QUEUES * basic_block.config.queue_words
    start = 0 if opening else max(int(positions[edges[first] - 1]) - margin, 0)
    while True:
        player = Player(basic_block, memory, start, None if closing else int(positions[edges[last]]) + margin)
        wanted = edges[first : last + 1] - player.parts[Unit.LANES].start
        stored = marks + 1 - player.parts[Unit.STORE].start
        if wanted[-1] < len(player.ends[Unit.LANES]) and (stored < len(player.ends[Unit.STORE])).all():
            break
        if margin >= basic_block.length:
            raise RuntimeError("the commands wait for each other")
        margin *= 2

    bounds = np.array([player.ends[Unit.LANES][index] for index in wanted.tolist()])
    bounds[0] = 0 if opening else bounds[0]
    bounds[-1] = player.finish() if closing else bounds[-1]
    ended = np.minimum([player.ends[Unit.STORE][index] + 1 for index in stored.tolist()], bounds[-1])
    steps = np.linspace(bounds[0], bounds[-1], 2 + SLICES * (last - first) // (len(edges) - 1))
    times = union(bounds, ended, steps)
    slices = np.diff(totals(player, times), axis=0)
    places, marked = times.searchsorted(bounds), times.searchsorted(ended)
    return [
        Played(slices[low:high], marked[(marked > low) & (marked <= high)] - low, times[high] - times[low])
        for low, high in itertools.pairwise(places.tolist())
    ]
