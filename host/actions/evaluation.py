"""Measuring accuracy on clips that nothing was fitted on."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accel.errors import InputError
from accel.files import replacing
from accel.host.actions.cache import VolumeCache
from accel.host.actions.datasets import Example, subject_name
from accel.host.actions.model import ActionModel
from accel.host.actions.settings import Settings
from accel.host.devices import Device
from accel.host.files.video.screening import Progress, silent

_RESAMPLINGS = 2000


@dataclass(frozen=True)
class Evaluation:
    """`truth` has each test clip's place in `labels`, and `predicted` a row of such places for each seed.

    Over several folds, `train_clips` is the fewest.
    """

    labels: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    train_clips: int

    @property
    def right(self) -> np.ndarray:
        """(seed, clip): 1 or 0."""
        return np.asarray(self.predicted == self.truth, np.float64)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def confusion(self) -> np.ndarray:
        """(true, predicted): the counts of test clips, added over the seeds."""
        counts = np.zeros((len(self.labels), len(self.labels)), np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts


def interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the mean of (seed, clip) values, by a bootstrap that draws seeds and clips anew."""
    random = np.random.default_rng(0)
    seeds, clips = (random.multinomial(n, np.full(n, 1 / n), _RESAMPLINGS) / n for n in values.shape)
    low, high = np.percentile((seeds @ values * clips).sum(1), [2.5, 97.5]).tolist()
    return low, high


class Fold(NamedTuple):
    train: list[Example]
    test: list[Example]


def given_fold(examples: Sequence[Example]) -> Fold:
    """The data set's own split: `train` against `test`, or against `val` where there is no `test`."""
    tested = "test" if any(example.split == "test" for example in examples) else "val"
    fold = Fold(*([x for x in examples if x.split == split] for split in ("train", tested)))
    if not (fold.train and fold.test):
        raise InputError(f"no clip for {'testing' if fold.train else 'training'} can be used")
    return fold


def folds(examples: Sequence[Example], test_subjects: Iterable[object] | None) -> list[Fold]:
    """Test the subjects that are named, or else the data set's own split, or else each subject in turn."""
    if test_subjects is None and examples[0].split:
        return [given_fold(examples)]
    return [
        Fold([x for x in examples if x.subject not in tested], [x for x in examples if x.subject in tested])
        for tested in _tested_subjects(examples, test_subjects)
    ]


def _tested_subjects(examples: Sequence[Example], test_subjects: Iterable[object] | None) -> list[set[str]]:
    for example in examples:
        if example.subject is None:
            raise InputError(
                f"{example.clip.path}: its subject is unknown; put one in its name, like s01, "
                "or list the clips in a CSV with a subject column"
            )
    known = sorted({str(example.subject) for example in examples}, key=lambda name: (len(name), name))
    if test_subjects is None:
        chosen = [{subject} for subject in known]
    else:
        chosen = [{subject_name(str(subject)) for subject in test_subjects} - {""}]
    if (unknown := chosen[0] - set(known)) or not chosen[0]:
        raise InputError(
            f"no clip that can be used is of subject '{min(unknown, default='')}'; "
            f"the subjects are {', '.join(known)}"
        )
    if len(chosen[0]) == len(known):
        raise InputError("every subject would be tested, and none is left to learn from")
    return chosen


def evaluate(
    device: Device,
    examples: Sequence[Example],
    test_subjects: Iterable[object] | None,
    cache: VolumeCache,
    settings: Settings,
    progress: Progress = silent,
    seeds: int = 1,
) -> Evaluation:
    """Fit everything afresh for each fold and seed. Seeds count on from that of the settings."""
    labels, splits = sorted({example.label for example in examples}), folds(examples, test_subjects)
    predicted = []
    for seed, (train, test) in itertools.product(range(settings.seed, settings.seed + seeds), splits):
        clips, names = [example.clip for example in train], [example.label for example in train]
        model = ActionModel.fit(device, clips, names, cache, replace(settings, seed=seed), progress)
        predictions = model.predict(device, [example.clip for example in test], cache, progress)
        predicted += [labels.index(prediction.label) for prediction in predictions]
    truth = np.array([labels.index(example.label) for fold in splits for example in fold.test])
    return Evaluation(labels, truth, np.reshape(predicted, (seeds, -1)), min(len(x.train) for x in splits))


def save_confusion(evaluation: Evaluation, path: str | Path) -> None:
    """Draw the confusion matrix: counts, on a shade that shows their share of the true class."""
    from matplotlib.figure import Figure

    counts, labels = evaluation.confusion, [label[:40] for label in evaluation.labels]
    side = min(3.5 + 0.28 * len(labels), 30)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(len(labels)), labels, rotation=90, parse_math=False)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    title = f"{evaluation.accuracy:.1%} of {len(evaluation.truth)} clips"
    title += f", counted for each of {seeds} seeds" if (seeds := len(evaluation.predicted)) > 1 else ""
    axes.set(xlabel="predicted", ylabel="true", title=title)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
