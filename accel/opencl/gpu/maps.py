"""Any kernel, with a thread for a few neighbouring elements, or a team of threads for each long reduction.

A plan picks the axis along which neighbouring threads lie, so that a warp's reads and writes fall together in
memory. A thread's own elements form a bundle, which it moves as one vector. A team shares a reduction's
terms, and joins its partial results through local memory. Costs are cycles of a compute unit, fitted to an
H100.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from accel.ir.expr import Load, Reduce, views, walk
from accel.ir.placement import ceil_div
from accel.ir.primitives import ADD
from accel.ir.program import Kernel
from accel.ir.view import View
from accel.opencl.gpu.elements import (
    WIDEST,
    Bundle,
    Known,
    bundle_size,
    evaluate,
    finish,
    is_aligned,
)
from accel.opencl.product import Product
from accel.opencl.source import Code, Routine
from accel.opencl.values import Value, is_wide, literal, saturations, stepped, total_kind

THREADS = 256
WARP = 32
REGISTERS = 1 << 16
"""Those of a compute unit."""

LAUNCH = 1400
"""The cycles between one routine and the next."""
GROUP_START = 160
"""Those between the starts of two groups on a compute unit."""
LATENCY = 700
"""Those of a read from memory."""
OPERATIONS_PER_CYCLE = 64
BYTES_PER_CYCLE = 12
"""For each compute unit, from the cache. `MEMORY_BYTES_PER_CYCLE` holds beyond `CACHE_BYTES`."""
MEMORY_BYTES_PER_CYCLE = 9
CACHE_BYTES = 24 << 20


def routine(code: Code, tasks: int, threads: int, scratch: int, registers: int = 0) -> Routine:
    return replace(code.routine(tasks), threads=threads, scratch=scratch, registers=registers)


def with_reading(busy: float, product: Product, units: int, slowness: float = 1) -> float:
    """The cycles of a product's work, while memory delivers operands that are too large for the cache."""
    size = 0
    for operand in (product.rows, product.columns):
        buffer = operand.view.buffer
        size += min(product.batches * operand.lines * product.depth, buffer.size) * buffer.dtype.itemsize
    reading = slowness * size / MEMORY_BYTES_PER_CYCLE / units if size > CACHE_BYTES else 0
    return math.hypot(busy, reading)


def code_for(*kernels: Kernel, threads: int = THREADS) -> Code:
    """32-bit indices are quicker, and serve all but the largest buffers."""
    largest = max(
        max(math.prod(kernel.shape), *kernel.extents, *(buffer.size for buffer in kernel.buffers))
        for kernel in kernels
    )
    code = Code("int" if largest < 1 << 30 else "long")
    code.line(f"const uint threads = {threads};", "thread %= threads;")
    return code


@contextmanager
def counting_saturations(code: Code, *kernels: Kernel) -> Iterator[None]:
    if not any(map(saturations, kernels)):
        yield
        return
    code.line("int saturated = 0;")
    yield
    code.line("if (saturated) count_saturations(memory, task + thread / 32, saturated);")


def neutral(reduction: Reduce) -> int:
    """A term that changes nothing."""
    return 0 if reduction.primitive is ADD else reduction.body.low


def bytes_moved(view: View, axis: int | None) -> int:
    """What one element costs when neighbouring threads lie along an axis. Memory moves 32 bytes at least."""
    if axis is None or (view.dynamic and view.dynamic.strides[axis]):
        return 32
    return min(abs(view.strides[axis]) * view.buffer.dtype.itemsize, 32)


def epilogue_cost(kernel: Kernel, axis: int | None) -> float:
    """The cycles for one element of the kernel, less those of its reduction."""
    nodes = walk(kernel.values)
    accessed = [node.view for node in nodes if isinstance(node, Load)] + kernel.writes
    operations = sum(3 if is_wide(node) else 1 for node in nodes) + 4
    return (
        operations / OPERATIONS_PER_CYCLE
        + sum(bytes_moved(view, axis) for view in accessed) / BYTES_PER_CYCLE
    )


def _crossing_bundle(kernel: Kernel, axis: int) -> int:
    """A whole vector, or all three colours of a pixel."""
    if kernel.shape[axis] == 3 and all(view.strides[axis] == 1 for view in kernel.writes):
        return 3
    return bundle_size(kernel, axis, WIDEST // max(view.buffer.dtype.itemsize for view in kernel.writes))


def plans(kernel: Kernel, units: int) -> Iterator[ThreadPlan]:
    terms = math.prod(kernel.reduction.extents) if kernel.reduction else 1
    axes: list[int | None] = [*reversed(range(len(kernel.shape)))]
    for axis in axes or [None]:
        yield ThreadPlan(kernel, units, axis)
        for other in range(0 if kernel.reduction else len(kernel.shape)):
            if other != axis and _crossing_bundle(kernel, other) > 2:
                yield ThreadPlan(kernel, units, axis, crossing=other)
        for team in (4, 8, 32, 128, THREADS):
            if 2 * team <= terms:
                yield ThreadPlan(kernel, units, axis, team, team_is_adjacent=True)
                if team <= THREADS // WARP and axis is not None:
                    yield ThreadPlan(kernel, units, axis, team)


@dataclass(frozen=True)
class ThreadPlan:
    """Neighbouring threads lie along `axis`, or with `team_is_adjacent` along the terms of the reduction.

    A thread's own elements lie along the same axis, or along a `crossing` one, which suits a transposition.
    """

    kernel: Kernel
    units: int
    axis: int | None
    team: int = 1
    team_is_adjacent: bool = False
    crossing: int | None = None

    @property
    def bundle_axis(self) -> int:
        return (self.axis or 0) if self.crossing is None else self.crossing

    @property
    def _most_bundled(self) -> int:
        """Sums of products, and of wide terms, hold many of those in registers."""
        terms = views([self.kernel.reduction]) if self.kernel.reduction else []
        return 4 if self.kernel.macs or any(view.buffer.dtype.itemsize > 2 for view in terms) else 8

    @cached_property
    def bundle(self) -> int:
        kernel, axis = self.kernel, self.bundle_axis
        if self.axis is None or self.team > 1:
            return 1
        if self.crossing is not None:
            return _crossing_bundle(kernel, axis)
        each = ceil_div(math.prod(kernel.shape), self.units * THREADS)
        count = bundle_size(kernel, axis, min(2 * each - 1, self._most_bundled))
        terms = views([kernel.reduction]) if kernel.reduction else []
        return count if all(is_aligned(view, axis, count) or not view.strides[axis] for view in terms) else 1

    @cached_property
    def abreast(self) -> int:
        """A thread's bundles that lie side by side along `axis`, which it reads as vectors."""
        kernel, axis = self.kernel, self.axis
        if self.crossing is None or axis is None or kernel.shape[axis] % 4 or self.bundle % 4:
            return 1
        is_large = math.prod(kernel.shape) >= 4 * self.bundle * self.units * THREADS
        return 4 if is_large and all(view.strides[axis] in (0, 1) for view in kernel.reads) else 1

    @cached_property
    def term_axes(self) -> list[int]:
        """The reduced axes, with the one that is most compact in memory last."""
        reduction, rank = self.kernel.reduction, len(self.kernel.shape)
        assert reduction is not None
        read = views([reduction])
        axes = range(rank, rank + len(reduction.extents))
        return sorted(axes, key=lambda axis: -sum(bytes_moved(view, axis) for view in read))

    @cached_property
    def cost(self) -> float:
        kernel, size = self.kernel, math.prod(self.kernel.shape)
        each, waits = epilogue_cost(kernel, self.axis), 0.0
        if self.crossing is not None:
            vectors = [view for view in kernel.writes if view.strides[self.crossing] == 1]
            sector = 32 / self.bundle / self.abreast
            saved = sum(
                bytes_moved(view, self.axis) - max(sector, view.buffer.dtype.itemsize) for view in vectors
            )
            each -= max(saved, 0) / BYTES_PER_CYCLE
        if reduction := kernel.reduction:
            terms, axis = (
                math.prod(reduction.extents),
                self.term_axes[-1] if self.team_is_adjacent else self.axis,
            )
            operations = len(walk([reduction.body])) + (2 if self.team == 1 else 8)
            # Terms mostly come from caches, which are some times quicker than memory.
            traffic = sum(bytes_moved(view, axis) for view in views([reduction])) / (3 * BYTES_PER_CYCLE)
            each += terms * (operations / OPERATIONS_PER_CYCLE + traffic) + (self.team - 1) / 2
            waits += terms / self.team / 8
        # The elements of a bundle share their addresses and their loads.
        each /= math.sqrt(min(self.bundle, 8))
        groups = ceil_div(size * self.team, THREADS * self.bundle * self.abreast)
        working = (0.58 if kernel.reduction else 0.88) * each * size / groups * ceil_div(groups, self.units)
        busy = LATENCY * (0.25 + 0.44 * waits) + working
        return LAUNCH + max(busy, GROUP_START * groups / self.units)

    def routines(self) -> list[Routine]:
        kernel, code = self.kernel, code_for(self.kernel)
        if self.axis is not None and self.crossing is not None:
            return [self._transposing(code, self.axis, self.crossing)]
        order = sorted(range(len(kernel.shape)), key=lambda axis: axis == self.axis)
        extents = [kernel.shape[axis] // (self.bundle if axis == self.bundle_axis else 1) for axis in order]
        count, teams = math.prod(extents), THREADS // self.team
        team, member = f"thread % {teams}", f"thread / {teams}"
        if self.team_is_adjacent:
            team, member = f"thread / {self.team}", f"thread % {self.team}"
        with counting_saturations(code, kernel):
            flat, member = code.index(f"({code.index_type})task * {teams} + {team}"), code.index(member)
            placed = dict(zip(order, code.unravel(flat, extents)))
            indices = [placed[axis] for axis in range(len(order))]
            if self.bundle > 1:
                indices[self.bundle_axis] = code.index(f"{indices[self.bundle_axis]} * {self.bundle}")
            known: list[Known] = [{} for _ in range(self.bundle)]
            if reduction := kernel.reduction:
                totals = self._reduce(code, reduction, indices, f"{flat} < {count}", member)
                known = [{reduction: total} for total in totals]
            with code.block(f"if ({flat} < {count} && {member} == 0)"):
                finish(code, kernel, Bundle(indices, self.bundle_axis, known))
        scratch = 8 * THREADS if self.team > 1 else 0
        return [routine(code, ceil_div(count, teams), THREADS, scratch)]

    def _transposing(self, code: Code, axis: int, crossing: int) -> Routine:
        """A few neighbouring threads continue each other's bundles, so that they write whole sectors."""
        kernel, bundles = self.kernel, self.kernel.shape[crossing] // self.bundle
        others = [each for each in range(len(kernel.shape)) if each not in (axis, crossing)]
        near = math.gcd(bundles, self.abreast)
        extents = [
            *(kernel.shape[each] for each in others),
            bundles // near,
            kernel.shape[axis] // self.abreast,
            near,
        ]
        flat, count = code.index(f"({code.index_type})task * {THREADS} + thread"), math.prod(extents)
        with counting_saturations(code, kernel), code.block(f"if ({flat} < {count})"):
            *outer, far, along, close = code.unravel(flat, extents)
            placed = dict(zip(others, outer))
            placed[axis] = code.index(f"{along} * {self.abreast}")
            placed[crossing] = code.index(f"({far} * {near} + {close}) * {self.bundle}")
            indices = [placed[each] for each in range(len(kernel.shape))]
            known: list[list[Known]] = [[{} for _ in range(self.bundle)] for _ in range(self.abreast)]
            for step, row in enumerate(zip(*known)):
                Bundle(stepped(indices, crossing, step), axis, row).loaded(code, kernel.values)
            finish(
                code, kernel, *(Bundle(stepped(indices, axis, at), crossing, x) for at, x in enumerate(known))
            )
        return routine(code, ceil_div(count, THREADS), THREADS, 0)

    def _reduce(
        self, code: Code, reduction: Reduce, indices: list[str], inside: str, member: str
    ) -> list[Value]:
        kind, combine = total_kind(reduction), reduction.primitive.opencl.format
        start = literal(neutral(reduction))
        totals = [code.let(kind, start.text, "total") for _ in range(self.bundle)]
        extents = [reduction.extents[axis - len(indices)] for axis in self.term_axes]
        with code.block(f"if ({inside})"), ExitStack() as loops:
            if self.team > 1:
                term = loops.enter_context(code.loop(member, math.prod(extents), self.team, unroll=4))
                inner = code.unravel(term, extents)
            else:
                inner = [
                    loops.enter_context(
                        code.loop(0, extent, unroll=max(32 // math.prod(extents[at + 1 :]), 1))
                    )
                    for at, extent in enumerate(extents)
                ]
            inner = [index for _, index in sorted(zip(self.term_axes, inner))]
            bundle = Bundle(indices + inner, self.bundle_axis, [{} for _ in totals])
            for total, (value,) in zip(
                totals, evaluate([reduction.body], bundle.loaded(code, [reduction.body]))
            ):
                code.line(f"{total} = {combine(total, value.to(kind))};")
        if self.team > 1:
            (total,) = totals
            spacing = 1 if self.team_is_adjacent else THREADS // self.team
            code.line(f"__local {kind} *totals = (__local {kind} *)scratch + thread;", f"*totals = {total};")
            with code.block(f"for (int apart = {self.team // 2}; apart; apart /= 2)"):
                both = combine(total, f"totals[apart * {spacing}]")
                code.line("SYNCHRONISE();", f"if ({member} < apart) *totals = {total} = {both};")
        return [Value(total, kind) for total in totals]
