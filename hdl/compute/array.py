"""The output-stationary array of multipliers, plain or packed.

A packed array does two multiply-adds with each multiplier, by Winograd's inner product:

    a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1

The last two terms belong to a whole row and a whole column, so they are summed once for each and taken off as
the results leave. Operands still come one outer product a cycle. Each pair of them takes two cycles, the
first for the upper half of the rows and the second for the lower, so two cells share a multiplier and an
adder. Sums wrap on the way, and are exact whenever the result fits.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.engine.config import EngineConfig
from accel.hdl.parts import flag_pipeline, named, registered, selected, selected_in_parts


def _cell_counts(config: EngineConfig) -> dict[str, int]:
    return {
        "group": config.columns // config.lanes,
        "row": config.rows // config.packing,
        "half": config.packing,
    }


def cell_layout(config: EngineConfig) -> data.StructLayout:
    """The cells that the lanes take at once: a `group` of a `row`, in a `half` of a packed array."""
    return data.StructLayout({name: range(count) for name, count in _cell_counts(config).items()})


def next_cell(config: EngineConfig, cell: Any) -> Any:
    """In row-major order."""
    fields, carry = [], Const(1)
    for name, count in _cell_counts(config).items():
        wraps = carry & (cell[name] == count - 1)
        fields.append(Mux(wraps, 0, cell[name] + carry)[: len(cell[name])])
        carry = wraps
    return Cat(fields)


class Array(wiring.Component):
    """Adds the outer product of `a` and `b` to its accumulators on each `valid` cycle.

    With `last`, the sums move to holding registers, where they stand from `delay` cycles later, and the
    accumulators start again from zero. The held cells are taken in row-major order, a group for each cycle of
    `take`. They are read a cycle after that, and are in `sums` after `read_delay` cycles.

    Ports:
        a: A value for each row.
        b: A value for each column.
        valid: With `last`, what to do with their products in this cycle.
        take: With `cell`, which group of held sums to read.
        sums: One for each lane.
    """

    delay = 2
    read_delay = 2

    def __init__(self, config: EngineConfig) -> None:
        self.config = config
        self.sum_shape = signed(config.accumulator_bits)
        super().__init__(
            {
                "a": In(signed(config.operand_bits)).array(config.rows),
                "b": In(signed(config.operand_bits)).array(config.columns),
                "valid": In(1),
                "last": In(1),
                "take": In(1),
                "cell": In(cell_layout(config)),
                "sums": Out(self.sum_shape).array(config.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # `clear` is also set by reset, so that the accumulators' only multiplexer is their reset pin.
        add, capture, clear = Signal(), Signal(), Signal(init=1)
        m.d.sync += [add.eq(self.valid), capture.eq(self.valid & self.last), clear.eq(self.valid & self.last)]
        held = []
        for row, a in enumerate(self.a):
            for column, b in enumerate(self.b):
                _, total = self._accumulated(m, self._product(a, b), 1, add, clear, f"{row}_{column}")
                with m.If(capture):
                    held.append(registered(m, total, f"held_{row}_{column}"))
        for port, choices in zip(self.sums, self._choices(held)):
            m.d.comb += port.eq(registered(m, selected(m, self._index(held), choices, "cells"), "cell"))
        return m

    def _product(self, a: Signal, b: Signal) -> Any:
        own = self.config.multiplier
        return a * b if own is None else own.product(a, b)

    def _accumulated(
        self, m: Module, product: Any, count: int, add: Any, clear: Any, name: str
    ) -> tuple[Signal, Signal]:
        """`count` sums that take the product in turn, a cycle later: the one before, and the new one."""
        sums = [Signal(self.sum_shape, name=f"accumulator{i}_{name}", reset_less=True) for i in range(count)]
        total = named(m, sums[0] + registered(m, product, f"product_{name}"), f"total_{name}", self.sum_shape)
        with m.If(clear):
            m.d.sync += [each.eq(0) for each in sums]
        with m.Elif(add):
            m.d.sync += [each.eq(value) for each, value in zip(sums, [*sums[1:], total])]
        return sums[-1], total

    def _index(self, held: Sequence[Signal]) -> Any:
        """The place of `cell` among a lane's choices, from one row of registers or all."""
        return Cat(self.cell.group, self.cell.row) if len(held) > self.config.columns else self.cell.group

    def _choices(self, held: Sequence[Signal]) -> list[list[Signal | None]]:
        """The registers that each lane reads."""
        lanes, columns = self.config.lanes, self.config.columns
        rows = [held[start : start + columns] for start in range(0, len(held), columns)]
        gap = [None] * ((1 << len(self.cell.group)) - columns // lanes)
        return [[each for row in rows for each in (*row[lane::lanes], *gap)] for lane in range(lanes)]


class PackedArray(Array):
    """With half the multipliers. A pair ends with its second product, or with a lone one that is `last`.

    Two pairs must not end in consecutive cycles.
    """

    delay = 5
    read_delay = 3

    def elaborate(self, platform: Any) -> Module:
        m, config = Module(), self.config
        waiting = Signal()
        ends = named(m, self.valid & (waiting | self.last), "pair_ends")
        with m.If(self.valid):
            m.d.sync += waiting.eq(~ends)
        ended = flag_pipeline(m, ends, 4, "ended")
        closed = flag_pipeline(m, self.valid & self.last, 4, "closed")
        add = registered(m, ended[2] | ended[3], "add")
        capture = registered(m, closed[2] | closed[3], "capture")
        clear = Signal(init=1)
        m.d.sync += clear.eq(closed[3])
        # The lanes read only the upper half's holding registers, into which the lower half then moves.
        counts = _cell_counts(config)
        half_ends = (self.cell.group == counts["group"] - 1) & (self.cell.row == counts["row"] - 1)
        move = registered(m, closed[3] | (self.take & half_ends), "move")

        def held_in_turn(product: Any, name: str) -> Signal:
            _, total = self._accumulated(m, product, 2, add, clear, name)
            with m.If(capture):
                lower = registered(m, total, f"lower_{name}")
            with m.If(move):
                return registered(m, lower, f"held_{name}")

        row_pairs, column_pairs = self._pairs(m, self.a, ends, "a"), self._pairs(m, self.b, ends, "b")
        with m.If(ends):
            columns = [[registered(m, value, "b") for value in pair] for pair in column_pairs]
            lower_rows = [
                [registered(m, v, "a_lower") for v in pair] for pair in row_pairs[config.rows // 2 :]
            ]
        cells, row_terms, column_terms = [], [], []
        for row, pairs in enumerate(zip(row_pairs, lower_rows)):
            a0, a1 = (registered(m, Mux(ends, upper, lower), "a") for upper, lower in zip(*pairs))
            for column, (b0, b1) in enumerate(columns):
                product = registered(m, a0 + b1, "left") * registered(m, a1 + b0, "right")
                cells.append(held_in_turn(product, f"{row}_{column}"))
            product = registered(m, a0, "left") * registered(m, a1, "right")
            row_terms.append(held_in_turn(product, f"row{row}"))
        for column, pairs in enumerate(zip(columns, columns[config.columns // 2 :])):
            b0, b1 = (registered(m, Mux(ended[1], left, right), "b_turn") for left, right in zip(*pairs))
            both = self._accumulated(m, b0 * b1, 2, add, clear, f"column{column}")
            with m.If(closed[4]):
                column_terms.append([registered(m, each, f"held_column{column}") for each in both])

        of_row = registered(m, selected(m, self.cell.row, row_terms, "rows"), "row_term")
        of_columns = self._read(m, [both[half] for half in range(2) for both in column_terms], "columns")
        for port, cell, of_column in zip(self.sums, self._read(m, cells, "cells"), of_columns):
            m.d.comb += port.eq(registered(m, cell - (of_row + of_column), "corrected", self.sum_shape))
        return m

    def _read(self, m: Module, held: Sequence[Signal], name: str) -> list[Any]:
        """For each lane, its value of the group that `cell` named two cycles ago.

        The registers lie all over the chip, so the choice among them ends in the cycle that corrects the sum.
        """
        values = []
        for choices in self._choices(held):
            parts = selected_in_parts(m, self._index(held), choices, name)
            values.append(functools.reduce(operator.or_, (registered(m, part, name) for part in parts)))
        return values

    def _pairs(self, m: Module, values: Sequence[Signal], ends: Signal, name: str) -> list[list[Signal]]:
        """Each operand after the one that waits for it, which is zero if none does."""
        firsts = [Signal(value.shape(), name=f"{name}_first", reset_less=True) for value in values]
        cleared = Signal(init=1)
        m.d.sync += cleared.eq(0)
        with m.If(ends | cleared):
            m.d.sync += [first.eq(0) for first in firsts]
        with m.Elif(self.valid):
            m.d.sync += [first.eq(value) for first, value in zip(firsts, values)]
        return [[first, value] for first, value in zip(firsts, values)]


def array_type(config: EngineConfig) -> type[Array]:
    return PackedArray if config.packing > 1 else Array
