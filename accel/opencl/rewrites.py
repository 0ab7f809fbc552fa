"""Rewrites of a kernel that keep its meaning and suit every OpenCL device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel.ir.axes import coalesced, keeping_axes
from accel.ir.expr import Expr, Lookup, Reduce, load, lookup, map_views, reduce, rewrite, views
from accel.ir.program import Kernel, Store
from accel.ir.splitting import materialised, substituted
from accel.ir.view import Buffer, Shape, View, dense_strides
from accel.opencl.values import saturations

SHORTEST_PART = 256
"""Terms. A reduction is split only into parts that outweigh writing and reading their results."""

LONGEST_PART = 1 << 15
"""Terms that tensor cores can sum in 32 bits."""

PART_MULTIPLE = 64
"""Terms: one stage of a product on a graphics processor."""

SHORT_ROW = 32
"""Elements. A row of two vectors or less leaves many lanes idle."""

_tables: WeakKeyDictionary[Buffer, Buffer] = WeakKeyDictionary()


def prepared(kernel: Kernel) -> Kernel:
    """The kernel with the fewest axes, and its tables as `SEGMENT_ENDS` in common.cl reads them."""
    return coalesced(_rewritten(kernel, _with_device_table))


def _rewritten(kernel: Kernel, rule: Callable[[Expr], Expr]) -> Kernel:
    return kernel.storing(rewrite(kernel.values, rule))


def _with_device_table(expr: Expr) -> Expr:
    if isinstance(expr, Reduce):
        (body,) = rewrite([expr.body], _with_device_table)
        return reduce(expr.primitive, expr.extents, body, (expr.low, expr.high))
    if not isinstance(expr, Lookup):
        return expr
    if expr.table not in _tables:
        points = expr.table.initial()
        data = np.concatenate([points, [0], sliding_window_view(points, 2).ravel()])
        _tables[expr.table] = Buffer("table", data.size, -(1 << 15), (1 << 15) - 1, "constant", data)
    return lookup(expr.args[0], _tables[expr.table])


def alternatives(kernel: Kernel, units: int, finest: int = PART_MULTIPLE) -> Iterator[list[Kernel]]:
    """Sequences of kernels that compute the same, the kernel itself first."""
    yield [kernel]
    yield from splits(kernel, units, finest)
    if joined := _with_joined_rows(kernel):
        yield joined


def _with_joined_rows(kernel: Kernel) -> list[Kernel] | None:
    """A reduction over short rows as one over a single long row, some of whose results go unused."""
    reduction, rank = kernel.reduction, len(kernel.shape)
    if reduction is None or rank < 2 or kernel.shape[-1] > SHORT_ROW:
        return None
    read, (*outer, height, width) = views([reduction]), kernel.shape
    pitch = max((view.strides[rank - 2] // (view.strides[rank - 1] or 1) for view in read), default=0)
    is_regular = all(
        view.strides[rank - 2] == pitch * view.strides[rank - 1] and not view.dynamic for view in read
    )
    if not is_regular or not width <= pitch <= 4 * width:
        return None
    shape = (*outer, (height - 1) * pitch + width)
    (long,) = map_views([reduction], keeping_axes([rank - 1], rank - 2, rank))
    first = materialised(kernel.name, shape, long)
    if saturations(first) or first.tables:
        return None
    stored = load(View(first.writes[0].buffer, 0, (*dense_strides(shape)[:-1], pitch, 1)))
    return [first, substituted(kernel, reduction, stored)]


def splits(kernel: Kernel, units: int, finest: int = PART_MULTIPLE) -> Iterator[list[Kernel]]:
    """Ways to share a long reduction out: kernels for its parts, and one that joins them.

    A part may be a multiple of only `finest` terms, if that leaves no remainder.
    """
    reduction = kernel.reduction
    if reduction is None or not reduction.extents:
        return
    terms, extent = math.prod(reduction.extents), max(reduction.extents)
    if terms < 4 * SHORTEST_PART or (math.prod(kernel.shape) > units * terms and terms <= LONGEST_PART):
        return
    multiple = PART_MULTIPLE if extent > 4 * SHORTEST_PART else 1
    lengths = set()
    for parts in {units // 8, units // 4, units // 2, units, 4 * units, -(-terms // LONGEST_PART)}:
        if 2 <= parts <= terms // SHORTEST_PART:
            # A length that leaves no remainder saves a kernel.
            near = range(
                -(-extent // (parts * multiple)) * multiple, 4 * extent // (3 * parts) + multiple, multiple
            )
            finer = range(-(-extent // (parts * finest)) * finest, near.stop, finest)
            whole = (length for length in (*near, *finer) if extent % length == 0)
            lengths.add(next(whole, near.start))
    for length in sorted(lengths):
        yield _split(kernel, reduction, length)


def _split(kernel: Kernel, reduction: Reduce, length: int) -> list[Kernel]:
    rank, axis = len(kernel.shape), reduction.extents.index(max(reduction.extents))
    whole, rest = divmod(reduction.extents[axis], length)
    size, count = math.prod(kernel.shape), whole + bool(rest)

    def part(start: int, terms: int) -> Reduce:
        def move(strides: Shape) -> tuple[int, Shape]:
            return start * strides[rank + axis], (length * strides[rank + axis], *strides)

        (body,) = map_views([reduction.body], lambda view: view.moved(move))
        return reduce(
            reduction.primitive, (*reduction.extents[:axis], terms, *reduction.extents[axis + 1 :]), body
        )

    first = part(0, length)
    results = Buffer(kernel.name, count * size, min(first.low, 0), max(first.high, 0))
    strides = dense_strides(kernel.shape)
    parts = [Kernel(kernel.name, (whole, *kernel.shape), (Store(View(results, 0, (size, *strides)), first),))]
    if rest:
        last = Store(View(results, whole * size, (size, *strides)), part(whole * length, rest))
        parts.append(Kernel(kernel.name, (1, *kernel.shape), (last,)))
    joined = reduce(
        reduction.primitive,
        (count,),
        load(View(results, 0, (*strides, size))),
        (reduction.low, reduction.high),
    )
    return [*map(coalesced, parts), substituted(kernel, reduction, joined)]
