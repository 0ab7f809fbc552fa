"""Buffers, and the strided views through which kernels read and write them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from accel.ir.format import storage_type

Shape = tuple[int, ...]
Role = Literal["input", "output", "state", "constant", "temporary"]


@dataclass(eq=False)
class Buffer:
    """A flat array of integers that all lie from `low` to `high`.

    `data` is the content of a constant, or the first content of a state. A temporary with a `fill` holds
    that value wherever no kernel writes, so its memory cannot be shared.
    """

    name: str
    size: int
    low: int
    high: int
    role: Role = "temporary"
    data: np.ndarray | None = field(default=None, repr=False)
    fill: int | None = None

    @classmethod
    def constant(cls, name: str, values: np.ndarray) -> Buffer:
        low, high = int(values.min()), int(values.max())
        return cls(name, values.size, low, high, "constant", values.astype(storage_type(low, high)).ravel())

    @property
    def dtype(self) -> np.dtype:
        return storage_type(self.low, self.high)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def blank(self) -> int:
        """What an element holds if nothing has written it: a value in range."""
        return min(max(0, self.low), self.high) if self.fill is None else self.fill

    def initial(self) -> np.ndarray:
        """A fresh array of what the buffer holds before the first run."""
        if self.data is not None:
            return self.data.astype(self.dtype)
        return np.full(self.size, self.blank, self.dtype)


class Arrays(dict[Buffer, np.ndarray]):
    """The content of buffers on the host. Each takes memory only from its first use."""

    def __missing__(self, buffer: Buffer) -> np.ndarray:
        return self.setdefault(buffer, buffer.initial())


@dataclass(frozen=True)
class View:
    """The element at `offset + sum(index * stride)`, for each index of a kernel's axes.

    Strides count elements and may be zero or negative. Inside a reduction, the reduced axes follow the
    kernel's own. `dynamic`, a plain view over the same axes, holds further offsets: that is a gather when
    read and a scatter when written. Every address is proved to lie inside the buffer.
    """

    buffer: Buffer
    offset: int
    strides: Shape
    dynamic: View | None = None

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape) -> View:
        return cls(buffer, 0, dense_strides(shape))

    def moved(self, move: Callable[[Shape], tuple[int, Shape]]) -> View:
        """This view over other axes. `move` maps the strides to an added offset and new strides."""
        offset, strides = move(self.strides)
        return View(self.buffer, self.offset + offset, strides, self.dynamic and self.dynamic.moved(move))

    def parts(self) -> tuple[View, ...]:
        """This view, and that of its dynamic offsets."""
        return (self, self.dynamic) if self.dynamic else (self,)

    def of(self, flat: np.ndarray, shape: Shape) -> np.ndarray:
        """The static part of this view on an array, with length 1 along axes of stride 0."""
        lengths = tuple(extent if stride else 1 for extent, stride in zip(shape, self.strides, strict=True))
        strides = tuple(stride * flat.itemsize for stride in self.strides)
        return np.ndarray(lengths, flat.dtype, flat.data, self.offset * flat.itemsize, strides)


def dense_strides(shape: Sequence[int]) -> Shape:
    """Row-major strides. An axis of length 1 has stride 0, so that equal views compare equal."""
    return tuple(math.prod(shape[axis + 1 :]) if extent > 1 else 0 for axis, extent in enumerate(shape))


def span(view: View, shape: Shape) -> tuple[int, int]:
    """The first and the last element that a view's static part reaches."""
    moves = [(extent - 1) * stride for extent, stride in zip(shape, view.strides)]
    before, after = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
    return view.offset + before, view.offset + after


def reshaped_strides(strides: Shape, old: Shape, new: Shape) -> Shape | None:
    """Strides that visit the same elements in the same order over another shape, if there are any."""
    # Join the old axes into evenly spaced runs, innermost first, then divide those among the new axes.
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(reversed(old), reversed(strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * extent, runs[-1][1])
        elif extent > 1:
            runs.append((extent, stride))
    result = []
    for extent in reversed(new):
        if extent == 1:
            result.append(0)
            continue
        length, stride = runs.pop(0)
        if length % extent:
            return None
        result.append(stride)
        if length > extent:
            runs.insert(0, (length // extent, stride * extent))
    return tuple(reversed(result))


def contraction_bounds(left: View, right: View, shape: Shape, kept: int) -> tuple[int, int] | None:
    """Bounds of a sum of products over all axes but the first `kept`, if one operand is a constant."""
    return _bounds_by_norm(left, right, shape, kept) or _bounds_by_norm(right, left, shape, kept)


def _bounds_by_norm(weights: View, other: View, shape: Shape, kept: int) -> tuple[int, int] | None:
    """Bounds of a contraction from the sums of a constant operand's positive and negative weights."""
    if weights.buffer.role != "constant" or weights.buffer.data is None or weights.dynamic:
        return None
    values = weights.of(weights.buffer.data, shape)
    values = np.broadcast_to(values, values.shape[:kept] + shape[kept:])
    axes = tuple(range(kept, len(shape)))
    positive, negative = (part(values, 0).sum(axes, dtype=np.int64) for part in (np.maximum, np.minimum))
    low, high = min(other.buffer.low, 0), max(other.buffer.high, 0)
    return int((positive * low + negative * high).min()), int((positive * high + negative * low).max())
