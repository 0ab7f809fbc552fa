"""A fitted recogniser: features, a classifier and the labels' names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from accel import store
from accel.errors import InputError
from accel.host.actions.cache import VolumeCache
from accel.host.actions.features import Features
from accel.host.actions.settings import Settings
from accel.host.actions.svm import Svm, fit_chi_square, fit_linear, left_out_error
from accel.host.devices import Device
from accel.host.files.video import Clip
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa.model import arrays_under
from accel.host.workloads.isa.patches.volumes import SEGMENT_SECONDS

KIND = "actions"

_SCENE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_MOST_CLIPS_COMPARED = 2000

_SMALL_ERROR = 0.1
"""A gain under this shows only how alike one person's takes are, and not how new people will fare."""


@dataclass(frozen=True)
class Prediction:
    """`score` runs from 0 to 1 and grows with the classifier's margin. It is not a probability."""

    path: Path
    label: str
    score: float


@dataclass(frozen=True)
class ActionModel:
    """`durations` are the seconds that short and long actions took in training."""

    features: Features
    svm: Svm
    labels: list[str]
    durations: tuple[float, float]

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
        parts, seconds = zip(*features.summaries(device, clips, cache, features.whole, progress))
        by_view = [np.stack(view) for view in zip(*parts)]
        features = replace(features, scene_share=_best_scene_share(features, by_view, classes))
        fit = fit_linear if settings.encoding.residuals else fit_chi_square
        short, long = np.percentile(seconds, [5, 95]).tolist()
        return cls(features.in_use(), fit(features.joined(by_view), classes), names.tolist(), (short, long))

    def predict(
        self, device: Device, clips: Sequence[Clip], cache: VolumeCache, progress: Progress = silent
    ) -> list[Prediction]:
        """Each clip's label."""
        vectors = self.features.vectors(device, clips, cache, progress)
        return [Prediction(clip.path, *self.labelled(vector)) for clip, vector in zip(clips, vectors)]

    def labelled(self, vector: np.ndarray) -> tuple[str, float]:
        """The label of a clip's vector, and its score."""
        (scores,) = self.svm.scores(vector[None])
        # The classifier aims at 1 for a class and -1 for the others.
        return self.labels[scores.argmax()], float(np.clip((scores.max() + 1) / 2, 0, 1))

    def save(self, path: str | Path) -> None:
        inner = self.features.stored()
        arrays = inner.arrays | {f"svm.{name}": array for name, array in vars(self.svm).items()}
        learned = {"labels": self.labels, "durations": self.durations}
        store.save(path, store.Stored(KIND, inner.description | learned, arrays))

    @classmethod
    def load(cls, path: str | Path) -> ActionModel:
        stored = store.load(path, KIND, "isa")
        with store.restoring(path):
            if stored.kind != KIND:
                raise InputError("has features but knows no labels; make a model with `accel actions fit`")
            features, labels = Features.restored(stored), stored.description["labels"]
            if not (isinstance(labels, list) and len(labels) > 1 and all(type(x) is str for x in labels)):
                raise InputError("its labels are not a list of names")
            short, long = map(float, stored.description.get("durations", (1.0, SEGMENT_SECONDS)))
            if not 0 < short <= long < math.inf:
                raise InputError("its actions have no duration")
            svm = Svm(**arrays_under(stored, "svm.")).checked(len(labels), features.checked_length())
            return cls(features, svm, labels, (short, long))


def _best_scene_share(features: Features, by_view: list[np.ndarray], classes: np.ndarray) -> float:
    """The least with which each training clip is best predicted from the others."""
    some = slice(None, None, math.ceil(len(classes) / _MOST_CLIPS_COMPARED))
    # The products of histograms mean little, but those of their roots do.
    rows = [view[some] if features.encoding.residuals else np.sqrt(view[some]) for view in by_view]
    products = np.array([view @ view.T for view in rows], np.float64)

    def error(share: float) -> float:
        weights = replace(features, scene_share=share).weights
        return max(left_out_error(np.tensordot(weights, products, 1), classes[some]), _SMALL_ERROR)

    return min(_SCENE_SHARES, key=error)
