"""Finding each action's start and end in a long video.

Where something moves, every window between two likely boundaries that is about as long as the training clips
is classified as a clip of its own. The timeline is the set of windows, none overlapping, with the greatest
total of length times confidence. All other frames are `none`. A video streams through in overlapping blocks.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from accel.host.actions import activity
from accel.host.actions.features import Sums, in_order
from accel.host.actions.model import ActionModel
from accel.host.devices import Device
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa.patches import volumes

NONE = "none"

_SHORTER, _LONGER = 0.7, 1.25
"""A window may be so much shorter or longer than the short and the long actions of training."""

_BOUNDARIES_IN_A_WINDOW = 9
"""In the longest."""

_LEAST_CONFIDENCE = 0.02
"""Of a score's way from chance to 1."""

_WINDOWS_IN_A_BLOCK = 8


@dataclass(frozen=True)
class Span:
    """The label of the frames from `start` up to `stop`."""

    start: int
    stop: int
    start_seconds: float
    stop_seconds: float
    label: str
    score: float


class _Window(NamedTuple):
    start: int
    stop: int
    label: str
    score: float


def timelines(
    model: ActionModel, device: Device, clips: Sequence[Clip], progress: Progress = silent
) -> list[list[Span]]:
    """For each clip, spans that cover it."""
    results = device.each(partial(_searching, model), [clip.absolute() for clip in clips])
    return in_order(results, len(clips), "timelines", progress)


@contextmanager
def _searching(model: ActionModel, device: Device) -> Iterator[Callable[[Clip], list[Span]]]:
    with model.features.encoder(device) as encode:
        yield lambda clip: _Search(model, encode, clip).spans()


class _Search:
    """`frames` holds the block at hand, for each way in which the clip is decoded."""

    def __init__(
        self, model: ActionModel, encode: Callable[[Sequence[np.ndarray]], Sums], clip: Clip
    ) -> None:
        self.model, self.encode, self.rate = model, encode, clip.header.rate or volumes.USUAL_RATE
        self.streams = model.features.streams()
        self.sources = {volumes.Decoding.of(*x): volumes.frames_of(clip, *x) for x in self.streams}
        self.frames: dict[volumes.Decoding, np.ndarray] = {}
        short, long = (seconds * self.rate for seconds in model.durations)
        self.longest = max(round(min(long * _LONGER, 1.5 * volumes.segment_length(clip))), 4)
        self.shortest = max(round(min(short * _SHORTER, self.longest / 2)), 2)

    def spans(self) -> list[Span]:
        windows: list[_Window] = []
        offset, block = 0, _WINDOWS_IN_A_BLOCK * self.longest
        while (length := self._filled(block)) == block:
            # What lies near the end may go on in the next block, and is searched again there.
            settled = [x for x in self._windows() if x.start < length - 2 * self.longest]
            done = max([length - 2 * self.longest, *(x.stop for x in settled)])
            windows += [x._replace(start=x.start + offset, stop=x.stop + offset) for x in settled]
            offset, self.frames = offset + done, {key: x[done:] for key, x in self.frames.items()}
        windows += [x._replace(start=x.start + offset, stop=x.stop + offset) for x in self._windows()]
        return _covering(windows, offset + length, self.rate)

    def _filled(self, length: int) -> int:
        """Read on until the block has so many frames, or the clip ends. Returns how many it has."""
        for key, source in self.sources.items():
            held = list(self.frames.get(key, ()))
            self.frames[key] = np.stack([*held, *itertools.islice(source, length - len(held))])
        return min(map(len, self.frames.values()))

    def _windows(self) -> list[_Window]:
        length = min(map(len, self.frames.values()))
        pictures = np.hstack(
            [activity.thumbnails(x[:length], key.modality) for key, x in self.frames.items()]
        )
        spacing = max(self.longest // _BOUNDARIES_IN_A_WINDOW, 1)
        windows = []
        for start, stop in activity.active_stretches(pictures, self.rate):
            found = activity.boundaries(pictures[start:stop], spacing)
            windows += self._best([start + x for x in found])
        return windows

    def _best(self, boundaries: Sequence[int]) -> list[_Window]:
        """Dynamic programming: `best[i]` has the total and the windows of the best way to boundary `i`."""
        chance, shortest = 1 / len(self.model.labels), min(self.shortest, boundaries[-1] - boundaries[0])
        best: list[tuple[float, list[_Window]]] = [(0.0, [])]
        for place, stop in enumerate(boundaries[1:], 1):
            ways = [best[-1]]
            for start, (total, earlier) in zip(boundaries[:place], best):
                if shortest <= stop - start <= self.longest:
                    window = self._classified(start, stop)
                    confidence = (window.score - chance) / (1 - chance) - _LEAST_CONFIDENCE
                    ways.append((total + (stop - start) * confidence, [*earlier, window]))
            best.append(max(ways, key=lambda way: way[0]))
        return best[-1][1]

    def _classified(self, start: int, stop: int) -> _Window:
        features = self.model.features
        levels = [
            volumes.shown(self.frames[volumes.Decoding.of(*stream)][start:stop], *stream, self.rate)
            for stream in self.streams
        ]
        return _Window(
            start, stop, *self.model.labelled(features.joined(features.parts(self.encode(levels))))
        )


def _covering(windows: Sequence[_Window], length: int, rate: float) -> list[Span]:
    """With `none` in the gaps, and neighbours of one label as one, at their mean score."""
    ends = [0, *(window.stop for window in windows)]
    gaps = [_Window(a, b, NONE, 0.0) for a, b in zip(ends, [*(x.start for x in windows), length]) if a < b]
    spans = []
    for label, group in itertools.groupby(sorted([*windows, *gaps]), lambda window: window.label):
        starts, stops, _, scores = zip(*group)
        score = float(np.average(scores, weights=np.subtract(stops, starts)))
        spans.append(Span(starts[0], stops[-1], starts[0] / rate, stops[-1] / rate, label, score))
    return spans
