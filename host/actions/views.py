"""One way to look at clips: local descriptors, and a codebook for each modality. Neither needs labels."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, astuple, dataclass

import numpy as np

from accel import store
from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.actions.attention import AttentionCodes
from accel.host.actions.cache import VolumeCache
from accel.host.actions.codebook import (
    PLACE_WEIGHTS,
    Codebook,
    Encoder,
    Encoding,
    fit_codebook,
    with_positions,
)
from accel.host.actions.describing import Describe, Describer, Thresholds
from accel.host.actions.settings import Settings
from accel.host.devices import Device
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress
from accel.host.workloads.isa import driver
from accel.host.workloads.isa.model import IsaModel, arrays_under
from accel.host.workloads.isa.recipes import settings_from

_CODEBOOK_CLIPS = 200
"""The most clips whose descriptors the words are learned from."""

_FOCUSED, _DENSE = Thresholds(motion=0.03, norm=0.0), Thresholds(motion=0.07, norm=0.3)


@dataclass(frozen=True)
class View:
    descriptors: IsaModel | AttentionCodes
    thresholds: Thresholds
    encoding: Encoding
    codebooks: dict[str, Codebook]

    @property
    def recipe(self) -> Recipe:
        return self.descriptors.recipe

    @classmethod
    def fit(
        cls,
        device: Device,
        clips: Sequence[Clip],
        cache: VolumeCache,
        source: Recipe | IsaModel,
        settings: Settings,
        progress: Progress,
    ) -> View:
        """Learn the descriptors from all the clips, and then the words from a sample of them."""
        model = _descriptors(device, clips, cache, source, settings, progress)
        recipe, encoding = model.recipe, settings.encoding
        thresholds, codebooks = _FOCUSED if recipe.focus else _DENSE, {}
        # In a whole frame, the place of a motion says only where the camera stands.
        place_weights = PLACE_WEIGHTS if recipe.has_fixed_length else (0.0, 0.0, 0.0)
        for modality in model.modalities:
            random = np.random.default_rng(settings.seed)
            chosen = random.permutation(len(clips))[:_CODEBOOK_CLIPS]
            quota, rows = math.ceil(encoding.samples / len(chosen)), []
            with _describer(device, model, modality, thresholds) as describe:
                for done, index in enumerate(chosen, 1):
                    volumes = cache.read(clips[index], modality, recipe)
                    described = (with_positions(*describe(volume.levels)) for volume in volumes)
                    rows.append(_sample(described, quota, random))
                    progress(f"{modality} words", done, len(chosen), "")
            if sum(map(len, rows)) < 2:
                raise InputError("the clips show too little motion to learn words from; use livelier ones")
            codebooks[modality] = fit_codebook(device, np.concatenate(rows), encoding, random, place_weights)
        return cls(model, thresholds, encoding, codebooks)

    @contextmanager
    def encoder(self, device: Device, modality: str) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
        """From a volume's levels to its sums by word."""
        with (
            _describer(device, self.descriptors, modality, self.thresholds) as describe,
            Encoder(device, self.codebooks[modality], self.encoding) as encode,
        ):
            yield lambda levels: encode(with_positions(*describe(levels)))

    def checked_length(self) -> int:
        """That of its part of a clip's vector, if the codebooks suit the descriptors."""
        model = self.descriptors
        return sum(
            codebook.checked_length(
                len(model.coders[modality].dictionary)
                if isinstance(model, AttentionCodes)
                else self.recipe.descriptor_length,
                self.encoding,
            )
            for modality, codebook in self.codebooks.items()
        )

    def stored(self) -> store.Stored:
        inner = self.descriptors.stored()
        description = {"thresholds": asdict(self.thresholds), "encoding": asdict(self.encoding)}
        arrays = {
            f"{modality}.codebook.{name}": array
            for modality, codebook in self.codebooks.items()
            for name, array in vars(codebook).items()
        }
        return store.Stored(inner.kind, inner.description | description, inner.arrays | arrays)

    @classmethod
    def restored(cls, stored: store.Stored) -> View:
        model = (AttentionCodes if "coders" in stored.description else IsaModel).restored(stored)
        codebooks = {x: Codebook(**arrays_under(stored, f"{x}.codebook.")) for x in model.modalities}
        thresholds = settings_from(Thresholds, stored.description["thresholds"])
        encoding = settings_from(Encoding, stored.description["encoding"])
        if not all(0 <= share <= 1 for share in astuple(thresholds)) or encoding.by_word > encoding.residuals:
            raise InputError("its thresholds or its encoding make no sense")
        return cls(model, thresholds, encoding, codebooks)


def _descriptors(
    device: Device,
    clips: Sequence[Clip],
    cache: VolumeCache,
    source: Recipe | IsaModel,
    settings: Settings,
    progress: Progress,
) -> IsaModel | AttentionCodes:
    if isinstance(source, IsaModel):
        return source
    if settings.attention:
        return AttentionCodes.fit(device, clips, cache, source, settings.seed)
    samples = driver.sample(clips, source, settings.seed, progress, cache.read)
    origin = {"seed": settings.seed, "clips": len(clips)}
    return driver.train_stacks(device, source, samples, origin, settings.rule, progress)


def _describer(
    device: Device, model: IsaModel | AttentionCodes, modality: str, thresholds: Thresholds
) -> AbstractContextManager[Describe]:
    if isinstance(model, AttentionCodes):
        return model.describer(device, modality)
    return Describer(device, model, modality, thresholds)


def _sample(batches: Iterator[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    """At most `count` rows, drawn evenly from a stream of batches: those with the lowest random keys."""
    kept: list[np.ndarray] = []
    keys = np.zeros(0)
    for batch in batches:
        keys = np.concatenate([keys, random.random(len(batch))])
        lowest = np.argsort(keys)[:count]
        kept, keys = [np.concatenate([*kept, batch])[lowest]], keys[lowest]
    return kept[0]
