"""A circuit: wires that know their range, and the pipeline stage in which they are ready.

Each operation is placed as early as its operands allow. When the delays in a row would pass `BUDGET_NS`, the
operation starts the next stage, and its operands come through registers. Equal operations are one wire, and
those on constants are worked out at once.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from accel.dataflow.circuits.technology import Technology
from accel.dataflow.network.nodes import width_of
from accel.ir.expr import operands_first
from accel.ir.view import Shape

BUDGET_NS = 7.8
"""The logic between two registers. With their own delays and routing, an ECP5 then reaches 100 MHz."""
LUT_NS = 1.3
CARRY_NS, CARRY_BIT_NS = 2.0, 0.04
BLOCK_RAM_NS = 6.0
"""From the clock to a block RAM's output."""
LUT_INPUTS = 4


class Op(enum.Enum):
    """What a wire does, with the meaning of its `detail`."""

    CONSTANT = enum.auto()
    INPUT = enum.auto()
    """(link, lane) of the beat that the stage takes."""
    WALK = enum.auto()
    """A `Walk` of the stage's loops."""
    FIRST = enum.auto()
    """Whether each of some loops is at its first step."""
    LAST = enum.auto()
    LEFT = enum.auto()
    """A shift by a constant."""
    FIELD = enum.auto()
    """A shift to the right by a constant, cut to the wire's width."""
    JOIN = enum.auto()
    """Unsigned operands side by side, lowest first, at these widths."""
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    """In one multiplier block."""
    LESS = enum.auto()
    EQUAL = enum.auto()
    AND = enum.auto()
    CHOOSE = enum.auto()
    """The first operand picks one of the others."""
    ROM = enum.auto()
    """A `Rom` at an address."""
    READ = enum.auto()
    """The number of a window's bank, which is read at an address."""
    ACCUMULATE = enum.auto()
    """An `Accumulator` of (term, whether it is the first, the start value)."""
    PRIMITIVE = enum.auto()
    """A user's primitive."""


class Walk(NamedTuple):
    """`start + sum(step * move)` over the loops, and `per_run` more in each run, wrapped to its wire."""

    moves: Shape
    start: int = 0
    per_run: int = 0


class Accumulator(NamedTuple):
    """`length` running sums or maxima, which take turns."""

    adds: bool
    length: int


@dataclass(eq=False, slots=True, repr=False)
class Wire:
    """An operation that takes its operands in `stage`. Its value is there `delay` into stage `ready`."""

    op: Op
    args: tuple[Wire, ...]
    detail: Any
    low: int
    high: int
    stage: int
    ready: int
    delay: float

    @property
    def bits(self) -> int:
        return width_of(self.low, self.high)

    @property
    def is_constant(self) -> bool:
        return self.op is Op.CONSTANT

    def unshifted(self) -> tuple[Wire, int]:
        return (self.args[0], self.detail) if self.op is Op.LEFT else (self, 0)


def carry_ns(bits: int) -> float:
    return CARRY_NS + CARRY_BIT_NS * bits


@dataclass(eq=False)
class Circuit:
    """The arithmetic of one beat of a stage that steps through `loops`, the last fastest.

    It may use `multipliers` multiplier blocks. A beat gives `results` if `gives` is 1, and adds `saturated`
    to the count of saturations.
    """

    loops: Shape
    technology: Technology
    multipliers: int = 0
    results: list[list[Wire]] = field(default_factory=list)
    gives: Wire | None = None
    saturated: Wire | None = None
    _wires: dict[Hashable, Wire] = field(default_factory=dict)

    @property
    def outputs(self) -> list[Wire]:
        flags = [wire for wire in (self.gives, self.saturated) if wire]
        return [wire for lanes in self.results for wire in lanes] + flags

    @property
    def latency(self) -> int:
        """Cycles from taking a beat to offering its results, which come straight from registers."""
        return max(max(wire.ready + (wire.delay > 0) for wire in self.outputs), 1)

    def used_wires(self) -> list[Wire]:
        return operands_first(self.outputs, lambda wire: wire.args)

    def wire(
        self,
        op: Op,
        args: Sequence[Wire],
        detail: Hashable,
        bounds: tuple[int, int],
        takes_ns: float = 0.0,
        register_ns: float | None = None,
        spare_ns: float = 0.0,
    ) -> Wire:
        """An operation. One with a `register_ns` ends in a register of its own, with that delay after it.

        It is put in a stage that has `spare_ns` left after it.
        """
        low, high = bounds
        if low == high and op is not Op.CONSTANT:
            return self.constant(low)
        key = (op, *args, detail, low, high)
        if key not in self._wires:
            stage, delay = max(((arg.ready, arg.delay) for arg in args), default=(0, 0.0))
            if delay and takes_ns and delay + takes_ns + spare_ns > BUDGET_NS:
                stage, delay = stage + 1, 0.0
            ready = (stage, delay + takes_ns) if register_ns is None else (stage + 1, register_ns)
            self._wires[key] = Wire(op, tuple(args), detail, low, high, stage, *ready)
        return self._wires[key]

    def constant(self, value: int) -> Wire:
        return self.wire(Op.CONSTANT, (), None, (int(value), int(value)))

    def input(self, link: int, lane: int, low: int, high: int) -> Wire:
        return self.wire(Op.INPUT, (), (link, lane), (low, high), LUT_NS)

    def walk(self, moves: Sequence[int], start: int = 0) -> Wire:
        ends = [move * (steps - 1) for move, steps in zip(moves, self.loops, strict=True)]
        bounds = start + sum(min(end, 0) for end in ends), start + sum(max(end, 0) for end in ends)
        return self.wire(Op.WALK, (), Walk(tuple(moves), start), bounds)

    def at(self, end: Op, loops: Sequence[int]) -> Wire:
        """Whether these loops are all at their FIRST step, or at their LAST."""
        return self.wire(end, (), tuple(loops), (int(not loops), 1), LUT_NS)

    def left(self, value: Wire, amount: int) -> Wire:
        base, earlier = value.unshifted()
        bounds = value.low << amount, value.high << amount
        return self.wire(Op.LEFT, [base], earlier + amount, bounds) if amount else value

    def right(self, value: Wire, amount: int) -> Wire:
        base, shift = value.unshifted()
        if amount <= shift:
            return self.left(base, shift - amount)
        return self.field(base, amount - shift, value.low >> amount, value.high >> amount)

    def field(self, value: Wire, start: int, low: int, high: int) -> Wire:
        """The bits from `start` on, as a number that the caller knows to lie from `low` to `high`."""
        return self.wire(Op.FIELD, [value], start, (low, high))

    def low_bits(self, value: Wire, count: int) -> Wire:
        mask = (1 << count) - 1
        if value.is_constant or value.unshifted()[1] >= count:
            return self.constant(value.low & mask)
        return value if value.low >= 0 and value.high <= mask else self.field(value, 0, 0, mask)

    def within(self, value: Wire, low: int, high: int) -> Wire:
        """The same value, where it is known to lie in a range. Elsewhere it may be anything."""
        low, high = max(low, value.low), min(high, value.high)
        if low > high:
            return self.constant(high)
        base, shift = value.unshifted()
        if shift:
            return self.left(self.within(base, -(-low >> shift), high >> shift), shift)
        return value if (low, high) == (value.low, value.high) else self.field(value, 0, low, high)

    def join(self, parts: Sequence[tuple[Wire, int]]) -> Wire:
        """Unsigned values with their widths, side by side and lowest first."""
        parts = [(value, bits) for value, bits in parts if bits]
        if len(parts) == 1:
            return parts[0][0]
        low = high = 0
        for value, bits in reversed(parts):
            low, high = (low << bits) + value.low, (high << bits) + value.high
        return self.wire(
            Op.JOIN, [value for value, _ in parts], tuple(bits for _, bits in parts), (low, high)
        )

    def add(self, first: Wire, second: Wire, sign: int = 1) -> Wire:
        """`first + second`, or with a negative `sign` their difference."""
        if second.is_constant and second.low == 0:
            return first
        if first.is_constant and first.low == 0 and sign > 0:
            return second
        ends = sign * second.low, sign * second.high
        bounds = first.low + min(ends), first.high + max(ends)
        walks = [self._as_walk(wire) for wire in (first, second)]
        if walks[0] and walks[1]:
            moves = [one + sign * other for one, other in zip(walks[0].moves, walks[1].moves, strict=True)]
            return self.walk(moves, walks[0].start + sign * walks[1].start)
        if shift := min(_low_zeros(first), _low_zeros(second)):
            return self.left(self.add(self.right(first, shift), self.right(second, shift), sign), shift)
        op = Op.ADD if sign > 0 else Op.SUBTRACT
        return self.wire(op, [first, second], None, bounds, carry_ns(width_of(*bounds)))

    def _as_walk(self, value: Wire) -> Walk | None:
        base, shift = value.unshifted()
        if value.is_constant:
            return Walk((0,) * len(self.loops), value.low)
        if base.op is Op.WALK and not base.detail.per_run:
            return Walk(tuple(move << shift for move in base.detail.moves), base.detail.start << shift)
        return None

    def plus(self, value: Wire, constant: int) -> Wire:
        return self.add(value, self.constant(constant))

    def less(self, first: Wire, second: Wire) -> Wire:
        if first.high < second.low or first.low >= second.high:
            return self.constant(first.high < second.low)
        if second.is_constant and second.low == 0:
            return self.field(first, first.bits - 1, 0, 1)
        if second.is_constant and (shift := _low_zeros(second)):
            first, second = self.right(first, shift), self.right(second, shift)
        inputs = sum(wire.bits for wire in (first, second) if not wire.is_constant)
        takes_ns = LUT_NS if inputs <= LUT_INPUTS else carry_ns(max(first.bits, second.bits))
        return self.wire(Op.LESS, [first, second], None, (0, 1), takes_ns)

    def equal(self, value: Wire, constant: int) -> Wire:
        if value.is_constant or not value.low <= constant <= value.high:
            return self.constant(value.low == constant)
        levels = 1 + (value.bits - 1).bit_length() // 3
        return self.wire(Op.EQUAL, [value, self.constant(constant)], None, (0, 1), levels * LUT_NS)

    def both(self, first: Wire, second: Wire, bounds: tuple[int, int]) -> Wire:
        """The bitwise and."""
        if first.is_constant and second.is_constant:
            return self.constant(first.low & second.low)
        for value, mask in ((first, second), (second, first)):
            if mask.is_constant and mask.low >= 0 and mask.low & (mask.low + 1) == 0:
                return self.low_bits(value, mask.low.bit_length())
        return self.wire(Op.AND, [first, second], None, bounds, LUT_NS)

    def choose(self, index: Wire, options: Sequence[Wire], spare_ns: float = 0.0) -> Wire:
        """`options[index]`, as a tree of choices among four."""
        if index.is_constant or len(set(options)) == 1:
            return options[min(index.low, len(options) - 1)]
        if len(options) > 4:
            low = self.low_bits(index, 2)
            groups = [self.choose(low, options[start : start + 4]) for start in range(0, len(options), 4)]
            return self.choose(self.right(index, 2), groups)
        if (shift := min(map(_low_zeros, options))) > 0:
            return self.left(self.choose(index, [self.right(each, shift) for each in options]), shift)
        bounds = min(each.low for each in options), max(each.high for each in options)
        takes_ns = LUT_NS * (len(options) - 1).bit_length()
        return self.wire(Op.CHOOSE, [index, *options], None, bounds, takes_ns, spare_ns=spare_ns)

    def select(self, condition: Wire, chosen: Wire, other: Wire) -> Wire:
        return self.choose(condition, [other, chosen])


def _low_zeros(value: Wire) -> int:
    """How many of the lowest bits are known to be zero."""
    if value.is_constant:
        return (value.low & -value.low).bit_length() - 1 if value.low else 64
    return value.unshifted()[1]
