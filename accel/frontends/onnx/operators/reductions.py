"""Reductions over axes, and the softmax."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel import layers
from accel.frontends.onnx.registry import Ints, Node, Typed, integers, operator
from accel.graph.tensor import Tensor


def _register_reduction(name: str, fold: Callable[..., Tensor]) -> None:
    @operator(name)
    def reduce(
        node: Node,
        x: Tensor,
        axes: Ints | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        chosen = [] if axes is None else integers(axes)
        if not chosen and noop_with_empty_axes:
            return x
        return fold(x, chosen or None, keepdims=bool(keepdims))


def _register_position(name: str, sign: int) -> None:
    @operator(name, integers=True)
    def position(
        node: Node, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Typed:
        values = x if sign > 0 else -x
        (axis,) = values.axes(axis)
        if select_last_index:
            found = (
                values.shape[axis] - 1 - values[(slice(None),) * axis + (slice(None, None, -1),)].argmax(axis)
            )
        else:
            found = values.argmax(axis)
        found = found[(slice(None),) * axis + (None,)] if keepdims else found
        return Typed(found, np.dtype(np.int64))


def _register_softmax(name: str, function: Callable[[Tensor, list[int]], Tensor]) -> None:
    @operator(name)
    def softmax(node: Node, x: Tensor, *, axis: int | None = None) -> Tensor:
        if node.opset >= 13:
            return function(x, [-1 if axis is None else axis])
        # Earlier opsets take every axis from `axis` on.
        (first,) = x.axes(min(1, x.ndim - 1) if axis is None else axis)
        return function(x, list(range(first, x.ndim)))


_register_reduction("ReduceMean", Tensor.mean)
_register_reduction("ReduceSum", Tensor.sum)
_register_reduction("ReduceMax", Tensor.max)
_register_reduction("ReduceMin", Tensor.min)
_register_position("ArgMax", 1)
_register_position("ArgMin", -1)
_register_softmax("Softmax", layers.softmax)
_register_softmax("LogSoftmax", layers.log_softmax)
