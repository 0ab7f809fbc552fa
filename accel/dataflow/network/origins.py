"""Where each element of each buffer comes from.

A design has no buffers. Kernels that only copy (padding, joining, transposing) do not become stages: they
move *origins* about, and whoever loads the result reads the first streams in another order. An origin is a
stream's number and a position in it, or a constant. To be cheap in hardware, the origins that a load reaches
are described by a small table for each dimension of the stream.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from accel.dataflow.network.nodes import OUTSIDE, Access, Constant, Dimension, Operand, Stream
from accel.ir.view import Buffer, Shape, View, span

POSITION_BITS = 32
CONSTANT_ZERO = -(1 << 50)
"""The origin of the constant `c` is `CONSTANT_ZERO + c`, so it is negative."""

SAMPLES = 2048
"""Indices at which an axis is tried. A wrong guess is found out later, and only costs a larger table."""


class Origins:
    """The origins of every buffer's elements, at some point of a program."""

    def __init__(self) -> None:
        self._streams: list[Stream] = []
        self._arrays: dict[Buffer, np.ndarray] = {}

    def __getitem__(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self._arrays:
            self._arrays[buffer] = buffer.initial().astype(np.int64) + CONSTANT_ZERO
        return self._arrays[buffer]

    def of_stream(self, stream: Stream, order: Sequence[int]) -> np.ndarray:
        """A new stream's origins, as an array of which `transpose(order)` is the stream."""
        first = len(self._streams) << POSITION_BITS
        self._streams.append(stream)
        return np.arange(first, first + stream.size).reshape(stream.node.shape).transpose(np.argsort(order))

    def _reached(self, view: View, extents: Shape) -> tuple[np.ndarray, np.ndarray, int]:
        """A buffer's origins over a view's span, which of them the view reaches, and its offset there."""
        first, last = span(view, extents)
        return self[view.buffer][first : last + 1], reachable(view.strides, extents), view.offset - first

    def _numbers(self, origins: np.ndarray) -> list[int]:
        return np.flatnonzero(np.bincount(origins[origins >= 0] >> POSITION_BITS)).tolist()

    def operand(self, view: View, extents: Shape) -> Operand:
        """What a static view reads."""
        if view.buffer.role == "constant":
            return Operand(constant=Constant(view.buffer.data, view.offset, view.strides))
        origins, is_reached, offset = self._reached(view, extents)
        reached = origins[is_reached]
        numbers, constants = self._numbers(reached), np.unique(reached[reached < 0]) - CONSTANT_ZERO
        is_plain = len(numbers) == 1 and len(constants) <= 1
        fill = int(constants[0]) if is_plain and len(constants) else 0
        accesses = []
        for number in numbers:
            stream, positions = self._streams[number], _positions(origins, number)
            dimensions = _by_dimension(positions, offset, view.strides, extents, stream.node.shape)
            flat = Dimension(stream.size, offset, view.strides, np.where(is_reached, positions, OUTSIDE))
            accesses.append(Access(stream, dimensions or (_thinned(flat),), fill))
        if is_plain or (numbers and not constants.any()):
            return Operand(tuple(accesses))
        data = np.where(is_reached & (origins < 0), origins - CONSTANT_ZERO, 0)
        strides = (0,) * len(extents) if not numbers and len(constants) == 1 else view.strides
        return Operand(tuple(accesses), Constant(data, offset, strides))

    def split_for(self, view: View, extents: Shape) -> tuple[int, int] | None:
        """An axis that runs over several dimensions of a stream, and the length of its inner part."""
        if view.buffer.role == "constant":
            return None
        origins, is_reached, offset = self._reached(view, extents)
        for number in self._numbers(origins[is_reached]):
            positions, shape = _positions(origins, number), self._streams[number].node.shape
            for axis, moved in enumerate(_moved(positions, offset, view.strides, extents, shape)):
                if len(moved) < 2:
                    continue
                line = positions[offset + view.strides[axis] * np.arange(extents[axis])]
                steps = np.diff(np.array(np.unravel_index(np.maximum(line, 0), shape)))
                inner = int(np.argmax((steps != steps[:, :1]).any(0))) + 1
                if line.min() != OUTSIDE and inner > 1 and extents[axis] % inner == 0:
                    return axis, inner
        return None


def reachable(strides: Sequence[int], extents: Sequence[int]) -> np.ndarray:
    """Which values `sum(index * stride)` takes, from its least to its greatest."""
    is_reached = np.ones(1, bool)
    for stride, extent in sorted(zip(map(abs, strides), extents, strict=True)):
        covered = 1
        while stride and covered < extent:
            more = min(covered, extent - covered)
            gap = np.zeros(more * stride, bool)
            is_reached = np.concatenate([is_reached, gap]) | np.concatenate([gap, is_reached])
            covered += more
    return is_reached


def _positions(origins: np.ndarray, number: int) -> np.ndarray:
    return np.where(origins >> POSITION_BITS == number, origins - (number << POSITION_BITS), OUTSIDE)


def _thinned(dimension: Dimension) -> Dimension:
    """The same without the entries that its strides step over."""
    step = math.gcd(*dimension.strides) or 1
    strides = tuple(stride // step for stride in dimension.strides)
    return Dimension(dimension.extent, dimension.first // step, strides, dimension.table[::step])


def _moved(positions: np.ndarray, offset: int, strides: Shape, extents: Shape, shape: Shape) -> list[Shape]:
    """For each of a reader's axes, the dimensions of the stream in which a step along it moves."""
    indices = np.random.default_rng(0).integers(0, extents or 1, (SAMPLES, len(extents)))
    addresses = offset + indices @ np.array(strides, np.int64)
    found = []
    for axis, stride in enumerate(strides):
        # Two steps find the neighbour in a stream that is interleaved with another.
        starts = [addresses[indices[:, axis] + steps < extents[axis]] for steps in (1, 2)]
        ends = [starts[0] + stride, starts[1] + 2 * stride]
        pairs = positions[np.array([np.concatenate(starts), np.concatenate(ends)])]
        coordinates = np.unravel_index(pairs[:, (pairs != OUTSIDE).all(0)].ravel(), shape) if shape else ()
        halves = (each.reshape(2, -1) for each in coordinates)
        found.append(tuple(place for place, (start, end) in enumerate(halves) if (start != end).any()))
    return found


def _by_dimension(
    positions: np.ndarray, offset: int, strides: Shape, extents: Shape, shape: Shape
) -> tuple[Dimension, ...] | None:
    """A table for each dimension, if each depends on axes of its own.

    An axis that only decides whether the stream is read at all gets a dimension of extent 1.
    """
    moved = _moved(positions, offset, strides, extents, shape)
    if any(len(places) > 1 for places in moved):
        return None
    loose = [axis for axis, places in enumerate(moved) if strides[axis] and not places]
    groups = [[axis] for axis in loose]
    groups += [[axis for axis, places in enumerate(moved) if place in places] for place in range(len(shape))]
    shape = (1,) * len(loose) + shape
    steps = [math.gcd(*(strides[axis] for axis in group)) or 1 for group in groups]
    own_strides = [
        tuple(stride // step if axis in group else 0 for axis, stride in enumerate(strides))
        for group, step in zip(groups, steps, strict=True)
    ]
    masks = [reachable(each, extents) for each in own_strides]
    if math.prod(int(mask.sum()) for mask in masks) > 16 * len(positions):
        return None
    grids = np.ix_(*(np.flatnonzero(mask) * step for mask, step in zip(masks, steps, strict=True)))
    box = np.asarray(positions[sum(grids)])
    dimensions, rebuilt, is_outside = [], np.zeros((), np.int64), np.zeros((), bool)
    for place, (extent, mask, own) in enumerate(zip(shape, masks, own_strides, strict=True)):
        others = tuple(other for other in range(len(shape)) if other != place)
        some = box.max(others, keepdims=True)
        coordinates = np.where(some == OUTSIDE, OUTSIDE, some // math.prod(shape[place + 1 :]) % extent)
        rebuilt, is_outside = rebuilt * extent + coordinates, is_outside | (some == OUTSIDE)
        table = np.full(len(mask), OUTSIDE)
        table[mask] = coordinates.ravel()
        first = -sum(min(stride, 0) * (length - 1) for stride, length in zip(own, extents, strict=True))
        dimensions.append(Dimension(extent, first, own, table))
    return tuple(dimensions) if np.array_equal(np.where(is_outside, OUTSIDE, rebuilt), box) else None
