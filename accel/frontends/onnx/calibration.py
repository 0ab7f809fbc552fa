"""Choosing a model's formats from samples of its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from accel.errors import InputError
from accel.frontends.onnx.convert import Conversion
from accel.frontends.onnx.model import Model
from accel.frontends.onnx.registry import attributes
from accel.frontends.onnx.values import Factor, Linear
from accel.graph.lower import Ranges
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format

Samples = Sequence[Mapping[str, np.ndarray]]

SPARE = {8: 2.0, 16: 64.0}
"""By width, how far a channel may fall short of its share of the format before it gets a gain."""


def quantise(model: Model, samples: Samples, bits: int = OPERAND_BITS) -> tuple[Conversion, Ranges]:
    """The model's graph for inputs shaped like the samples, and the ranges to compile it with."""
    if bits not in SPARE:
        raise InputError(f"bits must be 8 or 16, not {bits}")
    shapes = {name: np.shape(values) for name, values in samples[0].items()}
    conversion = Conversion(model, shapes, bits)
    if conversion.graph is None:
        return conversion, {}
    extremes = _ChannelExtremes([layer for layer, _ in conversion.chains.values()])
    with np.errstate(all="ignore"):
        ranges = conversion.graph.calibrate(samples, extremes)
    gains = {
        name: _gain(layer, *extremes.of[layer.potential], readers, model, bits)
        for name, (layer, readers) in conversion.chains.items()
        if layer.potential in extremes.of
    }
    formats = {
        name: Format.holding(max(-ranges[x][0], ranges[x][1]), bits, signed=ranges[x][0] < 0)
        for name, x in conversion.graph.inputs.items()
        if bits < OPERAND_BITS and name in conversion.multiplied
    }
    if formats or any(np.any(gain != 1) for gain in gains.values()):
        conversion = Conversion(model, shapes, bits, formats, gains)
        assert conversion.graph is not None
        with np.errstate(all="ignore"):
            ranges = conversion.graph.calibrate(samples)
    return conversion, ranges


class _ChannelExtremes:
    """Observes the least and the greatest potential of each channel."""

    def __init__(self, layers: Sequence[Linear]) -> None:
        self._axes = {layer.potential: layer.axis for layer in layers}
        self.of: dict[Tensor, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, tensor: Tensor, value: np.ndarray) -> None:
        if tensor in self._axes:
            others = tuple(axis for axis in range(value.ndim) if axis != self._axes[tensor])
            low, high = self.of.get(tensor, (np.inf, -np.inf))
            self.of[tensor] = np.minimum(low, value.min(others)), np.maximum(high, value.max(others))


def _gain(
    layer: Linear, low: np.ndarray, high: np.ndarray, readers: list[onnx.NodeProto], model: Model, bits: int
) -> Factor:
    """A factor for each channel, which the next layer's weights undo.

    A channel that fills more of the format is rounded less, but leaves its readers smaller weights, which
    are rounded more. The two errors balance when it fills the square root of its share in their sums.
    """
    peak = np.abs(np.clip([low, high], layer.low, layer.high)).max(axis=0)
    # A channel that calibration hardly woke may yet reach a fair part of its potential's range.
    reach = np.maximum(-low, high) / 4
    peak = np.maximum(peak, np.abs(np.clip([-reach, reach], layer.low, layer.high)).max(axis=0))
    if layer.axis != 1 or not peak.any() or not np.isfinite(peak).all():
        return 1.0
    share = np.max([_shares(node, model, peak) for node in readers], axis=0)
    shortfall = peak.max() / np.where(peak > 0, peak, peak.max())
    gain = np.maximum(np.sqrt(share) * shortfall / SPARE[bits], 1)
    if (share * shortfall).max() <= SPARE[bits]:
        gain[:] = 1
    return gain if bits == OPERAND_BITS else gain * 0.99 / (gain * peak).max()


def _shares(convolution: onnx.NodeProto, model: Model, peak: np.ndarray) -> np.ndarray:
    """For each input channel, its greatest term in any filter, as a part of that filter's greatest."""
    weights = np.abs(model.constants[convolution.input[1]].astype(np.float64))
    groups = attributes(convolution).get("group", 1)
    largest = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1).max(axis=3)
    terms = largest * peak.reshape(groups, 1, -1)
    return np.ravel((terms / np.maximum(terms.max(axis=2, keepdims=True), 1e-300)).max(axis=1))
