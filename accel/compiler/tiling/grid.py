"""A kernel's output axes as rows and columns, and the subtiles of them that the lanes work on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from accel.compiler.tiling.transfers import Box, Dim, transposing_pitch
from accel.engine.config import EngineConfig
from accel.ir.view import View


class Side(NamedTuple):
    """Up to two axes that are counted as one: position `outer * pitch + inner`."""

    outer: int | None = None
    inner: int | None = None

    @property
    def axes(self) -> list[int]:
        return [axis for axis in self if axis is not None]

    def of(self, values: Sequence[int], default: int) -> tuple[int, int]:
        """The outer and the inner axis's entry."""
        outer, inner = (default if axis is None else values[axis] for axis in self)
        return outer, inner

    def moves(self, view: View) -> bool:
        return any(part.strides[axis] for part in view.parts() for axis in self.axes)


class Span(NamedTuple):
    """`length` positions of a side, from `start` on.

    Positions are padded to fill the array or the lanes: of each `pitch`, only the first `width` are real
    outputs, and none from `end` on.
    """

    start: int
    length: int
    pitch: int
    width: int
    end: int

    def rectangles(self) -> list[tuple[int, int, int, int]]:
        """(first outer, outers, first inner, inners) that cover the positions that exist."""
        position, stop = self.start, min(self.start + self.length, self.end)
        found = []
        while position < stop:
            outer, inner = divmod(position, self.pitch)
            whole = (stop - position + self.pitch - self.width) // self.pitch if inner == 0 else 0
            if whole:
                found.append((outer, whole, 0, self.width))
            elif inner < self.width:
                found.append((outer, 1, inner, min(self.width - inner, stop - position)))
            position = (outer + max(whole, 1)) * self.pitch
        return found

    def mask(self) -> list[bool]:
        positions = range(self.start, self.start + self.length)
        return [position < self.end and position % self.pitch < self.width for position in positions]


SINGLE = Span(0, 1, 1, 1, 1)


class Part(NamedTuple):
    """A box, and how far its first element is from the origin in memory, on chip and among the offsets.

    With `dealing`, a load of that pitch deals it to two planes, and its places on chip count halves.
    """

    box: Box
    memory: int = 0
    chip: int = 0
    dynamic: int = 0
    dealing: int = 0

    @property
    def last_on_chip(self) -> int:
        return self.chip + sum((dim.extent - 1) * dim.chip for dim in self.box)


def parts(view: View, sides: Sequence[tuple[Side, Span, int]], more: Box = ()) -> list[Part]:
    """The boxes of a view over spans of sides, each side with its stride on chip."""
    found = [Part(more)]
    for side, span, chip in sides:
        memory = side.of(view.strides, 0)
        index = side.of(view.dynamic.strides, 0) if view.dynamic else (0, 0)
        found = [
            Part(
                (
                    *part.box,
                    Dim(outers, memory[0], span.pitch * chip, index[0]),
                    Dim(inners, memory[1], chip, index[1]),
                ),
                part.memory + outer * memory[0] + inner * memory[1],
                part.chip + (outer * span.pitch + inner - span.start) * chip,
                part.dynamic + outer * index[0] + inner * index[1],
            )
            for part in found
            for outer, outers, inner, inners in span.rectangles()
        ]
    return found


@dataclass(frozen=True)
class DenseLayout:
    """An operand or a result of the lanes, row after row on chip. What does not vary is held once."""

    view: View
    rows: Side
    columns: Side
    by_row: bool
    by_column: bool
    pitch: int
    size: int

    @classmethod
    def of(
        cls,
        config: EngineConfig,
        view: View,
        rows: Side,
        columns: Side,
        subtile: tuple[int, int],
        results: Sequence[View] = (),
    ) -> DenseLayout:
        """A result comes with all the kernel's `results`, which lie alike since they may share a slot."""
        by_row, by_column = bool(results) or rows.moves(view), bool(results) or columns.moves(view)
        pitch = subtile[1] if by_column else 1
        if config.stores_transpose and any(rows.of(each.strides, 0)[1] == 1 for each in results):
            pitch = transposing_pitch(pitch, config.lanes)
        if not results and by_row and view.buffer.role != "constant" and rows.of(view.strides, 0)[1] == 1:
            pitch = transposing_pitch(pitch, config.port_elements)
        size = pitch * subtile[0] if by_row else pitch
        return cls(view, rows, columns, by_row, by_column, pitch if by_row else 0, size)

    @property
    def strides(self) -> tuple[int, ...]:
        """On chip, for a row and for a column."""
        return self.pitch, int(self.by_column)

    def held(self, region: tuple[Span, Span]) -> tuple[Span, Span]:
        """As much of some rows and columns as it varies over."""
        return region[0] if self.by_row else SINGLE, region[1] if self.by_column else SINGLE

    def parts(self, region: tuple[Span, Span]) -> list[Part]:
        sides = [(self.rows, region[0], self.pitch)] if self.by_row else []
        if self.by_column:
            sides.append((self.columns, region[1], 1))
        return parts(self.view, sides)


@dataclass(frozen=True)
class BoxLayout:
    """An operand or a result of the lanes over a box of some axes, with no gaps on chip.

    The axes come outermost first, and the last is along the columns. One that is None has one position.
    """

    view: View
    axes: tuple[int | None, ...]
    strides: tuple[int, ...]
    size: int

    @classmethod
    def of(
        cls, view: View, axes: tuple[int | None, ...], extents: Sequence[int], spare: int = 0
    ) -> BoxLayout:
        """A result has `spare` words after it, into which its last vector spills."""
        size, strides = 1, []
        for axis, extent in zip(reversed(axes), reversed(extents)):
            varies = spare > 0 or (axis is not None and view.strides[axis] != 0)
            strides.append(size * varies)
            size *= extent if varies else 1
        return cls(view, axes, tuple(reversed(strides)), size + spare)

    def held(self, region: tuple[int, ...]) -> tuple[int, ...]:
        """As much of a box's extents as it varies over."""
        return tuple(extent if stride else 1 for extent, stride in zip(region, self.strides))

    def parts(self, region: tuple[int, ...]) -> list[Part]:
        dims = zip(self.held(region), self.axes, self.strides)
        return [
            Part(tuple(Dim(n, self.view.strides[axis], chip) for n, axis, chip in dims if axis is not None))
        ]
