"""The receptive fields of all the cells of a layer at once. The cells' two axes come last."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.algorithms.cortex.space import SLACK, Axis
from accel.graph.elements import clip, floor
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format


@dataclass(frozen=True, eq=False)
class Span:
    """Along one axis, cell `i` reads `size` inputs from `starts[i]` on."""

    starts: np.ndarray
    size: int

    @classmethod
    def nearest(cls, inputs: Axis, cells: Axis, size: int) -> Span:
        return cls(np.clip(inputs.nearest(cells.positions, size), 0, inputs.count - size), size)

    def slide(self, image: Tensor, axis: int) -> Tensor:
        """`axis` becomes the cells, and their inputs a new last axis. Evenly spaced cells cost no copy."""
        spans = windows(image, (self.size,), axes=axis)
        steps = set(np.diff(self.starts).tolist()) or {1}
        if len(steps) > 1 or 0 in steps:
            return spans.take(self.starts, axis)
        cells = slice(self.starts[0], self.starts[-1] + 1, *steps)
        return spans[(*[slice(None)] * axis, cells)]

    def distances(self, inputs: Axis, cells: Axis) -> np.ndarray:
        """[input, cell], or [input, 1] where all cells agree."""
        found = inputs.positions[self.starts + np.arange(self.size)[:, None]] - cells.positions
        return found[:, :1] if np.ptp(found, axis=1).max() < SLACK * inputs.step / 2 else found


@dataclass(frozen=True, eq=False)
class Field:
    """Windows into `image`, whose last axes are y and x."""

    image: Tensor
    rows: Span
    columns: Span

    def windows(self) -> Tensor:
        """[..., row, column, cell y, cell x]."""
        y = self.image.ndim - 2
        spans = self.columns.slide(self.rows.slide(self.image, y), y + 1)
        return spans.transpose(*range(y), y + 2, y + 3, y, y + 1)

    def folded(self, kept: int, maximum: bool) -> Tensor:
        """The windows' sum or maximum over all but `kept` axes. An axis at a time, neighbours share work."""

        def fold(x: Tensor, axes: range) -> Tensor:
            if all(x.shape[axis] == 1 for axis in axes):
                return x.reshape([length for axis, length in enumerate(x.shape) if axis not in axes])
            return x.max(axes) if maximum else x.sum(axes)

        result = fold(self.image, range(kept, self.image.ndim - 2))
        for axis, span in ((kept, self.rows), (kept + 1, self.columns)):
            result = fold(span.slide(result, axis), range(kept + 2, kept + 3))
        return result

    def patches(self, size: tuple[int, int], row: Tensor, column: Tensor) -> Tensor:
        """As `windows`, but only a part of `size` from each, at offsets that each cell chooses."""
        *planes, _, width = self.image.shape
        y = len(planes)
        down = clip(floor(row), 0, self.rows.size - size[0])
        across = clip(floor(column), 0, self.columns.size - size[1])
        corners = down * width + across + np.add.outer(self.rows.starts * width, self.columns.starts)
        lines = windows(self.image.reshape(*planes, -1), size[:1], dilation=width)
        everywhere = windows(lines, size[1:], axes=y).transpose(y, *range(y), y + 1, y + 2)
        chosen = everywhere[corners]
        return chosen.transpose(*range(2, chosen.ndim), 0, 1)


def disc(down: np.ndarray, across: np.ndarray, radius: float) -> Tensor:
    """[row, column, cell y, cell x]: 1 where an input is within `radius`, from `Span.distances`."""
    distance = np.hypot(down[:, None, :, None], across[None, :, None, :])
    return constant(distance <= radius * (1 + SLACK), Format(1, 0, signed=False))
