"""Normalisation: by stored statistics, which fold into weights, or by the tensor's own."""

from __future__ import annotations

from typing import Literal

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.operators.arithmetic import plus, times
from accel.frontends.onnx.registry import Node, operator
from accel.frontends.onnx.values import Activation, Value
from accel.graph.functions import exp, log, rsqrt
from accel.graph.shapes import pad, windows
from accel.layers.normalisation import moments


@operator("BatchNormalization")
def batch_normalisation(
    node: Node,
    x: Value,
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
    return plus(times(x, factor.reshape(shape)), (bias - mean * factor).reshape(shape))


@operator("InstanceNormalization")
def instance_normalisation(
    node: Node, x: Activation, scale: np.ndarray, bias: np.ndarray, *, epsilon: float = 1e-5
) -> Value:
    along = (-1, *[1] * (len(x.shape) - 2))
    standard = layers.standardise(x.stored().real(), range(2, len(x.shape)), epsilon)
    return Activation(standard * scale.reshape(along) + bias.reshape(along))


@operator("LayerNormalization", outputs=3)
def layer_normalisation(
    node: Node,
    x: Activation,
    scale: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    """`stash_type` is a floating-point precision, for which fixed point stands in."""
    values = x.stored().real()
    axes = range(values.axes(axis)[0], values.ndim)
    mean, variance = moments(values, axes)
    result = layers.standardise(values, axes, epsilon) * scale + (0 if bias is None else bias)
    return [Activation(result), Activation(mean), Activation(rsqrt(variance + epsilon))]


@operator("LRN")
def local_response(
    node: Node, x: Activation, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    values = x.stored().real().narrow()
    widths = [((size - 1) // 2, size // 2)] + [(0, 0)] * (values.ndim - 2)
    energy = windows(pad((values * values).narrow(bits=32), widths), (size,), axes=1).sum(-1)
    return Activation(values * exp(log(energy * (alpha / size) + bias).narrow() * -beta))
