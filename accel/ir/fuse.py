"""Fuse kernels that meet element by element, and drop the stores that nothing reads.

Steps are taken in order, and each absorbs the earlier kernels that it depends on for as long as it can. Two
kernels merge if they have one shape, at most one reduction between them, and the second reads what the first
writes only at the same index. Such a load is replaced by the stored value, which often leaves the store dead.
"""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from accel.ir.expr import Expr, Load, reductions, rewrite, views, walk
from accel.ir.program import Kernel, Loop, Step, Store, kernels
from accel.ir.view import Buffer, View

LARGEST_KERNEL = 192
"""Expressions in one kernel. Past this, backends run out of registers sooner than they save traffic."""


def optimise(steps: Sequence[Step]) -> tuple[Step, ...]:
    result = _fuse(_without_dead_stores(tuple(steps)))
    return _without_dead_stores(result)


@dataclass(eq=False)
class _Group:
    """A step, which may be several merged, with the groups that must run before it."""

    step: Step
    position: int
    reads: set[Buffer]
    writes: set[Buffer]
    after: set[_Group] = field(default_factory=set)


def _fuse(steps: Sequence[Step]) -> tuple[Step, ...]:
    groups: list[_Group] = []
    for position, step in enumerate(steps):
        if isinstance(step, Loop):
            step = Loop(step.count, _fuse(step.body))
        inside = [kernel for kernel, _ in kernels([step])]
        reads = {view.buffer for kernel in inside for view in kernel.reads}
        writes = {view.buffer for kernel in inside for view in kernel.writes}
        group = _Group(step, position, reads, writes)
        group.after = {old for old in groups if old.writes & (reads | writes) or old.reads & writes}
        groups.append(group)
        while _absorb_one(group, groups):
            pass
    return _in_order(groups)


def _absorb_one(group: _Group, groups: list[_Group]) -> bool:
    """Merge into `group` one earlier group that it depends on, unless a third must run between them."""
    indirect = _ancestors({far for near in group.after for far in near.after})
    for earlier in sorted(group.after - indirect, key=lambda old: -old.position):
        merged = _merged(earlier.step, group.step)
        if merged is None:
            continue
        group.step = merged
        group.reads |= earlier.reads
        group.writes |= earlier.writes
        group.after = (group.after | earlier.after) - {earlier}
        groups.remove(earlier)
        for other in groups:
            if earlier in other.after:
                other.after = other.after - {earlier} | {group}
        return True
    return False


def _ancestors(start: set[_Group]) -> set[_Group]:
    found, stack = set(start), list(start)
    while stack:
        fresh = stack.pop().after - found
        found |= fresh
        stack += fresh
    return found


def _in_order(groups: list[_Group]) -> tuple[Step, ...]:
    """The steps in an order that their dependencies allow, and otherwise as they came."""
    sorter = graphlib.TopologicalSorter({group: group.after for group in groups})
    sorter.prepare()
    ready: list[tuple[int, _Group]] = []
    order = []
    while sorter.is_active():
        for group in sorter.get_ready():
            heapq.heappush(ready, (group.position, group))
        _, group = heapq.heappop(ready)
        order.append(group.step)
        sorter.done(group)
    return tuple(order)


def _merged(first: Step, second: Step) -> Kernel | None:
    """One kernel that does what the two do in turn, if there is one."""
    if isinstance(first, Loop) or isinstance(second, Loop) or first.shape != second.shape:
        return None
    if any(view.dynamic for view in first.writes + second.writes):
        return None
    written = {store.view: store.value for store in first.stores}

    def forward(expr: Expr) -> Expr:
        return written.get(expr.view, expr) if isinstance(expr, Load) else expr

    direct = [expr for expr in walk(second.values) if not (isinstance(expr, Load) and expr.view in written)]
    unforwarded = views(expr for expr in direct if not expr.args)
    if {view.buffer for view in unforwarded} & {view.buffer for view in written}:
        return None
    if not _in_place(first, second.writes):
        return None
    values = rewrite(second.values, forward)
    stores = {**written, **dict(zip(second.writes, values, strict=True))}
    if len(reductions(stores.values())) > 1 or len(walk(stores.values())) > LARGEST_KERNEL:
        return None
    name = second.name if second.reduction and not first.reduction else first.name
    return Kernel(name, first.shape, tuple(Store(view, value) for view, value in stores.items()))


def _in_place(kernel: Kernel, writes: list[View]) -> bool:
    """Whether the kernel reads the buffers of `writes` only at the element being written."""
    reduction = kernel.reduction
    hidden = views([reduction]) if reduction else []
    hidden += [view.dynamic for view in kernel.reads if view.dynamic]
    return all(
        read == write and read not in hidden
        for read in kernel.reads
        for write in writes
        if read.buffer is write.buffer
    )


def _without_dead_stores(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    writers: dict[Buffer, list[Store]] = {}
    for kernel, _ in kernels(steps):
        for store in kernel.stores:
            writers.setdefault(store.view.buffer, []).append(store)
    stack = [buffer for buffer in writers if buffer.role != "temporary"]
    live = set(stack)
    while stack:
        for store in writers.get(stack.pop(), []):
            fresh = {view.buffer for view in (*views([store.value]), *store.view.parts())} - live
            live |= fresh
            stack += fresh
    return _keeping(steps, live)


def _keeping(steps: tuple[Step, ...], live: set[Buffer]) -> tuple[Step, ...]:
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Loop):
            if body := _keeping(step.body, live):
                kept.append(Loop(step.count, body))
        elif stores := tuple(store for store in step.stores if store.view.buffer in live):
            kept.append(replace(step, stores=stores))
    return tuple(kept)
