"""Write a temporary where a copy would put it, such as into a concatenation or inside a border."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from accel.compiler.rewrites.access import Access, with_replaced_views
from accel.compiler.rewrites.forms import Change, Forms
from accel.engine.config import EngineConfig
from accel.ir.expr import Load
from accel.ir.program import Kernel
from accel.ir.view import Shape, View, dense_strides


def forwardings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    for kernel in forms.kernels():
        value, *others = kernel.values
        is_copy = isinstance(value, Load) and not others and math.prod(kernel.shape) > 1
        if is_copy and _may_share(forms, kernel) and (change := _forwarded(forms, kernel)):
            yield change


def _may_share(forms: Forms, copy: Kernel) -> bool:
    """Whether no kernel could tell if the copy's source and its target were the same elements."""
    source, target = copy.reads[0].buffer, copy.writes[0].buffer
    if source is target or source.fill is not None or not all(map(forms.is_movable, (source, target))):
        return False
    place = forms.places[copy]
    for kernel in forms.users(source) + forms.users(target):
        reads = [view.buffer for view in kernel.reads] if kernel is not copy else []
        is_later = forms.places[kernel] > place
        if forms.is_in_loop(kernel) or (target in reads and not is_later):
            return False
        if is_later and any(view.buffer is source for view in kernel.writes):
            return False
        # What was proved of a reader's values rests on its operands' ranges.
        if source in reads and (source.low, source.high) != (target.low, target.high):
            return False
    copied = np.zeros(target.size, bool)
    copy.writes[0].of(copied, copy.shape)[...] = True
    others = [(kernel, store) for kernel, store in forms.stores(target) if kernel is not copy]
    return not any(store.view.of(copied, kernel.shape).any() for kernel, store in others)


def _forwarded(forms: Forms, copy: Kernel) -> Change:
    (source,), (target,) = copy.reads, copy.writes
    users = [kernel for kernel in forms.users(source.buffer) if kernel is not copy]
    change = redirected(users, copy.shape, source, target)
    return {copy: None, **change} if change else {}


def redirected(users: Sequence[Kernel], shape: Shape, source: View, target: View) -> Change:
    """The kernels with `target` in place of a dense `source`, both over `shape`; or none if one cannot."""
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    axes.sort(key=lambda axis: -source.strides[axis])
    # A single element counts as a row of one.
    extents = [shape[axis] for axis in axes] or [1]
    old, new = (
        replace(view, strides=tuple(view.strides[axis] for axis in axes) or (1,)) for view in (source, target)
    )
    if old.strides != dense_strides(extents):
        return {}
    views: dict[View, View] = {}
    for kernel in users:
        for view in kernel.reads + kernel.writes:
            if view.buffer is source.buffer:
                access = Access.of(view, kernel, old, math.floor)
                if (access.low < 0).any() or (access.high >= extents).any():
                    return {}
                views[view] = access.on(new)
    return {each: with_replaced_views(each, views) for each in users}
