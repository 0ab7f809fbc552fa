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
from accel.host.actions.features import Features
from accel.host.actions.model import ActionModel
from accel.host.actions.settings import Settings, Stacks
from accel.host.actions.timeline import Span, timelines
from accel.host.devices import device_for
from accel.host.files.video import Clip, open_clip
from accel.host.files.video.discovery import Source
from accel.host.workloads.isa.descent import Rule, momentum_rule

Samples = Iterable[Source | tuple[Source, Source]]


def _opened(sample: Source | tuple[Source, Source]) -> Clip:
    return open_clip(*sample) if isinstance(sample, tuple) else open_clip(sample)


def _preloaded(samples: Samples, needs: Settings | Features) -> tuple[list[Clip], VolumeCache]:
    if isinstance(samples, str | Path):
        raise InputError(f"give a list of clips, such as accel.find_clips({str(samples)!r})")
    clips = [_opened(sample) for sample in samples]
    if not clips:
        raise InputError("the list of clips is empty")
    cache = VolumeCache()
    cache.preload(clips, needs.streams)
    return clips, cache


class _Estimator(BaseEstimator):
    def __init__(
        self,
        recipe: str | Path | Recipe = "actor",
        classifier: str = "vlad",
        features: str = "isa",
        backend: str | None = None,
        engine: str | None = None,
        seed: int = 0,
        views: str | Sequence[str] | None = None,
        stacks: Stacks = (),
        rule: Rule = momentum_rule,
    ) -> None:
        self.recipe = recipe
        self.classifier = classifier
        self.features = features
        self.backend = backend
        self.engine = engine
        self.seed = seed
        self.views = views
        self.stacks = stacks
        self.rule = rule

    def _settings(self) -> Settings:
        return Settings.named(
            self.recipe,
            self.classifier,
            self.features,
            seed=self.seed,
            views=self.views,
            stacks=self.stacks,
            rule=self.rule,
        )


class IsaFeatures(TransformerMixin, _Estimator):
    """A scikit-learn transformer that learns from clips without labels, and gives one vector for each.

    Args:
        recipe: `actor`, another built-in recipe, a TOML file or a `Recipe`.
        classifier: `vlad`, or `published` for a bag of 3,000 words.
        features: `isa`, or `attention` for sparse codes at interest points.
        backend: Where to compute. Default: that of `open_device`.
        engine: The preset or TOML file that the backend `rtl` simulates.
        seed: Seeds everything that is random.
        views: Some of `actor`, `profile` and `scene`. Default: all that the recipe and the clips allow.
        stacks: Models from `train`, or their files, to use as they are in place of `recipe` and `views`.
        rule: The learning rule, as for `train`.
    """

    def fit(self, X: Samples, y: Any = None) -> Self:
        """Learn the descriptors and the visual words.

        Args:
            X: The clips: paths, arrays of frames, clips from `find_clips`, or pairs of (video, depth).
            y: Not used. Pipelines pass it.

        Returns:
            The transformer itself.

        Raises:
            InputError: A setting or a clip cannot be used, or the clips show too little motion.
        """
        settings = self._settings()
        with device_for(self.backend, self.engine) as device:
            self.features_ = Features.fit(device, *_preloaded(X, settings), settings)
        return self

    def transform(self, X: Samples) -> np.ndarray:
        """Encode clips.

        Args:
            X: The clips: paths, arrays of frames, clips from `find_clips`, or pairs of (video, depth).

        Returns:
            A row of float32 for each clip.

        Raises:
            InputError: A clip cannot be read, or lacks a modality that was fitted.
            NotFittedError: `fit` has not been called.
        """
        check_is_fitted(self)
        clips, cache = _preloaded(X, self.features_)
        with device_for(self.backend, self.engine) as device:
            return self.features_.vectors(device, clips, cache)


class ActionClassifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier of clips. It does what `accel actions fit` and `predict` do.

    Args:
        recipe: `actor`, another built-in recipe, a TOML file or a `Recipe`.
        classifier: `vlad`, or `published` for a bag of 3,000 words and a chi-square SVM.
        features: `isa`, or `attention` for sparse codes at interest points.
        backend: Where to compute. Default: that of `open_device`.
        engine: The preset or TOML file that the backend `rtl` simulates.
        seed: Seeds everything that is random.
        views: Some of `actor`, `profile` and `scene`. Default: all that the recipe and the clips allow.
        stacks: Models from `train`, or their files, to use as they are in place of `recipe` and `views`.
        rule: The learning rule, as for `train`.
    """

    def fit(self, X: Samples, y: Iterable[Any]) -> Self:
        """Learn the features and the classifier.

        Args:
            X: The clips: paths, arrays of frames, clips from `find_clips`, or pairs of (video, depth).
            y: A label for each clip, of two classes or more.

        Returns:
            The classifier itself.

        Raises:
            InputError: A setting or a clip cannot be used, or the labels do not match the clips.
        """
        settings, labels = self._settings(), np.asarray(list(y))
        clips, cache = _preloaded(X, settings)
        if labels.shape != (len(clips),):
            raise InputError(f"there are {len(clips)} clips, but the labels have shape {labels.shape}")
        self.classes_ = np.unique(labels)
        with device_for(self.backend, self.engine) as device:
            self.model_ = ActionModel.fit(device, clips, [str(x) for x in labels], cache, settings)
        return self

    def decision_function(self, X: Samples) -> np.ndarray:
        """Score clips against each class.

        Args:
            X: The clips: paths, arrays of frames, clips from `find_clips`, or pairs of (video, depth).

        Returns:
            Margins, (clip, class) in the order of `classes_`, or the second class's alone if there are two.

        Raises:
            InputError: A clip cannot be read, or lacks a modality that was fitted.
            NotFittedError: `fit` has not been called.
        """
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Samples) -> np.ndarray:
        """Label clips.

        Args:
            X: The clips: paths, arrays of frames, clips from `find_clips`, or pairs of (video, depth).

        Returns:
            The class with the largest margin for each.

        Raises:
            InputError: A clip cannot be read, or lacks a modality that was fitted.
            NotFittedError: `fit` has not been called.
        """
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def _scores(self, X: Samples) -> np.ndarray:
        check_is_fitted(self)
        features = self.model_.features
        clips, cache = _preloaded(X, features)
        with device_for(self.backend, self.engine) as device:
            scores = self.model_.svm.scores(features.vectors(device, clips, cache))
        return scores[:, [self.model_.labels.index(str(label)) for label in self.classes_]]

    def timeline(self, clip: Source | tuple[Source, Source]) -> list[Span]:
        """Find the actions in a long video.

        Args:
            clip: A path, an array of frames, a clip from `find_clips`, or a pair of (video, depth).

        Returns:
            Spans that cover it, with `start`, `stop`, `start_seconds`, `stop_seconds`, `score` and `label`.
            The label is text, and `none` where there is no action.

        Raises:
            InputError: The clip cannot be read, or lacks a modality that was fitted.
            NotFittedError: `fit` has not been called.
        """
        check_is_fitted(self)
        with device_for(self.backend, self.engine) as device:
            return timelines(self.model_, device, [_opened(clip)])[0]

    def save(self, path: str | Path) -> None:
        """Write the fitted model, for `load` and for `accel actions predict`.

        Args:
            path: A `.accel` file.

        Raises:
            NotFittedError: `fit` has not been called.
        """
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | Path, backend: str | None = None, engine: str | None = None) -> Self:
        """Read a model that `save` or `accel actions fit` wrote.

        Args:
            path: A `.accel` file.
            backend: Where to compute. Default: that of `open_device`.
            engine: The preset or TOML file that the backend `rtl` simulates.

        Returns:
            A fitted classifier. Its labels are text, whatever their type was.

        Raises:
            InputError: The file is missing or damaged, or holds no classifier.
        """
        model = ActionModel.load(path)
        first = model.features.views[0]
        classifier = "vlad" if model.features.encoding.residuals else "published"
        features = "attention" if isinstance(first.descriptors, AttentionCodes) else "isa"
        loaded = cls(first.recipe, classifier, features, backend, engine)
        loaded.model_, loaded.classes_ = model, np.array(model.labels)
        return loaded
