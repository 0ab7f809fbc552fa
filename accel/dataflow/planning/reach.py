"""How far around a straight line through its loops a stage reads a stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.network.nodes import OUTSIDE, Access, Dimension
from accel.ir.view import Shape

MOST_POSITIONS = 1 << 23
"""Positions are found for the outer loops only, as far as these have no more steps than this together."""


class Reach(NamedTuple):
    """The position is `sum(step * move)` over the outer `loops`. A beat reads below `position + ahead`, and
    neither it nor a later one reads below `position - behind`.

    `slack` is the furthest that the position jumps at once, be it from one run to the next.
    """

    loops: Shape
    moves: Shape
    ahead: int
    behind: int
    slack: int

    def positions(self) -> np.ndarray:
        return _line(self.loops, self.moves).ravel()


def filled_in(table: np.ndarray) -> np.ndarray:
    """A table in which each entry that is `OUTSIDE` has the last one that is not, or else the first."""
    inside = np.flatnonzero(table != OUTSIDE)
    if not len(inside):
        return np.zeros_like(table)
    return table[inside[np.maximum(np.searchsorted(inside, np.arange(len(table)), "right") - 1, 0)]]


def reach_of(accesses: Sequence[Access], folding: Folding) -> Reach:
    """With as many loops in the line as make the reach shortest."""
    pitches = (accesses[0].pitch(axis) * folding.lanes[axis] for axis in folding.moving)
    moves = tuple(max(round(pitch), 0) for pitch in pitches)
    best = _reach(accesses, folding, ())
    for count in range(1, len(moves) + 1):
        if not moves[count - 1] or math.prod(folding.loops[:count]) > MOST_POSITIONS:
            break
        found = _reach(accesses, folding, moves[:count])
        if found.ahead + found.behind < best.ahead + best.behind:
            best = found
    return best


def _line(loops: Shape, moves: Sequence[int]) -> np.ndarray:
    pairs = zip(np.indices(loops, sparse=True), moves, strict=True)
    return sum((steps * move for steps, move in pairs if move), np.zeros(loops, int))


def _reach(accesses: Sequence[Access], folding: Folding, moves: Shape) -> Reach:
    loops, size = folding.loops[: len(moves)], accesses[0].stream.size
    positions = _line(loops, moves)
    lowest, ahead = np.full(loops, size), 1
    for access in accesses:
        ends = [_ends(dimension, folding, len(moves)) for dimension in access.dimensions]
        least, most = (sum(each[end] * step for each, step in zip(ends, access.spacings)) for end in (0, 1))
        lowest, ahead = np.minimum(lowest, least), max(ahead, int((most + 1 - positions).max()))
    from_then_on = np.minimum.accumulate(np.ravel(lowest)[::-1])[::-1]
    slack = int(np.abs(np.diff(positions.ravel(), append=size)).max())
    return Reach(loops, moves, ahead, int((positions.ravel() - from_then_on).max()), slack)


def _ends(dimension: Dimension, folding: Folding, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest coordinate that is read, at each step of the first `count` loops."""
    outer = folding.moving[:count]
    lengths = [
        folding.lanes[axis] if axis in outer else extent for axis, extent in enumerate(folding.extents)
    ]
    spans = [stride * (length - 1) for stride, length in zip(dimension.strides, lengths, strict=True)]
    moves = folding.moves(dimension.strides)[:count]
    loops = tuple(steps if move else 1 for steps, move in zip(folding.loops, moves))
    starts = dimension.first + sum(min(span, 0) for span in spans) + _line(loops, moves)
    # Each pass doubles the length over which an entry holds the least, or the greatest.
    least = most = filled_in(dimension.table)
    covered, width = 1, sum(map(abs, spans)) + 1
    while more := min(covered, width - covered):
        least, most = np.minimum(least[:-more], least[more:]), np.maximum(most[:-more], most[more:])
        covered += more
    return least[starts], most[starts]
