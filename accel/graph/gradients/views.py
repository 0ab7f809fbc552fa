"""Passing a gradient back through views: slices, transposes, broadcasts, borders and sliding windows.

A view visits its source's elements in some order, and its gradient adds each value back where it came from.
Done literally, that is a scatter of every element of every window. Here the gradient is instead kept as the
`factors` whose product it is, and the views are undone on those. Where windows overlap, an element `i` hears
from the positions `p` and taps `k` with `i = stride * p + k`. Solving that for `p` turns the scatter into a
sum over a sliding window, so a convolution's gradient is a convolution, and a pooling's is a map.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from accel.graph import ops
from accel.graph.shapes import pad
from accel.graph.tensor import Tensor, constant, node
from accel.ir.format import OPERAND_BITS, VALUE_BITS
from accel.ir.view import Shape, dense_strides

MOST_TERMS = (1 << VALUE_BITS - 2 * OPERAND_BITS + 1) - 1
"""The products that one exact sum holds."""


class Walk(NamedTuple):
    """One axis of a view: it takes `length` steps of `step` along the source's `axis`, or stays in place."""

    length: int
    axis: int | None = None
    step: int = 0


@dataclass(frozen=True)
class Placement:
    """Where in `source` a view's elements lie. Those of a border lie outside it."""

    source: Tensor
    origin: Shape
    walks: tuple[Walk, ...]
    strided: tuple[int, ...] = ()
    """The source's axes that have been split into blocks and phases."""

    def along(self, axis: int) -> list[int]:
        """The view's axes that move along one of the source's, from the longest step to the shortest."""
        found = [place for place, walk in enumerate(self.walks) if walk.axis == axis]
        return sorted(found, key=lambda place: -abs(self.walks[place].step))

    def is_nested(self, axis: int) -> bool:
        """Whether those axes count like the digits of a number, so that no element is met twice."""
        return all(
            outer.step % inner.step == 0 and abs(outer.step) >= abs(inner.step) * inner.length
            for outer, inner in itertools.pairwise(self.walks[place] for place in self.along(axis))
        )

    def is_dense(self, axis: int) -> bool:
        """Whether it is neither a strided window nor a strided slice that moves along one of those."""
        return axis not in self.strided and all(
            self.walks[place].step == 1 for place in self.along(axis)[-1:]
        )

    @property
    def is_inside(self) -> bool:
        for axis, (start, extent) in enumerate(zip(self.origin, self.source.shape)):
            moves = [walk.step * (walk.length - 1) for walk in self.walks if walk.axis == axis]
            if start + sum(min(x, 0) for x in moves) < 0 or start + sum(max(x, 0) for x in moves) >= extent:
                return False
        return True

    def behind(self) -> Placement | None:
        """The same elements in the source's own source, if that is a view which these rules can undo."""
        op = self.source.op
        is_border = isinstance(op, ops.Assemble) and len(op.origins) == 1
        if not ((is_border or isinstance(op, ops.Reindex | ops.Reshape)) and self.is_inside):
            return None
        inner = self.source.args[0]
        if isinstance(op, ops.Assemble):
            return Placement(inner, tuple(a - b for a, b in zip(self.origin, op.origins[0])), self.walks)
        # The origin, and then each axis's step, as offsets along every axis of the source.
        moves = np.zeros((1 + len(self.walks), self.source.ndim), np.int64)
        moves[0] = self.origin
        for move, walk in zip(moves[1:], self.walks):
            if walk.axis is not None:
                move[walk.axis] = walk.step
        if isinstance(op, ops.Reindex):
            moves = moves @ np.array(op.steps, np.int64).reshape(self.source.ndim, inner.ndim)
            moves[0] += np.array(op.origin, np.int64)
        else:
            flat = (moves @ np.array(dense_strides(self.source.shape), np.int64))[:, None]
            strides, extents = (np.array(x, np.int64) for x in (dense_strides(inner.shape), inner.shape))
            moves = np.sign(flat) * (np.abs(flat) // np.maximum(strides, 1) % extents)
        if (np.count_nonzero(moves[1:], axis=1) > 1).any():
            return None
        walks = [
            Walk(walk.length, int(np.abs(move).argmax()), int(move.sum()))
            if move.any()
            else Walk(walk.length)
            for walk, move in zip(self.walks, moves[1:])
        ]
        found = Placement(inner, tuple(moves[0].tolist()), tuple(walks))
        is_simple = all(found.is_nested(axis) or len(found.along(axis)) == 2 for axis in range(inner.ndim))
        return found if is_simple and found.is_inside else None


def through_views(
    view: Tensor, factors: Sequence[Tensor], wanted: Container[Tensor] = ()
) -> tuple[Tensor, Tensor]:
    """The tensor behind `view`, and the gradient by it. No tensor that is `wanted` is passed over.

    The gradient by the view is the product of one or two `factors` of its rank, summed over the axes along
    which the view has length 1.
    """
    lengths = np.broadcast_shapes(view.shape, *(factor.shape for factor in factors))
    walks = [Walk(n, axis, 1) if view.shape[axis] > 1 else Walk(n) for axis, n in enumerate(lengths)]
    placement = Placement(view, (0,) * view.ndim, tuple(walks))
    while placement.source not in wanted and (further := placement.behind()):
        placement = further
    placement, factors = _without_overlap(*_forwards(placement, factors))
    kept = [place for axis in range(placement.source.ndim) for place in placement.along(axis)]
    if len(factors) == 1 or all(map(placement.is_dense, range(placement.source.ndim))):
        return placement.source, _placed(placement, _summed(factors, kept, placement.walks))
    # A strided product is computed one phase after another, in long rows, and interleaved afterwards.
    phases = [place for axis in range(placement.source.ndim) for place in placement.along(axis)[1:]]
    planar = [*phases, *(place for place in kept if place not in phases)]
    planes = _summed(factors, planar, placement.walks)
    planes = Tensor(ops.Narrow(None, OPERAND_BITS, stored=True), [planes], planes.shape)
    return placement.source, _placed(placement, planes.transpose([planar.index(place) for place in kept]))


def _forwards(placement: Placement, factors: Sequence[Tensor]) -> tuple[Placement, list[Tensor]]:
    """With every reversed axis counted from its other end."""
    origin = list(placement.origin)
    for walk in placement.walks:
        if walk.axis is not None and walk.step < 0:
            origin[walk.axis] += walk.step * (walk.length - 1)
    if any(walk.step < 0 for walk in placement.walks):
        key = tuple(slice(None, None, -1 if walk.step < 0 else 1) for walk in placement.walks)
        factors = [factor[key] for factor in factors]
    walks = tuple(walk._replace(step=abs(walk.step)) for walk in placement.walks)
    return Placement(placement.source, tuple(origin), walks), list(factors)


class _Slide(NamedTuple):
    """An axis that replaces those of overlapping windows, and how it moves along the factors' axes."""

    walk: Walk
    moves: dict[int, int]


def _without_overlap(placement: Placement, factors: list[Tensor]) -> tuple[Placement, list[Tensor]]:
    """Each pair of a position and a tap becomes a block, a phase within it, and a lag to sum over."""
    walks, origin = list(placement.walks), list(placement.origin)
    slides = {place: [_Slide(walk, {place: 1})] for place, walk in enumerate(walks)}
    borders, starts = [(0, 0)] * len(walks), [0] * len(walks)
    overlapping = [axis for axis in range(len(origin)) if not placement.is_nested(axis)]
    for axis in overlapping:
        position, tap = sorted(placement.along(axis), key=lambda place: -walks[place].length)
        stride, unit = walks[position].step, math.gcd(walks[position].step, walks[tap].step)
        phases, spacing = stride // unit, walks[tap].step // unit
        if phases > 1 and spacing > 1:
            factors = [_dilated(x, tap, spacing) for x in _varying(factors, tap, walks[tap].length)]
            walks[tap], spacing = Walk(walks[tap].length * spacing, axis, unit), 1
        lags = -(-walks[tap].length // phases)
        reach = spacing * (lags - 1)
        # Blocks that lie wholly in a border are never computed.
        end = min(walks[position].length + reach, -((origin[axis] - placement.source.shape[axis]) // stride))
        first = max(min(-origin[axis] // stride, end - 1), 0)
        end = max(end, first + 1)
        origin[axis] += first * stride
        borders[position] = max(reach - first, 0), max(end - walks[position].length, 0)
        borders[tap] = 0, lags * phases - walks[tap].length
        starts[position], starts[tap] = max(first - reach, 0), phases * (lags - 1)
        slides[position] = [_Slide(Walk(end - first, axis, stride), {position: 1})]
        slides[tap] = [_Slide(Walk(lags), {position: spacing, tap: -phases})]
        if phases > 1:
            slides[tap].append(_Slide(Walk(phases, axis, unit), {tap: 1}))
    if not overlapping:
        return placement, factors
    for place, border in enumerate(borders):
        if any(border):
            factors = _varying(factors, place, walks[place].length)
    axes = list(itertools.chain(*slides.values()))
    slid = [_slid(factor, borders, starts, axes) for factor in factors]
    found = Placement(placement.source, tuple(origin), tuple(axis.walk for axis in axes))
    return replace(found, strided=tuple(axis for axis in overlapping if len(found.along(axis)) > 1)), slid


def _varying(factors: Sequence[Tensor], axis: int, length: int) -> list[Tensor]:
    """With at least one factor that has the axis at its full length."""
    first, *others = factors
    if all(factor.shape[axis] == 1 for factor in factors):
        first = first.broadcast_to((*first.shape[:axis], length, *first.shape[axis + 1 :]))
    return [first, *others]


def _dilated(x: Tensor, axis: int, spacing: int) -> Tensor:
    """With zeros after each element along an axis, unless it only broadcasts along that."""
    if x.shape[axis] == 1:
        return x
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    spaced = pad(x.reshape(*before, 1, *after), [(0, spacing - 1)] + [(0, 0)] * len(after))
    return spaced.reshape(*before[:-1], -1, *after)


def _slid(x: Tensor, borders: Sequence[tuple[int, int]], starts: Sequence[int], axes: list[_Slide]) -> Tensor:
    varies = [extent > 1 for extent in x.shape]
    steps = [tuple(axis.moves.get(place, 0) * own for place, own in enumerate(varies)) for axis in axes]
    shape = [axis.walk.length if any(step) else 1 for axis, step in zip(axes, steps)]
    steps = [step if length > 1 else (0,) * x.ndim for step, length in zip(steps, shape)]
    origin = tuple(start * own for start, own in zip(starts, varies))
    padded = _bordered(x, [border if own else (0, 0) for border, own in zip(borders, varies)])
    return node(ops.Reindex(origin, tuple(steps)), [padded], shape)


def _bordered(x: Tensor, borders: Sequence[tuple[int, int]]) -> Tensor:
    """The border goes round the tensor that was reshaped, so that its own kernel can write inside it."""
    long = [pair for pair in zip(x.shape, borders) if pair[0] > 1]
    last = list(itertools.dropwhile(lambda pair: not any(pair[1]), long))
    source = x
    while isinstance(source.op, ops.Reshape):
        source = source.args[0]
    if not last or source.shape[-len(last) :] != tuple(extent for extent, _ in last):
        return pad(x, borders)
    shape = [extent + sum(border) for extent, border in zip(x.shape, borders)]
    return pad(source, [border for _, border in last]).reshape(shape)


def _summed(factors: Sequence[Tensor], kept: list[int], walks: Sequence[Walk]) -> Tensor:
    """The factors' product, summed over all axes but those `kept`, which come in that order."""
    summed = [place for place in range(len(walks)) if place not in kept]
    for place in summed:
        factors = _varying(factors, place, walks[place].length)
    factors = [factor.transpose(kept + summed) if factor.ndim else factor for factor in factors]
    lengths, rank = np.broadcast_shapes(*(factor.shape for factor in factors)), len(kept)
    if len(factors) == 1 or math.prod(lengths[rank:]) == 1:
        product = math.prod(factors[1:], start=factors[0])
    else:
        # What one exact sum cannot hold is summed in parts.
        while rank < len(lengths) - 1 and math.prod(lengths[rank:]) > MOST_TERMS:
            rank += 1
        product = node(ops.Contract(), factors, lengths[:rank])
    product = product.reshape([*lengths[: len(kept)], *(n for n in product.shape[len(kept) :] if n > 1)])
    return product.sum(range(len(kept), product.ndim)).broadcast_to([walks[place].length for place in kept])


def _placed(placement: Placement, values: Tensor) -> Tensor:
    """Values at their nested places in the source, with zeros wherever the view does not reach."""
    source, shape, gaps, extents = placement.source, [], [], []
    for axis in range(source.ndim):
        walks = [*(placement.walks[place] for place in placement.along(axis)), Walk(1, axis, 1)]
        rooms = [walks[0].length, *(outer.step // inner.step for outer, inner in itertools.pairwise(walks))]
        used = [(walk.length, room) for walk, room in zip(walks, rooms) if room > 1]
        shape += [length for length, _ in used]
        gaps += [(0, room - length) for length, room in used]
        extents.append(math.prod(rooms))
    spaced = pad(values.reshape(shape), gaps).reshape(extents)
    kept, borders = [], []
    for start, extent, whole in zip(placement.origin, extents, source.shape):
        if start >= whole or start + extent <= 0:
            return constant(np.zeros(source.shape))
        kept.append(slice(max(-start, 0), min(extent, whole - start)))
        borders.append((max(start, 0), max(whole - start - extent, 0)))
    is_whole = all(part == slice(0, extent) for part, extent in zip(kept, extents))
    return pad(spaced if is_whole else spaced[tuple(kept)], borders)
