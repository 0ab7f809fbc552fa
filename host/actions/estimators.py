"""The features as a scikit-learn transformer, and the recogniser as a classifier.

A sample is a path, an array of frames, a `Clip`, or a pair of (video, depth).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.host.actions.attention import AttentionCodes
from accel.host.actions.cache import VolumeCache
from accel.host.actions.features import Features, Settings
from accel.host.actions.model import ActionModel
from accel.host.files.video import Clip, open_clip
from accel.host.files.video.discovery import Source
from accel.host.workloads.isa.driver import using

Samples = Iterable[Source | tuple[Source, Source]]


def _admitted(samples: Samples, recipe: Recipe, needed: Sequence[str] = ()) -> tuple[list[Clip], VolumeCache]:
    if isinstance(samples, str | Path):
        raise InputError(f"give a list of clips, such as accel.find_clips({str(samples)!r})")
    clips = [open_clip(*sample) if isinstance(sample, tuple) else open_clip(sample) for sample in samples]
    if not clips:
        raise InputError("the list of clips is empty")
    cache = VolumeCache()
    cache.admit(clips, recipe, needed)
    return clips, cache


class _Estimator(BaseEstimator):
    def __init__(
        self,
        recipe: str | Path | Recipe = "actions",
        classifier: str = "vlad",
        features: str = "isa",
        backend: str | None = None,
        engine: str | None = None,
        seed: int = 0,
    ) -> None:
        self.recipe = recipe
        self.classifier = classifier
        self.features = features
        self.backend = backend
        self.engine = engine
        self.seed = seed

    def _settings(self) -> Settings:
        return Settings.named(self.recipe, self.classifier, self.features, seed=self.seed)


class IsaFeatures(TransformerMixin, _Estimator):
    """Learns descriptors and words from clips without labels, and turns each clip into one vector."""

    def fit(self, X: Samples, y: Any = None) -> Self:
        settings = self._settings()
        with using(self.backend, self.engine) as device:
            self.features_ = Features.fit(device, *_admitted(X, settings.recipe), settings)
        return self

    def transform(self, X: Samples) -> np.ndarray:
        check_is_fitted(self)
        clips, cache = _admitted(X, self.features_.recipe, self.features_.modalities)
        with using(self.backend, self.engine) as device:
            return self.features_.vectors(device, clips, cache)


class ActionClassifier(ClassifierMixin, _Estimator):
    """What `accel actions fit` and `predict` do."""

    def fit(self, X: Samples, y: Iterable[Any]) -> Self:
        settings, labels = self._settings(), np.asarray(list(y))
        clips, cache = _admitted(X, settings.recipe)
        if labels.shape != (len(clips),):
            raise InputError(f"there are {len(clips)} clips, but the labels have shape {labels.shape}")
        self.classes_ = np.unique(labels)
        with using(self.backend, self.engine) as device:
            self.model_ = ActionModel.fit(device, clips, [str(x) for x in labels], cache, settings)
        return self

    def decision_function(self, X: Samples) -> np.ndarray:
        """(clip, class) margins, or the second class's alone if there are two."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Samples) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def _scores(self, X: Samples) -> np.ndarray:
        check_is_fitted(self)
        features = self.model_.features
        clips, cache = _admitted(X, features.recipe, features.modalities)
        with using(self.backend, self.engine) as device:
            scores = self.model_.svm.scores(features.vectors(device, clips, cache))
        return scores[:, [self.model_.labels.index(str(label)) for label in self.classes_]]

    def save(self, path: str | Path) -> None:
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | Path, backend: str | None = None, engine: str | None = None) -> Self:
        """A fitted classifier. A file holds its labels as text."""
        model = ActionModel.load(path)
        classifier = "vlad" if model.features.encoding.residuals else "published"
        features = "attention" if isinstance(model.features.descriptors, AttentionCodes) else "isa"
        loaded = cls(model.features.recipe, classifier, features, backend, engine)
        loaded.model_, loaded.classes_ = model, np.array(model.labels)
        return loaded
