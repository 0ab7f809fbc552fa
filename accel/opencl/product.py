"""A contraction seen as a batch of matrix products, whatever its views.

An axis of the result along which only the left factor moves belongs to the rows, one along which only the
right moves belongs to the columns, and the others are the batch. The reduced axes are the terms of the sum. A
convolution is thus a product whose terms are a window's offsets, and nothing is copied to make it one. A
"line" is a row of the left operand or a column of the right one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from accel.ir.expr import Load, Reduce
from accel.ir.program import Kernel
from accel.ir.view import Buffer, Shape, View
from accel.opencl.source import Code, word_table

OVERRUN = 64
"""Terms past the end whose offsets may be asked for."""


@dataclass(frozen=True)
class Operand:
    """A factor as a matrix: a line for each index of `axes`, which runs through the terms of the sum.

    `terms` holds the extent and the stride of each reduced axis, outermost first. `rank` is the kernel's.
    """

    view: View
    axes: tuple[int, ...]
    extents: Shape
    terms: tuple[tuple[int, int], ...]
    rank: int

    @cached_property
    def lines(self) -> int:
        return math.prod(self.extents)

    @cached_property
    def depth(self) -> int:
        return math.prod(extent for extent, _ in self.terms)

    @property
    def stride(self) -> int:
        """The distance between neighbouring lines."""
        return self.view.strides[self.axes[-1]] if self.axes else 0

    @property
    def run(self) -> int:
        """How many lines follow each other at that distance."""
        return self.extents[-1] if self.axes else 1

    @property
    def is_constant(self) -> bool:
        return self.view.buffer.role == "constant" and self.view.dynamic is None

    @property
    def peak(self) -> int:
        return max(-self.view.buffer.low, self.view.buffer.high, 1)

    @property
    def is_byte(self) -> bool:
        return self.view.buffer.dtype.itemsize == 1

    def has_adjacent(self, terms: int) -> bool:
        """Whether each group of so many terms is contiguous in memory."""
        extent, stride = self.terms[-1]
        return stride == 1 and (len(self.terms) == 1 or extent % terms == 0)

    def orders(self) -> Iterator[Operand]:
        """This operand with each of its axes innermost."""
        pairs = list(zip(self.axes, self.extents))
        for inner in reversed(pairs):
            axes, extents = zip(*[pair for pair in pairs if pair != inner], inner)
            yield replace(self, axes=axes, extents=extents)
        if not pairs:
            yield self

    def place(self, code: Code, indices: Sequence[str], line: str) -> list[str]:
        """The kernel's indices, with those of this operand's axes set to a line's."""
        own = dict(zip(self.axes, code.unravel(line, self.extents)))
        return [own.get(axis, index) for axis, index in enumerate(indices)]

    def term_offset(self, code: Code, term: str, *, may_overrun: bool = True) -> str:
        """The distance of a term from the first. Terms that overrun the end repeat the last."""
        if len(self.terms) > 1:
            return f"{code.pointer(self._table)}[{term}]"
        if may_overrun:
            term = f"min(({code.index_type})({term}), ({code.index_type}){self.depth - 1})"
        return f"({term}) * {self.terms[0][1]}"

    @cached_property
    def offsets(self) -> np.ndarray:
        """The distance of each term from the first."""
        extents, strides = zip(*self.terms)
        return np.ravel(
            sum(index * stride for index, stride in zip(np.indices(extents, sparse=True), strides))
        )

    @cached_property
    def _table(self) -> Buffer:
        return word_table("term offsets", np.pad(self.offsets, (0, OVERRUN), "edge"))


@dataclass(frozen=True)
class Product:
    """`members` holds the kernel's reduction, or one for each of the neighbouring rows that it joins."""

    kernel: Kernel
    members: tuple[Reduce, ...]
    batch: tuple[int, ...]
    rows: Operand
    columns: Operand

    @classmethod
    def of(cls, kernel: Kernel) -> Product | None:
        """The kernel's contraction, if it has one whose operands are not gathered element by element."""
        reduction, rank = kernel.reduction, len(kernel.shape)
        if reduction is None or not reduction.extents or (factors := _factors(reduction)) is None:
            return None
        left, right = factors
        if any(view.buffer.size >= 1 << 31 for view in factors) and len(reduction.extents) > 1:
            return None
        if any(view.dynamic and any(view.dynamic.strides) for view in factors):
            return None
        # The terms follow the memory of the larger operand among those that are read on every run.
        leader = max(factors, key=lambda view: (view.buffer.role != "constant", view.buffer.size))
        order = sorted(range(rank, len(leader.strides)), key=lambda axis: -abs(leader.strides[axis]))

        def operand(view: View, other: View) -> Operand:
            axes = tuple(axis for axis in range(rank) if view.strides[axis] and not other.strides[axis])
            terms = _joined([(reduction.extents[axis - rank], view.strides[axis]) for axis in order])
            return Operand(view, axes, tuple(kernel.shape[axis] for axis in axes), terms, rank)

        batch = tuple(axis for axis in range(rank) if bool(left.strides[axis]) == bool(right.strides[axis]))
        return cls(kernel, (reduction,), batch, operand(left, right), operand(right, left))

    @property
    def reduction(self) -> Reduce:
        return self.members[0]

    @property
    def batch_extents(self) -> Shape:
        return tuple(self.kernel.shape[axis] for axis in self.batch)

    @cached_property
    def batches(self) -> int:
        return math.prod(self.batch_extents)

    @property
    def depth(self) -> int:
        return self.rows.depth

    def own_batch(self, operand: Operand) -> list[int]:
        """The batch's axes along which an operand moves."""
        return [axis for axis in self.batch if operand.view.strides[axis]]

    def constant_matrices(self, operand: Operand) -> np.ndarray:
        """The values of a constant operand, by its own batch, its lines and its terms."""
        view, axes = operand.view, [*self.own_batch(operand), *operand.axes]
        assert view.buffer.data is not None
        term_extents, term_strides = zip(*operand.terms)
        reordered = View(view.buffer, view.offset, (*(view.strides[axis] for axis in axes), *term_strides))
        shape = (*(self.kernel.shape[axis] for axis in axes), *term_extents)
        values = np.broadcast_to(reordered.of(view.buffer.data, shape), shape)
        return values.astype(view.buffer.dtype, order="C").reshape(-1, operand.lines, self.depth)

    def arrangements(self) -> Iterator[Product]:
        """The same product with either operand as its rows, and any of their axes innermost."""
        if len(self.members) > 1:
            yield from (replace(self, columns=columns) for columns in self.columns.orders())
            return
        for first, second in ((self.rows, self.columns), (self.columns, self.rows)):
            for rows in first.orders():
                for columns in second.orders():
                    yield replace(self, rows=rows, columns=columns)

    def place(self, code: Code, batch: str) -> list[str]:
        """The kernel's indices at the first row and column of one product of the batch."""
        own = dict(zip(self.batch, code.unravel(batch, self.batch_extents)))
        return [own.get(axis, "0") for axis in range(len(self.kernel.shape))]

    def place_row(self, code: Code, indices: Sequence[str], row: str) -> list[str]:
        """The kernel's indices, with those of the rows' axes set for a row and the others that join it."""
        placed = self.rows.place(code, indices, row)
        if len(self.members) > 1:
            placed[self.rows.axes[-1]] = code.index(f"{placed[self.rows.axes[-1]]} / {len(self.members)}")
        return placed


def _factors(reduction: Reduce) -> tuple[View, View] | None:
    factors: tuple[Load, Load] | None = reduction.factors
    return factors and (factors[0].view, factors[1].view)


def _joined(terms: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    joined: list[tuple[int, int]] = []
    for extent, stride in terms:
        if joined and joined[-1][1] == extent * stride:
            extent *= joined.pop()[0]
        joined.append((extent, stride))
    return tuple(joined)
