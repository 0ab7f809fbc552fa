"""The table of rules: how each operation passes the gradient by its result, the slope, to an operand.

A rule builds tensors, so the same rule serves training in fixed point and the search for precision in
float64. Rounding passes a slope on unchanged, and what gives whole numbers passes on nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import singledispatch

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import ldexp, sign, table, where
from accel.graph.functions import cos, sigmoid
from accel.graph.gradients.views import through_views
from accel.graph.shapes import put, scatter_add
from accel.graph.tensor import Tensor, constant, node
from accel.ir.view import Shape

Passed = tuple[Tensor, Tensor]
"""A tensor, and a part of the gradient by it."""

NUDGE = 1e-6
"""The relative change over which a table's slope is measured."""


def _beats(a: Tensor, b: Tensor, y: Tensor) -> Tensor:
    """Where `a` is the greater. Against a constant the result says so too, and `a` need not be kept."""
    return b < (y if isinstance(b.op, ops.Constant) else a)


def _is_under(a: Tensor, b: Tensor, y: Tensor) -> Tensor:
    return (y if isinstance(b.op, ops.Constant) else a) < b


ELEMENTWISE: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    # For each operand, a function of the slope `g`, the result `y` and the operands.
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g * y) / b),
    "maximum": (
        lambda g, y, a, b: where(_beats(a, b, y), g, 0),
        lambda g, y, a, b: where(_beats(a, b, y), 0, g),
    ),
    "minimum": (
        lambda g, y, a, b: where(_is_under(a, b, y), g, 0),
        lambda g, y, a, b: where(_is_under(a, b, y), 0, g),
    ),
    "where": (None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)),
    "absolute": (lambda g, y, x: g * sign(x),),
    "narrow": (lambda g, y, x: g,),
    "ldexp": (lambda g, y, x, power: ldexp(g, power), None),
    "sqrt": (lambda g, y, x: g * 0.5 / y,),
    "rsqrt": (lambda g, y, x: g * y * -0.5 / x,),
    "exp": (lambda g, y, x: g * y,),
    "expm1": (lambda g, y, x: g * (y + 1),),
    "log": (lambda g, y, x: g / x,),
    "log1p": (lambda g, y, x: g / (x + 1),),
    "sigmoid": (lambda g, y, x: g * (y * (1 - y)),),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "softplus": (lambda g, y, x: g * sigmoid(x),),
    "sin": (lambda g, y, x: g * cos(x),),
    "atan2": (
        lambda g, angle, y, x: g * (x / (x * x + y * y)),
        lambda g, angle, y, x: g * (-y / (x * x + y * y)),
    ),
    **dict.fromkeys(("floor", "exponent", "stop_gradient"), (None,)),
    **dict.fromkeys(("less", "floor_divide"), (None, None)),
}


def has_gradient(tensor: Tensor, place: int) -> bool:
    """Whether a small change in an operand can change the result by a little."""
    op = tensor.op
    if isinstance(op, ops.Argmax | ops.Selection):
        return False
    if isinstance(op, ops.RowFunction | ops.Take):
        return place == 0
    if isinstance(op, ops.Put | ops.ScatterAdd):
        return place != (1 if isinstance(op, ops.Put) else 0)
    return bool(ELEMENTWISE[op.label][place]) if op.label in ELEMENTWISE else not isinstance(op, ops.State)


@singledispatch
def backward(op: ops.Op, tensor: Tensor, place: int, slope: Tensor, wanted: Container[Tensor]) -> Passed:
    """What an operand that `has_gradient` gets. It goes straight on through views that are not `wanted`."""
    operand = tensor.args[place]
    if rule := ELEMENTWISE.get(op.label, [None] * len(tensor.args))[place]:
        return operand, summed_to(rule(slope, tensor, *tensor.args), operand.shape)
    if isinstance(op, ops.Function) and len(tensor.args) == 1:
        formula = op.formula(operand).op
        own = formula if isinstance(formula, ops.Table) else ops.Table(op.meaning, None, None)
        return backward(own, tensor, place, slope, wanted)
    raise GraphError(f"{tensor.source}: {op.label} has no gradient; put accel.stop_gradient round it")


def summed_to(values: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting."""
    lined_up = (1,) * (values.ndim - len(shape)) + shape
    return values.sum([axis for axis, n in enumerate(lined_up) if n < values.shape[axis]]).reshape(shape)


@backward.register
def _table(op: ops.Table, tensor: Tensor, place: int, slope: Tensor, wanted: Container[Tensor]) -> Passed:
    (x,) = tensor.args

    def derivative(points: np.ndarray) -> np.ndarray:
        nudge = NUDGE * (np.abs(points) + NUDGE**0.5)
        low, high = (np.clip(points + side, *op.domain or (-np.inf, np.inf)) for side in (-nudge, nudge))
        rise = op.real(points.shape, high) - op.real(points.shape, low)
        return np.asarray(np.nan_to_num(rise / (high - low), posinf=0.0, neginf=0.0))

    steepness = table(x, derivative, op.domain)
    if op.domain:
        steepness = where((x < op.domain[0]) + (x > op.domain[1]), 0, steepness)
    return x, slope * steepness


@backward.register
def _quantise(op: ops.Quantise, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    (x,) = tensor.args
    return x, where((x < op.format.low - 0.5) + (x > op.format.high + 0.5), 0, slope)


@backward.register
def _rows(op: ops.RowFunction, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    return tensor.args[0], op.gradient(slope, tensor, tensor.args[0])


@backward.register
def _reshape(op: ops.Reshape, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    return tensor.args[0], slope.reshape(tensor.args[0].shape)


@backward.register
def _reindex(op: ops.Reindex, tensor: Tensor, place: int, slope: Tensor, wanted: Container[Tensor]) -> Passed:
    (operand,) = tensor.args
    copy = Tensor(op, [operand], tensor.shape)  # Unlike the tensor itself, this cannot be wanted.
    source, gradient = through_views(copy, [slope], wanted)
    if source is not copy:
        return source, gradient
    # Only a diagonal, or three axes along one, is left.
    places = op.real(tensor.shape, np.arange(operand.size).reshape(operand.shape))
    return operand, scatter_add(operand.size, constant(places), slope).reshape(operand.shape)


@backward.register
def _assemble(op: ops.Assemble, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    piece = tensor.args[place]
    return piece, slope[tuple(slice(start, start + n) for start, n in zip(op.origins[place], piece.shape))]


def _spread(x: Tensor, rank: int) -> Tensor:
    """With axes of length 1 for those that were reduced."""
    return x.reshape(x.shape + (1,) * (rank - x.ndim))


@backward.register
def _contract(
    op: ops.Contract, tensor: Tensor, place: int, slope: Tensor, wanted: Container[Tensor]
) -> Passed:
    operand, other = tensor.args[place], tensor.args[1 - place]
    return through_views(operand, [_spread(slope, operand.ndim), other], wanted)


@backward.register
def _fold(op: ops.Fold, tensor: Tensor, place: int, slope: Tensor, wanted: Container[Tensor]) -> Passed:
    (x,) = tensor.args
    spread = _spread(slope, x.ndim)
    if op.maximum:
        # Of equal elements only the first gets the slope. Blank parts of a picture are full of them.
        winner = _spread(node(ops.Argmax(), [x], tensor.shape), x.ndim)
        spread = where(winner - np.arange(x.size // tensor.size).reshape(x.shape[tensor.ndim :]), 0, spread)
    return through_views(x, [spread], wanted)


@backward.register
def _take(op: ops.Take, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    source, index = tensor.args
    taken = range(op.axis, op.axis + index.ndim)
    rows = slope.transpose([*taken, *(axis for axis in range(slope.ndim) if axis not in taken)])
    sums = scatter_add(source.shape[op.axis], index, rows)
    return source, sums.transpose([*range(1, op.axis + 1), 0, *range(op.axis + 1, source.ndim)])


@backward.register
def _put(op: ops.Put, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]) -> Passed:
    index = tensor.args[1]
    return tensor.args[place], slope.take(index) if place else put(slope, index, 0)


@backward.register
def _scatter_add(
    op: ops.ScatterAdd, tensor: Tensor, place: int, slope: Tensor, _: Container[Tensor]
) -> Passed:
    index, rows = tensor.args
    return rows, slope.take(index)
