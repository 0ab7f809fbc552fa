"""How much of floating point's decrease of the objective fixed point gets, on patches not trained on.

`python -m benchmarks.accuracy.isa_quality small` compares with the same optimiser in float64. `full` compares
with 200 iterations of the published rule in float64, which takes minutes. A further argument `8` gives the
two large products 8-bit operands. The clips are under ACCEL_DATA.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import accel
from accel.algorithms.isa.recipe import LayerRecipe
from accel.algorithms.isa.step import DATA, WEIGHTS, Step, isa_step
from accel.graph.tensor import Tensor
from accel.host.workloads.isa import driver, stack
from accel.host.workloads.isa.descent import Descent, Rule, momentum_rule, objective
from accel.host.workloads.isa.recipes import load_recipe
from benchmarks.accuracy import float_isa
from benchmarks.timing import print_table


def eight_bit_rule(w: Tensor, x: Tensor, rate: Tensor, layer: LayerRecipe) -> Step:
    return isa_step(w, x.narrow(DATA[8]), rate, subspace=layer.subspace, momentum=layer.momentum, bits=8)


def rows(name: str, folder: str, rule: Rule) -> Iterator[tuple[str, ...]]:
    recipe, clips = load_recipe(name), accel.find_clips(Path(os.environ["ACCEL_DATA"]) / folder)
    optimise = float_isa.published if name == "full" else float_isa.momentum
    samples, trained_on = driver.sample(clips, recipe, seed=0), recipe.patches - stack.held_out(recipe)
    with accel.open_device() as device:
        model = driver.train_stacks(device, recipe, samples, {"seed": 0}, rule=rule)
        for layer in model.layers:
            below = model.stack(layer.modality)[: layer.number - 1]
            windows = stack.layer_windows(device, recipe, below, samples[layer.modality].patches)
            x = DATA[16].real(stack.whitened(device, windows, layer.whitening))
            start = WEIGHTS.real(Descent.start(layer.recipe, seed=0, number=layer.number).weights)
            weights = optimise(start, x[:trained_on], layer.recipe)
            exact = objective(weights, x[trained_on:], layer.recipe.subspace)
            share = (layer.objective_start - layer.objective) / (layer.objective_start - exact)
            figures = (f"{value:.4f}" for value in (layer.objective_start, layer.objective, exact))
            label = f"{folder}, {layer.modality} {layer.number}"
            yield label, *figures, f"{share:.1%}", f"{layer.orthogonality_error:.1e}"


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "small"
    rule = eight_bit_rule if sys.argv[2:] == ["8"] else momentum_rule
    folders = ["kth"] if chosen == "full" else ["kth", "7scenes"]
    header = ("layer", "start", "fixed point", "float64", "share of the decrease", "orthogonality error")
    print_table(header, (row for folder in folders for row in rows(chosen, folder, rule)))
