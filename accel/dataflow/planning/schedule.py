"""When each beat happens, and so how much each link has to hold.

Stages only wait for each other, so if there is one timetable that the buffers allow, the design cannot lock
up under any stalls, and is no slower than that timetable. Two timetables are made, and each buffer gets the
greater of their needs:

- One with the pipelines' latencies, which gives the interval.
- One without. A stalled pipeline may hold nothing, so freedom from deadlock must not count on it.

Where runs overlap, every stage is paced evenly over the interval, which needs the least memory. Where a run
has to end before the next starts, as with states, every beat comes as early as it can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel.dataflow.network import nodes
from accel.dataflow.network.nodes import Node
from accel.dataflow.planning.links import Link
from accel.dataflow.planning.stages import Stage
from accel.ir.placement import ceil_div

MARGIN_CYCLES = 4
"""News that there is room takes a few cycles to reach a writer."""
TURNAROUND_CYCLES = 3
"""From the last beat of a run to the first of the next, where runs do not overlap."""
SLIGHT = 1e-6


class Timing(NamedTuple):
    interval: int
    latency: int


def runs_overlap(stages: Sequence[Stage]) -> bool:
    return not any(isinstance(stage.node, nodes.State | nodes.Tick | nodes.Indexed) for stage in stages)


def size_buffers(stages: Sequence[Stage]) -> Timing:
    """Give each queue and window its depth."""
    busiest = max(stage.beats for stage in stages)
    interval = busiest if runs_overlap(stages) else None
    sources = [stage for stage in stages if isinstance(stage.node, nodes.Input | nodes.State)]
    for has_latency in (False, True):
        late = {}
        if len(sources) > 1 or interval is None:
            eager = _Timetable(stages, interval, has_latency)
            late = {source.node: eager.latest(source) for source in sources}
        _Timetable(stages, interval, has_latency, late, sizes=True)
    first_run = _Timetable(stages, None, True)
    ends = {stage: first_run.ends[stage.node] for stage in stages}
    results = [end for stage, end in ends.items() if isinstance(stage.node, nodes.Output)]
    if interval:
        return Timing(interval, round(max(results, default=0)) + 1)
    # A run waits for its ports and states, and for any stage that only counts saturations.
    read = {link.stream.node for stage in stages for link in stage.links}
    awaited = (stage for stage in stages if isinstance(stage.node, nodes.PortNode) or stage.node not in read)
    last = round(max((ends[stage] for stage in awaited), default=0))
    return Timing(max(last + TURNAROUND_CYCLES, busiest), last + 1)


class _Need(NamedTuple):
    """Each group of `hold` beats from `first_beat` on starts `latency` after one of the source's `beats`."""

    source: Node
    beats: np.ndarray
    latency: int
    first_beat: int
    hold: int

    @property
    def starts(self) -> np.ndarray:
        return self.first_beat + self.hold * np.arange(len(self.beats))


class _Timetable:
    """With an `interval`, stages are paced evenly over it. Without, there is one run, as early as can be.

    `fixed` has the times of the beats that some nodes give.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        interval: int | None,
        has_latency: bool,
        fixed: dict[Node, np.ndarray] | None = None,
        *,
        sizes: bool = False,
    ) -> None:
        self._interval, self._has_latency = interval, has_latency
        self._given: dict[Node, np.ndarray] = dict(fixed or {})
        self._latencies: dict[Node, int] = {}
        self._uses: dict[Node, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self.ends: dict[Node, float] = {}
        for stage in stages:
            self._period = interval / stage.beats if interval else 1.0
            self._place(stage)
            # A buffer that grows may take longer to pass, which moves the stage.
            while sizes and self._grow(stage):
                self._place(stage)
            self._latencies[stage.node] = latency = stage.latency * has_latency
            self._given.setdefault(stage.node, self._times(stage.giving_beats()) + latency)
            self.ends[stage.node] = float(self._given[stage.node][-1])
            for need in self._needs:
                if isinstance(need.source, nodes.PortNode):
                    self._uses[need.source].append((need.beats, self._times(need.starts) - need.latency))

    def latest(self, source: Stage) -> np.ndarray:
        """The latest times for the beats of an input or a state that delay nothing, so they wait outside."""
        given = self._given[source.node]
        due = np.full(len(given), np.inf)
        for beats, times in self._uses[source.node]:
            np.minimum.at(due, beats, times)
        slack = due - given
        if np.isinf(slack).all():
            return given
        if self._interval:
            return given + slack.min()
        slack = np.minimum.accumulate(np.minimum(slack, slack[np.isfinite(slack)].max())[::-1])[::-1]
        return given + np.maximum(slack - MARGIN_CYCLES * self._has_latency, 0)

    def _place(self, stage: Stage) -> None:
        self._needs = []
        for link in stage.links:
            hold, needed, _ = link.demands()
            beats, latency = (needed - 1) // link.source_lanes, link.latency * self._has_latency
            self._needs.append(_Need(link.stream.node, beats, latency, link.first_beat, hold))
        if isinstance(stage.node, nodes.Update):
            # A word of a state is replaced only after it has been read.
            self._needs.append(_Need(stage.node.state, np.arange(stage.beats), 0, 0, 1))
        self._delays = [
            np.maximum.accumulate(
                self._given[need.source][need.beats] + need.latency - need.starts * self._period
            )
            for need in self._needs
        ]

    def _times(self, beats: np.ndarray) -> np.ndarray:
        """Of some beats of the stage that was placed last."""
        if self._interval:
            return beats * self._period + max((delays[-1] for delays in self._delays), default=0.0)
        delay = np.zeros(len(beats))
        for need, delays in zip(self._needs, self._delays, strict=True):
            groups = (beats - need.first_beat) // need.hold
            delay = np.maximum(delay, np.where(groups >= 0, delays.take(groups, mode="clip"), 0))
        return beats + delay

    def _grow(self, stage: Stage) -> bool:
        """Make the stage's buffers large enough. Returns whether that changed a latency."""
        before = [link.latency for link in stage.links]
        for link in stage.links:
            hold, needed, freed = link.demands()
            ends = self._times(link.first_beat + hold * np.arange(1, len(needed) + 1) - 1)
            margin = (MARGIN_CYCLES + self._latencies[link.stream.node]) * self._has_latency
            if link.window:
                held = self._most_held(link, ends + margin, freed)
                held = max(held, int((needed - freed).max())) + 2 * link.window.word
                link.window.hold(held if self._interval else min(held, link.stream.size))
            elif link.queue or not self._can_go_straight(link, ends, freed):
                beats = ceil_div(self._most_held(link, ends + margin, freed), link.queue_lanes)
                link.queue = max(link.queue, beats, 2)
        return before != [link.latency for link in stage.links]

    def _can_go_straight(self, link: Link, ends: np.ndarray, freed: np.ndarray) -> bool:
        """Without a queue, a link holds the beat that is on offer and the one in its gearbox."""
        if link.lanes > link.source_lanes and self._has_latency:
            # A gearbox that joins beats loses a cycle for each that it keeps waiting.
            return self._most_held(link, ends - 2 * SLIGHT, freed) <= link.lanes
        in_gearbox = link.lanes if link.lanes != link.source_lanes else 0
        return self._most_held(link, ends, freed) <= link.source_lanes + in_gearbox

    def _most_held(self, link: Link, times: np.ndarray, freed: np.ndarray) -> int:
        """The most elements that have been given by one of these times, and are not yet freed."""
        given, runs = self._given[link.stream.node], np.zeros(len(times), int)
        if self._interval:
            runs = ((times + SLIGHT - given[0]) // self._interval).astype(int)
            times = times - runs * self._interval
        beats = runs * len(given) + np.searchsorted(given, times + SLIGHT, "right")
        return int((beats * link.source_lanes - freed).max())
