"""Other forms of kernels that run on the lanes: pooling in two steps, and regular gathers as slices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.axes import sliced, with_views
from accel.ir.program import Kernel
from accel.ir.splitting import materialised
from accel.ir.view import Buffer, Shape, View

WORTHWHILE = 0.75
STEP_TERMS = 2048
"""Two steps are tried if they have less than that share of the terms, with this many for the wait between."""
LONGEST_PERIOD = 8
MOST_SLICES = 24
"""Limits on a gather's slices, each of which is a kernel."""

Written = Callable[[Buffer], np.ndarray]
"""For each element of a buffer, whether some kernel writes it."""


def in_two_steps(kernel: Kernel, written: Written | None = None) -> tuple[Kernel, Kernel] | None:
    """A reduction over overlapping windows, with the part that neighbours share done once.

    A window of several axes is reduced along all but one of them first. A long window of one axis, if its
    terms may be taken twice, is covered by a few shorter ones. With `written`, the first step leaves out
    windows that hold only border.
    """
    reduction = kernel.reduction
    if reduction is None or not isinstance(reduction.body, ir.Load) or reduction.body.view.dynamic:
        return None
    pairs = (_two_steps(kernel, reduction.body.view, *each) for each in _cuts(kernel, reduction.body.view))
    if written and reduction.body.view.buffer.fill is not None:
        pairs = (_without_border(*pair, written) for pair in pairs)
    worthwhile = [pair for pair in pairs if _terms(pair) + STEP_TERMS < WORTHWHILE * kernel.operations]
    return min(worthwhile, key=_terms, default=None)


def _terms(kernels: tuple[Kernel, Kernel]) -> int:
    return sum(kernel.operations for kernel in kernels)


def _cuts(kernel: Kernel, image: View) -> Iterator[tuple[int, int, int, int]]:
    """An output axis, its window's axis, and how many taps of that the second step takes, how far apart."""
    rank, extents = len(kernel.shape), kernel.extents
    assert kernel.reduction is not None
    for window in range(rank, len(extents)):
        for axis in range(rank):
            taps, tap = extents[window], image.strides[window]
            if not tap or image.strides[axis] % tap or not 0 < image.strides[axis] // tap < taps:
                continue
            if len(extents) > rank + 1:
                yield axis, window, taps, 1
            elif kernel.reduction.primitive in (p.MIN, p.MAX):
                count = math.isqrt(taps - 1) + 1
                yield axis, window, count, taps // count


def _two_steps(
    kernel: Kernel, image: View, axis: int, window: int, count: int, apart: int
) -> tuple[Kernel, Kernel]:
    reduction, rank = kernel.reduction, len(kernel.shape)
    assert reduction is not None
    step, reach = image.strides[axis] // image.strides[window], (count - 1) * apart
    extents, strides = list(kernel.extents), list(image.strides)
    extents[axis], strides[axis] = (extents[axis] - 1) * step + reach + 1, strides[window]
    extents[window] -= reach
    inner = ir.reduce(
        reduction.primitive, tuple(extents[rank:]), ir.load(replace(image, strides=tuple(strides)))
    )
    first = materialised(kernel.name, tuple(extents[:rank]), inner)

    shared = first.writes[0]
    strides = [*shared.strides, shared.strides[axis] * apart]
    strides[axis] *= step
    body = ir.load(replace(shared, strides=tuple(strides)))
    outer = ir.reduce(reduction.primitive, (count,), body, (reduction.low, reduction.high))
    return first, kernel.with_reduction(outer)


def _without_border(first: Kernel, second: Kernel, written: Written) -> tuple[Kernel, Kernel]:
    """The steps with a border around what they share, in place of results that are known ahead."""
    total, (image,), shared = first.reduction, first.reads, first.writes[0].buffer
    assert total is not None and image.buffer.fill is not None
    fill = image.buffer.fill * (math.prod(total.extents) if total.primitive is p.ADD else 1)
    bordered, whole = replace(shared, fill=fill), first.shape
    reached = image.of(written(image.buffer), first.extents)
    for axis in range(len(whole)):
        others = tuple(each for each in range(reached.ndim) if each != axis)
        needed = np.flatnonzero(np.broadcast_to(reached.any(others), whole[axis])).tolist()
        if needed and needed[-1] + 1 - needed[0] < whole[axis]:
            first = sliced(first, axis, needed[0], needed[-1] + 1 - needed[0])
    if first.shape == whole:
        return first, second

    def change(view: View) -> View:
        return replace(view, buffer=bordered) if view.buffer is shared else view

    return with_views(first, first.shape, change), with_views(second, second.shape, change)


def gathered_axis(kernel: Kernel) -> int | None:
    """The one axis along which a map gathers, if it does so by constants."""
    tables = {view.dynamic for view in kernel.reads if view.dynamic}
    axes = {axis for table in tables for axis, stride in enumerate(table.strides) if stride}
    is_scatter = any(view.dynamic for view in kernel.writes)
    if len(axes) != 1 or kernel.reduction or is_scatter or any(t.buffer.role != "constant" for t in tables):
        return None
    return axes.pop()


def along(constant: View, kernel: Kernel, axis: int) -> np.ndarray:
    """The values of a constant that moves along no other axis."""
    values = constant.of(constant.buffer.initial(), kernel.shape).ravel().astype(np.int64)
    return np.broadcast_to(values, kernel.shape[axis])


def as_slices(kernel: Kernel) -> list[Kernel] | None:
    """A map that gathers along one axis by constants which repeat, as in resizing, without its gathers.

    Each phase of the period is a strided slice, and so is each position at the ends that breaks the pattern.
    """
    axis = gathered_axis(kernel)
    if axis is None:
        return None
    offsets = {view.dynamic: along(view.dynamic, kernel, axis) for view in kernel.reads if view.dynamic}
    patterns = (_slices(np.array(list(offsets.values())), period) for period in range(1, LONGEST_PERIOD + 1))
    slices = min(patterns, key=len)
    if len(slices) > MOST_SLICES:
        return None

    def change(places: range, view: View) -> View:
        def move(strides: Shape, start: int = 0, step: int = 0) -> tuple[int, Shape]:
            stride = strides[axis] * places.step + step
            return start + strides[axis] * places.start, (*strides[:axis], stride, *strides[axis + 1 :])

        if view.dynamic is None:
            return view.moved(move)
        found = offsets[view.dynamic][places].tolist()
        step = found[1] - found[0] if len(found) > 1 else 0
        return replace(view, dynamic=None).moved(functools.partial(move, start=found[0], step=step))

    return [
        with_views(
            kernel,
            (*kernel.shape[:axis], len(each), *kernel.shape[axis + 1 :]),
            functools.partial(change, each),
        )
        for each in slices
    ]


def _slices(offsets: np.ndarray, period: int) -> list[range]:
    """Ranges that cover the columns of `offsets`, and along each of which every row moves evenly."""
    length = offsets.shape[1]
    steps = offsets[:, period:] - offsets[:, :-period]
    if length <= 2 * period:
        return [range(place, place + 1) for place in range(length)]
    middle = steps.shape[1] // 2
    broken = np.flatnonzero((steps != steps[:, [middle]]).any(0))
    start = int(broken[broken < middle].max(initial=-1)) + 1
    stop = int(broken[broken > middle].min(initial=steps.shape[1])) + period
    ends = [range(place, place + 1) for place in (*range(start), *range(stop, length))]
    return [range(start + phase, stop, period) for phase in range(period)] + ends
