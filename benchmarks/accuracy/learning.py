"""Networks trained in fixed point beside PyTorch float32, on data under ACCEL_DATA.

Each side draws its own first values, order and dropout. Name tasks to run only those.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import accel
from accel import learn
from accel.layers.activations import gelu
from accel.learning.scope import Network
from benchmarks.peers import learning as peer
from benchmarks.timing import print_table
from examples.learning.digits import network as cnn

FIRST_SEED = 100
"""Lower ones served in development."""


class Task(NamedTuple):
    """`tested` has, for each seed, the examples that are not trained on."""

    ours: Network
    theirs: Callable[[], Any]
    x: np.ndarray
    y: np.ndarray
    tested: list[np.ndarray]
    rate: float
    epochs: int
    relative: bool = False


def transformer(x: accel.Tensor, scope: learn.Scope) -> accel.Tensor:
    places = scope.parameter("places", np.random.default_rng(0).normal(size=(16, 32)) * 0.5)
    x = scope.conv(x, 32, 7, stride=7).reshape(len(x), 32, 16).transpose(0, 2, 1) + places
    for _ in range(2):
        x = x + scope.attention(scope.layer_norm(x), 4)
        x = x + scope.dense(gelu(scope.dense(scope.layer_norm(x), 64)), 32)
    return scope.dense(scope.layer_norm(x).mean(1), 10)


def tasks() -> dict[str, Task]:
    folder = Path(os.environ["ACCEL_DATA"]) / "onnx"
    mnist, cifar = np.load(folder / "mnist_test_10000.npz"), np.load(folder / "cifar10_test_1000.npz")
    digits = mnist["x"][:, None] / 255, mnist["y"], [np.arange(10_000) >= 8000] * 3
    fifths, resnet = [np.arange(1000) % 5 == part for part in range(5)], folder / "resnet8_cifar10.onnx"
    inverted = 255 - cifar["x"], cifar["y"], fifths
    return {
        "cnn": Task(cnn, peer.cnn, *digits, 0.003, 5),
        "transformer": Task(transformer, peer.Transformer, *digits, 0.003, 8),
        "resnet8": Task(learn.Imported(resnet), partial(peer.ResNet8, resnet), *inverted, 0.003, 5, True),
    }


def accuracies(task: Task, tested: np.ndarray, seed: int) -> list[float]:
    """Ours and PyTorch's."""
    x, y = task.x[~tested], task.y[~tested]
    ours = learn.fit(
        task.ours,
        x,
        y,
        optimiser=learn.Adam(task.rate, relative=task.relative),
        epochs=task.epochs,
        seed=seed,
    ).predict
    theirs = peer.trained(task.theirs, x, y, task.rate, task.epochs, seed, task.relative)
    return [np.mean(scores(task.x[tested]).argmax(1) == task.y[tested]) for scores in (ours, theirs)]


def rows(names: list[str]) -> Iterator[list[str]]:
    for name, task in tasks().items():
        if name in names or not names:
            sides = np.transpose(
                [accuracies(task, x, seed) for seed, x in enumerate(task.tested, FIRST_SEED)]
            )
            yield [name, *(f"{side.mean():.2%} ({side.min():.1%} to {side.max():.1%})" for side in sides)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="cnn, transformer, resnet8")
    print_table(("task", "accel", "PyTorch"), rows(parser.parse_args().tasks))
