"""Lowering functions of each element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from accel.errors import GraphError, PrecisionError
from accel.graph import fixed, ops
from accel.graph.fixed import Fixed
from accel.graph.lower.lowering import Lowering, rule
from accel.graph.tensor import Tensor
from accel.graph.values import Value
from accel.ir import expr as ir
from accel.ir.bounds import check_bounds
from accel.ir.format import VALUE_BITS

MOST_OCTAVES = 24
"""Of a 32-bit result, between its proved peak and its usual values, which then keep 7 bits."""


def _combined(lowering: Lowering, tensor: Tensor, values: Sequence[Value]) -> tuple[list[Fixed], Value]:
    """The operands of a map over one domain, and the one that names the result."""
    pairs = zip(values, tensor.args, strict=True)
    joined = lowering.out.together(
        [lowering.out.broadcast(value, arg.shape, tensor.shape) for value, arg in pairs]
    )
    leader = max(joined, key=lambda value: (bool(ir.reductions([value.expr])), not value.is_plain))
    if leader.is_plain:
        leader = replace(leader, name=tensor.source)
    return [value.number for value in joined], leader


@rule.register
def _map(op: ops.Map, tensor: Tensor, lowering: Lowering) -> Value:
    if op.function in ("multiply", "wide_multiply", "floor_divide"):
        values = [lowering.value(arg) for arg in tensor.args]
    elif op.function == "where":
        values = [lowering.value(tensor.args[0]), *lowering.terms(tensor.args[1:])]
    else:
        values = lowering.terms(tensor.args, limits=op.function != "add")
    numbers, leader = _combined(lowering, tensor, values)
    return replace(leader, number=fixed.FUNCTIONS[op.function](*numbers))


@rule.register
def _custom(op: ops.Custom, tensor: Tensor, lowering: Lowering) -> Value:
    numbers, leader = _combined(lowering, tensor, [lowering.narrowed(arg, op.format) for arg in tensor.args])
    check_bounds(op.primitive, [(number.expr.low, number.expr.high) for number in numbers])
    result = ir.apply(op.primitive, *(number.expr for number in numbers))
    if result.bits > VALUE_BITS:
        raise GraphError(f"'{op.primitive}' needs {result.bits} bits, over {VALUE_BITS}; narrow its operands")
    return replace(leader, number=Fixed(result, op.format.fraction))


@rule.register
def _narrow(op: ops.Narrow, tensor: Tensor, lowering: Lowering) -> Value:
    if op.format:
        value = lowering.narrowed(tensor.args[0], op.format)
    else:
        value = lowering.value(tensor.args[0], op.bits)
        value = replace(value, number=value.number.within(op.bits, unbiased=op.unbiased))
    return lowering.out.plain(value) if op.stored else value


@rule.register
def _quantise(op: ops.Quantise, tensor: Tensor, lowering: Lowering) -> Value:
    value = lowering.value(tensor.args[0])
    return replace(value, number=fixed.quantise(value.number, op))


@rule.register
def _ldexp(op: ops.Ldexp, tensor: Tensor, lowering: Lowering) -> Value:
    (x, power), leader = _combined(lowering, tensor, [lowering.value(arg) for arg in tensor.args])
    seen = lowering.ranges.get(tensor)
    if lowering.unmeasured and not (op.format or seen) and op.usual_power:
        octaves = power.proved[1] - op.usual_power(*power.proved)
        if octaves > MOST_OCTAVES:
            raise PrecisionError(
                f"this quotient or exponential can reach 2**{octaves:.0f} times its usual values, which one "
                "format would lose; give it a format, clip its operand, or compile with samples"
            )
    peak = max(map(abs, x.proved)) * 2.0 ** min(math.floor(power.proved[1]), 256)
    format = op.format or fixed.format_for(op.bits if seen else 32, seen, (0.0, peak))
    return replace(leader, number=fixed.ldexp(x, power, format, counted=not op.fits))


@rule.register
def _table(op: ops.Table, tensor: Tensor, lowering: Lowering) -> Value:
    value = lowering.value(tensor.args[0])
    return replace(value, number=fixed.tabulate(value.number, op))
