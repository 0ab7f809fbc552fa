"""Convolutions, products, pooling and resizing.

TFLite keeps channels last, and the graph's layers keep them first. Each operator here transposes its operand
and its result, and compiling cancels the transposes that meet between layers.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from accel import layers
from accel.errors import GraphError
from accel.frontends.tflite.registry import Node, operator
from accel.graph.functions import sqrt
from accel.graph.tensor import Tensor
from accel.ir.format import signed_bits
from accel.layers.resizing import interpolated, picked


def _channels_first(x: Tensor, dimensions: int = 2) -> Tensor:
    if x.ndim != dimensions + 2:
        raise GraphError(f"its input must have {dimensions + 2} axes, unlike shape {x.shape}")
    return x.transpose(0, -1, *range(1, x.ndim - 1))


def _channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)


def _padding(node: Node) -> Literal["same", 0]:
    return "same" if node.options.padding == schema.Padding.SAME else 0


def _per_axis(node: Node, setting: str, dimensions: int = 2) -> list[int]:
    """A setting with a field for each of depth, height and width, whose letter goes in place of `{}`."""
    return [getattr(node.options, setting.format(axis)) for axis in "DHW"[-dimensions:]]


def _bias(node: Node, position: int = 2) -> Tensor | None:
    return node.real(position) if node.has(position) else None


def _convolved(node: Node, weights: Tensor) -> Tensor:
    dimensions = weights.ndim - 2
    x = _channels_first(node.real(0), dimensions)
    sums = layers.conv(
        x,
        weights,
        _bias(node),
        stride=_per_axis(node, "stride{}", dimensions),
        dilation=_per_axis(node, "dilation{}Factor", dimensions),
        padding=_padding(node),
        groups=x.shape[1] // weights.shape[1],
    )
    return _channels_last(sums)


@operator("CONV_2D", options="Conv2D")
def conv(node: Node) -> Tensor:
    """The weights are (filters, height, width, channels)."""
    return _convolved(node, node.weights(1, 0, (0, 3, 1, 2)))


@operator("DEPTHWISE_CONV_2D", options="DepthwiseConv2D")
def depthwise_conv(node: Node) -> Tensor:
    """The weights are (1, height, width, filters)."""
    return _convolved(node, node.weights(1, 0, (3, 0, 1, 2)))


@operator("CONV_3D", options="Conv3D")
def conv_3d(node: Node) -> Tensor:
    """The weights are (depth, height, width, channels, filters)."""
    return _convolved(node, node.weights(1, 0, (4, 3, 0, 1, 2)))


@operator("TRANSPOSE_CONV", options="TransposeConv")
def conv_transpose(node: Node) -> Tensor:
    """The inputs are the result's shape, the weights, the operand and the bias."""
    x, weights = _channels_first(node.real(2)), node.real(1).transpose(0, 3, 1, 2)
    strides, wanted = _per_axis(node, "stride{}"), node.integers(0)[1:3]
    crop = []
    for old, new, size, stride in zip(x.shape[2:], wanted, weights.shape[2:], strides, strict=True):
        excess = (old - 1) * stride + size - new
        if not 1 <= stride <= new or abs(excess) >= size + stride:
            raise GraphError(f"a stride of {stride} cannot make {old} positions into {new}")
        before = max(excess, 0) // 2 if _padding(node) else 0
        crop.append((before, excess - before))
    bias, scale = _bias(node, 3), node.declared(1).quantisation
    if scale is None or not scale.step.all() or scale.step.ndim not in (0, weights.ndim):
        return _channels_last(layers.conv_transpose(x, weights, bias, stride=strides, crop=crop))
    # The layer rearranges its weights, so it gets the plain integers, and each filter's step comes after it.
    integers, step = (node.constant(1) - scale.zero).transpose(0, 3, 1, 2), scale.step.ravel()
    bits = max(signed_bits(0, int(np.abs(integers).max())), 2)
    bias = None if bias is None else bias * (1 / step)
    sums = layers.conv_transpose(x, integers, bias, stride=strides, crop=crop, bits=bits, per_channel=False)
    return _channels_last(sums) * step


@operator("FULLY_CONNECTED", options="FullyConnected")
def fully_connected(node: Node) -> Tensor:
    if node.options.weightsFormat or node.options.quantSpec is not None:
        raise GraphError("only plain matrices of weights are supported")
    x, weights = node.real(0), node.weights(1, 0)
    rows = x if node.options.keepNumDims else x.reshape(-1, weights.shape[-1])
    return layers.dense(rows, weights, _bias(node))


@operator("BATCH_MATMUL", options="BatchMatMul")
def batch_matmul(node: Node) -> Tensor:
    def factor(position: int, is_transposed: bool, filter_axis: int) -> Tensor:
        order = list(range(node.held(position).ndim))
        return node.weights(position, filter_axis, order[:-2] + order[:-3:-1] if is_transposed else order)

    return factor(0, node.options.adjX, -2) @ factor(1, node.options.adjY, -1)


def _window(node: Node, x: Tensor) -> list[int]:
    """From any position, a padded window of twice an axis's length covers all of it."""
    size = node.options.filterHeight, node.options.filterWidth
    return [min(length, 2 * extent + 1) for length, extent in zip(size, x.shape[2:])]


@operator("MAX_POOL_2D", options="Pool2D", moves=True)
def max_pool(node: Node) -> Tensor:
    x, stride = _channels_first(node.moved(0)), _per_axis(node, "stride{}")
    return _channels_last(layers.max_pool(x, _window(node, x), stride=stride, padding=_padding(node)))


def _averaged(node: Node, values: Tensor) -> Tensor:
    x, stride = _channels_first(values), _per_axis(node, "stride{}")
    return _channels_last(layers.average_pool(x, _window(node, x), stride=stride, padding=_padding(node)))


@operator("AVERAGE_POOL_2D", options="Pool2D")
def average_pool(node: Node) -> Tensor:
    return _averaged(node, node.real(0))


@operator("L2_POOL_2D", options="Pool2D")
def l2_pool(node: Node) -> Tensor:
    return sqrt(_averaged(node, node.real(0) ** 2))


def _sources(node: Node, x: Tensor) -> list[np.ndarray]:
    """For height and width, where each new position lies among the old, in float32 as LiteRT has it."""
    found, sizes = [], node.integers(1)
    node.check_size([*x.shape[:2], *sizes])
    for old, new in zip(x.shape[2:], sizes, strict=True):
        ratio = (old - 1) / (new - 1) if node.options.alignCorners and new > 1 else old / new
        places = np.arange(new, dtype=np.float32) + np.float32(0.5 * node.options.halfPixelCenters)
        found.append((places * np.float32(ratio)).astype(np.float64))
    return found


@operator("RESIZE_NEAREST_NEIGHBOR", options="ResizeNearestNeighbor", moves=True)
def resize_nearest(node: Node) -> Tensor:
    x = _channels_first(node.moved(0))
    for axis, sources in enumerate(_sources(node, x), 2):
        x = picked(x, axis, np.floor(sources + 0.5 * node.options.alignCorners))
    return _channels_last(x)


@operator("RESIZE_BILINEAR", options="ResizeBilinear")
def resize_bilinear(node: Node) -> Tensor:
    x = _channels_first(node.real(0))
    for axis, sources in enumerate(_sources(node, x), 2):
        x = interpolated(x, axis, sources - 0.5 * node.options.halfPixelCenters)
    return _channels_last(x)
