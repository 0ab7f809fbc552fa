"""Reductions over axes, and the softmax."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from accel import layers
from accel.frontends.onnx.registry import Ints, Node, Typed, integers, operator
from accel.graph.functions import exp, log, sqrt
from accel.graph.reductions import cumsum
from accel.graph.shapes import pad
from accel.graph.tensor import Axes, Tensor
from accel.layers import indexing
from accel.layers.masks import hidden_rows


def _register_reduction(name: str, fold: Callable[..., Tensor], *, integer_types: bool = False) -> None:
    @operator(name, integers=integer_types)
    def reduce(
        node: Node,
        x: Tensor,
        axes: Ints | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        chosen = [] if axes is None else integers(axes)
        return fold(x, chosen if chosen or noop_with_empty_axes else None, keepdims=bool(keepdims))


def _product(x: Tensor, axes: Axes, *, keepdims: bool) -> Tensor:
    # The sum only drops the axes, each of which has one element left.
    return functools.reduce(indexing.product, x.axes(axes), x).sum(axes, keepdims=keepdims)


def _log_sum_exp(x: Tensor, axes: Axes, *, keepdims: bool) -> Tensor:
    best = x.max(axes, keepdims=True)
    total = exp(x - best).sum(axes, keepdims=keepdims)
    return log(total) + best.reshape(total.shape)


@operator("CumSum", integers=True)
def running_sum(node: Node, x: Tensor, axis: np.ndarray, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    (along,) = x.axes(integers(axis))
    order = slice(None, None, -1 if reverse else 1)
    terms = indexing.along(x, along, order)
    if exclusive:
        terms = indexing.along(pad(terms, [(1, 0)] + [(0, 0)] * (x.ndim - along - 1)), along, slice(-1))
    return indexing.along(cumsum(terms, along), along, order)


def _hardmax(x: Tensor, axes: list[int]) -> Tensor:
    """The axes are neighbours."""
    first, *_ = chosen = x.axes(axes)
    rows = x.reshape(math.prod(x.shape[:first]), math.prod(x.shape[axis] for axis in chosen), -1)
    return indexing.matches(rows.argmax(1)[:, None], np.arange(rows.shape[1])[:, None]).reshape(x.shape)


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
        axes = [-1 if axis is None else axis]
        if node.opset < 13:
            # Earlier opsets take every axis from `axis` on.
            (first,) = x.axes(min(1, x.ndim - 1) if axis is None else axis)
            axes = list(range(first, x.ndim))
        result = function(x, axes)
        if name != "Hardmax" and (is_blind := hidden_rows(x, axes)) is not None:
            node.notes.undefined[result] = is_blind
        return result


_register_reduction("ReduceMean", Tensor.mean)
_register_reduction("ReduceSum", Tensor.sum, integer_types=True)
_register_reduction("ReduceMax", Tensor.max, integer_types=True)
_register_reduction("ReduceMin", Tensor.min, integer_types=True)
_register_reduction("ReduceProd", _product)
_register_reduction("ReduceL1", lambda x, axes, **rest: abs(x).sum(axes, **rest), integer_types=True)
_register_reduction("ReduceL2", lambda x, axes, **rest: sqrt((x * x).sum(axes, **rest)))
_register_reduction("ReduceSumSquare", lambda x, axes, **rest: (x * x).sum(axes, **rest))
_register_reduction("ReduceLogSum", lambda x, axes, **rest: log(x.sum(axes, **rest)))
_register_reduction("ReduceLogSumExp", _log_sum_exp)
_register_softmax("Hardmax", _hardmax)
_register_position("ArgMax", 1)
_register_position("ArgMin", -1)
_register_softmax("Softmax", layers.softmax)
_register_softmax("LogSoftmax", layers.log_softmax)
