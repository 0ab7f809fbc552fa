"""Sparse coding on seeded data."""

from __future__ import annotations

import numpy as np

from accel.algorithms.sparse import descent, learning
from accel.errors import InputError
from accel.host.targets.target import Target, check_sizes

PENALTY = 0.1


def sparse_code(
    random: np.random.Generator, size: int = 64, atoms: int = 128, batch: int = 64, iterations: int = 8
) -> Target:
    """The solver, on patches of `size` inputs."""
    dictionary, patches = _sparse_problem(random, "sparse-code", size, atoms, batch)
    gram = dictionary @ dictionary.T
    graph = descent.solver(atoms, size, batch, iterations, descent.eigenvalue_bound(gram), weighted=False)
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
    graph = learning.predictor_step(dictionary, PENALTY, 1.0, batch, iterations, shrinkage=False)
    return Target(graph.compile(), {"patches": patches, "rate": np.array(1.0)}, graph)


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
