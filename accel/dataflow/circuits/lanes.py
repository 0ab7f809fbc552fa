"""A node's axes, each divided into lanes that work at once and steps that follow each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accel.dataflow.circuits.circuit import Circuit, Wire
from accel.ir.view import Shape


@dataclass(frozen=True)
class Folding:
    """Index `step * lanes[axis] + lane` of each axis. A beat is one step of all the axes."""

    extents: Shape
    lanes: Shape

    @cached_property
    def steps(self) -> Shape:
        return tuple(extent // lanes for extent, lanes in zip(self.extents, self.lanes, strict=True))

    @cached_property
    def moving(self) -> list[int]:
        """The axes that have more than one step. They are a circuit's loops."""
        return [axis for axis, steps in enumerate(self.steps) if steps > 1]

    @property
    def loops(self) -> Shape:
        return tuple(self.steps[axis] for axis in self.moving)

    @property
    def beats(self) -> int:
        return math.prod(self.steps)

    def moves(self, strides: Sequence[int]) -> Shape:
        """What a step of each loop adds to `sum(index * stride)`."""
        return tuple(strides[axis] * self.lanes[axis] for axis in self.moving)

    def offsets(self, strides: Sequence[int]) -> np.ndarray:
        """What each lane adds to that, with length 1 along axes that add nothing."""
        pairs = zip(np.indices(self.lanes, sparse=True), strides, strict=True)
        return sum((lane * stride for lane, stride in pairs if stride), np.zeros((1,) * len(strides), int))

    def counter(self, circuit: Circuit, strides: Sequence[int]) -> tuple[Wire, np.ndarray]:
        """A wire that counts from 0, and for each of its values what the steps add to the sum."""
        moves, loops = self.moves(strides), self.loops
        unit = math.gcd(*moves) or 1
        ends = [move * (steps - 1) for move, steps in zip(moves, loops, strict=True)]
        least, most = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        counts = [steps if move else 1 for move, steps in zip(moves, loops, strict=True)]
        if (most - least) // unit < math.prod(counts):
            wire = circuit.walk([move // unit for move in moves], -least // unit)
            return wire, np.arange(least, most + 1, unit)
        places = [math.prod(counts[loop + 1 :]) * bool(move) for loop, move in enumerate(moves)]
        sums = sum(index * move for index, move in zip(np.indices(counts, sparse=True), moves, strict=True))
        return circuit.walk(places), np.ravel(sums)
