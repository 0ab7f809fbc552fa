"""Products with a constant matrix as shifts and adds, of which its rows share as many as they can."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from accel.dataflow.circuits.arithmetic import Term
from accel.dataflow.circuits.circuit import Circuit, Wire

LONGEST_SEARCH = 256
"""Terms of a row among which pairs are sought at once. The search grows with the square of this."""

_Entry = tuple[int, int, int]
"""A wire's number, a shift and a sign."""


def share_pairs(circuit: Circuit, rows: Sequence[Sequence[Term]]) -> list[list[Term]]:
    """The same sums, in which a pair of terms that occurs twice or more, at any shift, is added only once.

    Only terms of equal depth are paired, so no tree of adders gets deeper.
    """
    numbers: dict[Wire, int] = {}
    finished: list[list[Term]] = [[] for _ in rows]
    level = [list(row) for row in rows]
    while any(level):
        entries = [sorted(_entry(term, numbers) for term in row) for row in level]
        wires, taken = list(numbers), set[tuple[int, int]]()
        level = [[] for _ in rows]
        for (one, other, distance, sign), places in _commonest_pairs(entries):
            free, claimed = [], set[tuple[int, int]]()
            for row, first, second in places:
                pair = {(row, first), (row, second)}
                if taken.isdisjoint(pair) and claimed.isdisjoint(pair):
                    free.append((row, first, second))
                    claimed |= pair
            if len(free) < 2:
                continue
            taken |= claimed
            shifted = (
                circuit.left(wires[one], max(-distance, 0)),
                circuit.left(wires[other], max(distance, 0)),
            )
            shared = circuit.add(*shifted, sign)
            for row, first, second in free:
                shift = min(entries[row][first][1], entries[row][second][1])
                level[row].append(Term(circuit.left(shared, shift), entries[row][first][2]))
        for row, own in enumerate(entries):
            left = (entry for place, entry in enumerate(own) if (row, place) not in taken)
            finished[row] += [Term(circuit.left(wires[number], shift), sign) for number, shift, sign in left]
    return finished


def _entry(term: Term, numbers: dict[Wire, int]) -> _Entry:
    base, shift = term.wire.unshifted()
    return numbers.setdefault(base, len(numbers)), shift, term.sign


def _commonest_pairs(rows: list[list[_Entry]]) -> list[tuple[tuple[int, ...], list[tuple[int, int, int]]]]:
    """Each (wire, wire, distance, relative sign) that occurs again, with its (row, place, place)."""
    found = defaultdict(list)
    for row, entries in enumerate(rows):
        for start in range(0, len(entries), LONGEST_SEARCH):
            some = list(enumerate(entries[start : start + LONGEST_SEARCH], start))
            for (first, one), (second, other) in itertools.combinations(some, 2):
                found[one[0], other[0], other[1] - one[1], one[2] * other[2]].append((row, first, second))
    repeated = [(pair, places) for pair, places in found.items() if len(places) > 1]
    return sorted(repeated, key=lambda item: (-len(item[1]), abs(item[0][2])))
