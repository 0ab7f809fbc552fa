"""A fitted recogniser: features, a classifier and the labels' names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accel import store
from accel.errors import InputError
from accel.host.actions.attention import AttentionCodes
from accel.host.actions.cache import VolumeCache
from accel.host.actions.features import Features, Segment, Settings, fused, joined_segments
from accel.host.actions.svm import Svm, fit_chi_square, fit_linear
from accel.host.devices import Device
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa.model import arrays_under

KIND = "actions"


@dataclass(frozen=True)
class Span:
    """The label of the frames from `start` up to `stop`."""

    start: int
    stop: int
    start_seconds: float
    stop_seconds: float
    label: str
    score: float


@dataclass(frozen=True)
class Prediction:
    """`score` runs from 0 to 1 and grows with the classifier's margin. It is not a probability."""

    path: Path
    label: str
    score: float
    timeline: list[Span]


@dataclass(frozen=True)
class ActionModel:
    features: Features
    svm: Svm
    labels: list[str]

    @classmethod
    def fit(
        cls,
        device: Device,
        clips: Sequence[Clip],
        labels: Sequence[str],
        cache: VolumeCache,
        settings: Settings,
        progress: Progress = silent,
    ) -> ActionModel:
        """Learn features from the clips, and then a classifier from their vectors and labels."""
        names, classes = np.unique(labels, return_inverse=True)
        if len(names) < 2:
            raise InputError(
                f"all the clips to learn from are labelled '{names[0]}'; give two classes or more"
            )
        features = Features.fit(device, clips, cache, settings, progress)
        fit = fit_linear if settings.encoding.residuals else fit_chi_square
        return cls(features, fit(features.vectors(device, clips, cache, progress), classes), names.tolist())

    def predict(
        self, device: Device, clips: Sequence[Clip], cache: VolumeCache, progress: Progress = silent
    ) -> list[Prediction]:
        """Each clip's label, and the label of each few seconds of it."""
        labelled = self.features.summaries(device, clips, cache, self._spans, progress)
        return [
            Prediction(clip.path, whole.label, whole.score, timeline)
            for clip, (whole, timeline) in zip(clips, labelled)
        ]

    def _spans(self, segments: Iterator[Segment]) -> tuple[Span, list[Span]]:
        """The label of a whole clip, and of each of its segments."""
        whole = next(segments)
        timeline = [self._labelled(whole)]
        for segment in segments:
            timeline.append(self._labelled(segment))
            whole = joined_segments(whole, segment)
        return self._labelled(whole), timeline

    def _labelled(self, segment: Segment) -> Span:
        (scores,) = self.svm.scores(fused(segment.sums)[None])
        # The classifier aims at 1 for a class and -1 for the others.
        label, score = self.labels[scores.argmax()], float(np.clip((scores.max() + 1) / 2, 0, 1))
        start, stop = segment.start, segment.stop
        return Span(start, stop, start / segment.rate, stop / segment.rate, label, score)

    def save(self, path: str | Path) -> None:
        inner = self.features.stored()
        arrays = inner.arrays | {f"svm.{name}": array for name, array in vars(self.svm).items()}
        store.save(path, store.Stored(KIND, inner.description | {"labels": self.labels}, arrays))

    @classmethod
    def load(cls, path: str | Path) -> ActionModel:
        stored = store.load(path, KIND, "isa")
        with store.restoring(path):
            if stored.kind != KIND:
                raise InputError("has features but knows no labels; make a model with `accel actions fit`")
            features, labels = Features.restored(stored), stored.description["labels"]
            if not (isinstance(labels, list) and len(labels) > 1 and all(type(x) is str for x in labels)):
                raise InputError("its labels are not a list of names")
            length = sum(
                codebook.checked_length(_descriptor_length(features, modality), features.encoding)
                for modality, codebook in features.codebooks.items()
            )
            return cls(features, Svm(**arrays_under(stored, "svm.")).checked(len(labels), length), labels)


def _descriptor_length(features: Features, modality: str) -> int:
    if isinstance(features.descriptors, AttentionCodes):
        return len(features.descriptors.coders[modality].dictionary)
    return features.recipe.descriptor_length
