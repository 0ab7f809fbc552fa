"""Functions of one wire that are given as tables: weights, coordinates and nonlinearities."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from accel.dataflow.circuits.arithmetic import product, rounded_shift, times_constant
from accel.dataflow.circuits.circuit import BLOCK_RAM_NS, BUDGET_NS, LUT_INPUTS, LUT_NS, Circuit, Op, Wire
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.technology import Resources
from accel.dataflow.network.nodes import Constant, width_of
from accel.ir.placement import ceil_div
from accel.ir.primitives import TABLE_SEGMENTS, interpolate

WIDEST_ROM = 1152
"""Bits: a whole number of block RAMs side by side. Tools slow down on wider memories."""
SHORT = 64
"""A table of so many rows takes one LUT a bit, however irregular it is."""
PERIODS = (1, 2, 4, 8, 16)
FEW_VALUES = 512
"""A nonlinearity whose operand has no more values than this is stored whole, and not interpolated."""
SEGMENT_BITS = 8


@dataclass(frozen=True, eq=False)
class Rom:
    """A row of bits for each address, lowest first."""

    bits: np.ndarray
    resources: Resources

    @property
    def is_block(self) -> bool:
        return self.resources["block_rams"] > 0

    def words(self) -> list[int]:
        rows = np.packbits(self.bits, axis=1, bitorder="little")
        return [int.from_bytes(row.tobytes(), "little") for row in rows]


def look_up(circuit: Circuit, index: Wire, table: np.ndarray) -> list[Wire]:
    """A wire for each column of `table`, at the row `index`, which is not negative."""
    if index.is_constant:
        return [circuit.constant(value) for value in table[index.low]]
    columns, places = np.unique(table.astype(np.int64), axis=1, return_inverse=True)
    wires = _regular(circuit, index, columns) if len(columns) > SHORT else None
    wires = wires or _stored(circuit, index, columns)
    return [wires[place] for place in places.ravel()]


def constant_wires(circuit: Circuit, folding: Folding, constant: Constant) -> np.ndarray:
    """A wire for each lane, with length 1 along the axes that the constant does not depend on."""
    assert constant.data is not None
    counter, sums = folding.counter(circuit, constant.strides)
    offsets = folding.offsets(constant.strides)
    table = constant.data[constant.offset + sums[:, None] + offsets.ravel()]
    return np.array(look_up(circuit, counter, table), object).reshape(offsets.shape)


def interpolated(circuit: Circuit, value: Wire, points: np.ndarray) -> Wire:
    """As `interpolate` does, with only the points that the value can reach."""
    if value.high - value.low < FEW_VALUES:
        return _by_value(circuit, value, interpolate(points, np.arange(value.low, value.high + 1))[:, None])[
            0
        ]
    segment, fraction = circuit.right(value, SEGMENT_BITS), circuit.low_bits(value, SEGMENT_BITS)
    reached = points[segment.low + TABLE_SEGMENTS // 2 : segment.high + TABLE_SEGMENTS // 2 + 2].astype(
        np.int64
    )
    point, slope = _by_value(circuit, segment, np.stack([reached[:-1], np.diff(reached)], axis=1))
    rise = rounded_shift(circuit, product(circuit, slope, fraction), circuit.constant(SEGMENT_BITS))
    return circuit.add(point, rise)


def _by_value(circuit: Circuit, value: Wire, table: np.ndarray) -> list[Wire]:
    """`table[value - value.low]`. Turning the rows to suit the value's low bits saves an adder."""
    bits = (len(table) - 1).bit_length()
    turned = np.roll(np.resize(table, (1 << bits, table.shape[1])), value.low, axis=0)
    return look_up(circuit, circuit.low_bits(value, bits), turned)


def _regular(circuit: Circuit, index: Wire, table: np.ndarray) -> list[Wire] | None:
    """A long table as a line for each column and a short table, if it repeats away from its two ends."""
    for period in PERIODS:
        count = ceil_div(len(table), period)
        rounds = np.resize(table, (count, period, table.shape[1]))
        middle = count // 2
        slopes = rounds[middle, 0] - rounds[middle - 1, 0]
        rest = rounds - slopes * np.arange(count)[:, None, None]
        odd = np.flatnonzero((rest != rest[middle]).any((1, 2)))
        start, stop = int(odd[odd < middle].max(initial=-1)) + 1, int(odd[odd > middle].min(initial=count))
        if stop - start < count * 3 // 4:
            continue
        shift = period.bit_length() - 1
        number, phase = circuit.right(index, shift), circuit.low_bits(index, shift)
        short = np.concatenate([rest[: start + 1], rest[stop:]])
        is_before = circuit.less(number, circuit.constant(start))
        inner = circuit.select(is_before, circuit.within(number, 0, start), circuit.constant(start))
        after = circuit.within(circuit.plus(number, start + 1 - stop), 0, len(short) - 1)
        row = circuit.select(circuit.less(number, circuit.constant(stop)), inner, after)
        address = circuit.join([(phase, shift), (row, row.bits)])
        offsets = _stored(circuit, address, short.reshape(-1, table.shape[1]))
        lines = (times_constant(circuit, number, int(slope)) for slope in slopes)
        return [
            circuit.within(circuit.add(line, offset), int(column.min()), int(column.max()))
            for line, offset, column in zip(lines, offsets, table.T, strict=True)
        ]
    return None


def _stored(circuit: Circuit, index: Wire, table: np.ndarray) -> list[Wire]:
    lows, highs = table.min(0).tolist(), table.max(0).tolist()
    is_count = (np.diff(table, axis=0) == 1).all(0) & (index.op is Op.WALK)
    wires = {
        column: circuit.plus(index, low) if is_count[column] else circuit.constant(low)
        for column, (low, high) in enumerate(zip(lows, highs, strict=True))
        if low == high or is_count[column]
    }
    varying = [column for column in range(len(lows)) if column not in wires]
    widths = {column: width_of(lows[column], highs[column]) for column in varying}
    while varying:
        ends = list(
            itertools.takewhile(WIDEST_ROM.__ge__, itertools.accumulate(map(widths.__getitem__, varying)))
        )
        columns, varying = varying[: len(ends)], varying[len(ends) :]
        bits = np.hstack([table[:, [column]] >> np.arange(widths[column]) & 1 for column in columns])
        word = _rom(circuit, index, bits.astype(np.uint8))
        for column, end in zip(columns, ends, strict=True):
            wires[column] = circuit.field(word, end - widths[column], lows[column], highs[column])
    return [wires[column] for column in range(len(lows))]


def _rom(circuit: Circuit, index: Wire, bits: np.ndarray) -> Wire:
    depth, width = bits.shape
    varying = bits[:, bits.min(0) != bits.max(0)]
    different = len({column.tobytes() for column in varying.T})
    rom = Rom(bits, circuit.technology.rom(varying.shape[1], depth, different))
    bounds = 0, (1 << width) - 1
    if rom.is_block:
        return circuit.wire(Op.ROM, [index], rom, bounds, 2 * LUT_NS, BLOCK_RAM_NS)
    levels = 1 + max((depth - 1).bit_length() - LUT_INPUTS, 0)
    return circuit.wire(Op.ROM, [index], rom, bounds, min(levels * LUT_NS, BUDGET_NS))
