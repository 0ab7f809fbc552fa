"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel import layers
from accel.frontends.onnx.operators.products import AutoPad, padding
from accel.frontends.onnx.registry import Node, Typed, operator
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format
from accel.ir.view import dense_strides
from accel.layers.window import Window


@operator("MaxPool", outputs=2, integers=True)
def max_pool(
    node: Node,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] | int = 1,
    pads: Sequence[int] | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Sequence[int] | int = 1,
) -> list[Tensor | Typed]:
    widths, ceil = padding(auto_pad, pads), bool(ceil_mode)
    pooled = layers.max_pool(x, kernel_shape, stride=strides, dilation=dilations, padding=widths, ceil=ceil)
    if not any(node.outputs[1:]):
        return [pooled]
    window = Window.over(x, kernel_shape, strides, dilations, widths)
    indices = _indices(x, window.overhanging() if ceil else window, storage_order)
    return [pooled, Typed(indices, np.dtype(np.int64))]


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
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] | int = 1,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Tensor:
    widths = padding(auto_pad, pads)
    if ceil_mode and count_include_pad and np.max(dilations) > 1:
        # The standard's tests count what hangs over the end. PyTorch does not, but has no dilation.
        widths = Window.over(x, kernel_shape, strides, dilations, widths).overhanging().padding
    return layers.average_pool(
        x,
        kernel_shape,
        stride=strides,
        dilation=dilations,
        padding=widths,
        ceil=bool(ceil_mode),
        count_padding=bool(count_include_pad),
    )


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return x.mean(range(2, x.ndim), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return x.max(range(2, x.ndim), keepdims=True)
