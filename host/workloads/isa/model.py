"""A trained model, and its place in a `.accel` file."""

from __future__ import annotations

import itertools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accel import store
from accel.algorithms.isa.network import Layer, Whitening
from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.workloads.isa.descent import CURVE
from accel.host.workloads.isa.recipes import recipe_from

KIND = "isa"

_FIGURES = ("objective_start", "objective", "orthogonality_error")


@dataclass(frozen=True)
class TrainedLayer(Layer):
    """A layer with the record of its training.

    `rates` and `curve` have each step's learning rate and its objective on the minibatch, as integers.
    `objective_start` and `objective` are measured before and after, on patches that were not trained on.
    """

    modality: str
    number: int
    rates: np.ndarray
    curve: np.ndarray
    objective_start: float
    objective: float
    orthogonality_error: float

    @property
    def objectives(self) -> np.ndarray:
        """The curve as real numbers."""
        return CURVE.real(self.curve)

    @property
    def learned(self) -> dict[str, np.ndarray]:
        """The integers that decide its outputs, under their names in a file."""
        arrays = {"weights": self.weights, "whitening": self.whitening.matrix, "mean": self.whitening.mean}
        arrays["fraction"] = np.array([self.whitening.fraction])
        return {f"{self.modality}.{self.number}.{name}": array for name, array in arrays.items()}

    @property
    def report(self) -> dict[str, Any]:
        """Its place and its figures, as plain values."""
        return {name: getattr(self, name) for name in ("modality", "number", *_FIGURES)}


@dataclass(frozen=True)
class IsaModel:
    """A trained model, with one stack of layers for each modality. `train` makes one, and `load` reads one.

    Args:
        recipe: What it was trained with.
        layers: Each stack's layers from the lowest, colour or grey before depth. A layer has `filters`, its
            `objective` before and after training, and each step's `objectives`.
        source: What it was trained on, and how: the seed, the rule, and the clips used and left out.
    """

    recipe: Recipe
    layers: tuple[TrainedLayer, ...]
    source: dict[str, Any]

    @property
    def modalities(self) -> list[str]:
        """Those that it has a stack for: `image`, `depth` or both, or else `joint`."""
        return list(dict.fromkeys(layer.modality for layer in self.layers))

    @property
    def digest(self) -> str:
        """SHA-256 of the learned integers."""
        return store.digest({name: array for layer in self.layers for name, array in layer.learned.items()})

    def stack(self, modality: str) -> list[TrainedLayer]:
        """Pick out one modality's layers.

        Args:
            modality: `image`, `depth` or `joint`.

        Returns:
            Its layers from the lowest, or none if the model lacks it.
        """
        return [layer for layer in self.layers if layer.modality == modality]

    def stored(self) -> store.Stored:
        """Put the model into the form that a `.accel` file holds.

        Returns:
            Its arrays by name, and a description in plain values.
        """
        arrays: dict[str, np.ndarray] = {}
        for layer in self.layers:
            prefix = f"{layer.modality}.{layer.number}"
            arrays |= layer.learned | {f"{prefix}.rates": layer.rates, f"{prefix}.curve": layer.curve}
        layers = [layer.report for layer in self.layers]
        description = {"recipe": asdict(self.recipe), "layers": layers, "source": self.source}
        return store.Stored(KIND, description, arrays)

    @classmethod
    def restored(cls, stored: store.Stored, *, finished: bool = True) -> IsaModel:
        """Make a model from what `stored` gave, checking each array against the recipe.

        Args:
            stored: The content of a file.
            finished: False for a checkpoint, whose last stack may lack layers.

        Returns:
            The model.

        Raises:
            InputError: The arrays or the layers do not fit the recipe.
        """
        recipe = recipe_from(stored.description["recipe"])
        layers = tuple(_layer(stored, recipe, report) for report in stored.description["layers"])
        model = cls(recipe, layers, dict(stored.description["source"]))
        found = [(layer.modality, layer.number) for layer in layers]
        whole = list(itertools.product(model.modalities, range(1, len(recipe.layers) + 1)))
        known = model.modalities in (
            [["joint"]] if recipe.joint else [["image"], ["depth"], ["image", "depth"]]
        )
        if not known or found != (whole if finished else whole[: len(found)]):
            raise InputError("its layers are not those of its recipe")
        return model

    def save(self, path: str | Path) -> None:
        """Write the model, in one step, so that a failure leaves the old file.

        Args:
            path: A `.accel` file.

        Raises:
            InputError: The path is a folder, or a read-only file.
        """
        store.save(path, self.stored())

    @classmethod
    def load(cls, path: str | Path) -> IsaModel:
        """Read a model.

        Args:
            path: A file from `accel train`, or one from `accel actions fit`, whose features are taken.

        Returns:
            The model.

        Raises:
            InputError: The file is missing or damaged, or holds no ISA features.
        """
        stored = store.load(path, KIND, "actions")
        with store.restoring(path):
            if "recipe" not in stored.description:
                raise InputError("holds no ISA features")
            return cls.restored(stored)


def arrays_under(stored: store.Stored, prefix: str) -> dict[str, np.ndarray]:
    """A file's arrays whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): x for name, x in stored.arrays.items() if name.startswith(prefix)}


def stored_fraction(array: np.ndarray) -> int:
    """The fraction bits of a whitening matrix."""
    (fraction,) = store.checked(array, (1,), np.int64).tolist()
    if abs(fraction) > 64:
        raise InputError(f"it has a format with {fraction} fraction bits")
    return fraction


def _layer(stored: store.Stored, recipe: Recipe, report: dict[str, Any]) -> TrainedLayer:
    index, own = report["number"] - 1, arrays_under(stored, f"{report['modality']}.{report['number']}.")
    settings, inputs = recipe.layers[index], recipe.of(report["modality"]).inputs(index)
    whitening = Whitening(
        store.checked(own["whitening"], (settings.units, inputs), np.int16),
        stored_fraction(own["fraction"]),
        store.checked(own["mean"], (inputs,), np.int16),
    )
    return TrainedLayer(
        settings,
        whitening,
        store.checked(own["weights"], (settings.units, settings.units), np.int16),
        report["modality"],
        report["number"],
        store.checked(own["rates"], (settings.steps,), np.int16),
        store.checked(own["curve"], (None,), CURVE.dtype),
        *(float(report[name]) for name in _FIGURES),
    )
