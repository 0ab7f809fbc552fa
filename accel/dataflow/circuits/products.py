"""Sums of products: the matrix products and convolutions.

When multiplier blocks are short, one does the work of two by Winograd's inner product,

    x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1,

where all rows share `x0 * x1`, and the sum of `w0 * w1` is a constant at which a row's sum starts. What the
blocks cannot take is multiplied in LUTs. Weights that never change become shifts and adds.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from accel.dataflow.circuits import arithmetic
from accel.dataflow.circuits.arithmetic import Term
from accel.dataflow.circuits.circuit import Circuit, Wire
from accel.dataflow.circuits.lanes import Folding
from accel.dataflow.circuits.sharing import share_pairs
from accel.dataflow.circuits.tables import look_up
from accel.dataflow.network.nodes import Constant, Operand
from accel.ir.format import signed_bits
from accel.ir.view import dense_strides

FEWEST_ROWS = 3
"""So many rows must share their data before pairs save a block."""


def add_products(
    circuit: Circuit, data: np.ndarray, weights: np.ndarray, operand: Operand, folding: Folding, terms: range
) -> tuple[list[Wire], list[Wire] | None]:
    """Each row's sum in a beat, and what its total has to start from if that is not 0.

    `data` and `weights` are wires with a row for each output lane. `operand` is where the weights come from.
    """
    pairs = _pairs_by_row(circuit, data, weights, operand)
    shared = {
        key: arithmetic.total(circuit, _products(circuit, key[::2], key[1::2]))
        for key in dict.fromkeys(tuple(row[: 2 * count]) for row, count in zip(data, pairs, strict=True))
    }
    rows = []
    for row, own, count in zip(data, weights, pairs, strict=True):
        cut = 2 * count
        firsts = [circuit.add(one, other) for one, other in zip(row[:cut:2], own[1:cut:2], strict=True)]
        seconds = [circuit.add(one, other) for one, other in zip(row[1:cut:2], own[:cut:2], strict=True)]
        rows.append([*_products(circuit, firsts, seconds), Term(shared[tuple(row[:cut])], -1)])
    for own_terms, row, own, count in zip(rows, data, weights, pairs, strict=True):
        own_terms += _products(circuit, row[2 * count :], own[2 * count :])
    if len(rows) > 1 and all(weight.is_constant for weight in weights.flat):
        rows = share_pairs(
            circuit, [[term for term in row if term.wire.high or term.wire.low] for row in rows]
        )
    sums = [arithmetic.total(circuit, row) for row in rows]
    if operand.constant is None or not any(pairs):
        return sums, None
    return sums, _starts(circuit, operand.constant, folding, terms, pairs)


def _products(circuit: Circuit, firsts: Iterable[Wire], seconds: Iterable[Wire]) -> list[Term]:
    pairs = zip(firsts, seconds, strict=True)
    return [term for first, second in pairs for term in arithmetic.product_terms(circuit, first, second)]


def _pairs_by_row(circuit: Circuit, data: np.ndarray, weights: np.ndarray, operand: Operand) -> list[int]:
    """How many of each row's first terms go into multiplier blocks as pairs."""
    rows, most = len(data), data.shape[1] // 2
    counts = [0] * rows
    low, high = (
        sum(end(getattr(wire, name) for wire in wires.flat) for wires in (data, weights))
        for end, name in ((min, "low"), (max, "high"))
    )
    fits = signed_bits(low, high) <= min(circuit.technology.multiplier_bits)
    varies = not all(weight.is_constant for weight in weights.flat)
    is_worth = (
        max(wire.bits for wire in data.flat) * max(wire.bits for wire in weights.flat)
        > arithmetic.SMALL_PRODUCT
    )
    if operand.all_accesses or not (fits and varies and is_worth) or circuit.multipliers >= data.size:
        return counts
    groups: dict[tuple[Wire, ...], list[int]] = {}
    for number, row in enumerate(data):
        groups.setdefault(tuple(row), []).append(number)
    left = circuit.multipliers
    for members in groups.values():
        # Whole columns of pairs come first, since each column costs one more block for what it shares.
        columns = min(left // (len(members) + 1), most) if len(members) >= FEWEST_ROWS else 0
        left -= columns * (len(members) + 1)
        more = left - 1 if columns < most and min(left - 1, len(members)) >= FEWEST_ROWS else 0
        left -= more + bool(more)
        for place, number in enumerate(members):
            counts[number] = columns + (place < more)
    return counts


def _starts(
    circuit: Circuit, weights: Constant, folding: Folding, terms: range, pairs: list[int]
) -> list[Wire]:
    """Minus the sum of `w0 * w1` over each row's pairs in all beats."""
    assert weights.data is not None
    rank = len(folding.extents)
    own = [axis for axis in range(rank) if axis not in terms]
    steps = [
        count if weights.strides[axis] or axis in terms else 1 for axis, count in enumerate(folding.steps)
    ]
    moves = [stride * lanes for stride, lanes in zip(weights.strides, folding.lanes, strict=True)]
    grids = zip(np.indices([*steps, *folding.lanes], sparse=True), [*moves, *weights.strides], strict=True)
    values = weights.data[weights.offset + sum(index * stride for index, stride in grids)].astype(np.int64)
    values = values.transpose([*own, *terms, *(rank + axis for axis in (*own, *terms))])
    term_steps, term_lanes = (math.prod(counts[axis] for axis in terms) for counts in (steps, folding.lanes))
    values = values.reshape(-1, term_steps, len(pairs), term_lanes)
    products = values[..., 0:-1:2] * values[..., 1::2]
    is_pair = np.arange(products.shape[-1]) < np.array(pairs)[:, None]
    table = -(products * is_pair).sum((1, 3))
    places = dict(zip(own, dense_strides([steps[axis] for axis in own]), strict=True))
    return look_up(circuit, circuit.walk([places.get(axis, 0) for axis in folding.moving]), table)
