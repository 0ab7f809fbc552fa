"""Comparisons, choices and boolean logic. A boolean is a 0 or a 1.

Fixed point has no infinity or NaN. Models make them on purpose in one place, an attention mask, and guard
against what follows. The guards' answers are worked out from how the mask was built.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel.frontends.onnx.registry import Node, Typed, operator
from accel.graph import elements, ops
from accel.graph.tensor import Tensor, as_tensor, broadcast_shape
from accel.layers.masks import minus_infinity

BOOL = np.dtype(np.bool_)


def _flags(flags: Tensor | None, shape: tuple[int, ...]) -> Typed:
    """None stands for false everywhere. Constant flags stay constant, so that what reads them is folded."""
    flags = as_tensor(0) if flags is None else flags
    if isinstance(flags.op, ops.Constant):
        return Typed(np.broadcast_to(flags.op.values != 0, shape), BOOL)
    return Typed(flags.broadcast_to(shape), BOOL)


def _register_predicate(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name, integers=True)
    def predicate(node: Node, a: Tensor, b: Tensor) -> Typed:
        return Typed(function(a, b), BOOL)


_register_predicate("Less", Tensor.__lt__)
_register_predicate("Greater", Tensor.__gt__)
_register_predicate("LessOrEqual", Tensor.__le__)
_register_predicate("GreaterOrEqual", Tensor.__ge__)
_register_predicate("And", elements.minimum)
_register_predicate("Or", elements.maximum)
_register_predicate("Xor", lambda a, b: abs(a - b))


@operator("Not")
def negation(node: Node, x: Tensor) -> Tensor:
    return 1 - x


@operator("Equal", integers=True)
def equal(node: Node, a: Tensor, b: Tensor) -> Typed:
    for x, other in ((a, b), (b, a)):
        if isinstance(other.op, ops.Constant) and np.isneginf(other.op.values).all():
            return _flags(minus_infinity(x), broadcast_shape(a.shape, b.shape))
    return Typed(a == b, BOOL)


@operator("IsInf")
def is_infinite(node: Node, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Typed:
    return _flags(minus_infinity(x) if detect_negative else None, x.shape)


@operator("IsNaN")
def is_undefined(node: Node, x: Tensor) -> Typed:
    flags = node.notes.undefined.get(x)
    if isinstance(x.op, ops.Function) and x.op.name == "divide":
        flags = abs(x.args[0]) + abs(x.args[1]) <= 0
    elif isinstance(x.op, ops.Function) and x.op.name in ("sqrt", "log"):
        flags = x.args[0] < 0
    return _flags(flags, x.shape)


@operator("Where", integers=True)
def where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Typed:
    dtype = np.dtype(node.types[1])
    if isinstance(condition.op, ops.Constant) and np.ptp(condition.op.values) == 0:
        chosen = a if condition.op.values.all() else b
        return Typed(chosen.broadcast_to(broadcast_shape(condition.shape, a.shape, b.shape)), dtype)
    return Typed(elements.where(condition, a, b), dtype)


@operator("Trilu", integers=True)
def triangle(node: Node, x: Tensor, k: np.ndarray | None = None, *, upper: int = 1) -> Tensor:
    rows, columns = x.shape[-2:]
    above, diagonal = np.arange(columns) - np.arange(rows)[:, None], 0 if k is None else int(k.item())
    return elements.where(above >= diagonal if upper else above <= diagonal, x, 0)
