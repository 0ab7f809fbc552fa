"""What a kernel is, in the words of a network's designer: its kind, and a label with its shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from accel.ir.expr import Load, views
from accel.ir.primitives import ADD
from accel.ir.program import Kernel
from accel.ir.view import Shape, View

LARGEST_POOL = 4
"""Windows that touch along one axis count as pooling up to this side. Longer ones are the rows of a sum."""


class Layer(NamedTuple):
    kind: str
    shape: str

    @property
    def label(self) -> str:
        return f"{self.kind} {self.shape}"


def layer_of(kernel: Kernel) -> Layer:
    """A program keeps no operators, so the kind is read from how the kernel's views move."""
    total, outputs = kernel.reduction, _sizes(kernel.shape)
    if any(view.dynamic for view in kernel.reads + kernel.writes):
        return Layer("scatter" if kernel.writes[0].dynamic else "gather", outputs)
    if total is None:
        is_copy = all(isinstance(value, Load) or not views([value]) for value in kernel.values)
        return Layer("copy" if is_copy else "elementwise", outputs)
    if total.multiplied:
        return _product(kernel, *(factor.view for factor in total.multiplied))
    if any(_taps(kernel, view) for view in views([total.body])):
        return Layer("pooling", f"{_sizes(total.extents)} to {outputs}")
    return Layer(
        "sum" if total.primitive is ADD else "maximum", f"of {math.prod(total.extents)} to {outputs}"
    )


def array_sides(kernel: Kernel) -> tuple[int, int]:
    """How many outputs share each operand of a sum of products, and so can fill a side of the array."""
    factors = kernel.reduction and kernel.reduction.multiplied
    if not factors:
        return 1, 1
    left, right = (factor.view for factor in factors)
    return math.prod(_extents(kernel, left, apart_from=right)), math.prod(
        _extents(kernel, right, apart_from=left)
    )


def _extents(kernel: Kernel, view: View, apart_from: View) -> list[int]:
    """Of the output's axes along which only one of two views moves."""
    axes = zip(kernel.shape, view.strides, apart_from.strides)
    return [extent for extent, own, other in axes if own and not other]


def _product(kernel: Kernel, left: View, right: View) -> Layer:
    """The weights are the constant operand, or else the one that has no window."""
    weights, data = sorted(
        (left, right), key=lambda view: (view.buffer.role != "constant", len(_taps(kernel, view)))
    )
    extents, rank = kernel.extents, len(kernel.shape)
    filters, places = math.prod(_extents(kernel, weights, data)), _extents(kernel, data, weights)
    groups = math.prod(
        extent for extent, *steps in zip(kernel.shape, weights.strides, data.strides) if all(steps)
    )
    taps = [extents[axis] for axis in _taps(kernel, data)]
    depth = math.prod(extents[rank:]) // math.prod(taps)
    channels = f"{groups * depth} to {groups * filters}"
    if taps and groups > 1 and depth == 1:
        return Layer("depthwise", f"{_sizes(taps)}, {groups * filters} channels, at {_sizes(places)}")
    if taps:
        return Layer("convolution", f"{_sizes(taps)}, {channels}, at {_sizes(places)}")
    if weights.buffer.role in ("temporary", "input") or groups > 1:
        return Layer("product", f"{_sizes([groups, filters, math.prod(places)])} over {depth}")
    if sum(extent > 1 for extent in places) > 1:
        return Layer("pointwise", f"{channels}, at {_sizes(places)}")
    return Layer("dense", channels + (f", {math.prod(places)} rows" if math.prod(places) > 1 else ""))


def _taps(kernel: Kernel, view: View) -> list[int]:
    """The reduced axes that lie along one of the output's in a view, as the sides of a window do."""
    rank, extents = len(kernel.shape), kernel.extents
    steps = [abs(stride) for stride in view.strides]
    moving = [axis for axis, extent in enumerate(extents) if extent > 1 and steps[axis]]
    pairs = [(tap, axis) for tap in moving if tap >= rank for axis in moving if axis < rank]

    def overlaps(tap: int, axis: int) -> bool:
        near, far = sorted((tap, axis), key=steps.__getitem__)
        return steps[far] < steps[near] * extents[near]

    overlapping = {tap for tap, axis in pairs if overlaps(tap, axis)}
    touching = {tap for tap, axis in pairs if steps[axis] == steps[tap] * extents[tap]}
    # A matrix's rows touch too, but along one axis only.
    is_short_pool = not kernel.macs and all(extents[tap] <= LARGEST_POOL for tap in touching)
    return sorted(overlapping | touching if len(touching) > 1 or is_short_pool else overlapping)


def _sizes(shape: Shape | Sequence[int]) -> str:
    return "x".join(str(extent) for extent in shape if extent > 1) or "1"
