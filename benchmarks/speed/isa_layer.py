"""Training layer 1 of recipe `full` to the objective that the published rule has at 1,000 iterations.

Both start from the same weights, on 90,000 whitened KTH patches. The objective is the one that the rule
minimises, on those patches; the note adds that on 10,000 others. The rule runs once in float32 for it, which
takes minutes on a processor, and the result is cached. The peer's time is 1,000 times that of an iteration,
with none of its start-up or compilation.

We take the fewest of 250, 500, 1,000 and so on steps that reach the objective, in a fresh process. The time
covers compilation, the upload and the steps. A "whole process" adds Python, imports, opening the device and
reading the patches. A first call is cold: it finds no compiled kernel.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.algorithms.isa.recipe import RECIPES
from accel.algorithms.isa.step import DATA, WEIGHTS
from accel.files import cache_folder, replacing
from accel.host.devices import Device
from accel.host.workloads.isa.descent import Descent, descend, momentum_rule, objective
from benchmarks.comparison import Bench, Row
from benchmarks.timing import empty_caches, medians, timed

RECIPE = RECIPES["full"]
LAYER = RECIPE.layers[0]
ITERATIONS = 1000
STEPS = (250, 500, 1000, 2000, 4000, 8000)
GOAL = "ISA layer, time to the published rule's objective"


def whitened_patches(bench: Bench) -> list[np.ndarray]:
    """The integers of those to train on, and of those held out."""
    from accel.host.workloads.isa import driver, pca, stack

    (sample,) = driver.sample(accel.find_clips(bench.data("kth")), RECIPE, seed=0).values()
    windows = stack.layer_windows(bench.device, RECIPE, [], sample.patches)
    count = RECIPE.patches - stack.held_out(RECIPE)
    whitening = pca.fit_whitening(windows[:count], LAYER.units)
    return np.split(stack.whitened(bench.device, windows, whitening), [count])


def published_weights(bench: Bench, start: np.ndarray, x: np.ndarray) -> np.ndarray:
    import torch

    from benchmarks.peers import isa

    path = cache_folder("benchmarks") / f"isa-{hashlib.sha256(start.tobytes() + x.tobytes()).hexdigest()}.npy"
    if not path.exists():
        tensor = partial(torch.tensor, dtype=torch.float32, device="cuda" if bench.on_gpu else "cpu")
        rule = isa.PublishedRule(tensor(start), tensor(x), LAYER.subspace)
        for _ in range(ITERATIONS):
            rule.iterate()
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, rule.w.double().cpu().numpy())
    return np.load(path)


def peers(bench: Bench, start: np.ndarray, x: np.ndarray) -> Iterator[tuple[str, float]]:
    """Names and seconds. On a card the decomposition takes most of the time, so a rule without it follows."""
    import torch

    from benchmarks.peers import isa
    from benchmarks.peers.graphics import replayed

    weights = partial(torch.tensor, start, dtype=torch.float32)
    if not bench.on_gpu:
        torch.set_num_threads(bench.cores)
        rule = isa.PublishedRule(weights(), torch.tensor(x, dtype=torch.float32), LAYER.subspace)
        yield "PyTorch float32", ITERATIONS * medians(rule.iterate, seconds=1.5)[0]
        return
    torch.set_float32_matmul_precision("high")
    patches = isa.on_card(x, (1,))
    rule = isa.PublishedRule(weights(device="cuda"), patches, LAYER.subspace)
    yield "PyTorch float16", ITERATIONS * medians(rule.iterate)[0]
    rule = isa.PublishedRule(weights(device="cuda"), patches, LAYER.subspace, isa.by_iteration)
    _, seconds = timed(replayed(rule.iterate, ITERATIONS))
    reached = objective(rule.w.double().cpu().numpy(), x, LAYER.subspace)
    yield f"the same by Newton-Schulz, in a CUDA graph (objective {reached:.5f})", seconds


def trained(device: Device, patches: np.ndarray, steps: int) -> np.ndarray:
    layer = replace(LAYER, steps=steps)
    *_, last = descend(device, layer, momentum_rule, patches, Descent.start(layer, seed=0, number=1))
    return WEIGHTS.real(last.weights)


def in_fresh_processes(bench: Bench, patches: np.ndarray, steps: int) -> list[tuple[float, float]]:
    """For a cold process and then a warm one, the seconds of the training and those of it all."""
    np.save(path := bench.scratch / "patches.npy", patches)
    line = [sys.executable, "-m", __name__, str(path), str(steps), bench.backend or ""]
    environment = os.environ | empty_caches(bench.scratch)
    call = partial(subprocess.check_output, line, env=environment, cwd=Path(__file__).parents[2])
    return [(float(printed), whole) for printed, whole in (timed(call) for _ in range(2))]


def rows(bench: Bench) -> Iterator[Row]:
    integers = whitened_patches(bench)
    x, unseen = map(DATA[16].real, integers)
    start = WEIGHTS.real(Descent.start(LAYER, seed=0, number=1).weights)
    published = published_weights(bench, start, x)
    target = objective(published, x, LAYER.subspace)
    for steps in STEPS:
        weights = trained(bench.device, integers[0], steps)
        if (reached := objective(weights, x, LAYER.subspace)) <= target:
            break
    ours, theirs = (objective(each, unseen, LAYER.subspace) for each in (weights, published))
    note = f"{steps:,} steps: objective {reached:.5f} against {target:.5f}"
    note += f"; unseen {ours:.5f} against {theirs:.5f}"
    if not reached <= target:
        raise RuntimeError(note)
    cold, warm = in_fresh_processes(bench, integers[0], steps)
    for peer, seconds in peers(bench, start, x):
        row = Row("ISA layer", "16 bits", warm[0], peer, seconds, cold[0], goal=GOAL, least=30, note=note)
        yield row
        yield replace(
            row, work="ISA layer, whole process", seconds=warm[1], first=cold[1], goal=None, note=""
        )


def _train(path: str, steps: str, backend: str) -> None:
    with accel.open_device(backend or None) as device:
        print(timed(partial(trained, device, np.load(path), int(steps)))[1])


if __name__ == "__main__":
    _train(*sys.argv[1:])
