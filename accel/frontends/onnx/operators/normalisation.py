"""Normalisation: by stored statistics, or by the tensor's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, Value, operator
from accel.graph.functions import exp, log, rsqrt
from accel.graph.shapes import pad, windows
from accel.graph.tensor import Tensor
from accel.layers.normalisation import normalise


@operator("BatchNormalization")
def batch_normalisation(
    node: Node,
    x: Tensor,
    scale: np.ndarray,
    bias: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    is_test: int = 1,
    training_mode: Literal[0] = 0,
) -> Value:
    """With one output the statistics are fixed, so `momentum` and `is_test` have no say."""
    if not (variance.astype(np.float64) + epsilon > 0).all():
        raise GraphError("a variance is not positive")
    factor = scale / np.sqrt(variance.astype(np.float64) + epsilon)
    shape = factor.shape + (1,) * (len(x.shape) - 1 - factor.ndim)
    return x * factor.reshape(shape) + (bias - mean * factor).reshape(shape)


@operator("InstanceNormalization")
def instance_normalisation(
    node: Node, x: Tensor, scale: np.ndarray, bias: np.ndarray, *, epsilon: float = 1e-5
) -> Value:
    along = (-1, *[1] * (len(x.shape) - 2))
    return layers.standardise(x, range(2, x.ndim), epsilon) * scale.reshape(along) + bias.reshape(along)


@operator("LayerNormalization", outputs=3)
def layer_normalisation(
    node: Node,
    x: Tensor,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    """`stash_type` is a floating-point precision, for which fixed point stands in."""
    axes = range(x.axes(axis)[0], x.ndim)
    result = layers.standardise(x, axes, epsilon) * scale
    spread = rsqrt(x.var(axes, keepdims=True) + epsilon)
    return [result if bias is None else result + bias, x.mean(axes, keepdims=True), spread]


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalisation(
    node: Node, x: Tensor, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """The second name is onnxruntime's, which it writes in the standard's domain."""
    return normalise(x, range(x.axes(axis)[0], x.ndim), epsilon) * scale


@operator("GroupNormalization")
def group_normalisation(
    node: Node,
    x: Tensor,
    scale: np.ndarray,
    bias: np.ndarray,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    """The scale and the bias are given for each channel or, before opset 21, for each group."""
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise GraphError(f"the channels of shape {x.shape} do not make {num_groups} groups")
    result = layers.standardise(x.reshape(len(x), num_groups, -1), -1, epsilon).reshape(x.shape)
    along = (x.shape[1], *[1] * (x.ndim - 2))
    factor, term = (np.repeat(each, x.shape[1] // each.size).reshape(along) for each in (scale, bias))
    return result * factor + term


@operator("LpNormalization")
def length_normalisation(node: Node, x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    """A row of zeros stays zero."""
    return normalise(x, axis, 0.0, weight=1.0) if p == 2 else x / abs(x).sum(axis, keepdims=True)


@operator("MeanVarianceNormalization")
def mean_variance_normalisation(
    node: Node, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Value:
    """Unlike in the other normalisations, `epsilon` is added after the root."""
    return (x - x.mean(axes or None, keepdims=True)) / (x.std(axes or None, keepdims=True) + epsilon)


@operator("LRN")
def local_response(
    node: Node, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    widths = [((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2)
    energy = windows(pad(x * x, widths), (size,), axes=1).sum(-1)
    return x * exp(log(energy * (alpha / size) + bias) * -beta)
