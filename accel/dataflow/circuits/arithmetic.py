"""Sums, products, shifts and limits, from a circuit's simple operations."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from accel.dataflow.circuits.circuit import BUDGET_NS, CARRY_NS, Circuit, Op, Wire, carry_ns
from accel.ir.format import signed_bits

SMALL_PRODUCT = 20
"""With no more pairs of bits than this, a product is cheaper in LUTs than the wires to a multiplier block."""
FEW_DIGITS = 4
"""A constant of so many signed powers of two is multiplied by shifts and adds."""


class Term(NamedTuple):
    wire: Wire
    sign: int = 1


def total(circuit: Circuit, terms: Iterable[Term]) -> Wire:
    """A tree of adders that joins the earliest terms first, and among those the smallest."""
    terms = list(terms)
    constant = sum(term.wire.low * term.sign for term in terms if term.wire.is_constant)
    terms = [term for term in terms if not term.wire.is_constant]
    if constant or not terms:
        terms.append(Term(circuit.constant(constant)))
    numbers = itertools.count()

    def entry(term: Term) -> tuple[int, int, int, int, Term]:
        wire = term.wire
        return wire.ready, int(wire.delay / CARRY_NS), max(wire.high, -wire.low), next(numbers), term

    heap = sorted(map(entry, terms))
    while len(heap) > 1:
        first, second = sorted((heapq.heappop(heap)[-1] for _ in range(2)), key=lambda term: -term.sign)
        joined = circuit.add(first.wire, second.wire, first.sign * second.sign)
        heapq.heappush(heap, entry(Term(joined, first.sign)))
    wire, sign = heap[0][-1]
    return circuit.add(circuit.constant(0), wire, sign)


def tree(values: Sequence[Wire], join: Callable[[Wire, Wire], Wire]) -> Wire:
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return join(tree(values[:half], join), tree(values[half:], join))


def signed_digits(constant: int) -> list[tuple[int, int]]:
    """The fewest (shift, sign) whose `sign << shift` add up to a constant."""
    digits, shift = [], 0
    while constant:
        if constant & 1:
            digits.append((shift, 2 - (constant & 3)))
            constant -= digits[-1][1]
        constant, shift = constant >> 1, shift + 1
    return digits


def times_constant(circuit: Circuit, value: Wire, constant: int) -> Wire:
    terms = (Term(circuit.left(value, shift), sign) for shift, sign in signed_digits(constant))
    return circuit.within(total(circuit, terms), *sorted((value.low * constant, value.high * constant)))


def product_bounds(first: Wire, second: Wire) -> tuple[int, int]:
    corners = [one * other for one in (first.low, first.high) for other in (second.low, second.high)]
    return min(corners), max(corners)


def product(circuit: Circuit, first: Wire, second: Wire) -> Wire:
    return circuit.within(
        total(circuit, product_terms(circuit, first, second)), *product_bounds(first, second)
    )


def product_terms(circuit: Circuit, first: Wire, second: Wire) -> list[Term]:
    """Terms that add up to a product, from multiplier blocks while the circuit has some left.

    In LUTs it is `second` that is cut into digits, so `first` should be the operand that products share.
    """
    (first, first_shift), (second, second_shift) = first.unshifted(), second.unshifted()
    if first.is_constant:
        first, second = second, first
    digits = signed_digits(second.low) if second.is_constant else None
    is_cheap = first.bits * second.bits <= SMALL_PRODUCT or min(first.bits, second.bits) <= 2
    is_cheap |= first.is_constant or (digits is not None and len(digits) <= FEW_DIGITS)
    terms = None if is_cheap else _in_blocks(circuit, first, second)
    if terms is None and digits is not None:
        terms = [Term(circuit.left(first, shift), sign) for shift, sign in digits]
    if terms is None:
        terms = _in_luts(circuit, first, second)
    return [Term(circuit.left(wire, first_shift + second_shift), sign) for wire, sign in terms]


def _pieces(circuit: Circuit, value: Wire, bits: int) -> list[tuple[Wire, int]]:
    """A value as parts of at most `bits` with a sign, each with its shift."""
    pieces, shift = [], 0
    while signed_bits(value.low, value.high) > bits:
        pieces.append((circuit.low_bits(value, bits - 1), shift))
        value, shift = circuit.right(value, bits - 1), shift + bits - 1
    return [*pieces, (value, shift)]


def _in_blocks(circuit: Circuit, first: Wire, second: Wire) -> list[Term] | None:
    wide, narrow = sorted((first, second), key=lambda wire: -signed_bits(wire.low, wire.high))
    most_wide, most_narrow = circuit.technology.multiplier_bits
    pairs = list(itertools.product(_pieces(circuit, wide, most_wide), _pieces(circuit, narrow, most_narrow)))
    if len(pairs) > circuit.multipliers:
        return None
    terms = []
    for (one, one_shift), (other, other_shift) in pairs:
        if len(pairs) > 1:
            parts = product_terms(circuit, one, other)
        else:
            circuit.multipliers -= 1
            bounds = product_bounds(one, other)
            parts = [Term(circuit.wire(Op.MULTIPLY, [one, other], None, bounds, BUDGET_NS, 0.0))]
        terms += [Term(circuit.left(wire, one_shift + other_shift), sign) for wire, sign in parts]
    return terms


def _in_luts(circuit: Circuit, shared: Wire, cut: Wire) -> list[Term]:
    """A row for every two bits of `cut`, which chooses among the multiples of `shared`."""
    zero, double, terms = circuit.constant(0), circuit.left(shared, 1), []
    for start in range(0, cut.bits, 2):
        count = min(cut.bits - start, 2)
        digit, sign = circuit.field(cut, start, 0, (1 << count) - 1), 1
        is_negative = cut.low < 0 and start + count == cut.bits
        if count == 1:
            options, sign = [zero, shared], -1 if is_negative else 1
        elif is_negative:
            negated = circuit.add(zero, shared, -1)
            options = [zero, shared, circuit.left(negated, 1), negated]
        else:
            options = [zero, shared, double, circuit.add(shared, double)]
        # A row that is in the same stage as its adder takes no registers, and can share the adder's LUTs.
        row = circuit.choose(digit, options, carry_ns(shared.bits + 4))
        terms.append(Term(circuit.left(row, start), sign))
    return terms


def shift_right(circuit: Circuit, value: Wire, amount: Wire) -> Wire:
    """A barrel shifter that takes two bits of the amount at a time, the highest first."""
    amount = circuit.within(amount, 0, amount.high)
    if amount.is_constant:
        return circuit.right(value, amount.low)
    for start in reversed(range(0, amount.bits, 2)):
        most = min(amount.high >> start, 3)
        options = [circuit.right(value, digit << start) for digit in range(most + 1)]
        value = circuit.choose(circuit.field(amount, start, 0, most), options)
    return value


def rounded_shift(circuit: Circuit, value: Wire, amount: Wire) -> Wire:
    halves = shift_right(circuit, circuit.left(value, 1), amount)
    return circuit.right(circuit.plus(halves, 1), 1)


def greater(circuit: Circuit, first: Wire, second: Wire) -> Wire:
    chosen = circuit.select(circuit.less(first, second), second, first)
    return circuit.within(chosen, max(first.low, second.low), max(first.high, second.high))


def lesser(circuit: Circuit, first: Wire, second: Wire) -> Wire:
    chosen = circuit.select(circuit.less(first, second), first, second)
    return circuit.within(chosen, min(first.low, second.low), min(first.high, second.high))


def clamp(circuit: Circuit, value: Wire, low: int, high: int) -> tuple[Wire, Wire]:
    """The value between two constants, and whether it was outside them."""
    is_below, fits = (circuit.less(value, circuit.constant(limit)) for limit in (low, high + 1))
    inside, one = circuit.within(value, low, high), circuit.constant(1)
    result = circuit.select(fits, inside, circuit.constant(high))
    is_above = circuit.select(fits, circuit.constant(0), one)
    return circuit.select(is_below, circuit.constant(low), result), circuit.select(is_below, one, is_above)


def bit_length(circuit: Circuit, value: Wire) -> Wire:
    """0 for a value that is not positive."""

    def length(start: int, stop: int) -> Wire:
        """If any bit from `start` to `stop` is set, or `start` is 0."""
        if stop - start == 1:
            return circuit.constant(stop) if start else circuit.field(value, 0, 0, 1)
        middle = (start + stop) // 2
        is_low = circuit.equal(circuit.field(value, middle, 0, (1 << stop - middle) - 1), 0)
        return circuit.select(is_low, length(start, middle), length(middle, stop))

    if value.is_constant or value.high <= 0:
        return circuit.constant(max(value.low, 0).bit_length())
    zero = circuit.constant(0)
    return circuit.select(circuit.less(value, zero), zero, length(0, value.high.bit_length()))
