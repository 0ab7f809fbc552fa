"""The part of a buffer that each share of a stage touches.

A buffer is read as rows of one `period`, and a share holds the same columns of every row. With the plane
as the period that is a strip of each channel; with the whole buffer, a run of samples.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from accel.ir.view import Buffer, Shape, View, span

UNCUT = -1
"""The axis of a kernel that a share runs whole or not at all. It has length 1, and follows the others."""

Ranges = tuple[np.ndarray, np.ndarray]
"""Each share's start and stop. A share that has nothing has a stop at or below its start."""

_FAR = 1 << 40
"""Beyond the end of any buffer."""


def hull(ranges: Iterable[Ranges]) -> Ranges:
    """For each share, the least range that holds all of its ranges that are not empty."""
    starts, stops = map(np.array, zip(*ranges))
    held = starts < stops
    return np.where(held, starts, _FAR).min(0), np.where(held, stops, 0).max(0)


def _column(stride: int, period: int) -> int:
    """How far a stride moves within a row."""
    return stride % period if stride >= 0 else -(-stride % period)


@dataclass(frozen=True)
class Access:
    """A view over a kernel's `box` of axes, which ends with the uncut one."""

    view: View
    box: Shape

    @classmethod
    def whole(cls, buffer: Buffer) -> Access:
        return cls(View(buffer, 0, (1,)), (buffer.size, 1))

    def step(self, axis: int, period: int) -> int:
        return _column(self.view.strides[axis], period) if 0 <= axis < len(self.view.strides) else 0

    def reach(self, period: int) -> tuple[int, int] | None:
        """The columns that the whole box touches, or None if it runs from one row into the next."""
        view = self.view
        strides = tuple(_column(stride, period) for stride in view.strides)
        start, last = span(View(view.buffer, view.offset % period, strides), self.box)
        stop = last + 1 + (view.dynamic.buffer.high if view.dynamic else 0)
        return (start, stop) if start >= 0 and stop <= period else None

    def columns(self, axis: int, indices: Ranges, period: int) -> Ranges:
        """The columns that each share's indices along an axis touch."""
        reach, step, (starts, stops) = self.reach(period), self.step(axis, period), indices
        if reach is None:
            reach, step = (0, period), 0
        before, after = starts, self.box[axis] - stops
        if step < 0:
            before, after = after, before
        return reach[0] + before * abs(step), np.where(starts < stops, reach[1] - after * abs(step), 0)

    def indices(self, axis: int, columns: Ranges, period: int) -> Ranges:
        """The indices along an axis that touch each share's columns."""
        reach, step, (starts, stops) = self.reach(period), self.step(axis, period), columns
        if reach is None:
            reach, step = (0, period), 0
        extent, pitch = self.box[axis], abs(step)
        meets = (starts < stops) & (starts < reach[1]) & (reach[0] < stops)
        if not step:
            return np.zeros_like(starts), meets * extent
        before = np.maximum(extent - (reach[1] - starts + pitch - 1) // pitch, 0)
        after = np.maximum(extent - (stops - reach[0] + pitch - 1) // pitch, 0)
        if step < 0:
            before, after = after, before
        return before, meets * (extent - after)


Use = tuple[Access, int, Ranges]
"""An access, the axis along which its kernel is cut, and each share's indices."""


def periods(buffer: Buffer, accesses: Iterable[Access]) -> list[int]:
    """The row lengths that suit some access, the longest first."""
    strides = {abs(stride) for access in accesses for stride in access.view.strides}
    return sorted({buffer.size, *(n for n in strides if n > 1 and buffer.size % n == 0)}, reverse=True)


def touched(uses: Sequence[Use], period: int) -> Ranges:
    return hull(access.columns(axis, indices, period) for access, axis, indices in uses)


@dataclass(frozen=True)
class Window:
    """Columns `start` to `stop` of each row."""

    period: int
    start: int
    stop: int

    def of(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(-1, self.period)[:, self.start : self.stop]

    def size(self, buffer: Buffer) -> int:
        return buffer.size // self.period * (self.stop - self.start)

    def packed(self, view: View, buffer: Buffer) -> View:
        """The same elements in a buffer that holds only this window."""

        def moved(distance: int) -> int:
            column = _column(distance, self.period)
            return (distance - column) // self.period * (self.stop - self.start) + column

        return View(buffer, moved(view.offset) - self.start, tuple(map(moved, view.strides)))


def windows(buffer: Buffer, uses: Sequence[Use]) -> list[Window]:
    """Each share's window, for the period that makes them smallest."""
    choices = [
        [
            Window(period, start, max(start, stop))
            for start, stop in np.transpose(touched(uses, period)).tolist()
        ]
        for period in periods(buffer, (use[0] for use in uses))
    ]
    return min(choices, key=lambda choice: sum(window.size(buffer) for window in choice))
