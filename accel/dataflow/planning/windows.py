"""Windows: memories that take a stream in order, and give its elements in the order that a stage wants.

A convolution's line buffer is a window, and so is the buffer of a transpose.

The stream is written a *word* at a time. Words are spread over banks, along each dimension so many that the
words which one beat reads never share a bank. The outermost dimension that has banks is a ring of rows, which
takes in the dimensions outside it, so a window keeps only the rows that are still to be read.

The reader's *position* is a straight line through its outer loops. It never reads further than `ahead` of
that, nor further back than `behind`, and these two numbers are all that the reader and the writer wait on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from accel.dataflow.circuits import arithmetic
from accel.dataflow.circuits.circuit import BLOCK_RAM_NS, LUT_NS, Circuit, Op, Walk, Wire
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.tables import look_up
from accel.dataflow.circuits.technology import Resources, Technology
from accel.dataflow.network.nodes import OUTSIDE, Access
from accel.dataflow.planning.reach import Reach, filled_in, reach_of
from accel.ir.placement import ceil_div
from accel.ir.view import Shape


class Pick(NamedTuple):
    """An element that a window gives in each beat."""

    access: Access
    lane: Shape


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@dataclass(frozen=True, eq=False)
class Axis:
    """A dimension of the stream, in `words` parts of `word` elements.

    `coordinates` has a row for each value of the dimension's counter, and `columns` says which column each
    pick reads. A beat reads the `span` words from `bases[counter]` on.
    """

    word: int
    words: int
    strides: Shape
    coordinates: np.ndarray
    columns: np.ndarray
    bases: np.ndarray
    span: int

    @property
    def banks(self) -> int:
        return power_of_two(self.span)

    @property
    def address_bits(self) -> int:
        return ((self.words - 1) // self.banks).bit_length()


class Window:
    """The layout of a window for some picks, and the circuit that reads it."""

    def __init__(
        self, picks: Sequence[Pick], folding: Folding, source_lanes: int, technology: Technology
    ) -> None:
        self.picks, self.folding, self.technology = picks, folding, technology
        self.stream, self.fill = picks[0].access.stream, picks[0].access.fill
        self.axes = _axes(picks, folding, source_lanes)
        self.word = math.prod(axis.word for axis in self.axes)
        banked = (place for place, axis in enumerate(self.axes) if axis.span > 1)
        self.ring = next(banked, len(self.axes) - 1)
        """The dimension that is a ring."""
        self.bank_counts = (self.axes[self.ring].banks, *(min(each.banks, each.words) for each in self.inner))
        self.bank_count = math.prod(self.bank_counts)
        self.row = self.word * math.prod(axis.words for axis in self.inner)
        self.rows = self.bank_counts[0] * (1 if any(axis.address_bits for axis in self.inner) else 2)
        self._circuits: dict[int, Circuit] = {}

    @property
    def inner(self) -> list[Axis]:
        """The dimensions inside the ring."""
        return self.axes[self.ring + 1 :]

    @cached_property
    def reach(self) -> Reach:
        return reach_of(list(dict.fromkeys(pick.access for pick in self.picks)), self.folding)

    def demands(self) -> tuple[int, np.ndarray, np.ndarray]:
        reach, positions = self.reach, self.reach.positions()
        needed = np.clip(positions + reach.ahead, 1, self.stream.size)
        return (
            self.folding.beats // len(positions),
            -(-needed // self.word) * self.word,
            positions - reach.behind,
        )

    def hold(self, elements: int) -> None:
        """Make the ring large enough for so many."""
        self.rows = max(self.rows, power_of_two(ceil_div(elements, self.row)))

    @property
    def capacity(self) -> int:
        return self.rows * self.row

    @property
    def depth(self) -> int:
        return self.rows // self.bank_counts[0] << sum(axis.address_bits for axis in self.inner)

    @property
    def bank(self) -> Resources:
        return self.technology.ram(self.word * self.stream.bits, self.depth)

    @property
    def position_bits(self) -> int:
        """Enough for the difference of any two positions that the reader and the writer compare."""
        furthest = self.capacity + self.reach.slack + abs(self.reach.ahead) + abs(self.reach.behind)
        return furthest.bit_length() + 2

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.stream.low, self.stream.high
        is_filled = any((axis.coordinates == OUTSIDE).any() for axis in self.axes)
        return (min(low, self.fill), max(high, self.fill)) if is_filled else (low, high)

    @property
    def circuit(self) -> Circuit:
        if self.rows not in self._circuits:
            self._circuits[self.rows] = _Reader(self).circuit
        return self._circuits[self.rows]


def _axes(picks: Sequence[Pick], folding: Folding, source_lanes: int) -> list[Axis]:
    """A word is as wide as the writer's beat, or wider if the reader takes aligned runs that are."""
    axes: list[Axis] = []
    scratch = Circuit(folding.loops, Technology("ecp5"))
    may_widen = True
    for place, dimension in reversed(list(enumerate(picks[0].access.dimensions))):
        _, sums = folding.counter(scratch, dimension.strides)
        keys = [(access, int(np.dot(lane, dimension.strides))) for access, lane in picks]
        found = {(access, offset): access.dimensions[place] for access, offset in keys}
        tables = [each.table[each.first + offset + sums] for (_, offset), each in found.items()]
        coordinates, merged = np.unique(np.stack(tables, axis=1), axis=1, return_inverse=True)
        numbers = dict(zip(found, merged.ravel(), strict=True))
        written = min(source_lanes, dimension.extent)
        source_lanes //= written
        word, width = written, _bases(coordinates, 1)[1]
        if may_widen and dimension.extent % width == 0 and _bases(coordinates, width)[1] == 1:
            word = math.lcm(written, width)
        may_widen &= word == dimension.extent
        columns = np.array([numbers[key] for key in keys])
        bases, span = _bases(coordinates, word)
        axes.append(
            Axis(word, dimension.extent // word, dimension.strides, coordinates, columns, bases, span)
        )
    single = np.zeros((1, 1), int)
    return axes[::-1] or [
        Axis(1, 1, (0,) * len(folding.extents), single, np.zeros(len(picks), int), single[0], 1)
    ]


def _bases(coordinates: np.ndarray, word: int) -> tuple[np.ndarray, int]:
    """The first word that each beat reads, and the most words that one reads.

    A base that runs straight on into the padding is best, since each lane then keeps its place in the words.
    """
    is_inside = coordinates != OUTSIDE
    if not is_inside.any():
        return np.zeros(len(coordinates), int), 1
    is_read = is_inside.any(1)
    least, most = np.where(is_inside, coordinates, coordinates.max()).min(1), coordinates.max(1)
    span = int((most // word - least // word)[is_read].max()) + 1
    counts, read = np.arange(len(coordinates)), np.flatnonzero(is_read)
    slope = int(np.median(np.diff(most[read]) // np.diff(read))) if len(read) > 1 else 0
    straight = (slope * counts + (least - slope * counts)[is_read].min()) // word
    straight_span = int((most // word - straight)[is_read].max()) + 1
    if straight_span <= power_of_two(span) and straight_span <= most.max() // word + 1:
        return straight, straight_span
    return filled_in(np.where(is_read, least // word, OUTSIDE)), span


class _Reader:
    """Builds the circuit that addresses the banks, turns their words into order, and gives the picks."""

    def __init__(self, window: Window) -> None:
        self.window, self.circuit = window, Circuit(window.folding.loops, window.technology)
        circuit = self.circuit
        bases, self._places, self._insides = zip(*map(self._tables, window.axes), strict=True)
        bases = (self._ring_base(bases), *bases[window.ring + 1 :])
        block = self._banks(bases)
        for place, (axis, base) in enumerate(zip(window.axes[window.ring :], bases, strict=True)):
            block = self._turned(block, place, axis, base)
        # From (banks of each dimension, then the word) to an axis of elements for each dimension.
        rank = len(window.axes)
        block = block.reshape(
            (1,) * window.ring + block.shape[:-1] + tuple(axis.word for axis in window.axes)
        )
        block = block.transpose([each for place in range(rank) for each in (place, rank + place)])
        block = block.reshape([block.shape[2 * place] * block.shape[2 * place + 1] for place in range(rank)])
        for place in range(rank):
            block = np.stack([self._chosen(block, place, *each) for each in self._places[place]], place)
        fill, lanes = circuit.constant(window.fill), []
        for columns in zip(*(axis.columns for axis in window.axes), strict=True):
            flags = [insides[column] for insides, column in zip(self._insides, columns, strict=True)]
            is_inside = arithmetic.tree(flags, lambda one, other: circuit.both(one, other, (0, 1)))
            lanes.append(circuit.select(is_inside, block[columns], fill))
        circuit.results = [lanes]

    def _tables(self, axis: Axis) -> tuple[Wire, list[tuple[Wire, np.ndarray]], list[Wire]]:
        """The base, and for each column a choice among places in the words read, and whether it is inside."""
        counter, _ = self.window.folding.counter(self.circuit, axis.strides)
        is_inside = axis.coordinates != OUTSIDE
        places = np.where(is_inside, axis.coordinates - axis.bases[:, None] * axis.word, OUTSIDE)
        options = [np.unique(filled_in(column), return_inverse=True) for column in places.T]
        table = np.column_stack([axis.bases, *(choices for _, choices in options), is_inside])
        base, *rest = look_up(self.circuit, counter, table)
        choices = [(wire, values) for wire, (values, _) in zip(rest[: len(options)], options, strict=True)]
        return base, choices, rest[len(options) :]

    def _ring_base(self, bases: Sequence[Wire]) -> Wire:
        """The row in the ring, which goes on turning from one run to the next."""
        circuit, window = self.circuit, self.window
        row, pitch = circuit.constant(0), 1
        for base, axis in zip(bases[window.ring :: -1], window.axes[window.ring :: -1], strict=True):
            if pitch % window.rows:
                row = circuit.add(row, arithmetic.times_constant(circuit, base, pitch % window.rows))
            pitch *= axis.words
        if pitch % window.rows:
            runs = Walk((0,) * len(circuit.loops), per_run=pitch % window.rows)
            row = circuit.add(row, circuit.wire(Op.WALK, (), runs, (0, window.rows - 1)))
        return row

    def _banks(self, bases: Sequence[Wire]) -> np.ndarray:
        """Each bank's word, as elements along a last axis."""
        circuit, window, stream = self.circuit, self.window, self.window.stream
        axes, block = window.axes[window.ring :], np.empty((*window.bank_counts, window.word), object)
        widths = [(window.rows // axes[0].banks).bit_length() - 1, *(each.address_bits for each in axes[1:])]
        after_ns = BLOCK_RAM_NS if window.bank["block_rams"] else 0.0
        for number, bank in enumerate(np.ndindex(window.bank_counts)):
            fields = []
            for own, base, axis, width in zip(bank, bases, axes, widths, strict=True):
                rounded_up = circuit.right(
                    circuit.plus(base, axis.banks - 1 - own), axis.banks.bit_length() - 1
                )
                fields.append((circuit.low_bits(rounded_up, width), width))
            bounds = 0, (1 << window.word * stream.bits) - 1
            word = circuit.wire(Op.READ, [circuit.join(fields[::-1])], number, bounds, 2 * LUT_NS, after_ns)
            starts = range(0, window.word * stream.bits, stream.bits)
            block[bank] = [circuit.field(word, start, stream.low, stream.high) for start in starts]
        return block

    def _turned(self, block: np.ndarray, place: int, axis: Axis, base: Wire) -> np.ndarray:
        """From banks to the words from the base on, along one dimension."""
        turn, last = self.circuit.low_bits(base, axis.banks.bit_length() - 1), block.shape[place] - 1
        orders = (np.minimum((np.arange(axis.banks) + word) % axis.banks, last) for word in range(axis.span))
        return np.stack([self._chosen(block, place, turn, order) for order in orders], place)

    def _chosen(self, block: np.ndarray, place: int, index: Wire, options: np.ndarray) -> np.ndarray:
        """`block[..., options[index], ...]` along one axis."""
        rows = np.moveaxis(block.take(options, place), place, -1)
        chosen = [self.circuit.choose(index, row) for row in rows.reshape(-1, len(options)).tolist()]
        return np.array(chosen, object).reshape(rows.shape[:-1])
