"""Cortical networks on seeded data."""

from __future__ import annotations

import numpy as np

from accel.algorithms.cortex import models, scales
from accel.algorithms.cortex.network import Network, input
from accel.algorithms.sparse.predictor import Predictor
from accel.host.targets.target import Target, check_sizes


def gabor(random: np.random.Generator, size: int = 256) -> Target:
    check_sizes("gabor", 16, (4, size, size))
    return _streamed(random, models.gabor_network(size))


def temporal(random: np.random.Generator, size: int = 256) -> Target:
    check_sizes("temporal", 16, (64, size, size))
    return _streamed(random, models.temporal_network(size), calibrate=True)


def extrema(random: np.random.Generator, size: int = 256, levels: int = 4) -> Target:
    check_sizes("extrema", 16, (16, size, size))
    layers = scales.scale_space_extrema(scales.pyramid(input("image", size), levels))
    return _streamed(random, Network(**{f"level{n}": layer for n, layer in enumerate(layers, 1)}))


def attention(
    random: np.random.Generator, size: int = 128, atoms: int = 256, patch: int = 9, frames: int = 5
) -> Target:
    """Interest points, and codes at one position in 20."""
    predictor = _predictor(random, "attention", size, atoms, patch, frames)
    return _streamed(random, models.attention_network(size, predictor, patch, frames))


def dense_code(
    random: np.random.Generator, size: int = 128, atoms: int = 256, patch: int = 9, frames: int = 5
) -> Target:
    """The codes of `attention` at every position."""
    predictor = _predictor(random, "dense-code", size, atoms, patch, frames)
    return _streamed(random, models.dense_network(size, predictor, patch, frames))


def _streamed(random: np.random.Generator, network: Network, *, calibrate: bool = False) -> Target:
    from accel.host.workloads.cortex.runner import target
    from accel.host.workloads.cortex.sample import drifting_textures

    features, rows, columns = network.graph.inputs["image"].shape
    planes = [drifting_textures(network.warm_up, (rows, columns), random) for _ in range(features)]
    return target(network, np.stack(planes, axis=1), calibrate=calibrate)


def _predictor(
    random: np.random.Generator, workload: str, size: int, atoms: int, patch: int, frames: int
) -> Predictor:
    check_sizes(workload, 16, (atoms, size, size), (atoms, frames, patch, patch), (2 * frames, size, size))
    weights = random.normal(size=(atoms, frames * patch**2))
    weights *= 4 / np.sqrt(weights.shape[1])
    return Predictor(weights, random.normal(size=atoms) / 4, random.uniform(0.5, 1, atoms)).centred()
