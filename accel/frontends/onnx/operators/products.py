"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, Value, check_size, operator
from accel.frontends.quantised import stated_weights
from accel.graph.tensor import Tensor, as_tensor
from accel.layers.window import Padding

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def padding(auto_pad: AutoPad, pads: Sequence[int] | None) -> Padding:
    if auto_pad.startswith("SAME"):
        return "same" if auto_pad == "SAME_UPPER" else "same_lower"
    if auto_pad == "VALID" or not pads:
        return 0
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def _weights(node: Node, weights: Value, filter_axis: int) -> Tensor:
    """The node's second input."""
    if isinstance(weights, Tensor):
        return weights
    if not np.isfinite(weights).all():
        raise GraphError("its weights are not all finite")
    return stated_weights(weights, node.steps[1], filter_axis)


def _check_kernel(x: Value, weights: Value, size: Sequence[int] | None) -> None:
    if len(weights.shape) != len(x.shape) or tuple(size or weights.shape[2:]) != weights.shape[2:]:
        raise GraphError(
            f"weights of shape {weights.shape} do not fit its input {x.shape} or its kernel_shape"
        )


@operator("Conv")
def conv(
    node: Node,
    x: Tensor,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | int = 1,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Value:
    _check_kernel(x, weights, kernel_shape)
    kernels, widths = _weights(node, weights, 0), padding(auto_pad, pads)
    return layers.conv(x, kernels, bias, stride=strides, dilation=dilations, padding=widths, groups=group)


@operator("ConvTranspose")
def conv_transpose(
    node: Node,
    x: Tensor,
    weights: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | int = 1,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | int = 0,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Value:
    _check_kernel(x, weights, kernel_shape)
    extents, size = np.array(x.shape[2:]), np.array(weights.shape[2:])
    before, after = np.reshape(pads if pads and auto_pad == "NOTSET" else [0] * 2 * len(size), (2, -1))
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-len(size) :] if output_shape else extents * strides
        excess = (extents - 1) * strides + output_padding + (size - 1) * dilations + 1 - wanted
        before = np.maximum(excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2, 0)
        after = excess - before
    crop = list(zip(before.tolist(), (after - output_padding).tolist()))
    if (np.min(crop, axis=1) < -(size * dilations + strides)).any():
        raise GraphError("its output reaches further than a kernel and a stride beyond what its input gives")
    spread = (size - 1.0) * dilations + strides + np.abs(crop, dtype=float).sum(1)
    check_size([*weights.shape[:2], *spread])
    by_filter = weights.reshape(group, -1, *weights.shape[1:]).swapaxes(1, 2)
    kernels = by_filter.reshape(-1, *by_filter.shape[2:])
    return layers.conv_transpose(
        x, kernels, bias, stride=strides, dilation=dilations, crop=crop, groups=group
    )


def _product(node: Node, a: Tensor, b: Value, transposed: bool = False) -> Tensor:
    right = _weights(node, b, 0 if transposed else -1)
    if isinstance(b, np.ndarray) and b.ndim == 2:
        return layers.dense(a, right if transposed else right.T)
    return a @ (right.T if transposed else right)


@operator("MatMul")
def matmul(node: Node, a: Tensor, b: Value) -> Value:
    return _product(node, a, b)


@operator("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Value:
    if transA and len(a.shape) > 1:
        a = a.transpose(*range(a.ndim - 2), -1, -2)
    result = _product(node, a, b, bool(transB))
    result = result if alpha == 1 else result * alpha
    return result if c is None or beta == 0 else result + (c if beta == 1 else as_tensor(c) * beta)
