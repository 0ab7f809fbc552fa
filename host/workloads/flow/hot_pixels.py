"""Mending a sensor's stuck pixels before flow is estimated.

The model stretches each pair of frames from its darkest pixel to its brightest. One stuck pixel in a
12-bit or a dark clip would leave the picture itself a few of those bits.
"""

from __future__ import annotations

import numpy as np

_SAMPLE_SIDE = 64
"""The usual brightness is measured on a grid of about so many rows and columns."""

_TAIL = 0.01
"""The share of the pixels at each end of the brightness range that does not count as usual."""

_REACH = 2
_LARGEST_DEFECT = 4
"""A defect is at most so many extreme pixels within `_REACH` of one another. More are a small object."""


def without_hot_pixels(frame: np.ndarray) -> np.ndarray:
    """A frame whose isolated, extreme pixels have the median of their surroundings.

    A pixel is extreme if it lies further outside the usual range of brightness than that range is wide.
    """
    if not frame.size:
        return frame
    row_step, column_step = (max(extent // _SAMPLE_SIDE, 1) for extent in frame.shape)
    sample = np.sort(frame[::row_step, ::column_step], axis=None)
    tail = int(_TAIL * len(sample)) + 1
    low, high = int(sample[min(tail, len(sample) - 1)]), int(sample[max(len(sample) - 1 - tail, 0)])
    least, most = low - (high - low), high + (high - low)
    if high <= low or (least <= int(frame.min()) and int(frame.max()) <= most):
        return frame

    extreme = (frame < least) | (frame > most)
    rows, columns = np.nonzero(extreme)
    side = 2 * _REACH + 1

    def surroundings(padded: np.ndarray) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(padded, (side, side))[rows, columns]

    isolated = surroundings(np.pad(extreme, _REACH)).sum((1, 2)) <= _LARGEST_DEFECT
    rows, columns = rows[isolated], columns[isolated]
    mended = frame.copy()
    mended[rows, columns] = np.median(surroundings(np.pad(frame, _REACH, "reflect")), axis=(1, 2))
    return mended
