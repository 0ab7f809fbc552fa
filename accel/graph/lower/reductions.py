"""Lowering contractions, sums and maxima."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from accel.errors import TooWideError
from accel.graph import ops
from accel.graph.fixed import Fixed
from accel.graph.lower.lowering import Lowering, rule
from accel.graph.tensor import Tensor
from accel.graph.values import Value
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.format import OPERAND_BITS, VALUE_BITS
from accel.ir.view import Buffer, Shape, View, contraction_bounds, dense_strides


def _operand(lowering: Lowering, tensor: Tensor) -> tuple[View, int]:
    """A 16-bit operand in memory. It is narrowed and stored before it is viewed, so windows are not
    unrolled and the kernel that computes it keeps its own order of axes."""
    if isinstance(tensor.op, ops.Reindex | ops.Reshape):
        source, viewed = tensor.args[0], lowering.values[tensor]
        if (viewed.expr.bits > OPERAND_BITS or not viewed.is_plain) and source.size <= tensor.size:
            view, fraction = _operand(lowering, source)
            value = Value.of(view, fraction, source.shape, tensor.source)
            if isinstance(tensor.op, ops.Reindex):
                value = lowering.out.reindexed(value, source.shape, tensor.op, tensor.shape)
            return lowering.out.view(value, tensor.shape), fraction
    value = lowering.value(tensor)
    value = replace(value, number=value.number.within(OPERAND_BITS))
    return lowering.out.view(value, tensor.shape), value.number.fraction


@rule.register
def _contract(op: ops.Contract, tensor: Tensor, lowering: Lowering) -> Value:
    (left, first), (right, second) = (_operand(lowering, arg) for arg in tensor.args)
    full = np.broadcast_shapes(*(arg.shape for arg in tensor.args))
    body = ir.apply(p.MUL, ir.load(left), ir.load(right))
    bounds = contraction_bounds(left, right, full, tensor.ndim)
    total = _reduction(p.ADD, full[tensor.ndim :], body, bounds)
    return Value(Fixed(total, first + second), tensor.shape, tensor.source)


@rule.register
def _fold(op: ops.Fold, tensor: Tensor, lowering: Lowering) -> Value:
    extents = tensor.args[0].shape[tensor.ndim :]
    growth = 0 if op.maximum else (math.prod(extents) - 1).bit_length()
    value = lowering.reducible(tensor.args[0], VALUE_BITS - growth)
    total = _reduction(p.MAX if op.maximum else p.ADD, extents, value.expr)
    return Value(Fixed(total, value.number.fraction), tensor.shape, tensor.source)


@rule.register
def _argmax(op: ops.Argmax, tensor: Tensor, lowering: Lowering) -> Value:
    """The maximum of each value with its distance from the end in the low bits."""
    extents = tensor.args[0].shape[tensor.ndim :]
    extent = math.prod(extents)
    bits = (extent - 1).bit_length()
    value = lowering.reducible(tensor.args[0], VALUE_BITS - bits)
    countdown = Buffer.constant("countdown", np.arange(extent)[::-1])
    distance = ir.load(View(countdown, 0, (0,) * tensor.ndim + dense_strides(extents)))
    best = _reduction(p.MAX, extents, ir.apply(p.ADD, ir.apply(p.MUL, value.expr, 1 << bits), distance))
    index = ir.apply(p.ADD, ir.apply(p.MUL, ir.apply(p.AND, best, (1 << bits) - 1), -1), extent - 1)
    return Value(Fixed(ir.apply(p.MAX, index, 0), 0), tensor.shape, tensor.source)


def _reduction(
    primitive: p.Primitive, extents: Shape, body: ir.Expr, bounds: p.Interval | None = None
) -> ir.Expr:
    total = ir.reduce(primitive, extents, body, bounds)
    if total.bits > VALUE_BITS:
        raise TooWideError(
            f"a sum of {math.prod(extents)} products needs {total.bits} bits, over {VALUE_BITS}; "
            "narrow an operand to fewer bits"
        )
    return ir.const(total.low) if isinstance(body, ir.Const) else total
