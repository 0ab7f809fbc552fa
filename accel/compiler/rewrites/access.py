"""Views in terms of an image's axes, so that they can follow it to another place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from accel.ir.axes import with_views
from accel.ir.program import Kernel
from accel.ir.view import View


class Access(NamedTuple):
    """A view's first element, a row of `moves` for each axis of its own, and the corners that it reaches."""

    origin: np.ndarray
    moves: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, view: View, kernel: Kernel, image: View, rounding: Callable[[float], int]) -> Access:
        """A guess at the view's coordinates, which gives its addresses but may wrap from row to row.

        The strides of `image` fall to 1. Rounding to the nearest finds a start in the border before a row.
        """
        origin, rest = [], view.offset - image.offset
        for stride in image.strides:
            origin.append(rounding(rest / stride))
            rest -= origin[-1] * stride
        moves = np.zeros((len(view.strides), len(origin)), np.int64)
        for row, stride in zip(moves, view.strides):
            axis = next(axis for axis, each in enumerate(image.strides) if stride % each == 0)
            row[axis] = stride // image.strides[axis]
        reaches = moves * (np.array(kernel.extents[: len(moves)], np.int64)[:, None] - 1)
        low, high = (origin + part(reaches, 0).sum(0) for part in (np.minimum, np.maximum))
        return cls(np.array(origin), moves, low, high)

    def on(self, image: View) -> View:
        """The same coordinates of another image."""
        offset = image.offset + int(self.origin @ image.strides)
        return View(image.buffer, offset, tuple((self.moves @ image.strides).tolist()))


def with_replaced_views(kernel: Kernel, views: Mapping[View, View]) -> Kernel:
    return with_views(kernel, kernel.shape, lambda view: views.get(view, view))
