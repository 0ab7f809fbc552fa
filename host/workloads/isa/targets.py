"""One ISA training step, and a trained stack's descriptors, on seeded data."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.algorithms.isa import network
from accel.algorithms.isa.recipe import reach
from accel.algorithms.isa.step import DATA, RATE, WEIGHTS, isa_step
from accel.errors import InputError
from accel.graph.variables import input, state
from accel.host.targets.target import Target, check_sizes
from accel.quantisation.graph import Graph


def step(
    random: np.random.Generator,
    inputs: int = 300,
    units: int = 300,
    batch: int = 512,
    subspace: int = 2,
    bits: int = 16,
) -> Target:
    check_sizes("isa-step", bits, (units, inputs), (batch, inputs), (subspace,))
    if units > inputs or units % subspace:
        raise InputError(
            f"isa-step: units must be a multiple of {subspace} and at most inputs ({inputs}), not {units}"
        )
    start = np.linalg.qr(random.normal(size=(inputs, units)))[0].T
    w = state("weights", start, WEIGHTS)
    x = input("x", (batch, inputs), DATA[bits])
    rate = input("rate", (), RATE)
    graph = Graph(updates=isa_step(w, x, rate, subspace=subspace, bits=bits).updates)
    patches = random.laplace(scale=0.5**0.5, size=x.shape)
    return Target(graph.compile(), {"x": patches, "rate": np.array(0.2)}, graph)


def descriptors(random: np.random.Generator, path: Path) -> Target:
    """A trained model's dense descriptors, on a seeded drifting texture a few patches across."""
    from accel.host.workloads.isa.model import IsaModel

    model = IsaModel.load(path)
    outputs, inputs = {}, {}
    for modality in model.modalities:
        recipe = model.recipe.of(modality)
        shape = reach(recipe.layers, (2, 4, 8))
        t, y, x = np.indices(shape)
        waves = [np.sin(a * t + b * y + c * x) for a, b, c in random.normal(size=(16, 3)) / 3]
        inputs[modality] = np.repeat(0.5 + np.mean(waves, 0)[..., None] / 2, recipe.channels, axis=3)
        pixels = input(modality, inputs[modality].shape, network.LEVELS)
        outputs[f"{modality}_descriptors"], _ = network.descriptors(pixels, model.stack(modality), recipe)
    graph = Graph(outputs)
    return Target(graph.compile(), inputs, graph)
