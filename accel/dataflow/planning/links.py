"""Links: what lies between a stream and a stage that reads it.

A stage that reads each element once and in order takes the stream as it comes, perhaps through a queue and a
change of width. Any other order needs a window: see `windows`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel.dataflow.circuits.cells import circuit_resources
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.technology import Resources, Technology
from accel.dataflow.network.nodes import Access, Stream
from accel.dataflow.planning.windows import Pick, Window

QUEUE_LATENCY = 2
WINDOW_LATENCY = 1
"""From writing a word until its reader may start."""
MOST_BANKS_A_LANE = 4
"""Lanes that lie further apart than this allows get a window each."""
WINDOW_COUNTERS = 4


@dataclass(eq=False)
class Link:
    """Brings `lanes` elements at a time from a stream that comes `source_lanes` at a time.

    The stage takes the first at beat `first_beat`, and uses each for `hold` beats. A `queue` holds so
    many beats, on the wide side of a change of width, where it limits no rate.
    """

    stream: Stream
    source_lanes: int
    lanes: int
    hold: int = 1
    first_beat: int = 0
    window: Window | None = None
    queue: int = 0

    @property
    def bounds(self) -> tuple[int, int]:
        return self.window.bounds if self.window else (self.stream.low, self.stream.high)

    @property
    def geared_lanes(self) -> int:
        """The width to which the stream's beats are changed."""
        return self.window.word if self.window else self.lanes

    @property
    def queue_lanes(self) -> int:
        return max(self.source_lanes, self.lanes)

    @property
    def latency(self) -> int:
        cycles = QUEUE_LATENCY * bool(self.queue) + (self.geared_lanes != self.source_lanes)
        return cycles + (WINDOW_LATENCY + self.window.circuit.latency if self.window else 0)

    def demands(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The stage's beats go in groups of some length. For each, the stream's elements that must have come
        before it starts, and those that are not read from then on."""
        if self.window:
            return self.window.demands()
        starts = np.arange(0, self.stream.size, self.lanes)
        return self.hold, starts + self.lanes, starts

    def resources(self, technology: Technology) -> Resources:
        bits, total = self.stream.bits, Counter[str]()
        if self.queue:
            pointers = self.queue.bit_length()
            total += technology.ram(bits * self.queue_lanes, self.queue)
            total += Counter(luts=4 * pointers + 4, ffs=3 * pointers + 1)
        if self.geared_lanes != self.source_lanes:
            parts = max(self.source_lanes // self.geared_lanes, 1)
            choosing = math.ceil(bits * self.geared_lanes * technology.choice_luts(parts))
            total += Counter(luts=choosing + 8, ffs=bits * self.geared_lanes + 5)
        if self.window:
            counters = WINDOW_COUNTERS * self.window.position_bits
            total += circuit_resources(self.window.circuit) + Counter(luts=counters + 30, ffs=counters + 10)
            total.update({name: count * self.window.bank_count for name, count in self.window.bank.items()})
        return total


Places = dict[Access, np.ndarray]
"""For each lane of each access, the number of its link and its lane there, along a last axis."""


def links_for(
    accesses: Sequence[Access], folding: Folding, widths: dict[Stream, int], technology: Technology
) -> tuple[list[Link], Places]:
    """Accesses that move through one stream together, such as a stencil's taps, share a link."""
    groups: dict[object, list[Access]] = {}
    for access in accesses:
        key = access.stream, access.fill, *((each.extent, each.strides) for each in access.dimensions)
        groups.setdefault(key, []).append(access)
    links: list[Link] = []
    places: Places = {}
    for group in groups.values():
        stream, shape = group[0].stream, group[0].lanes_that_differ(folding.lanes)
        places |= {access: np.zeros((*shape, 2), int) for access in group}
        picks = [Pick(access, lane) for access in group for lane in np.ndindex(shape)]
        for link, own, lanes in _links(picks, folding, widths[stream], technology):
            for pick, lane in zip(own, lanes, strict=True):
                places[pick.access][pick.lane] = len(links), lane
            links.append(link)
    return links, places


def _links(
    picks: list[Pick], folding: Folding, source_lanes: int, technology: Technology
) -> list[tuple[Link, list[Pick], Sequence[int]]]:
    """Links for some picks, each with its own picks and their lanes in it."""
    if direct := _direct(picks, folding, source_lanes):
        return [(direct[0], picks, direct[1])]
    window = Window(picks, folding, source_lanes, technology)
    if window.bank_count <= MOST_BANKS_A_LANE * len(picks):
        link = Link(picks[0].access.stream, source_lanes, len(picks), window=window)
        return [(link, picks, range(len(picks)))]
    halves = picks[: len(picks) // 2], picks[len(picks) // 2 :]
    return [found for half in halves for found in _links(half, folding, source_lanes, technology)]


def _direct(picks: list[Pick], folding: Folding, source_lanes: int) -> tuple[Link, list[int]] | None:
    """A link without a window, if the beats read one run of the stream after another."""
    stream, rank = picks[0].access.stream, len(folding.extents)
    accesses = dict.fromkeys(pick.access for pick in picks)
    starts = {access: start for access in accesses if (start := access.start) is not None}
    if len(starts) < len(accesses):
        return None
    all_pitches = {tuple(int(access.pitch(axis)) for axis in range(rank)) for access in accesses}
    pitches = all_pitches.pop()
    loops = list(zip(folding.loops, folding.moves(pitches), strict=True))
    hold = 1
    while loops and loops[-1][1] == 0:
        hold *= loops.pop()[0]
    width = stream.size
    for steps, move in loops:
        if move * steps != width:
            return None
        width = move
    lanes = [starts[access] + int(np.dot(lane, pitches)) for access, lane in picks]
    divides = max(width, source_lanes) % min(width, source_lanes) == 0
    is_used = width <= max(source_lanes, 2 * len(picks))
    if all_pitches or not divides or not is_used or min(lanes) < 0 or max(lanes) >= width:
        return None
    return Link(stream, source_lanes, width, hold), lanes
