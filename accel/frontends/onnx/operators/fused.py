"""The operators into which onnxruntime's optimiser fuses others. Each is taken apart again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel import layers
from accel.frontends.onnx.operators import functions, products
from accel.frontends.onnx.operators.indexing import checked
from accel.frontends.onnx.operators.products import AutoPad
from accel.frontends.onnx.registry import Node, Typed, Value, operator
from accel.graph.functions import rsqrt
from accel.graph.tensor import Tensor, as_tensor
from accel.layers import activations
from accel.layers.normalisation import normalise


@operator("com.microsoft.FusedConv")
def fused_conv(
    node: Node,
    x: Tensor,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | int = 1,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | int = 1,
) -> Tensor:
    sums = products.conv(
        node,
        x,
        weights,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    total = as_tensor(sums) if residual is None else as_tensor(sums) + residual
    settings = iter(activation_params)
    return functions.activation(activation, settings, settings)(total) if activation else total


@operator("com.microsoft.FusedGemm")
def fused_gemm(
    node: Node,
    a: Tensor,
    b: Value,
    c: Value | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = products.gemm(node, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    settings = (iter([] if each is None else [each]) for each in (activation_alpha, activation_beta))
    return functions.activation(activation, *settings)(as_tensor(sums))


def _as_matrices(x: Tensor, transposed: int, batch_in_middle: int) -> Tensor:
    if batch_in_middle:
        x = x.transpose(*range(1, x.ndim - 1), 0, -1)
    return x.transpose(*range(x.ndim - 2), -1, -2) if transposed and x.ndim > 1 else x


@operator("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    result = _as_matrices(a, transA, transBatchA) @ _as_matrices(b, transB, transBatchB)
    return result if alpha == 1 else result * alpha


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(x if bias is None else x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(x if bias is None else x + bias, by_tanh=True)


@operator("com.microsoft.QuickGelu")
def quick_gelu(node: Node, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activations.swish(x, alpha)


@operator("com.microsoft.SkipLayerNormalization", outputs=4)
def skip_layer_normalisation(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: np.ndarray,
    shift: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = (x if bias is None else x + bias) + skip
    result = layers.standardise(total, -1, epsilon) * scale
    spread = rsqrt(total.var(-1, keepdims=True) + epsilon)
    return [result if shift is None else result + shift, total.mean(-1, keepdims=True), spread, total]


@operator("com.microsoft.SkipSimplifiedLayerNormalization", outputs=4)
def skip_rms_normalisation(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = (x if bias is None else x + bias) + skip
    spread = rsqrt((total * total).mean(-1, keepdims=True) + epsilon)
    return [normalise(total, -1, epsilon) * scale, np.zeros(spread.shape), spread, total]


@operator("com.microsoft.EmbedLayerNormalization", outputs=3, integers=True)
def embed_and_normalise(
    node: Node,
    tokens: Tensor,
    segments: Tensor | None,
    token_table: np.ndarray,
    position_table: np.ndarray,
    segment_table: np.ndarray | None,
    scale: np.ndarray,
    shift: np.ndarray,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> list[Typed]:
    """The normalised embeddings, each sequence's length, and the embeddings before they are normalised."""

    def embedded(index: Tensor, table: np.ndarray) -> Tensor:
        return as_tensor(table).take(checked(node, index, table.shape[0]))

    positions = as_tensor(np.arange(tokens.shape[1])) if positions is None else positions
    total = embedded(tokens, token_table) + embedded(positions, position_table)
    if segments is not None and segment_table is not None:
        total = total + embedded(segments, segment_table)
    lengths = np.zeros(len(tokens), np.int32) if mask is None else mask.sum(1)
    result = layers.standardise(total, -1, epsilon) * scale + shift
    return [Typed(result, scale.dtype), Typed(lengths, np.dtype(np.int32)), Typed(total, scale.dtype)]
