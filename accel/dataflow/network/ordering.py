"""The order in which a node steps through its axes.

A node follows the order in which its largest operand arrives, so that little of it has to be kept. Axes that
the operand does not depend on, such as a convolution's filters, come last. The terms of a reduction come
after them, unless it is cheaper to keep partial sums than to keep the terms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from accel.dataflow.network.nodes import Access, State
from accel.ir.view import Shape


def loop_order(accesses: Sequence[Access], extents: Shape, rank: int, sum_bits: int) -> tuple[Shape, range]:
    """The axes from outermost to innermost, and the places among them of those from `rank` on."""
    ranked = sorted(accesses, key=lambda each: (isinstance(each.stream.node, State), -each.stream.size))

    def by_pitch(axes: range) -> list[int]:
        return sorted(axes, key=lambda axis: [-abs(access.pitch(axis)) for access in ranked])

    own, terms = by_pitch(range(rank)), by_pitch(range(rank, len(extents)))
    outer = own
    if ranked and terms:
        reach = ranked[0].pitch(terms[0])
        before = [axis for axis in own if abs(ranked[0].pitch(axis)) > reach]
        inner = own[len(before) :]
        sums = math.prod(extents[axis] for axis in inner) * sum_bits
        kept = sum(abs(each.pitch(terms[0])) * extents[terms[0]] * each.stream.bits for each in ranked)
        if sums < kept and is_in_order(ranked[0], extents, before + terms + inner):
            outer = before
    return (*outer, *terms, *own[len(outer) :]), range(len(outer), len(outer) + len(terms))


def is_in_order(access: Access, extents: Shape, order: Sequence[int]) -> bool:
    """Whether stepping through the axes in this order never goes back in the stream."""
    covered = 0.0
    for axis in reversed(order):
        pitch = float(access.pitch(axis))
        if pitch < covered:
            return False
        covered += pitch * (extents[axis] - 1)
    return True


def kept_bits(access: Access, extents: Shape) -> float:
    """Roughly what a reader must keep of a stream: all that lies under the first axis that goes back."""
    covered = kept = 0.0
    for axis in reversed(range(len(extents))):
        pitch = float(access.pitch(axis))
        goes_back = pitch < covered
        if goes_back:
            kept = covered
        covered += abs(pitch) * (extents[axis] - 1)
    return kept * access.stream.bits
