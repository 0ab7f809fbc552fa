"""The nodes of a network, the streams between them, and how a node reads a stream."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from accel.ir.expr import Expr
from accel.ir.format import signed_bits
from accel.ir.port import Port
from accel.ir.primitives import Primitive
from accel.ir.view import Shape

OUTSIDE = -1
"""In a table of coordinates: the element does not come from the stream, as in a convolution's padding."""


def width_of(low: int, high: int) -> int:
    """The bits that hold a range, with a sign only if it has negative values."""
    return signed_bits(low, high) if low < 0 else max(high.bit_length(), 1)


@dataclass(eq=False)
class Stream:
    """A tensor that a node gives in each run, in row-major order of the node's `shape`."""

    node: Node
    low: int
    high: int

    @property
    def size(self) -> int:
        return math.prod(self.node.shape)

    @property
    def bits(self) -> int:
        return width_of(self.low, self.high)


@dataclass(frozen=True, eq=False)
class Dimension:
    """One dimension of a stream as a reader sees it: the coordinate is `table[first + sum(index * stride)]`.

    The table is the identity, unless the reader sees padding, a mirrored border or a repetition.
    """

    extent: int
    first: int
    strides: Shape
    table: np.ndarray

    @cached_property
    def slope(self) -> Fraction:
        """How fast the coordinate grows along the table, away from the borders."""
        inside = np.flatnonzero(self.table != OUTSIDE)
        start, stop = int(inside[len(inside) // 4]), int(inside[-1 - len(inside) // 4])
        rise = int(self.table[stop] - self.table[start])
        return Fraction(rise, max(stop - start, 1)).limit_denominator(8)

    @cached_property
    def is_linear(self) -> bool:
        line = self.table[0] + int(self.slope) * np.arange(len(self.table))
        return self.table.min() != OUTSIDE and np.array_equal(self.table, line)


@dataclass(frozen=True, eq=False)
class Access:
    """Which element of `stream` a node reads at each of its indices. Outside the stream it reads `fill`."""

    stream: Stream
    dimensions: tuple[Dimension, ...]
    fill: int = 0

    @classmethod
    def along(cls, stream: Stream, axes: Sequence[int], rank: int) -> Access:
        """Each dimension of the stream is read whole, along one of the reader's `rank` axes."""
        dimensions = (
            Dimension(extent, 0, tuple(int(other == axis) for other in range(rank)), np.arange(extent))
            for axis, extent in zip(axes, stream.node.shape, strict=True)
        )
        return cls(stream, tuple(dimensions))

    @classmethod
    def whole(cls, stream: Stream) -> Access:
        rank = len(stream.node.shape)
        return cls.along(stream, range(rank), rank)

    @property
    def spacings(self) -> list[int]:
        """For each dimension, the elements of the stream from one coordinate to the next."""
        extents = [dimension.extent for dimension in self.dimensions]
        return [math.prod(extents[place + 1 :]) for place in range(len(extents))]

    def lanes_that_differ(self, lanes: Shape) -> Shape:
        """A reader's lanes, with 1 along each axis whose lanes all read the same element."""
        moves = (any(each.strides[axis] for each in self.dimensions) for axis in range(len(lanes)))
        return tuple(count if differs else 1 for count, differs in zip(lanes, moves, strict=True))

    def pitch(self, axis: int) -> Fraction:
        """How far one step along a reader's axis moves in the stream, away from the borders."""
        pairs = zip(self.dimensions, self.spacings, strict=True)
        return sum((each.slope * each.strides[axis] * spacing for each, spacing in pairs), Fraction())

    @property
    def start(self) -> int | None:
        """The position that index 0 reads, if `pitch` gives all other positions exactly."""
        if not all(dimension.is_linear for dimension in self.dimensions):
            return None
        pairs = zip(self.dimensions, self.spacings, strict=True)
        return sum(int(each.table[each.first]) * spacing for each, spacing in pairs)

    def reordered(self, order: Sequence[int]) -> Access:
        dimensions = (replace(each, strides=picked(each.strides, order)) for each in self.dimensions)
        return replace(self, dimensions=tuple(dimensions))


@dataclass(frozen=True, eq=False)
class Constant:
    """`data[offset + sum(index * stride)]`, or that address itself if there is no data."""

    data: np.ndarray | None
    offset: int
    strides: Shape


@dataclass(frozen=True, eq=False)
class Operand:
    """A value that a node loads: the sum of its parts, of which only one is not zero at any index.

    There are several parts where tensors were joined. `shift` is added to the constant's address.
    """

    accesses: tuple[Access, ...] = ()
    constant: Constant | None = None
    shift: Operand | None = None

    @property
    def all_accesses(self) -> tuple[Access, ...]:
        return self.accesses + (self.shift.all_accesses if self.shift else ())

    def reordered(self, order: Sequence[int]) -> Operand:
        return Operand(
            tuple(access.reordered(order) for access in self.accesses),
            self.constant and replace(self.constant, strides=picked(self.constant.strides, order)),
            self.shift and self.shift.reordered(order),
        )


def picked(values: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in order)


@dataclass(eq=False, kw_only=True)
class Node:
    """Something that steps through `extents` in each run, the last axis fastest."""

    name: str
    extents: Shape
    terms: range = range(0)
    """The axes that it reduces."""
    streams: list[Stream] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)

    @property
    def shape(self) -> Shape:
        """Of each stream that it gives."""
        return tuple(extent for axis, extent in enumerate(self.extents) if axis not in self.terms)

    @property
    def label(self) -> str:
        """Its name with only the characters that an identifier may have."""
        return re.sub(r"[\W_]+", "_", self.name, flags=re.ASCII)

    def add_stream(self, low: int, high: int) -> Stream:
        self.streams.append(Stream(self, low, high))
        return self.streams[-1]


@dataclass(eq=False, kw_only=True)
class PortNode(Node):
    """Where a port's elements enter or leave, in the order of `array.reshape(split).transpose(order)`."""

    port: Port
    order: Shape

    @property
    def split(self) -> Shape:
        return picked(self.extents, np.argsort(self.order).tolist())


class Input(PortNode):
    pass


class Output(PortNode):
    pass


class State(PortNode):
    """Gives a state's content at the start of each run."""


@dataclass(eq=False, kw_only=True)
class Update(Node):
    """Takes a state's new content."""

    state: State


class Tick(Node):
    """Gives one element in each run, which paces the nodes that read only constants."""


@dataclass(eq=False, kw_only=True)
class Calculation(Node):
    """A stream for each of `values`. With a `fold`, the one value is added or maximised over the terms."""

    values: list[Expr]
    operands: dict[Expr, Operand]
    fold: Primitive | None = None
    sums: Calculation | None = None
    """The reduction of the same kernel, whose stream only this node reads."""


@dataclass(eq=False, kw_only=True)
class Indexed(Node):
    """A memory that is filled from its first access, and then used at the addresses of its second.

    A gather gives what it reads. The others store the values of a third access, and then give the memory.
    """

    action: Literal["gather", "put", "add"]
