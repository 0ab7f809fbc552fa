"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.operators.arithmetic import plus, times
from accel.frontends.onnx.registry import Node, check_size, operator
from accel.frontends.onnx.values import Activation, Factor, Linear, Value, activation
from accel.graph.graph import input
from accel.graph.tensor import Tensor
from accel.layers.window import Padding

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def padding(auto_pad: AutoPad, pads: Sequence[int] | None) -> Padding:
    if auto_pad.startswith("SAME"):
        return "same" if auto_pad == "SAME_UPPER" else "same_lower"
    if auto_pad == "VALID" or not pads:
        return 0
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def _linear(
    node: Node,
    layer: Callable[..., Tensor],
    axis: int,
    weights: np.ndarray,
    scale: Factor,
    steps: np.ndarray | None,
) -> Linear:
    """A layer that takes over the scale of its input."""
    if not np.isfinite(weights).all():
        raise GraphError("its weights are not all finite")
    shape = layer(input("weights", weights.shape)).shape
    step = None
    if steps is not None:
        rows = steps.reshape(len(steps), -1)
        if (rows == rows[:, :1]).all() and (np.abs(weights) < steps * (1 << 15)).all():
            step = rows[:, 0] * scale
    scaled = weights.astype(np.float64) * scale
    return Linear(layer, shape, axis % len(shape), scaled, np.zeros(len(weights)), node.bits, step)


def _check_kernel(x: Value, weights: Value, size: Sequence[int] | None) -> None:
    if len(weights.shape) != len(x.shape) or tuple(size or weights.shape[2:]) != weights.shape[2:]:
        raise GraphError(
            f"weights of shape {weights.shape} do not fit its input {x.shape} or its kernel_shape"
        )


@operator("Conv")
def conv(
    node: Node,
    x: Activation,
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
    x = x.stored()
    widths = padding(auto_pad, pads)
    layer = partial(
        layers.conv, x.laid_out(), stride=strides, dilation=dilations, padding=widths, groups=group
    )
    ones = [1] * (len(x.shape) - 2)
    result: Value
    if isinstance(weights, np.ndarray):
        scale = x.scale
        if np.ndim(scale):
            scale = np.reshape(scale, (group, -1, *ones)).repeat(len(weights) // group, axis=0)
        result = _linear(node, layer, 1, weights, scale, node.steps[1])
    else:
        kernels = activation(weights).stored()
        result = Activation(layer(kernels.laid_out()), x.scale * kernels.scale, name=node.name)
    if isinstance(bias, np.ndarray):
        return plus(result, bias.reshape(-1, *ones))
    return result if bias is None else plus(result, activation(bias).viewed(lambda b: b.reshape(-1, *ones)))


@operator("ConvTranspose")
def conv_transpose(
    node: Node,
    x: Activation,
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
    x, extents, size = x.stored(), np.array(x.shape[2:]), np.array(weights.shape[2:])
    before, after = np.reshape(pads if pads and auto_pad == "NOTSET" else [0] * 2 * len(size), (2, -1))
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-len(size) :] if output_shape else extents * strides
        excess = (extents - 1) * strides + output_padding + (size - 1) * dilations + 1 - wanted
        before = np.maximum(excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2, 0)
        after = excess - before
    crop = list(zip(before.tolist(), (after - output_padding).tolist()))
    spread = (size - 1.0) * dilations + strides + np.abs(crop, dtype=float).sum(1)
    check_size([*weights.shape[:2], *spread])
    layer = partial(
        layers.conv_transpose, x.laid_out(), stride=strides, dilation=dilations, crop=crop, groups=group
    )
    by_filter = weights.reshape(group, -1, *weights.shape[1:]).swapaxes(1, 2)
    result = _linear(node, layer, 1, by_filter.reshape(-1, *by_filter.shape[2:]), x.scale, None)
    return result if bias is None else plus(result, bias.reshape(-1, *[1] * len(size)))


def _product(node: Node, a: Activation, b: Value, transposed: bool = False) -> Value:
    a = a.stored()
    if isinstance(b, np.ndarray) and b.ndim == 2:
        steps = node.steps[1]
        weights, steps = (b, steps) if transposed else (b.T, None if steps is None else steps.T)
        return _linear(node, partial(layers.dense, a.laid_out()), -1, weights, a.scale, steps)
    other = activation(b).stored()
    right = other.laid_out().T if transposed else other.laid_out()
    return Activation(a.laid_out() @ right, a.scale * other.scale, name=node.name)


@operator("MatMul")
def matmul(node: Node, a: Activation, b: Value) -> Value:
    return _product(node, a, b)


@operator("Gemm")
def gemm(
    node: Node,
    a: Activation,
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
        a = a.stored().viewed(lambda x: x.transpose(*range(x.ndim - 2), -1, -2))
    result = times(_product(node, a, b, bool(transB)), np.array(alpha))
    return result if c is None or beta == 0 else plus(result, times(c, np.array(beta)))
