"""Learning a dictionary, and a predictor of its codes, from rows of patches."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.arguments import positive
from accel.algorithms.sparse.descent import PENALTY
from accel.algorithms.sparse.learning import LARGEST_BATCH, dictionary_step, predictor_step
from accel.algorithms.sparse.predictor import Predictor
from accel.errors import InputError
from accel.host.devices import Device, open_device
from accel.host.workloads.sparse.arrays import LARGEST_SIDE, columns, lengths, matrix, unit_scale
from accel.quantisation.graph import Graph

ITERATIONS = 24
"""Of the solver, for each batch. Learning needs the codes only roughly."""


def learn_dictionary(
    patches: ArrayLike,
    atoms: int,
    penalty: float,
    device: Device | None = None,
    *,
    steps: int = 300,
    batch: int = 512,
    seed: int = 0,
) -> np.ndarray:
    """Learn unit atoms B that make |x - a B|^2 / 2 + penalty |a|_1 small over the patches x.

    Args:
        patches: [patch, input]. Subtract each one's mean first.
        atoms: How many to learn, up to 4,096. Each starts from a random patch.
        penalty: The weight of the codes' sizes: at least a thousandth of the longest patch's length.
        device: Where to run. By default, what `open_device()` gives.
        steps: How many batches to learn from, at a rate that falls to zero.
        batch: The patches in each, up to 2,048.
        seed: Decides the first atoms and the batches.

    Returns:
        The dictionary [atom, input].

    Raises:
        InputError: A setting is out of range, or fewer patches than atoms are longer than the penalty.
    """
    training = _Training(patches, penalty, steps, batch, seed)
    if not 1 <= atoms <= min(len(training.useful), LARGEST_SIDE):
        raise InputError(
            f"cannot learn {atoms} atoms: the most is {LARGEST_SIDE}, and each starts from one of the "
            f"{len(training.useful)} patches that are longer than the penalty"
        )
    chosen = training.random.choice(training.useful, atoms, replace=False)
    initial = training.patches[chosen] / training.lengths[chosen, None]
    graph = dictionary_step(initial, training.penalty, batch, ITERATIONS)
    return training.run(graph, device, ["dictionary"])[0]


def learn_predictor(
    patches: ArrayLike,
    dictionary: ArrayLike,
    penalty: float,
    device: Device | None = None,
    *,
    beta: float = 0.0,
    shrinkage: bool = True,
    steps: int = 300,
    batch: int = 512,
    seed: int = 0,
) -> tuple[Predictor, np.ndarray]:
    """Fit a `Predictor` F to the codes that the solver finds.

    Args:
        patches: [patch, input].
        dictionary: [atom, input], with atoms of unit length.
        penalty: The weight of the codes' sizes, as in `encode`.
        device: Where to run. By default, what `open_device()` gives.
        beta: If positive, beta |a - F(x)|^2 / 2 joins the objective, and the dictionary learns too.
        shrinkage: Learn thresholds, which make the codes sparse. Without it, the function is a tanh.
        steps: How many batches to learn from, at a rate that falls to zero.
        batch: The patches in each, up to 2,048.
        seed: Decides the batches.

    Returns:
        The predictor, and the dictionary that goes with it.

    Raises:
        InputError: The atoms are not of unit length or do not match the patches, or a setting is out of
            range.
    """
    training = _Training(patches, penalty, steps, batch, seed)
    atoms = matrix(dictionary, "the atoms", training.patches.shape[1])
    if not 1 <= len(atoms) <= LARGEST_SIDE or np.abs(lengths(atoms, "the atoms") - 1).max() > 0.01:
        raise InputError(f"a predictor learns from 1 to {LARGEST_SIDE} atoms of unit length")
    if not 0 <= beta < math.inf:
        raise InputError(f"beta is 0 or more, not {beta}")
    graph = predictor_step(atoms, training.penalty, beta, batch, ITERATIONS, shrinkage=shrinkage)
    states = ["weights", "bias", "threshold" if shrinkage else "gain", "dictionary"]
    weights, bias, last, learned = training.run(graph, device, states)
    gain, threshold = (np.ones(len(atoms)), last) if shrinkage else (last, None)
    predictor = Predictor(weights * training.scale, bias, gain / training.scale, threshold)
    return predictor, learned if beta else atoms


class _Training:
    """Patches and their penalty, scaled together so that the longest patch suits the solver."""

    def __init__(self, patches: ArrayLike, penalty: float, steps: int, batch: int, seed: int) -> None:
        if steps < 1 or not 1 <= batch <= LARGEST_BATCH:
            raise InputError(f"learning takes 1 step or more, on 1 to {LARGEST_BATCH} patches each")
        self.patches = matrix(patches, "the patches")
        self.lengths = lengths(self.patches, "the patches")
        # A patch no longer than the penalty has the code zero under any dictionary, and teaches it nothing.
        self.useful = np.flatnonzero(self.lengths > positive(penalty, "the penalty"))
        if not len(self.useful):
            raise InputError(f"no patch is longer than the penalty, {penalty}, so every code would be zero")
        self.scale = float(unit_scale(self.lengths.max()))
        self.penalty = penalty * self.scale
        if PENALTY.quantize(self.penalty) < 4:
            raise InputError(
                f"the penalty, {penalty}, is too small beside the longest patch, {self.lengths.max():.3g}; "
                "raise it, or normalise the patches"
            )
        self.steps, self.batch, self.random = steps, batch, np.random.default_rng(seed)

    def run(self, graph: Graph, device: Device | None, states: Iterable[str]) -> list[np.ndarray]:
        with (device or open_device()).load(graph.compile()) as session:
            for step in range(self.steps):
                chosen = self.random.choice(self.useful, self.batch)
                session.upload("patches", columns(self.patches[chosen], self.scale, self.batch))
                session.write("rate", 1 - step / self.steps)
                session.run()
            return [session.read(name) for name in states]
