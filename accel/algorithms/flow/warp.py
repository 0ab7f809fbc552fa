"""Undoing a known motion, so that the filters see only what remains of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from accel.algorithms.imaging.pixels import operand_format, rounded_to
from accel.graph.elements import clip, floor, minimum
from accel.graph.tensor import Tensor
from accel.ir.format import Format

_FRACTION = Format(10, 8)


def warp(frames: Tensor, flow: Tensor, times: Sequence[int]) -> Tensor:
    """Sample each of `frames` [time, y, x] bilinearly at where `flow` [2, y, x] has carried each pixel."""
    count, height, width = frames.shape
    elapsed = np.reshape(times, (count, 1, 1))
    left, rightward = _pixel_and_fraction(np.arange(width) + elapsed * flow[0], width)
    top, downward = _pixel_and_fraction(np.arange(height)[:, None] + elapsed * flow[1], height)
    top_left = top * width + left + np.arange(count).reshape(count, 1, 1) * height * width
    # A view of the 2 x 2 pixels from each place on, so that one gather fetches all four.
    squares = frames.reshape(-1).reindex([(2, 0, width), (2, 0, 1), (frames.size - width - 1, 0, 1)])
    format = operand_format(frames)
    upper, lower = (
        rounded_to(start + rightward * (end - start), format)
        for start, end in squares.take(top_left, 2).named("gather")
    )
    return rounded_to(upper + downward * (lower - upper), format).named("warp")


def _pixel_and_fraction(position: Tensor, extent: int) -> tuple[Tensor, Tensor]:
    """The pixel before a position, which stays inside the frame, and the distance from it."""
    inside = clip(position, 0, extent - 1)
    before = minimum(floor(inside), extent - 2)
    return before, clip(inside - before, 0, 1).narrow(_FRACTION)


def stays_inside(flow: Tensor) -> Tensor:
    """1 for the pixels that are still in the frame one step later."""
    _, height, width = flow.shape
    x, y = np.arange(width) + flow[0], np.arange(height)[:, None] + flow[1]
    return minimum(minimum(x, width - 1 - x), minimum(y, height - 1 - y)) >= 0
