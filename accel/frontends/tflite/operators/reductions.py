"""Reductions over axes, normalisation and the softmax."""

from __future__ import annotations

import functools
from collections.abc import Callable

from accel import layers
from accel.frontends.tflite.registry import Node, operator
from accel.graph.reductions import cumsum
from accel.graph.tensor import Tensor
from accel.layers.indexing import product
from accel.layers.normalisation import normalise

LEAST_LENGTH = 1e-6
"""What LiteRT divides by in L2 normalisation, where a row is shorter."""


def _axes(node: Node) -> list[int]:
    """TFLite allows an axis to be listed twice."""
    x = node.unscaled(0)
    return sorted({x.axes(axis)[0] for axis in node.integers(1)})


def _register_reduction(kinds: list[str], fold: Callable[..., Tensor], *, moves: bool = False) -> None:
    @operator(*kinds, options="Reducer", moves=moves)
    def reduce(node: Node) -> Tensor:
        x = node.moved(0) if moves else node.real(0)
        return fold(x, axes, keepdims=node.options.keepDims) if (axes := _axes(node)) else x


def _product(x: Tensor, axes: list[int], *, keepdims: bool) -> Tensor:
    result = functools.reduce(product, axes, x)
    return result if keepdims else result.reshape([n for axis, n in enumerate(x.shape) if axis not in axes])


_register_reduction(["REDUCE_PROD"], _product)
_register_reduction(["MEAN"], Tensor.mean)
_register_reduction(["SUM"], Tensor.sum)
_register_reduction(["REDUCE_MAX", "REDUCE_ANY"], Tensor.max, moves=True)
_register_reduction(["REDUCE_MIN", "REDUCE_ALL"], Tensor.min, moves=True)


@operator("ARG_MAX")
def argmax(node: Node) -> Tensor:
    return node.unscaled(0).argmax(node.integer(1))


@operator("ARG_MIN")
def argmin(node: Node) -> Tensor:
    return (-node.unscaled(0)).argmax(node.integer(1))


@operator("CUMSUM", options="Cumsum")
def running_sum(node: Node) -> Tensor:
    x = node.real(0)
    (axis,) = x.axes(node.integer(1))
    direction = (*[slice(None)] * axis, slice(None, None, -1 if node.options.reverse else 1))
    sums = cumsum(x[direction], axis)[direction]
    return sums - x if node.options.exclusive else sums


@operator("SOFTMAX", options="Softmax")
def softmax(node: Node) -> Tensor:
    x, beta = node.real(0), node.options.beta
    return layers.softmax(x if beta == 1 else x * beta)


@operator("LOG_SOFTMAX")
def log_softmax(node: Node) -> Tensor:
    return layers.log_softmax(node.real(0))


@operator("L2_NORMALIZATION", options="L2Norm")
def l2_normalisation(node: Node) -> Tensor:
    return normalise(node.real(0), -1, LEAST_LENGTH**2, weight=1.0)
