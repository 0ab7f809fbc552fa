"""Nested counters, and values that follow them in a straight line."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value

from accel.dataflow.circuits.circuit import Walk


class Loops:
    """Loops of so many steps each, the last fastest, which take a step when `advance` is 1 and never stop."""

    def __init__(self, m: Module, steps: Sequence[int], advance: Any) -> None:
        self._m, self._steps, self._advance = m, steps, advance
        self._firsts = [Signal(init=1, name=f"loop{loop}_is_first") for loop in range(len(steps))]
        self._lasts = [
            Signal(init=count == 1, name=f"loop{loop}_is_last") for loop, count in enumerate(steps)
        ]
        self.counts = [Signal(range(count), name=f"loop{loop}") for loop, count in enumerate(steps)]
        for loop, (count, is_first, is_last) in enumerate(zip(self.counts, self._firsts, self._lasts)):
            with m.If(advance & self.are_last(range(loop + 1, len(steps)))):
                m.d.sync += [
                    count.eq(Mux(is_last, 0, count + 1)),
                    is_first.eq(is_last),
                    is_last.eq(count == steps[loop] - 2 if steps[loop] > 1 else 1),
                ]

    def are_first(self, loops: Sequence[int]) -> Value:
        return Cat(self._firsts[loop] for loop in loops).all()

    def are_last(self, loops: Sequence[int]) -> Value:
        return Cat(self._lasts[loop] for loop in loops).all()

    @property
    def is_last(self) -> Value:
        """Whether this is the last beat of a run."""
        return self.are_last(range(len(self._steps)))

    def ends_group(self, beats: int) -> Value:
        """Whether the innermost loops that have so many beats together are at their last."""
        first = len(self._steps)
        while beats > 1:
            first -= 1
            beats //= self._steps[first]
        return self.are_last(range(first, len(self._steps)))

    def walk(self, walk: Walk, shape: Shape, name: str = "walk") -> Signal:
        """A register that adds a constant in each beat. Which one depends on the loop that steps."""
        value = Signal(shape, init=Const(walk.start, shape).value, name=name)
        moves = [*walk.moves, *(0,) * (len(self._steps) - len(walk.moves))]
        spans = [move * (steps - 1) for move, steps in zip(moves, self._steps, strict=True)]
        change: Value = Const(walk.per_run - sum(spans), shape)
        for loop, move in enumerate(moves):
            change = Mux(self._lasts[loop], change, Const(move - sum(spans[loop + 1 :]), shape))
        with self._m.If(self._advance):
            self._m.d.sync += value.eq(value + change)
        return value
