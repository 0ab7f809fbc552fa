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
    """`curve` is each step's objective on its minibatch. The others are for patches not trained on."""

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
        arrays = {"weights": self.weights, "whitening": self.whitening.matrix, "mean": self.whitening.mean}
        arrays["fraction"] = np.array([self.whitening.fraction])
        return {f"{self.modality}.{self.number}.{name}": array for name, array in arrays.items()}

    @property
    def report(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("modality", "number", *_FIGURES)}


@dataclass(frozen=True)
class IsaModel:
    """One stack of layers for each modality. `source` says what it was trained on, and how."""

    recipe: Recipe
    layers: tuple[TrainedLayer, ...]
    source: dict[str, Any]

    @property
    def modalities(self) -> list[str]:
        return list(dict.fromkeys(layer.modality for layer in self.layers))

    @property
    def digest(self) -> str:
        """SHA-256 of the learned integers."""
        return store.digest({name: array for layer in self.layers for name, array in layer.learned.items()})

    def stack(self, modality: str) -> list[TrainedLayer]:
        return [layer for layer in self.layers if layer.modality == modality]

    def stored(self) -> store.Stored:
        arrays: dict[str, np.ndarray] = {}
        for layer in self.layers:
            prefix = f"{layer.modality}.{layer.number}"
            arrays |= layer.learned | {f"{prefix}.rates": layer.rates, f"{prefix}.curve": layer.curve}
        layers = [layer.report for layer in self.layers]
        description = {"recipe": asdict(self.recipe), "layers": layers, "source": self.source}
        return store.Stored(KIND, description, arrays)

    @classmethod
    def restored(cls, stored: store.Stored, *, finished: bool = True) -> IsaModel:
        """Unless it is `finished`, the last stack may lack layers."""
        recipe = recipe_from(stored.description["recipe"])
        layers = tuple(_layer(stored, recipe, report) for report in stored.description["layers"])
        model = cls(recipe, layers, dict(stored.description["source"]))
        found = [(layer.modality, layer.number) for layer in layers]
        whole = list(itertools.product(model.modalities, range(1, len(recipe.layers) + 1)))
        known = model.modalities in (["image"], ["depth"], ["image", "depth"])
        if not known or found != (whole if finished else whole[: len(found)]):
            raise InputError("its layers are not those of its recipe")
        return model

    def save(self, path: str | Path) -> None:
        store.save(path, self.stored())

    @classmethod
    def load(cls, path: str | Path) -> IsaModel:
        """The model in a file from `accel train`, or the features of one from `accel actions fit`."""
        stored = store.load(path, KIND, "actions")
        with store.restoring(path):
            if "recipe" not in stored.description:
                raise InputError("holds no ISA features")
            return cls.restored(stored)


def arrays_under(stored: store.Stored, prefix: str) -> dict[str, np.ndarray]:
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
