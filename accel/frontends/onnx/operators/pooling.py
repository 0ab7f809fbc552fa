"""Pooling. A positive scale passes through it unchanged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel import layers
from accel.frontends.onnx.operators.products import AutoPad, padding
from accel.frontends.onnx.registry import Node, operator
from accel.frontends.onnx.values import Activation
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format
from accel.ir.view import dense_strides
from accel.layers.window import Window


@operator("MaxPool", outputs=2, integers=True)
def max_pool(
    node: Node,
    x: Activation,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | int = 1,
    pads: Sequence[int] | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Sequence[int] | int = 1,
) -> list[Activation]:
    x, widths, ceil = x.stored(), padding(auto_pad, pads), bool(ceil_mode)
    pooled = x.viewed(
        lambda tensor: layers.max_pool(
            tensor, kernel_shape, stride=strides, dilation=dilations, padding=widths, ceil=ceil
        ).named(node.name)
    )
    if not any(node.outputs[1:]):
        return [pooled]
    window = Window.over(x.laid_out(), kernel_shape, strides, dilations, widths)
    indices = _indices(x.laid_out(), window.overhanging() if ceil else window, storage_order)
    return [pooled, Activation(indices, rounded=True, dtype=np.dtype(np.int64))]


def _indices(x: Tensor, window: Window, storage_order: int) -> Tensor:
    """Where in the flattened input each maximum is. Raised above zero, no value can tie with the padding."""
    lowest = x.min() - 1
    raised = window.slide(x - lowest)
    positions = raised.shape[: x.ndim]
    strides = dense_strides(window.extents[::-1])[::-1] if storage_order else dense_strides(window.extents)
    corners = np.arange(math.prod(positions[:2])).reshape(positions[:2]) * math.prod(window.extents)
    taps = np.zeros((), np.int64)
    for axis, stride in enumerate(strides):
        starts = np.arange(positions[2 + axis]) * window.stride[axis] - window.padding[axis][0]
        corners = np.add.outer(corners, starts * stride)
        taps = np.add.outer(taps, np.arange(window.size[axis]) * window.dilation[axis] * stride)
    best = raised.reshape(*positions, -1).argmax(-1)
    return constant(taps.ravel()).take(best) + constant(corners, Format(32))


@operator("AveragePool")
def average_pool(
    node: Node,
    x: Activation,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] | int = 1,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Activation:
    x, widths = x.stored(), padding(auto_pad, pads)
    if ceil_mode and count_include_pad and np.max(dilations) > 1:
        # The standard's tests count what hangs over the end. PyTorch does not, but has no dilation.
        widths = Window.over(x.laid_out(), kernel_shape, strides, dilations, widths).overhanging().padding
    means = layers.average_pool(
        x.laid_out(),
        kernel_shape,
        stride=strides,
        dilation=dilations,
        padding=widths,
        ceil=bool(ceil_mode),
        count_padding=bool(count_include_pad),
    )
    return Activation(means, x.scale)


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Activation) -> Activation:
    return average_pool(node, x, kernel_shape=x.shape[2:])


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Activation) -> Activation:
    return max_pool(node, x, kernel_shape=x.shape[2:])[0]
