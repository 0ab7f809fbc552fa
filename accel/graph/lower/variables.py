"""Lowering inputs, states and loops."""

from __future__ import annotations

from accel.errors import GraphError
from accel.graph import fixed, ops
from accel.graph.fixed import Fixed
from accel.graph.lower.lowering import Lowering, holding, rule
from accel.graph.tensor import Tensor
from accel.graph.values import Value
from accel.ir import expr as ir
from accel.ir.format import Format
from accel.ir.program import Loop
from accel.ir.view import Buffer, View


def _calibrated(lowering: Lowering, tensor: Tensor, format: Format | None, bits: int, what: str) -> Format:
    if format is None and tensor not in lowering.ranges:
        raise GraphError(f"{what} needs a format, or calibration data to find one: compile(samples)")
    return format or fixed.format_for(bits, lowering.ranges[tensor])


@rule.register
def _input(op: ops.Input, tensor: Tensor, lowering: Lowering) -> Value:
    format = _calibrated(lowering, tensor, op.format, op.bits, f"the input '{op.name}'")
    view = lowering.port(op.name, tensor.shape, format, "input")
    return Value.of(view, format.fraction, tensor.shape, op.name)


@rule.register
def _state(op: ops.State, tensor: Tensor, lowering: Lowering) -> Value:
    format = op.format or holding(lowering.value(tensor.args[0]))
    view = lowering.port(op.name, tensor.shape, format, "state", format.quantize(op.initial).ravel())
    lowering.variables[tensor] = (view, format)
    return Value.of(view, format.fraction, tensor.shape, op.name)


@rule.register
def _repeat(op: ops.Repeat, tensor: Tensor, lowering: Lowering) -> Value:
    for outside in tensor.args[len(op.carries) :]:
        if outside in lowering.values:
            lowering.values[outside] = lowering.out.plain(lowering.values[outside])
    for carry, start in zip(op.carries, tensor.args):
        assert isinstance(carry.op, ops.Carry)
        format = _calibrated(lowering, carry, carry.op.format, carry.op.bits, "a loop's variable")
        view = View.whole(Buffer(carry.source, carry.size, format.low, format.high), carry.shape)
        lowering.out.write(view, carry.shape, lowering.narrowed(start, format))
        lowering.variables[carry] = (view, format)
        number = Fixed(ir.load(view), format.fraction, lowering.ranges.get(carry))
        lowering.values[carry] = Value(number, carry.shape, carry.source)
    outer_steps, outer_values = lowering.out.steps, dict(lowering.values)
    lowering.out.steps = []
    # As with a state, a variable that only puts change is changed in place.
    outer_updates, lowering.updates = lowering.updates, dict(zip(op.carries, op.results))
    lowering.block(op.results)
    pending = {old: new for old, new in lowering.updates.items() if lowering.in_place.get(new) is not old}
    lowering.assign(list(pending), list(pending.values()))
    lowering.updates = outer_updates
    lowering.out.steps = [*outer_steps, Loop(op.count, tuple(lowering.out.steps))]
    lowering.values = outer_values
    return Value(Fixed(ir.const(0), 0), (), tensor.source)


@rule.register
def _result(op: ops.Result, tensor: Tensor, lowering: Lowering) -> Value:
    loop = tensor.args[0].op
    assert isinstance(loop, ops.Repeat)
    return lowering.values[loop.carries[op.position]]
