"""A graph for one example, applied to many at once."""

from __future__ import annotations

from dataclasses import replace

from accel.graph import ops
from accel.graph.rewriting import on, unrolled
from accel.graph.shapes import stack
from accel.graph.tensor import Tensor, ordered

_BROADCASTING = ops.Map | ops.Function | ops.Narrow | ops.Ldexp | ops.Table | ops.Quantise | ops.Custom


def batched(result: Tensor, example: Tensor, examples: Tensor) -> Tensor:
    """What `result` is for each of `examples`, which has one more axis than `example`, in front."""
    result, count, many = unrolled([result])[result], len(examples), {example: examples}
    for tensor in ordered([result], {example}):
        if any(arg in many for arg in tensor.args):
            made = many[tensor] = _for_each(tensor, many, count)
            made.name, made.source = tensor.name, tensor.source
    return many[result] if result in many else result.broadcast_to((count, *result.shape))


def _for_each(tensor: Tensor, many: dict[Tensor, Tensor], count: int) -> Tensor:
    op, shape = tensor.op, (count, *tensor.shape)
    args = [many.get(arg, arg) for arg in tensor.args]
    if isinstance(op, ops.RowFunction):
        op = replace(op, axes=tuple(axis + 1 for axis in op.axes))
    if isinstance(op, _BROADCASTING) and not isinstance(op, ops.Selection):
        lined_up = [
            many[x].reshape(count, *[1] * (tensor.ndim - x.ndim), *x.shape) if x in many else x
            for x in tensor.args
        ]
        return Tensor(op, lined_up, shape)
    if isinstance(op, ops.Reshape | ops.Fold | ops.Argmax):
        return Tensor(op, args, shape)
    if isinstance(op, ops.Contract):
        return Tensor(op, [many[x] if x in many else x[None] for x in tensor.args], shape)
    if isinstance(op, ops.Reindex):
        steps = ((int(count > 1), *[0] * len(op.origin)), *((0, *step) for step in op.steps))
        return Tensor(ops.Reindex((0, *op.origin), steps), args, shape)
    if isinstance(op, ops.Assemble):
        pieces = [many[x] if x in many else x.broadcast_to((count, *x.shape)) for x in tensor.args]
        return Tensor(replace(op, origins=tuple((0, *origin) for origin in op.origins)), pieces, shape)
    if isinstance(op, ops.Take) and op.axis == 0 and tensor.args[0] not in many:
        return Tensor(op, args, shape)
    # What is left is done once for each example.
    return stack(
        [on(tensor, [many[x][row] if x in many else x for x in tensor.args]) for row in range(count)]
    )
