"""ISA and its action pipeline in plain floating point: what tests and benchmarks hold fixed point against."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from accel import LayerRecipe, Recipe

EPSILON = 1e-4

Affine = tuple[np.ndarray, np.ndarray]
"""(matrix, mean), for `matrix @ (x - mean)`."""


def pool(u: np.ndarray, subspace: int) -> np.ndarray:
    return np.sqrt(EPSILON + sum(u[..., member::subspace] ** 2 for member in range(subspace)))


def tangent(w: np.ndarray, x: np.ndarray, subspace: int) -> np.ndarray:
    u = x @ w.T
    gradient = (u / np.repeat(pool(u, subspace), subspace, axis=1)).T @ x / len(x)
    return gradient - w @ gradient.T @ w


def momentum(w: np.ndarray, x: np.ndarray, layer: LayerRecipe) -> np.ndarray:
    """The default optimiser, for square weights."""
    velocity = np.zeros_like(w)
    for step in range(layer.steps):
        start = step % (len(x) // layer.batch) * layer.batch
        carried = (velocity - w @ velocity.T @ w) / 2
        velocity = layer.momentum * carried + tangent(w, x[start : start + layer.batch], layer.subspace)
        w = w - layer.rate * (1 + np.cos(np.pi * step / layer.steps)) / 2 * velocity
        w = 1.5 * w - 0.5 * w @ w.T @ w
    return w


def published(w: np.ndarray, x: np.ndarray, layer: LayerRecipe, iterations: int = 200) -> np.ndarray:
    """The whole batch, the best of three step sizes, and exact orthogonalisation."""
    parts, size = np.array_split(x, -(-len(x) // 512)), 1.0
    for _ in range(iterations):
        direction = sum(tangent(w, part, layer.subspace) * len(part) for part in parts) / len(x)
        trials = []
        for step in (size * 3 / 4, size, size * 4 / 3):
            moved = w - step * direction
            values, vectors = np.linalg.eigh(moved @ moved.T)
            moved = vectors / np.sqrt(values) @ vectors.T @ moved
            trials.append((sum(pool(part @ moved.T, layer.subspace).sum() for part in parts), step, moved))
        _, size, w = min(trials, key=lambda trial: trial[0])
    return w


def whitening(x: np.ndarray, count: int) -> Affine:
    values, vectors = scipy.linalg.eigh(np.cov(x.T, bias=True))
    rows = vectors.T[::-1][:count]
    signs = np.sign(rows[np.arange(count), np.abs(rows).argmax(1)])
    return rows * (signs / np.sqrt(values[::-1][:count]))[:, None], x.mean(0)


def unfold(x: np.ndarray, layer: LayerRecipe) -> np.ndarray:
    """Flat windows of (..., time, y, x, channel)."""
    view = sliding_window_view(x, layer.reach((1, 1, 1)), axis=(-4, -3, -2))
    steps = [slice(None, None, step) for step in (*layer.stride, 1, *layer.spacing)]
    view = np.moveaxis(view[(..., *steps)], -4, -1)
    return view.reshape(*view.shape[:-4], -1)


def apply(affine: Affine, x: np.ndarray) -> np.ndarray:
    matrix, mean = affine
    product = x.reshape(-1, x.shape[-1]) @ matrix.T.astype(x.dtype)
    return product.reshape(*x.shape[:-1], -1) - (matrix @ mean).astype(x.dtype)


def activate(u: np.ndarray, layer: LayerRecipe, recipe: Recipe) -> np.ndarray:
    p = pool(u, layer.subspace)
    return np.minimum(p if recipe.activation == "clip" else np.sqrt(p / 8), 1)


def describe(
    levels: np.ndarray, recipe: Recipe, filters: Sequence[Affine], last: Affine
) -> tuple[np.ndarray, np.ndarray]:
    """Dense descriptors and their norms. `last` is the last layer's whitening."""
    x = levels.astype(np.float32) / 256
    for layer, affine in zip(recipe.layers, filters):
        patches = unfold(x, layer)
        x = activate(apply(affine, patches), layer, recipe)
    components = apply((last[0][: recipe.components], last[1]), patches)
    return np.concatenate([x, components], axis=-1), patches.sum(-1)
