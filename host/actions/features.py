"""One vector for a clip: learned descriptors, encoded by learned words, for each modality.

A clip is cut into segments of a few seconds. A segment's local descriptors are each assigned to the nearest
visual word, and summed by word. Such sums add up over segments, so a long clip streams. Normalised, and with
the modalities side by side, they are the clip's vector.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial, reduce
from pathlib import Path

import numpy as np

from accel import store
from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.actions.attention import AttentionCodes, attention_view
from accel.host.actions.cache import VolumeCache
from accel.host.actions.codebook import (
    ENCODINGS,
    Codebook,
    Encoder,
    Encoding,
    fit_codebook,
    normalised,
    with_positions,
)
from accel.host.actions.describing import Describe, Describer, Thresholds
from accel.host.devices import Device
from accel.host.devices.spreading import Result, leave_if_abandoned
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa import driver
from accel.host.workloads.isa.model import IsaModel, arrays_under
from accel.host.workloads.isa.patches.volumes import Volume
from accel.host.workloads.isa.recipes import load_recipe, settings_from

_CODEBOOK_CLIPS = 200
"""The most clips whose descriptors the words are learned from."""


@dataclass(frozen=True)
class Settings:
    """All that fitting depends on. With `attention`, sparse codes stand in for ISA's descriptors."""

    recipe: Recipe
    encoding: Encoding
    thresholds: Thresholds = field(default_factory=Thresholds)
    seed: int = 0
    attention: bool = False

    @classmethod
    def named(
        cls,
        recipe: str | Path | Recipe = "actions",
        classifier: str = "vlad",
        features: str = "isa",
        *,
        seed: int = 0,
    ) -> Settings:
        """The settings that the options `--recipe`, `--classifier` and `--features` name."""
        loaded = load_recipe(recipe, base="actions")
        if not loaded.focus:
            raise InputError(
                f"recognition needs a recipe with a focus, which {recipe} lacks; "
                "use actions, or add one such as `focus = [32, 48, 48]`"
            )
        if classifier.lower() not in ENCODINGS:
            raise InputError(f"there is no classifier '{classifier}'; choose {' or '.join(ENCODINGS)}")
        if features.lower() not in ("isa", "attention"):
            raise InputError(f"there are no features '{features}'; choose isa or attention")
        attention = features.lower() == "attention"
        view = attention_view(loaded) if attention else loaded
        return cls(view, ENCODINGS[classifier.lower()], seed=seed, attention=attention)


@dataclass(frozen=True)
class Segment:
    """A clip's frames from `start` up to `stop`, and each modality's sums by word."""

    start: int
    stop: int
    rate: float
    sums: list[np.ndarray]


def fused(sums: Sequence[np.ndarray]) -> np.ndarray:
    """The modalities side by side, with equal weight."""
    return np.concatenate([normalised(each) for each in sums]).astype(np.float32) / math.sqrt(len(sums))


@dataclass(frozen=True)
class Features:
    """What is learned without labels: the local descriptors, and a codebook for each modality."""

    descriptors: IsaModel | AttentionCodes
    thresholds: Thresholds
    encoding: Encoding
    codebooks: dict[str, Codebook]

    @property
    def recipe(self) -> Recipe:
        return self.descriptors.recipe

    @property
    def modalities(self) -> list[str]:
        return list(self.codebooks)

    @property
    def digest(self) -> str:
        """SHA-256 of the learned integers."""
        return store.digest({name: x for name, x in self.stored().arrays.items() if x.dtype.kind in "iu"})

    @classmethod
    def fit(
        cls,
        device: Device,
        clips: Sequence[Clip],
        cache: VolumeCache,
        settings: Settings,
        progress: Progress = silent,
    ) -> Features:
        """Learn the descriptors from all the clips, and then the words from a sample of them."""
        recipe, encoding = settings.recipe, settings.encoding
        thresholds, seed = settings.thresholds, settings.seed
        model: IsaModel | AttentionCodes
        if settings.attention:
            model = AttentionCodes.fit(device, clips, cache, recipe, seed)
        else:
            samples = driver.sample(clips, recipe, seed, progress, cache.read)
            source = {"seed": seed, "clips": len(clips)}
            model = driver.train_stacks(device, recipe, samples, source, progress=progress)
        codebooks = {}
        for modality in model.modalities:
            random = np.random.default_rng(seed)
            chosen = random.permutation(len(clips))[:_CODEBOOK_CLIPS]
            quota, rows = math.ceil(encoding.samples / len(chosen)), []
            with _describer(device, model, modality, thresholds) as describe:
                for done, index in enumerate(chosen, 1):
                    volumes = cache.read(clips[index], modality, recipe)
                    rows.append(
                        _sample((with_positions(*describe(x.levels)) for x in volumes), quota, random)
                    )
                    progress(f"{modality} words", done, len(chosen), "")
            if sum(map(len, rows)) < 2:
                raise InputError("the clips show too little motion to learn words from; use livelier ones")
            codebooks[modality] = fit_codebook(device, np.concatenate(rows), encoding, random)
        return cls(model, thresholds, encoding, codebooks)

    def summaries(
        self,
        device: Device,
        clips: Sequence[Clip],
        cache: VolumeCache,
        summary: Callable[[Iterator[Segment]], Result],
        progress: Progress = silent,
    ) -> list[Result]:
        """The `summary` of each clip's stream of segments. Clips are shared out among the devices."""
        found, packed = {}, [cache.for_worker(clip, self.recipe) for clip in clips]
        for place, result in device.each(partial(self._summarising, summary), packed):
            found[place] = result
            progress("encoding", len(found), len(clips), "")
        return [found[place] for place in range(len(clips))]

    @contextmanager
    def _summarising(
        self, summary: Callable[[Iterator[Segment]], Result], device: Device
    ) -> Iterator[Callable[[tuple[Clip, VolumeCache]], Result]]:
        """The job that each device gets: load the programs once, then summarise one clip at a time."""
        with ExitStack() as stack:
            stages = [
                (
                    stack.enter_context(_describer(device, self.descriptors, modality, self.thresholds)),
                    stack.enter_context(Encoder(device, codebook, self.encoding)),
                )
                for modality, codebook in self.codebooks.items()
            ]

            def segment(volumes: Sequence[Volume]) -> Segment:
                leave_if_abandoned()
                sums = [
                    encode(with_positions(*describe(x.levels)))
                    for (describe, encode), x in zip(stages, volumes)
                ]
                return Segment(volumes[0].start, volumes[0].stop, volumes[0].rate, sums)

            def summarise(packed: tuple[Clip, VolumeCache]) -> Result:
                clip, cache = packed
                streams = [cache.read(clip, modality, self.recipe) for modality in self.codebooks]
                return summary(map(segment, zip(*streams)))

            yield summarise

    def vectors(
        self, device: Device, clips: Sequence[Clip], cache: VolumeCache, progress: Progress = silent
    ) -> np.ndarray:
        """One row for each clip."""
        return np.stack(self.summaries(device, clips, cache, _vector, progress))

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
    def restored(cls, stored: store.Stored) -> Features:
        model = (AttentionCodes if "coders" in stored.description else IsaModel).restored(stored)
        codebooks = {x: Codebook(**arrays_under(stored, f"{x}.codebook.")) for x in model.modalities}
        thresholds = settings_from(Thresholds, stored.description["thresholds"])
        return cls(model, thresholds, settings_from(Encoding, stored.description["encoding"]), codebooks)


def _describer(
    device: Device, model: IsaModel | AttentionCodes, modality: str, thresholds: Thresholds
) -> AbstractContextManager[Describe]:
    if isinstance(model, AttentionCodes):
        return model.describer(device, modality)
    return Describer(device, model, modality, thresholds)


def joined_segments(earlier: Segment, later: Segment) -> Segment:
    """Two segments in a row as one."""
    return Segment(earlier.start, later.stop, later.rate, [a + b for a, b in zip(earlier.sums, later.sums)])


def _vector(segments: Iterator[Segment]) -> np.ndarray:
    return fused(reduce(joined_segments, segments).sums)


def _sample(batches: Iterator[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    """At most `count` rows, drawn evenly from a stream of batches: those with the lowest random keys."""
    kept: list[np.ndarray] = []
    keys = np.zeros(0)
    for batch in batches:
        keys = np.concatenate([keys, random.random(len(batch))])
        lowest = np.argsort(keys)[:count]
        kept, keys = [np.concatenate([*kept, batch])[lowest]], keys[lowest]
    return kept[0]
