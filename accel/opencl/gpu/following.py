"""Maps that read a slice of a product's result, computed by the threads that still hold that result.

One product often makes several tensors, such as attention's queries, keys and values, and each is then scaled
by itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from accel.ir.axes import with_views
from accel.ir.expr import load
from accel.ir.program import Kernel
from accel.ir.view import Shape, View, dense_strides
from accel.opencl.gpu.elements import WIDEST, Bundle, Known, finish, results_of
from accel.opencl.source import Code


@dataclass(frozen=True)
class Follower:
    """A map on its leader's axes, which exists only for the indices `taken` of one `axis`."""

    kernel: Kernel
    axis: int
    taken: range

    def suits(self, axis: int) -> bool:
        """Whether bundles along an axis lie wholly inside or outside it, and are written as neighbours."""
        is_whole = axis != self.axis or self.taken.start % WIDEST == self.taken.stop % WIDEST == 0
        return is_whole and all(view.strides[axis] == 1 for view in self.kernel.writes)


def followers(leader: Kernel, later: Sequence[Kernel]) -> Iterator[Follower]:
    """One for each of the next kernels, so long as they meet the others only in the leader's result."""
    (result, *others), earlier = leader.writes, [leader]
    if others or result.dynamic or leader.stores[0].add or result.buffer in (x.buffer for x in leader.reads):
        return
    for kernel in later:
        used = {buffer for each in earlier for buffer in each.buffers}
        written = {view.buffer for each in earlier for view in each.writes}
        read = {view for view in kernel.reads if view.buffer in written}
        if kernel.reduction or any(view.dynamic for view in kernel.reads + kernel.writes):
            return
        if [view.buffer for view in read] != [result.buffer] or used & {x.buffer for x in kernel.writes}:
            return
        (view,) = read
        found = (_follower(leader, kernel, view, axis) for axis in range(len(leader.shape)))
        if (follower := next(filter(None, found), None)) is None:
            return
        earlier.append(kernel)
        yield follower


def _follower(leader: Kernel, kernel: Kernel, view: View, axis: int) -> Follower | None:
    """None unless the view reads each element of one slice along the axis once."""
    (result,), extent = leader.writes, leader.shape[axis]
    if min(*result.strides, *view.strides, 1) < 1:
        return None
    start, offset = divmod(view.offset - result.offset, result.strides[axis])
    count, rest = divmod(math.prod(kernel.shape) * extent, math.prod(leader.shape))
    if offset or rest or not 0 <= start <= extent - count:
        return None
    shape = (*leader.shape[:axis], count, *leader.shape[axis + 1 :])
    if (steps := _steps(shape, result.strides, kernel.shape, view.strides)) is None:
        return None

    def move(strides: Shape) -> tuple[int, Shape]:
        moved = tuple(strides[own] * step for own, step in steps)
        return -start * moved[axis], moved

    moved = with_views(kernel, leader.shape, lambda each: result if each == view else each.moved(move))
    return Follower(moved, axis, range(start, start + count))


def _steps(
    shape: Shape, strides: Shape, joined: Shape, joined_strides: Shape
) -> list[tuple[int, int]] | None:
    """For each axis, the one of `joined` that it is a part of, and how far one step moves along that."""
    steps = [(0, 0)] * len(shape)
    for own, (length, unit) in enumerate(zip(joined, joined_strides)):
        parts = [at for at, stride in enumerate(strides) if shape[at] > 1 and unit <= stride < unit * length]
        parts.sort(key=lambda at: -strides[at])
        extents = [shape[at] for at in parts]
        if math.prod(extents) != length or any(steps[at] != (0, 0) for at in parts):
            return None
        for at, step in zip(parts, dense_strides(extents)):
            if strides[at] != step * unit:
                return None
            steps[at] = own, step
    return steps


def finish_with(
    code: Code, leader: Kernel, following: Sequence[Follower], *bundles: Bundle, is_stored: bool
) -> None:
    """As `finish`, and then the followers."""
    results = finish(code, leader, *bundles) if is_stored else results_of(code, leader, *bundles)
    for follower in following:
        for bundle, values in zip(bundles, results):
            index, taken = bundle.indices[follower.axis], follower.taken
            with code.block(f"if ({index} >= {taken.start} && {index} < {taken.stop})"):
                known: list[Known] = [{load(leader.writes[0]): value} for (value,) in values]
                finish(code, follower.kernel, replace(bundle, known=known))
