"""Lowering gathers, puts and scatters."""

from __future__ import annotations

from dataclasses import replace

from accel.graph import fixed, ops
from accel.graph.fixed import Fixed
from accel.graph.lower.lowering import Lowering, format_of, rule
from accel.graph.tensor import Tensor
from accel.graph.values import Value
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.format import VALUE_BITS, Format
from accel.ir.view import Buffer, View


def _indexed(lowering: Lowering, array: View, axis: int, extent: int, index: Tensor) -> View:
    """A view in which an axis is replaced by those of `index`, and stepped through by its values."""
    position = lowering.value(index)
    place = fixed.floor(position.number).expr
    if place.low < 0:
        place = ir.apply(p.MAX, place, -extent)
        place = ir.apply(
            p.ADD, ir.apply(p.MIN, place, extent), ir.apply(p.MUL, ir.apply(p.LESS, place, 0), extent)
        )
    place = fixed.clamp(place, 0, extent - 1)
    stride, first = array.strides[axis], 0
    if stride < 0:
        # Offsets are never negative, so a reversed axis is counted from its other end.
        first = (extent - 1) * stride
        place, stride = ir.apply(p.ADD, ir.apply(p.MUL, place, -1), extent - 1), -stride
    offsets = ir.apply(p.MUL, place, stride)
    if array.dynamic:
        shift = replace(array.dynamic, strides=(0,) * len(position.domain))
        offsets = ir.apply(p.ADD, offsets, ir.load(shift))
    dynamic = lowering.out.view(position.having(offsets), index.shape, static=True)
    before, after = array.strides[:axis], array.strides[axis + 1 :]
    dynamic = replace(dynamic, strides=(0,) * len(before) + dynamic.strides + (0,) * len(after))
    return View(array.buffer, array.offset + first, before + (0,) * index.ndim + after, dynamic)


@rule.register
def _take(op: ops.Take, tensor: Tensor, lowering: Lowering) -> Value:
    source, index = tensor.args
    value = lowering.value(source)
    view = _indexed(lowering, lowering.out.view(value, source.shape), op.axis, source.shape[op.axis], index)
    return Value.of(view, value.number.fraction, tensor.shape, tensor.source)


def _overwritable(lowering: Lowering, array: Tensor) -> bool:
    """Whether `array` is a state, or a put into one, that only the state's next put reads."""
    for state, new in lowering.updates.items():
        while isinstance(new.op, ops.Put) and lowering.uses[new.args[0]] == 1:
            new = new.args[0]
            if new is array:
                return lowering.in_place.get(array, array) is state
    return False


def _put_format(lowering: Lowering, array: Tensor, row: Tensor) -> Format:
    """A variable keeps its format through puts. Anything else takes one that holds the row too."""
    first = array
    while isinstance(first.op, ops.Put):
        first = first.args[0]
    if first in lowering.variables:
        return lowering.variables[first][1]
    numbers = [value.number for value in lowering.terms([array, row])]
    fraction = fixed.common_fraction(numbers)
    parts = [number.at(fraction) for number in numbers]
    return format_of(min(part.low for part in parts), max(part.high for part in parts), fraction)


@rule.register
def _put(op: ops.Put, tensor: Tensor, lowering: Lowering) -> Value:
    array, index, row = tensor.args
    if _overwritable(lowering, array):
        lowering.in_place[tensor] = lowering.in_place.get(array, array)
        view, format = lowering.variables[lowering.in_place[tensor]]
    else:
        format = _put_format(lowering, array, row)
        view = View.whole(Buffer(tensor.source, tensor.size, format.low, format.high), tensor.shape)
        lowering.out.write(view, tensor.shape, lowering.narrowed(array, format))
    lowering.out.write(
        _indexed(lowering, view, 0, len(array), index), row.shape, lowering.narrowed(row, format)
    )
    return Value.of(view, format.fraction, tensor.shape, tensor.source)


@rule.register
def _scatter_add(op: ops.ScatterAdd, tensor: Tensor, lowering: Lowering) -> Value:
    index, rows = tensor.args
    value = lowering.reducible(rows, VALUE_BITS - index.size.bit_length())
    low, high = min(value.expr.low, 0) * index.size, max(value.expr.high, 0) * index.size
    view = View.whole(Buffer(tensor.source, tensor.size, low, high), tensor.shape)
    lowering.out.write(view, tensor.shape, Value(Fixed(ir.const(0), 0), tensor.shape, tensor.source))
    lowering.out.write(_indexed(lowering, view, 0, len(tensor), index), rows.shape, value, add=True)
    return Value.of(view, value.number.fraction, tensor.shape, tensor.source)
