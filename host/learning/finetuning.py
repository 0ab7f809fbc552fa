"""The parts of `accel finetune`: the network to train, and how well it does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from accel.errors import InputError
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.host.devices import Device
from accel.host.learning.examples import Examples
from accel.host.learning.imported import Imported
from accel.host.learning.trained import FunctionNetwork, Trained
from accel.host.targets.pictures.settings import PictureSettings
from accel.host.targets.running import run_target
from accel.host.targets.sources.networks import import_network
from accel.host.targets.target import Target
from accel.layers.linear import dense
from accel.learning.losses import LOSSES, Loss, cross_entropy
from accel.learning.optimisers import SGD, Adam, Optimiser
from accel.learning.scope import Network, Scope
from accel.quantisation.graph import Graph

OPTIMISERS: dict[str, tuple[Callable[..., Optimiser], float]] = {
    "adam": (partial(Adam, relative=True), 3e-3),
    "sgd": (SGD, 1e-3),
}
"""With rates that suit weights which are nearly right already."""

_ROWS_AT_ONCE = 16


def loss_named(name: str) -> Loss:
    if (key := name.lower().replace("-", "_")) not in LOSSES:
        raise InputError(f"there is no loss '{name}'; choose {', '.join(LOSSES)}")
    return LOSSES[key]


def optimiser_named(name: str, rate: float | None, weight_decay: float) -> Optimiser:
    if name.lower() not in OPTIMISERS:
        raise InputError(f"there is no optimiser '{name}'; choose {' or '.join(OPTIMISERS)}")
    kind, usual = OPTIMISERS[name.lower()]
    return kind(usual if rate is None else rate, weight_decay=weight_decay)


def network_of(imported: Imported, last: int | None, classes: int | None) -> Network:
    """Given `classes`, a new last layer has so many outputs, and counts among the `last`."""

    def network(x: Tensor, scope: Scope) -> Tensor:
        if classes is None:
            return imported(x, scope, last=last)
        features = imported.features(x, scope, last=None if last is None else last - 1)
        weights = scope.parameter("head.weight", np.zeros((classes, features.size // len(x))))
        return dense(features.reshape(len(x), -1), weights, scope.parameter("head.bias", np.zeros(classes)))

    return network


def held_out(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples | None]:
    """Those to train on, and those to measure on: the data set's own, or else a seeded share."""
    if not 0 <= share < 1:
        raise InputError(f"the share that is held out is from 0 up to 1, not {share}")
    if examples.is_unseen is not None:
        return examples.part(~examples.is_unseen), examples.part(examples.is_unseen)
    if not (count := int(share * len(examples.x))):
        return examples, None
    order = np.random.default_rng(seed).permutation(len(examples.x))
    return examples.part(np.sort(order[count:])), examples.part(np.sort(order[:count]))


def target_of(trained: Trained, imported: Imported, bits: int, pictures: PictureSettings | None) -> Target:
    """The trained network for inference, with the names that the file gives its input and output."""
    shape = (1, *trained.samples.shape[1:])
    declared = replace(imported.declared, shape=(None, *shape[1:]))
    model = FunctionNetwork(trained, declared, (imported.input_name, imported.output_name(shape)))
    return import_network(model, trained.samples, bits=bits, pictures=pictures)


def measured(
    target: Target, network: Network, loss: Loss, examples: Examples, device: Device
) -> dict[str, float]:
    """The accuracy where the targets are classes, and otherwise the root mean square error.

    The trained `target` runs on the device. What the `network` gave at the start is found in float64.
    """
    (outputs,) = run_target(target.on(examples.x), device, saturate=True).outputs.values()
    parts = (examples.x[start : start + _ROWS_AT_ONCE] for start in range(0, len(examples.x), _ROWS_AT_ONCE))
    graphs = ((Graph({"y": network(input("x", x.shape), Scope())}), x) for x in parts)
    at_start = np.concatenate([graph.evaluate({"x": x})["y"] for graph, x in graphs])
    name, y = "rms_error" if outputs.size == examples.y.size else "accuracy", examples.y.ravel()
    if name == "rms_error" and loss is cross_entropy:
        # These targets are the classes' probabilities, such as one-hot rows.
        name, y = "accuracy", y.reshape(outputs.shape).argmax(-1).ravel()

    def score(found: np.ndarray) -> float:
        if name == "accuracy":
            return float(np.mean(found.argmax(-1).ravel() == y))
        return float(np.sqrt(np.mean((found.ravel() - y) ** 2)))

    return {f"{name}_start": score(at_start), name: score(outputs)}
