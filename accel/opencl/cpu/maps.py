"""Any kernel, as loops over vectors.

A plan picks the axis that lies along the vectors' lanes. The other axes, and chunks of that one, are numbered
as units of work, and each task loops over an equal share of them. A row is done in broad vectors, which fill
several registers, and what is left of it in ordinary ones of 16 lanes. Costs count vector operations.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property

from accel.ir.expr import Const, Expr, Reduce, views, walk
from accel.ir.placement import ceil_div
from accel.ir.program import Kernel
from accel.ir.view import View
from accel.opencl.cpu.reductions import channel_factors, filter_factors, reduce, valid_lanes
from accel.opencl.source import Code, Routine
from accel.opencl.values import (
    BITS,
    LANES,
    LONGEST_SHUFFLE,
    Point,
    Value,
    is_wide,
    kind_holding,
    saturations,
)

SMALLEST_TASK = 4000
"""Vector operations that repay handing a task to another core."""

SPARE_TASK = 40_000
"""Those that repay giving a worker one more task, which another may take over."""

TASKS_PER_WORKER = 4
"""At most. More would even the workers out no better."""

ROW_CHUNK = 1024
"""Elements of a row that stay in one task."""

NEAR_WEIGHTS = 12 << 10
"""Bytes of a filter's weights that stay in the first-level cache beside its signal."""

BROADEST_LANES = 4 * LANES

BROAD_OPERATIONS = 30_000
"""Vector operations that repay the longer code of broad vectors."""

BROAD_REGISTERS = 4
"""The most that one broad vector fills."""

CROWDED = 30
"""Expressions whose broadest vectors would not fit the registers."""

CHANNEL_TAP = 1.2
"""The operations for a vector and a tap of a filter that has weights for each lane."""

BARRIER_COST = 1000
"""What it costs, in vector operations, that the workers wait for each other after a routine."""


def task_count(operations: float, workers: int) -> int:
    """Into how many tasks to cut some work. Several for each worker even out their speeds."""
    each = min(int(operations // (SPARE_TASK * workers)), TASKS_PER_WORKER)
    if each and workers > 1:
        return each * workers
    return max(min(int(operations // SMALLEST_TASK), workers), 1)


def duration(operations: float, workers: int) -> float:
    """Part of the work counts as unshared, so that a wasteful plan cannot win by having more tasks."""
    return BARRIER_COST + operations / workers + operations / 4


def share(code: Code, units: int, tasks: int) -> AbstractContextManager[str]:
    """Loops over one task's share of the units of work."""
    return code.loop(f"task * {units} / {tasks}", f"(task + 1) * {units} / {tasks}")


@contextmanager
def counting_saturations(code: Code, kernel: Kernel) -> Iterator[None]:
    if not saturations(kernel):
        yield
        return
    code.line("long saturated = 0;")
    yield
    code.line("if (saturated) count_saturations(memory, task, saturated);")


def access_cost(view: View, axis: int) -> int:
    """Roughly the operations that reading or writing a vector along an axis takes."""
    stride = abs(view.strides[axis])
    if stride > LONGEST_SHUFFLE or (view.dynamic and view.dynamic.strides[axis]):
        return 2 * LANES
    return max(2 * stride - 1, 1)


def epilogue_cost(kernel: Kernel, axis: int) -> int:
    """The operations for one vector of the kernel, less those of its reduction."""
    leaves = [expr for expr in walk(kernel.values) if not expr.args and not isinstance(expr, Reduce)]
    cost = len(walk(kernel.values)) + sum(access_cost(view, axis) for view in views(leaves))
    return cost + sum(1 if view.strides[axis] == 1 else 3 * LANES for view in kernel.writes)


def _cost(kernel: Kernel, axis: int) -> float:
    """The operations for the whole kernel, with vectors along one of its own or its reduced axes."""
    reduction, rank = kernel.reduction, len(kernel.shape)
    extents = kernel.extents
    share = ceil_div(extents[axis], LANES) / extents[axis]
    cost = 0.0
    if reduction:
        body = len(walk([reduction.body])) + sum(access_cost(view, axis) for view in views([reduction]))
        is_filter = axis < rank and extents[axis] >= 2 * LANES and filter_factors(reduction, axis)
        each = body / 4 if is_filter else body
        if axis < rank and channel_factors(reduction, axis):
            each = CHANNEL_TAP * (2 if is_wide(reduction) else 1)
        cost = math.prod(extents) * share * each
    if axis < rank:
        return cost + math.prod(kernel.shape) * share * epilogue_cost(kernel, axis)
    return cost + math.prod(kernel.shape) * (len(walk(kernel.values)) + LANES)


def broadest_lanes(values: Sequence[Expr], broadest: int = BROAD_REGISTERS * 512) -> int:
    """The most lanes with which no value has more than `broadest` bits."""
    nodes = walk(values, into_reductions=True)
    kinds = [kind_holding(node.low, node.high, 8) for node in nodes if not isinstance(node, Const)]
    bits = max((BITS[kind] for kind in kinds), default=8) if len(nodes) < CROWDED else 64
    return min(broadest // bits, BROADEST_LANES)


def plans(kernel: Kernel, dialect: str, workers: int) -> list[VectorPlan]:
    rank = len(kernel.shape) + (len(kernel.reduction.extents) if kernel.reduction else 0)
    axes: list[int | None] = [*reversed(range(rank))]
    register_bits = 512 if "avx512" in dialect else 256
    return [VectorPlan(kernel, workers, axis, BROAD_REGISTERS * register_bits) for axis in axes or [None]]


@dataclass(frozen=True)
class VectorPlan:
    """Vectors lie along `axis`, which may be a reduced one, and have at most `broadest` bits."""

    kernel: Kernel
    workers: int
    axis: int | None
    broadest: int

    @property
    def across(self) -> int | None:
        return self.axis if self.axis is not None and self.axis < len(self.kernel.shape) else None

    @cached_property
    def by_channel(self) -> bool:
        total = self.kernel.reduction
        return bool(total and self.across is not None and channel_factors(total, self.across))

    @cached_property
    def chunk(self) -> int:
        """The elements of a row that are in one unit of work."""
        if not (self.by_channel and (total := self.kernel.reduction)):
            return ROW_CHUNK
        bytes_a_lane = math.prod(total.extents) * (4 if is_wide(total) else 2)
        return max(NEAR_WEIGHTS // (bytes_a_lane * BROADEST_LANES), 1) * BROADEST_LANES

    @property
    def extents(self) -> dict[int, int]:
        """The units of work along each axis, outermost first. One chunk's weights serve every row in turn."""
        shape = sorted(
            enumerate(self.kernel.shape), key=lambda x: not (self.by_channel and x[0] == self.across)
        )
        return {
            axis: ceil_div(extent, self.chunk) if axis == self.across else extent for axis, extent in shape
        }

    @cached_property
    def operations(self) -> float:
        return 1 if self.axis is None else _cost(self.kernel, self.axis)

    @property
    def tasks(self) -> int:
        # Added elements may coincide, and one task needs no atomics.
        if self.kernel.stores[0].add:
            return 1
        return min(task_count(self.operations, self.workers), math.prod(self.extents.values()))

    @property
    def cost(self) -> float:
        return duration(self.operations, min(self.tasks, self.workers))

    @property
    def broad_lanes(self) -> int:
        """The lanes of the vectors that take most of each row. Only much work repays their longer code."""
        if self.across is None:
            return LANES
        total = self.kernel.reduction
        is_filter = self.by_channel or (total and filter_factors(total, self.across))
        if self.operations * (8 if is_filter else 1) < BROAD_OPERATIONS:
            return LANES
        lanes = broadest_lanes(self.kernel.values, self.broadest)
        while lanes > self.kernel.shape[self.across]:
            lanes //= 2
        return max(lanes, LANES)

    def routines(self) -> list[Routine]:
        code, extents = Code(), list(self.extents.values())
        with (
            counting_saturations(code, self.kernel),
            share(code, math.prod(extents), self.tasks) as unit,
        ):
            indices = dict(zip(self.extents, code.unravel(unit, extents)))
            for point in self._points(code, [indices[axis] for axis in sorted(indices)]):
                total = self.kernel.reduction
                known: dict[Expr, Value] = (
                    {total: reduce(point, total, self.kernel.shape, self.axis)} if total else {}
                )
                point.finish(self.kernel, known)
        return [code.routine(self.tasks)]

    def _points(self, code: Code, indices: list[str]) -> Iterator[Point]:
        """The point inside each loop over a unit of work: that of broad vectors, and that of the rest."""
        across, lanes = self.across, self.broad_lanes
        if across is None:
            yield Point(code, indices)
            return
        extent = self.kernel.shape[across]
        start = code.index(f"{indices[across]} * {self.chunk}")
        stop = code.index(f"min({start} + {self.chunk}, {extent}L)")
        if lanes > LANES:
            broad_stop = code.index(f"{stop} & -{lanes}")
            with code.loop(start, broad_stop, lanes) as indices[across]:
                yield Point(code, indices, across, str(lanes), lanes)
            start = broad_stop
        if lanes == LANES or extent % lanes:
            with code.loop(start, stop, LANES) as indices[across]:
                yield Point(code, indices, across, valid_lanes(code, extent, indices[across]))
