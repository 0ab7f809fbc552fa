"""Operators on quantised integers: onnxruntime's QOperator form, and its dynamic quantisation.

Each is the ordinary operator between a dequantisation and a quantisation, which is how the QDQ form spells
the same model. So both forms give the same program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends import quantised
from accel.frontends.onnx.operators import pooling, products
from accel.frontends.onnx.operators.products import AutoPad
from accel.frontends.onnx.operators.quantised import dequantised_constant, spread
from accel.frontends.onnx.registry import Node, Typed, Value, operator
from accel.graph.elements import maximum, minimum, where
from accel.graph.functions import sigmoid
from accel.graph.shapes import concatenate
from accel.graph.tensor import Tensor, as_tensor
from accel.ir.format import Format
from accel.layers import activations

_BYTE = Format(8, signed=False)
_ONE = np.ones((), np.float64)


def _real(x: Value, scale: np.ndarray, zero: np.ndarray | None, axis: int = 1) -> Tensor:
    step, centre = (spread(values, x.shape, axis) for values in (scale, zero))
    return quantised.dequantise(as_tensor(x), step, centre)


def _rounded(node: Node, real: Value, scale: np.ndarray, zero: np.ndarray | None) -> Typed:
    """Without a zero point, the result has the type of the first input."""
    dtype = np.dtype(node.types[0] if zero is None else zero.dtype)
    if not (format := quantised.format_of(dtype)):
        raise GraphError(f"its result must be of an integer type, not {dtype}")
    centre = 0 if zero is None else zero.item()
    return Typed(quantised.quantise(as_tensor(real), scale.item(), centre, format), dtype)


def _weights(
    node: Node, x: Value, scale: np.ndarray, zero: np.ndarray | None, axis: int
) -> tuple[Node, Value]:
    """A product's second factor, and the node from which the ordinary operator learns its steps."""
    if isinstance(x, Tensor):
        return node, _real(x, scale, zero, axis)
    values, steps = dequantised_constant(x, scale.astype(np.float64), zero, axis=axis)
    return replace(node, steps=[None, steps]), values


def _centred(x: Tensor, zero: Value | None, rows: bool = False) -> Tensor:
    """A matrix may have a zero point for each of its `rows`."""
    if zero is None:
        return x
    return x - (zero.reshape(-1, 1) if rows and zero.ndim == 1 and zero.size > 1 else zero)


@operator("QLinearConv", integers=True)
def conv(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray,
    weights: Value,
    w_scale: np.ndarray,
    w_zero: np.ndarray,
    y_scale: np.ndarray,
    y_zero: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | int = 1,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Typed:
    stated, kernels = _weights(node, weights, w_scale, w_zero, 0)
    sums = products.conv(
        stated,
        _real(x, x_scale, x_zero),
        kernels,
        None if bias is None else bias * np.float64(x_scale) * w_scale,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _rounded(node, sums, y_scale, y_zero)


@operator("ConvInteger", integers=True)
def conv_integer(
    node: Node,
    x: Tensor,
    weights: Value,
    x_zero: Value | None = None,
    w_zero: np.ndarray | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | int = 1,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Typed:
    stated, kernels = _weights(node, weights, _ONE, w_zero, 0)
    sums = products.conv(
        stated,
        _centred(x, x_zero),
        kernels,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return Typed(sums, np.dtype(np.int32))


@operator("QLinearMatMul", integers=True)
def matmul(
    node: Node,
    a: Tensor,
    a_scale: np.ndarray,
    a_zero: np.ndarray,
    b: Value,
    b_scale: np.ndarray,
    b_zero: np.ndarray,
    y_scale: np.ndarray,
    y_zero: np.ndarray,
) -> Typed:
    stated, right = _weights(node, b, b_scale, b_zero, -1)
    return _rounded(node, products.matmul(stated, _real(a, a_scale, a_zero, -2), right), y_scale, y_zero)


@operator("MatMulInteger", integers=True)
def matmul_integer(
    node: Node, a: Tensor, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Typed:
    if isinstance(b_zero, Tensor):
        stated, right = node, as_tensor(b) - b_zero
    else:
        stated, right = _weights(node, b, _ONE, b_zero, -1)  # type: ignore[assignment]
    return Typed(products.matmul(stated, _centred(a, a_zero, rows=True), right), np.dtype(np.int32))


@operator("com.microsoft.QGemm", integers=True)
def gemm(
    node: Node,
    a: Tensor,
    a_scale: np.ndarray,
    a_zero: np.ndarray,
    b: Value,
    b_scale: np.ndarray,
    b_zero: np.ndarray,
    c: np.ndarray | None = None,
    y_scale: np.ndarray | None = None,
    y_zero: np.ndarray | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Typed:
    """Without a scale for it, the result is in floating point."""
    stated, right = _weights(node, b, b_scale, b_zero, 0 if transB else 1)
    bias = None if c is None else c * np.float64(a_scale) * b_scale
    left = _real(a, a_scale, a_zero)
    sums = products.gemm(stated, left, right, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return Typed(sums, np.dtype(np.float32)) if y_scale is None else _rounded(node, sums, y_scale, y_zero)


@operator("DynamicQuantizeLinear", outputs=3)
def dynamic_quantise(node: Node, x: Tensor) -> list[Typed]:
    """Bytes that span the tensor's own range and zero, their scale, and their zero point."""
    low = minimum(x.min(), 0)
    span = maximum(x.max(), 0) - low
    span = where(span, span, 1)

    def steps(values: Tensor) -> Tensor:
        return values * _BYTE.high / span

    zero = quantised.quantise(steps(-low), 1, 0, _BYTE, to_even=False)
    whole = quantised.quantise(steps(x) + zero, 1, 0, _BYTE, to_even=False)
    byte = np.dtype(np.uint8)
    return [Typed(whole, byte), Typed(span / _BYTE.high, np.dtype(np.float32)), Typed(zero, byte)]


@operator("com.microsoft.MatMulIntegerToFloat", integers=True)
def matmul_to_float(
    node: Node,
    a: Tensor,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Typed:
    real = as_tensor(matmul_integer(node, a, b, a_zero, b_zero).value) * a_scale * b_scale
    return Typed(real if bias is None else real + bias, np.dtype(np.float32))


@operator("com.microsoft.DynamicQuantizeMatMul", integers=True)
def dynamic_matmul(
    node: Node, a: Tensor, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Typed:
    whole, scale, zero = (each.value for each in dynamic_quantise(node, a))
    return matmul_to_float(node, as_tensor(whole), b, scale, b_scale, zero, b_zero, bias)


def _register_arithmetic(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(f"com.microsoft.{name}", integers=True)
    def arithmetic(
        node: Node,
        a: Tensor,
        a_scale: np.ndarray,
        a_zero: np.ndarray | None,
        b: Tensor,
        b_scale: np.ndarray,
        b_zero: np.ndarray | None,
        y_scale: np.ndarray,
        y_zero: np.ndarray | None = None,
    ) -> Typed:
        return _rounded(node, function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero)


_register_arithmetic("QLinearAdd", Tensor.__add__)
_register_arithmetic("QLinearMul", Tensor.__mul__)


@operator("com.microsoft.QLinearWhere", integers=True)
def choose(
    node: Node,
    condition: Tensor,
    a: Tensor,
    a_scale: np.ndarray,
    a_zero: np.ndarray,
    b: Tensor,
    b_scale: np.ndarray,
    b_zero: np.ndarray,
    y_scale: np.ndarray,
    y_zero: np.ndarray,
) -> Typed:
    chosen = where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _rounded(node, chosen, y_scale, y_zero)


@operator("com.microsoft.QLinearConcat", integers=True)
def concat(node: Node, y_scale: np.ndarray, y_zero: np.ndarray, *triples: Value, axis: int) -> Typed:
    """Each part is followed by its scale and its zero point."""
    parts = []
    for x, scale, zero in zip(triples[::3], triples[1::3], triples[2::3], strict=True):
        if isinstance(scale, Tensor) or isinstance(zero, Tensor):
            raise GraphError("its scales and zero points must be constants")
        is_alike = scale == y_scale and zero == y_zero
        parts.append(x if is_alike else _rounded(node, _real(x, scale, zero), y_scale, y_zero).value)
    return Typed(concatenate(parts, axis), y_zero.dtype)


@operator("com.microsoft.QLinearSigmoid", integers=True)
def logistic(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray | None,
    y_scale: np.ndarray,
    y_zero: np.ndarray | None = None,
) -> Typed:
    return _rounded(node, sigmoid(_real(x, x_scale, x_zero)), y_scale, y_zero)


@operator("com.microsoft.QLinearLeakyRelu", integers=True)
def leaky_relu(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray | None,
    y_scale: np.ndarray,
    y_zero: np.ndarray | None = None,
    *,
    alpha: float = 0.01,
) -> Typed:
    return _rounded(node, activations.leaky_relu(_real(x, x_scale, x_zero), alpha), y_scale, y_zero)


@operator("com.microsoft.QLinearSoftmax", integers=True)
def softmax(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray | None,
    y_scale: np.ndarray,
    y_zero: np.ndarray,
    *,
    opset: int,
    axis: int = -1,
) -> Typed:
    """Before `opset` 13, it takes every axis from `axis` on."""
    axes = [axis] if opset >= 13 else list(range(x.axes(axis)[0], x.ndim))
    return _rounded(node, layers.softmax(_real(x, x_scale, x_zero), axes), y_scale, y_zero)


@operator("com.microsoft.QLinearGlobalAveragePool", integers=True)
def global_average_pool(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray,
    y_scale: np.ndarray,
    y_zero: np.ndarray,
    *,
    channels_last: Literal[0] = 0,
) -> Typed:
    return _rounded(node, pooling.global_average_pool(node, _real(x, x_scale, x_zero)), y_scale, y_zero)


@operator("com.microsoft.QLinearAveragePool", integers=True)
def average_pool(
    node: Node,
    x: Tensor,
    x_scale: np.ndarray,
    x_zero: np.ndarray | None,
    y_scale: np.ndarray,
    y_zero: np.ndarray | None = None,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: Literal[0] = 0,
    count_include_pad: int = 0,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Typed:
    means = pooling.average_pool(
        node,
        _real(x, x_scale, x_zero),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _rounded(node, means, y_scale, y_zero)
