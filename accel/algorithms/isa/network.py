"""Trained layers as convolutions over (..., time, y, x, channel), and the descriptors of a stack.

A layer learns on whitened windows, but whitening and weights are both linear, so once trained they are one
bank of filters. A layer is then a convolution, a root of the summed squares in each subspace, and a table
that brings the result back to 8 bits for the next layer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from accel.algorithms.isa.recipe import LayerRecipe, Recipe, Triple
from accel.algorithms.isa.step import DATA, EPSILON, WEIGHTS, energy
from accel.graph.elements import table
from accel.graph.functions import sqrt
from accel.graph.reductions import einsum
from accel.graph.shapes import concatenate, windows
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format

LEVELS = Format(8, 8, signed=False)
"""Pixels and activations run from 0 to 1, so every layer reads the same thing."""

DESCRIPTOR = Format(16, 10)

_RESPONSE = Format(16, 9)
_ROOT_LIMIT = 8.0
"""The response at which the activation `root` reaches 1."""

_LARGEST_8BIT_WEIGHT = 126
"""One short of 127, as a carried rounding error can add one."""


@dataclass(frozen=True)
class Whitening:
    """`x = matrix @ (window - mean)`. The rows sum to zero, which removes each patch's own mean."""

    matrix: np.ndarray
    fraction: int
    mean: np.ndarray

    MEAN = Format(16, 15)

    @property
    def real(self) -> np.ndarray:
        return Format(16, self.fraction).real(self.matrix)


@dataclass(frozen=True)
class Layer:
    """A trained layer, as integers. `weights` are orthonormal rows over the whitened window."""

    recipe: LayerRecipe
    whitening: Whitening
    weights: np.ndarray

    @property
    def filters(self) -> np.ndarray:
        """Whitening and weights as one real matrix. Their integers' product is exact in float64."""
        return WEIGHTS.real(self.weights) @ self.whitening.real


def unfold(x: Tensor, layer: LayerRecipe) -> Tensor:
    """The layer's window at each of its positions: (..., time, y, x, window's time, y, x, channel)."""
    view = windows(x, layer.window, stride=layer.stride, dilation=layer.spacing, axes=(-4, -3, -2))
    return view.transpose(*range(x.ndim - 1), -3, -2, -1, -4)


def project(patches: Tensor, filters: np.ndarray, mean: np.ndarray) -> Tensor:
    """`filters @ (patch - mean)` for unfolded patches, with the mean folded into a bias."""
    kernel = constant(filters.reshape(-1, *patches.shape[-4:]))
    return einsum("...tyxc,ftyxc->...f", patches, kernel) - filters @ Whitening.MEAN.real(mean)


def project_8bit(patches: Tensor, filters: np.ndarray, mean: np.ndarray, *, by_time: bool = False) -> Tensor:
    """The same with 8-bit filters and a scale for each, which processors multiply twice as fast.

    Each weight's rounding error is carried into the next. A filter then still sums to zero, and its error
    lies at high frequencies, where video has little energy. Carried `by_time`, it leaves a filter that is
    blind to still pictures exactly so.
    """
    steps = np.abs(filters).max(1) / _LARGEST_8BIT_WEIGHT
    format = Format.holding(float(steps.max()), 15)
    scales = format.real(format.rounded(steps) + 1)
    order = np.arange(filters.shape[1]).reshape(patches.shape[-4] if by_time else 1, -1).T.ravel()
    integers = np.diff(np.rint(np.cumsum(filters[:, order], axis=1) / scales[:, None]), axis=1, prepend=0)
    return project(patches, integers[:, np.argsort(order)], mean) * scales


def _squash(p: np.ndarray, activation: str) -> np.ndarray:
    """A subspace's response `p` as a level under 1."""
    return np.minimum(p if activation == "clip" else np.sqrt(p / _ROOT_LIMIT), LEVELS.real(LEVELS.high))


def activate(u: Tensor, subspace: int, activation: str) -> Tensor:
    """Each subspace's response, clipped at 1 or under a square root. `u` is ordered by member."""
    # Ending just short of a power of two lets the table use all its segments.
    domain = (0.0, (1.0 if activation == "clip" else _ROOT_LIMIT) * LEVELS.real(LEVELS.high).item())
    if subspace == 1:
        return table(abs(u), lambda value: _squash(np.sqrt(EPSILON + value**2), activation), domain, LEVELS)
    groups = u.shape[-1] // subspace
    members = [u[..., start : start + groups] for start in range(0, u.shape[-1], groups)]
    return table(sqrt(energy(members), _RESPONSE), lambda p: _squash(p, activation), domain, LEVELS)


def _filters_by_member(layer: Layer) -> np.ndarray:
    """The first filter of every subspace, then every second one, and so on. Pooling then adds blocks."""
    size = layer.recipe.subspace
    return np.concatenate([layer.filters[member::size] for member in range(size)])


def convolve(x: Tensor, layers: Sequence[Layer], activation: str) -> Tensor:
    """The last layer's activations. Each position is computed once, however many windows above share it."""
    for number, layer in enumerate(layers, 1):
        patches, filters = unfold(x, layer.recipe), _filters_by_member(layer)
        u = project_8bit(patches, filters, layer.whitening.mean, by_time=layer.recipe.motion_only)
        u = u.narrow(_RESPONSE).named(f"layer {number}")
        x = activate(u, layer.recipe.subspace, activation).named(f"layer {number} pool")
    return x


def window_below(block: Tensor, below: Sequence[Layer], layer: LayerRecipe, activation: str) -> Tensor:
    """What `layer` sees of blocks of pixels that are just its reach: only the positions in its window."""
    last = below[-1].recipe
    t, y, x = (stride * spacing for stride, spacing in zip(last.stride, layer.spacing))
    stride: Triple = (t, y, x)
    return convolve(block, [*below[:-1], replace(below[-1], recipe=replace(last, stride=stride))], activation)


def whiten(patches: Tensor, whitening: Whitening) -> Tensor:
    """Unfolded patches as the whitened vectors that a layer learns from."""
    return project(patches, whitening.real, whitening.mean).narrow(DATA[16]).named("whiten")


def descriptors(pixels: Tensor, layers: Sequence[Layer], recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Dense descriptors, and each one's norm: the sum of the activations that it is made from.

    A descriptor is the last layer's outputs, then its leading whitened inputs.
    """
    below, last = convolve(pixels, layers[:-1], recipe.activation), layers[-1]
    outputs = convolve(below, [last], recipe.activation)
    parts = [outputs.narrow(DESCRIPTOR)]
    if recipe.components:
        leading = last.whitening.real[: recipe.components]
        components = project_8bit(unfold(below, last.recipe), leading, last.whitening.mean)
        parts.append(components.narrow(DESCRIPTOR).named("components"))
    if len(layers) > 1:
        norm = unfold(below.sum(-1, keepdims=True), last.recipe).sum((-4, -3, -2, -1))
    else:
        norm = outputs.sum(-1)
    return concatenate(parts, axis=-1), norm.named("norm")


def motion(pixels: Tensor, recipe: Recipe) -> Tensor:
    """The sum of squared frame differences under each descriptor, one axis at a time."""
    change = pixels[..., 1:, :, :, :] - pixels[..., :-1, :, :, :]
    total = (change * change).sum(-1)
    frames, rows, columns = recipe.reach
    for axis, length, stride in zip((-3, -2, -1), (frames - 1, rows, columns), recipe.stride):
        total = windows(total, [length], stride=stride, axes=axis).sum(-1)
    return total.named("motion")
