"""Attention-gated sparse codes as the local descriptors, in place of ISA's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

import numpy as np

from accel import store
from accel.algorithms.isa.network import DESCRIPTOR
from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.actions.cache import VolumeCache
from accel.host.actions.describing import Describe
from accel.host.actions.interest_codes import KIND, AttentionModel
from accel.host.devices import Device
from accel.host.files.video import Clip
from accel.host.workloads.isa.model import arrays_under
from accel.host.workloads.isa.patches.volumes import modalities
from accel.host.workloads.isa.recipes import recipe_from

_MOST_CLIPS = 200
"""That a coder learns from."""

_FOCUS = (32, 48, 48)
_LARGEST_EXTENT = 64
"""Of a stored coder's patch and window."""


def attention_view(recipe: Recipe) -> Recipe:
    """The detector reads grey, and needs more pixels than dense ISA to find enough points."""
    return replace(recipe, colour=False, focus=_FOCUS, view="actor", joint=False)


@dataclass(frozen=True)
class AttentionCodes:
    """A coder for each modality. Of `recipe`, only the way that it crops clips is used."""

    recipe: Recipe
    coders: dict[str, AttentionModel]

    @property
    def modalities(self) -> list[str]:
        return list(self.coders)

    @classmethod
    def fit(
        cls, device: Device, clips: Sequence[Clip], cache: VolumeCache, recipe: Recipe, seed: int
    ) -> AttentionCodes:
        chosen = [clips[index] for index in np.random.default_rng(seed).permutation(len(clips))[:_MOST_CLIPS]]
        coders = {}
        for modality in modalities(clips):
            frames = [next(iter(cache.read(clip, modality, recipe))).levels[..., 0] for clip in chosen]
            coders[modality] = AttentionModel.learn(frames, device, seed)
        return cls(recipe, coders)

    @contextmanager
    def describer(self, device: Device, modality: str) -> Iterator[Describe]:
        with self.coders[modality].describer(device) as code:

            def describe(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                codes, places = code(levels[..., 0])
                return DESCRIPTOR.quantize(codes), places

            yield describe

    def stored(self) -> store.Stored:
        parts = {modality: coder.stored() for modality, coder in self.coders.items()}
        arrays = {
            f"{x}.coder.{name}": array for x, part in parts.items() for name, array in part.arrays.items()
        }
        coders = [[modality, part.description] for modality, part in parts.items()]
        return store.Stored(KIND, {"view": asdict(self.recipe), "coders": coders}, arrays)

    @classmethod
    def restored(cls, stored: store.Stored) -> AttentionCodes:
        recipe = recipe_from(stored.description["view"])
        coders = {
            modality: _coder(store.Stored(KIND, own, arrays_under(stored, f"{modality}.coder.")), recipe)
            for modality, own in stored.description["coders"]
        }
        if not coders:
            raise InputError("it has no coder")
        return cls(recipe, coders)


def _coder(stored: store.Stored, recipe: Recipe) -> AttentionModel:
    """A stored coder, once its arrays are known to fit its settings."""
    coder = AttentionModel.restored(stored)
    extents = [*coder.shape, *coder.window]
    if (
        not recipe.focus
        or len(extents) != 5
        or not all(type(n) is int and 0 < n <= _LARGEST_EXTENT for n in extents)
    ):
        raise InputError("its coder has a wrong focus, patch or window")
    atoms, inputs = store.checked(coder.dictionary, (None, math.prod(coder.shape)), float).shape
    store.checked(coder.predictor.weights, (atoms, inputs), float)
    for vector in list(coder.predictor.arrays.values())[1:]:
        store.checked(vector, (atoms,), float)
    store.checked(np.array(coder.threshold), (), float)
    return coder
