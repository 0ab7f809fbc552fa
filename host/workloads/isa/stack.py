"""Training the layers of one stack, one after the other, on sampled blocks of pixels.

Each block is as large as the top layer's receptive field. For a layer, the blocks' middles go through the
layers below it, are whitened, and are then the patches of its gradient descent.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from accel.algorithms.isa import network
from accel.algorithms.isa.network import LEVELS, Layer, Whitening
from accel.algorithms.isa.recipe import Recipe, reach
from accel.algorithms.isa.step import DATA, WEIGHTS
from accel.errors import InputError
from accel.host.devices import Device
from accel.host.files.video.screening import Progress
from accel.host.workloads.isa.descent import (
    Descent,
    Rule,
    descend,
    momentum_rule,
    objective,
    orthogonality_error,
)
from accel.host.workloads.isa.model import TrainedLayer
from accel.host.workloads.isa.pca import fit_whitening
from accel.host.workloads.isa.rows import map_rows

_DIVERGED = 0.5
"""An orthogonality error from which one Newton-Schulz step after each move does not recover."""


_HELD_OUT_PART, _MOST_HELD_OUT = 9, 10_000
_STEPS_AVERAGED = 20
"""For the objective that progress shows, as a single minibatch's is noisy."""


def held_out(recipe: Recipe) -> int:
    """How many of the patches are kept for measuring the objective."""
    return min(recipe.patches // _HELD_OUT_PART, _MOST_HELD_OUT)


def layer_windows(device: Device, recipe: Recipe, below: Sequence[Layer], blocks: np.ndarray) -> np.ndarray:
    """What the layer above `below` sees at the middle of each block."""
    needed = reach(recipe.layers[: len(below) + 1])
    middle = [slice((have - need) // 2, (have + need) // 2) for have, need in zip(recipe.reach, needed)]
    pixels = blocks[:, middle[0], middle[1], middle[2]]
    if not below:
        return pixels
    layer = recipe.layers[len(below)]
    return map_rows(
        device, lambda x: network.window_below(x, below, layer, recipe.activation), pixels, LEVELS
    )


def whitened(device: Device, windows: np.ndarray, whitening: Whitening) -> np.ndarray:
    return map_rows(device, lambda x: network.whiten(x, whitening), windows, LEVELS)


def train_layer(
    device: Device,
    recipe: Recipe,
    modality: str,
    below: Sequence[Layer],
    blocks: np.ndarray,
    *,
    seed: int,
    rule: Rule,
    begun: tuple[TrainedLayer, dict[str, np.ndarray]] | None,
    progress: Progress,
) -> Iterator[tuple[TrainedLayer, dict[str, np.ndarray] | None]]:
    """Yield the layer as it learns, with its states. The last has none, and has its final figures.

    `begun` is the layer and its states from a checkpoint, if it is part way through.
    """
    settings, number = recipe.layers[len(below)], len(below) + 1
    stage, trained_on = f"{modality} layer {number}", recipe.patches - held_out(recipe)
    progress(stage, 0, settings.steps, "whitening")
    windows = layer_windows(device, recipe, below, blocks)
    whitening = (
        begun[0].whitening
        if begun
        else fit_whitening(
            windows[:trained_on], settings.units, motion_only=settings.motion_only, device=device
        )
    )
    patches = whitened(device, windows, whitening)
    del windows
    unseen = DATA[16].real(patches[trained_on:])

    if begun:
        layer, states = begun
        descent = Descent(states, layer.rates, layer.curve)
    else:
        descent = Descent.start(settings, seed, number)
        start = objective(WEIGHTS.real(descent.weights), unseen, settings.subspace)
        history = (descent.rates, descent.curve, start, start, 0.0)
        layer = TrainedLayer(settings, whitening, descent.weights, modality, number, *history)
        yield layer, descent.states

    for now in descend(device, settings, rule, patches[:trained_on], descent):
        layer = replace(layer, weights=now.weights, curve=now.curve)
        if rule is momentum_rule and orthogonality_error(WEIGHTS.real(now.weights)) > _DIVERGED:
            raise DivergedError(
                f"{stage} diverged by step {len(now.curve)}; lower its rate or raise its batch"
            )
        yield layer, now.states
        recent = layer.objectives[-_STEPS_AVERAGED:].mean()
        progress(stage, len(now.curve), settings.steps, f"objective {recent:.4f}")

    weights = WEIGHTS.real(layer.weights)
    final = objective(weights, unseen, settings.subspace)
    yield replace(layer, objective=final, orthogonality_error=orthogonality_error(weights)), None


class DivergedError(InputError):
    """A run that cannot be resumed, because its settings are at fault."""
