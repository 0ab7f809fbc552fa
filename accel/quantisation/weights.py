"""Rounding a layer's weights so that their errors cancel on the data.

Weights are rounded one term at a time, and the later terms make up for the error so far, as far as the
layer's inputs are correlated. That is GPTQ (Frantar and others, 2022). Each filter has its own step.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from accel.graph.tensor import Tensor
from accel.ir.format import Format
from accel.quantisation.affine import snapped
from accel.quantisation.structure import layer_parts

LONGEST_BLOCK = 512
"""Only terms within one block make up for each other, which bounds the time and the memory."""

ROWS_FROM_A_SAMPLE = 512

DAMPING = 0.02
"""Of each term's variance, so that few samples are not fitted too closely."""


@dataclass(frozen=True)
class RoundedWeights:
    """`integers * step` stands for the weights times `scale`, the step of each term of the operand."""

    scale: np.ndarray
    step: np.ndarray
    integers: np.ndarray


class Layout:
    """A layer as matrices: weights [group, filter, term], and its operand [group, row, term]."""

    def __init__(self, layer: Tensor) -> None:
        parts = layer_parts(layer)
        assert parts is not None
        self.operand, self.weights = parts
        weights = self.weights
        self.terms = list(range(layer.ndim, weights.ndim))
        self.term_shape = np.broadcast_shapes(weights.shape, self.operand.shape)[layer.ndim :]
        self.shape = weights.shape[: layer.ndim] + self.term_shape
        own = [axis for axis in range(layer.ndim) if weights.shape[axis] > 1]
        self.groups = [axis for axis in own if self.operand.shape[axis] > 1]
        self.filters = [axis for axis in own if axis not in self.groups]
        self.rows = [axis for axis in range(layer.ndim) if axis not in own]
        self.group_count = math.prod(weights.shape[axis] for axis in self.groups)
        self.term_count = math.prod(self.term_shape)
        count = -(-self.term_count // LONGEST_BLOCK)
        self.blocks = [
            slice(i * self.term_count // count, (i + 1) * self.term_count // count) for i in range(count)
        ]

    def matrices(self, weights: np.ndarray) -> np.ndarray:
        """Also for an array that is the same for all filters, which then has one."""
        shape = [
            extent if axis not in self.filters else weights.shape[axis]
            for axis, extent in enumerate(self.shape)
        ]
        ordered = np.broadcast_to(weights, shape).transpose(
            self.rows + self.groups + self.filters + self.terms
        )
        return ordered.reshape(self.group_count, -1, self.term_count)

    def restored(self, matrices: np.ndarray) -> np.ndarray:
        order = self.rows + self.groups + self.filters + self.terms
        return matrices.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

    def per_filter(self, values: np.ndarray) -> np.ndarray:
        """An array [group, filter, 1], made to broadcast against the layer's result."""
        order = self.rows + self.groups + self.filters
        return values.reshape([self.shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

    def some_rows(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        values = np.broadcast_to(values, values.shape[: -len(self.terms) or None] + self.term_shape)
        ordered = values.transpose(self.filters + self.rows + self.groups + self.terms)[
            (0,) * len(self.filters)
        ]
        extents = ordered.shape[: len(self.rows)]
        if math.prod(extents) > ROWS_FROM_A_SAMPLE:
            ordered = ordered[tuple(random.integers(extent, size=ROWS_FROM_A_SAMPLE) for extent in extents)]
        return ordered.reshape(-1, self.group_count, self.term_count).swapaxes(0, 1)


class Moments:
    """The mean of a layer's terms and, within each block, their covariance."""

    def __init__(self, layer: Tensor) -> None:
        self.layout = Layout(layer)
        self.count = 0
        self._origin = self._total = np.zeros(())
        self._products = [np.zeros((), np.float32) for _ in self.layout.blocks]
        self._unit = np.ones(())

    def add(self, rows: np.ndarray) -> None:
        if not self.count:
            # Centred and scaled, the products are safe in float32.
            self._origin = rows.mean(1, keepdims=True)
            self._unit = np.asarray(np.abs(rows).max() or 1.0)
        centred = np.nan_to_num((rows - self._origin) / self._unit).astype(np.float32)
        self.count += rows.shape[1]
        self._total = self._total + centred.sum(1, keepdims=True, dtype=np.float64)
        for place, block in enumerate(self.layout.blocks):
            part = np.ascontiguousarray(centred[..., block])
            self._products[place] = self._products[place] + part.swapaxes(1, 2) @ part

    @property
    def mean(self) -> np.ndarray:
        """[group, 1, term]."""
        return self._origin + self._total / self.count * self._unit

    def covariances(self) -> list[np.ndarray]:
        """For each block, [group, term, term], up to a factor."""
        means = (self._total[..., block] / self.count for block in self.layout.blocks)
        return [sums / self.count - mean.swapaxes(1, 2) @ mean for sums, mean in zip(self._products, means)]


class MomentObserver:
    """Gathers `moments` for each layer while calibration runs."""

    def __init__(self, layers: Iterable[Tensor]) -> None:
        self.moments = {layer: Moments(layer) for layer in layers}
        self._by_operand: dict[Tensor, list[Moments]] = {}
        for moments in self.moments.values():
            self._by_operand.setdefault(moments.layout.operand, []).append(moments)
        self._random = np.random.default_rng(0)

    def __call__(self, tensor: Tensor, values: np.ndarray) -> None:
        for moments in self._by_operand.get(tensor, ()):
            moments.add(moments.layout.some_rows(values, self._random))


def rounded(
    weights: np.ndarray, scale: np.ndarray, format: Format, moments: Moments | None
) -> RoundedWeights:
    """For `weights` [group, filter, term]. Without `moments` each goes to the nearest integer."""
    scaled = weights * scale
    peaks = np.abs(scaled).max(2, keepdims=True)
    step = snapped(np.where(peaks > 0, peaks, peaks.max() or 1.0) / format.high, upwards=True)
    integers = (
        _rounded_adaptively(scaled / step, scale, moments, format) if moments else np.rint(scaled / step)
    )
    return RoundedWeights(scale, step, integers.astype(format.dtype))


def _rounded_adaptively(steps: np.ndarray, scale: np.ndarray, moments: Moments, format: Format) -> np.ndarray:
    """Integers near `steps` [group, filter, term], for an operand in units of `scale` [group, 1, term]."""
    integers = np.empty_like(steps)
    for block, covariance in zip(moments.layout.blocks, moments.covariances()):
        units = scale[..., block] / scale.max()
        held = covariance / (units * units.swapaxes(1, 2))
        integers[..., block] = _rounded_block(steps[..., block], held, moments.count, format)
    return integers


def _rounded_block(steps: np.ndarray, covariance: np.ndarray, rows: int, format: Format) -> np.ndarray:
    terms = steps.shape[-1]
    variance = np.maximum(np.einsum("gii->gi", covariance), 0)
    typical = variance.mean(1, keepdims=True)
    damping = (DAMPING + terms / rows / 4) * (variance + typical) + (typical == 0)
    # The terms that vary most go first, while there are still many to make up for them.
    order = np.argsort(-variance.sum(0))
    damped = (covariance + damping[..., None] * np.eye(terms))[:, order][:, :, order]
    # With covariance = U D U' and U unit upper triangular, column i of U says how to cancel earlier errors.
    upper = np.linalg.cholesky(damped[:, ::-1, ::-1])[:, ::-1, ::-1]
    feedback = np.ascontiguousarray((upper / np.einsum("gii->gi", upper)[:, None]).swapaxes(1, 2), np.float32)
    wanted = np.ascontiguousarray(steps[..., order].swapaxes(1, 2), np.float32)
    integers, errors = np.empty_like(wanted), np.zeros_like(wanted)
    for term in range(terms):
        corrected = wanted[:, term] + (feedback[:, term, None, :term] @ errors[:, :term])[:, 0]
        integers[:, term] = np.clip(np.rint(corrected), -format.high, format.high)
        errors[:, term] = wanted[:, term] - integers[:, term]
    return integers.swapaxes(1, 2)[..., np.argsort(order)]
