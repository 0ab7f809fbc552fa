"""Cortical networks and sparse coding on seeded data."""

from __future__ import annotations

import numpy as np

from accel.algorithms.cortex import models, scales
from accel.algorithms.cortex.network import Network, input
from accel.algorithms.sparse import descent, learning
from accel.algorithms.sparse.predictor import Predictor
from accel.errors import InputError
from accel.host.targets.target import Target, check_sizes

PENALTY = 0.1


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


def sparse_code(
    random: np.random.Generator, size: int = 64, atoms: int = 128, batch: int = 64, iterations: int = 8
) -> Target:
    """The solver, on patches of `size` inputs."""
    dictionary, patches = _sparse_problem(random, "sparse-code", size, atoms, batch)
    gram = dictionary @ dictionary.T
    graph = descent.solver(atoms, size, batch, iterations, descent.overlap_of(gram), weighted=False)
    inputs = {"dictionary": dictionary, "gram": gram, "patches": patches}
    return Target(graph.compile(), inputs | {"penalty": np.full(batch, PENALTY)}, graph)


def dictionary_step(
    random: np.random.Generator, size: int = 64, atoms: int = 128, batch: int = 64, iterations: int = 8
) -> Target:
    dictionary, patches = _sparse_problem(random, "dictionary-step", size, atoms, batch)
    graph = learning.dictionary_step(dictionary, PENALTY, batch, iterations)
    return Target(graph.compile(), {"patches": patches, "rate": np.array(1.0)}, graph)


def predictor_step(
    random: np.random.Generator, size: int = 64, atoms: int = 128, batch: int = 64, iterations: int = 8
) -> Target:
    dictionary, patches = _sparse_problem(random, "predictor-step", size, atoms, batch)
    graph = learning.predictor_step(dictionary, PENALTY, 1.0, batch, iterations)
    return Target(graph.compile(), {"patches": patches, "rate": np.array(1.0)}, graph)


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


def _sparse_problem(
    random: np.random.Generator, workload: str, size: int, atoms: int, batch: int
) -> tuple[np.ndarray, np.ndarray]:
    """Unit atoms, and unit columns that are each a few of them and some noise."""
    check_sizes(workload, 16, (atoms, size), (atoms, atoms), (8, atoms, batch), (size, batch))
    if max(size, atoms, batch) > learning.LARGEST_BATCH:
        raise InputError(f"{workload}: size, atoms and batch are at most {learning.LARGEST_BATCH}")
    dictionary = random.normal(size=(atoms, size))
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    codes = random.normal(size=(atoms, batch)) * (random.random((atoms, batch)) < 0.1)
    patches = dictionary.T @ codes + 0.05 * random.normal(size=(size, batch))
    return dictionary, patches / np.linalg.norm(patches, axis=0)


WORKLOADS = {
    "gabor": gabor,
    "temporal": temporal,
    "extrema": extrema,
    "attention": attention,
    "dense-code": dense_code,
    "sparse-code": sparse_code,
    "dictionary-step": dictionary_step,
    "predictor-step": predictor_step,
}
