"""A unit for networks with weights of four bits or fewer: a matrix times a vector, on packed weights.

Such a product uses each weight once, so it waits for the memory port, where a weight takes at least a byte.
This unit takes four weights in each 16-bit word, and does four multiply-adds a lane a cycle.

    accel sim keywords.onnx --engine examples/codesign/packed_product.py:engine
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from amaranth.hdl import Module, Signal, signed
from amaranth.lib import data, memory, wiring

import accel

WEIGHT_BITS, PACKED = 4, 4
"""A word has one term's weights for this many outputs."""
MOST_TERMS, SUM_BITS = 1024, 30
VECTOR = 0
"""The setting of a feed with the vector. That of a feed with weights is its count of result vectors."""


class PackedProduct(wiring.Component):
    """Keeps the vector. Each feed of weights then has a word a lane for each of the vector's elements."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(UNIT.ports(lanes))

    def elaborate(self, platform: Any) -> Module:
        m, given = Module(), self.i.payload
        m.submodules.kept = kept = memory.Memory(
            shape=given.data.shape(), depth=MOST_TERMS // self.lanes, init=[]
        )
        write, read = kept.write_port(), kept.read_port()
        lane_bits = (self.lanes - 1).bit_length()

        # The pipeline stands still while finished sums wait for those before them to leave.
        weights, lane, multiplying = Signal.like(given), Signal(lane_bits), Signal()
        unsent = Signal(range(PACKED + 1))
        moves = ~(multiplying & weights.last & (unsent != 0))

        place = Signal(range(MOST_TERMS))
        m.d.comb += [self.i.ready.eq(moves), read.en.eq(moves), read.addr.eq(place >> lane_bits)]
        m.d.comb += [write.addr.eq(place), write.data.eq(given.data)]
        with m.If(moves):
            m.d.sync += [weights.eq(given), lane.eq(place), multiplying.eq(0)]
        with m.If(moves & self.i.valid):
            m.d.comb += write.en.eq(given.setting == VECTOR)
            m.d.sync += [multiplying.eq(given.setting != VECTOR), place.eq(place + 1)]
            with m.If(given.last):
                m.d.sync += place.eq(0)

        layout = data.ArrayLayout(self.o.payload.shape(), PACKED)
        sums, finished = Signal(layout), Signal(layout)
        m.d.comb += [self.o.valid.eq(unsent != 0), self.o.payload.eq(finished[0])]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [
                finished.eq(finished.as_value() >> self.o.payload.shape().size),
                unsent.eq(unsent - 1),
            ]

        element = Signal(signed(16))
        m.d.comb += element.eq(read.data[lane])
        with m.If(moves & multiplying):
            for group, column in np.ndindex(PACKED, self.lanes):
                weight = weights.data[column].word_select(group, WEIGHT_BITS).as_signed()
                total = sums[group][column] + weight * element
                m.d.sync += sums[group][column].eq(total)
                with m.If(weights.last):
                    m.d.sync += [finished[group][column].eq(total), sums[group][column].eq(0)]
            with m.If(weights.last):
                m.d.sync += unsent.eq(weights.setting)
        return m


def operands(kernel: Any) -> tuple[Any, Any] | None:
    """The matrix and the vector, if the kernel multiplies a constant one by the other."""
    if len(kernel.shape) != 1 or len(kernel.extents) != 2 or kernel.reduction.factors is None:
        return None
    matrix, vector = sorted(kernel.reduction.factors, key=lambda factor: factor.view.strides[0] == 0)
    is_product = (
        matrix.view.buffer.role == "constant" and vector.view.strides[0] == 0 != vector.view.strides[1]
    )
    return (matrix, vector) if is_product and not (matrix.view.dynamic or vector.view.dynamic) else None


def takes(kernel: Any, lanes: int) -> bool:
    found = operands(kernel)
    return found is not None and found[0].bits <= WEIGHT_BITS and kernel.extents[1] <= MOST_TERMS


def feeds(kernel: Any, lanes: int) -> Iterator[accel.Feed]:
    matrix, vector = sorted(
        kernel.reduction.factors, key=lambda factor: factor.view.buffer.role != "constant"
    )
    yield accel.Feed(vector.view, VECTOR)
    weights = np.broadcast_to(matrix.view.of(matrix.view.buffer.data, kernel.extents), kernel.extents)
    for first in range(0, len(weights), PACKED * lanes):
        rows = weights[first : first + PACKED * lanes].astype(np.int64) % (1 << WEIGHT_BITS)
        groups = np.pad(rows, ((0, -len(rows) % lanes), (0, 0))).reshape(-1, lanes, rows.shape[1])
        words = sum(group << WEIGHT_BITS * place for place, group in enumerate(groups))
        yield accel.Feed(words.T, setting=len(groups))


UNIT = accel.CustomUnit(
    "packed_product", PackedProduct, takes, feeds, result_bits=SUM_BITS, setting_bits=3, latency=1 + PACKED
)
engine = accel.load_engine("de2i150").with_units(UNIT)
