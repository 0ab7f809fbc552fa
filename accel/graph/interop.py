"""NumPy's functions on tensors: `np.tanh(x)` builds what `accel.tanh(x)` does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from accel.errors import GraphError
from accel.graph import elements, functions, reductions, shapes
from accel.graph.tensor import Operand, Tensor, as_tensor


def _reflected(method: Callable[[Tensor, Any], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    """`array + tensor` arrives as `np.add`, and builds the same graph as `number + tensor`."""
    return lambda left, right: method(as_tensor(right), left)


def _dot(a: Operand, b: Operand) -> Tensor:
    if as_tensor(b).ndim > 2:
        raise GraphError("np.dot pairs the axes of stacked matrices unlike `@`; use `@` or accel.einsum")
    return reductions.matmul(a, b)


_SAME_MEANING: dict[Any, Callable[..., Any]] = {
    np.add: _reflected(Tensor.__radd__),
    np.subtract: _reflected(Tensor.__rsub__),
    np.multiply: _reflected(Tensor.__rmul__),
    np.less: _reflected(Tensor.__gt__),
    np.less_equal: _reflected(Tensor.__ge__),
    np.greater: _reflected(Tensor.__lt__),
    np.greater_equal: _reflected(Tensor.__le__),
    np.equal: _reflected(Tensor.__eq__),
    np.not_equal: _reflected(Tensor.__ne__),
    np.power: lambda base, power: as_tensor(base) ** power,
    np.square: lambda x: x * x,
    np.negative: Tensor.__neg__,
    np.absolute: Tensor.__abs__,
    np.arctan: functions.atan,
    np.arctan2: lambda y, x: functions.atan2(as_tensor(y), as_tensor(x)),
    np.matmul: reductions.matmul,
    np.einsum: reductions.einsum,
    np.dot: _dot,
    np.outer: lambda a, b: as_tensor(a).reshape(-1, 1) * as_tensor(b).reshape(-1),
    np.concatenate: shapes.concatenate,
    np.stack: shapes.stack,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    **{
        getattr(np, name): getattr(elements, name)
        for name in ("clip", "floor", "maximum", "minimum", "sign", "where")
    },
    **{
        getattr(np, name): getattr(functions, name)
        for name in ("divide", "exp", "log", "reciprocal", "sqrt", "tanh")
    },
    **{
        getattr(np, name): getattr(Tensor, name)
        for name in "argmax broadcast_to max mean min ravel reshape std sum transpose var".split()  # noqa: SIM905
    },
}


def call(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    name = function.__name__
    if "out" in options:
        raise GraphError("an array cannot hold a tensor; write `a = a + x`, not `a += x` or `out=`")
    if function in _SAME_MEANING:
        return _SAME_MEANING[function](*args, **options)
    is_map = isinstance(function, np.ufunc) and function.nin == 1
    cure = f"use accel.table(x, np.{name})" if is_map else "build it from accel's operations"
    raise GraphError(f"NumPy's `{name}` does not take tensors; {cure}")
