"""Accuracy on MSR Action3D (under ACCEL_DATA): the default, its baselines, and what each part adds.

Name variants to run only those, as in `python -m benchmarks.accuracy.actions default`.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

import accel
from accel.algorithms.isa.step import WEIGHTS
from accel.host.actions.cache import VolumeCache
from accel.host.actions.datasets import Example, read_dataset
from accel.host.actions.evaluation import evaluate
from accel.host.actions.features import Settings
from accel.host.actions.svm import fit_linear
from accel.host.workloads.isa.descent import Descent
from accel.host.workloads.isa.driver import sample
from accel.host.workloads.isa.stack import held_out
from benchmarks.accuracy import float_isa
from benchmarks.timing import print_table

EVEN = (2, 4, 6, 8, 10)


def variants() -> dict[str, Settings]:
    default = Settings.named()
    first, second = default.recipe.layers

    def stack(*layers: accel.LayerRecipe, **changes: int) -> Settings:
        return replace(default, recipe=replace(default.recipe, layers=layers, **changes))

    return {
        "default": default,
        "float": default,
        "published": Settings.named(classifier="published"),
        "layer-1-alone": stack(first, components=0),
        "random-filters": stack(replace(first, steps=0), replace(second, steps=0)),
        "random-layer-2": stack(first, replace(second, steps=0)),
        "layer-2-outputs-alone": stack(first, replace(second, units=112, subspace=2), components=0),
    }


def in_float(examples: list[Example], subjects: tuple[int, ...], cache: VolumeCache) -> float:
    """The default pipeline from the same patches and starting weights, with nothing rounded."""
    settings, random = Settings.named(), np.random.default_rng(0)
    recipe, encoding = settings.recipe, settings.encoding
    clips, labels = [x.clip for x in examples], np.array([x.label for x in examples])
    tested = np.isin([int(x.subject or 0) for x in examples], subjects)
    training = [clip for clip, test in zip(clips, tested) if not test]
    blocks = sample(training, recipe, 0, read=cache.read)["depth"].patches[: -held_out(recipe)]
    starts = [WEIGHTS.real(Descent.start(x, 0, number).weights) for number, x in enumerate(recipe.layers, 1)]
    stack = float_isa.train_stack(blocks, recipe, starts)
    volumes = (next(iter(cache.read(clip, "depth", recipe))).levels for clip in clips)
    described = [
        float_isa.located_descriptors(x, recipe, stack, astuple(settings.thresholds)) for x in volumes
    ]
    quota = encoding.samples // len(training)
    drawn = [random.permutation(rows)[:quota] for rows, test in zip(described, tested) if not test]
    encode = float_isa.fit_vlad(np.concatenate(drawn), encoding.words, encoding.books)
    vectors = np.stack([encode(rows) for rows in described])
    classes = np.unique(labels, return_inverse=True)[1]
    scores = fit_linear(vectors[~tested], classes[~tested]).scores(vectors[tested])
    return float(np.mean(scores.argmax(1) == classes[tested]))


def other_splits(count: int) -> list[tuple[int, ...]]:
    random, splits = np.random.default_rng(0), []
    while len(splits) < count:
        subjects = tuple(sorted(random.permutation(np.arange(1, 11))[:5].tolist()))
        if subjects not in (EVEN, *splits):
            splits.append(subjects)
    return splits


def rows(names: list[str], splits: list[tuple[int, ...]]) -> Iterator[tuple[str, ...]]:
    examples = read_dataset(Path(os.environ["ACCEL_DATA"]) / "msr_action3d")
    with accel.open_device() as device:
        cache = VolumeCache()
        for name in names:
            settings = variants()[name]
            cache.preload([example.clip for example in examples], settings.recipe)
            even, *others = (
                in_float(examples, subjects, cache)
                if name == "float"
                else evaluate(device, examples, subjects, cache, settings).accuracy
                for subjects in (EVEN, *splits)
            )
            mean = f"{np.mean(others):.1%}" if others else ""
            yield name, f"{even:.1%}", mean, " ".join(f"{x:.1%}" for x in others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=", ".join(variants()))
    parser.add_argument("--splits", type=int, default=6, help="How many other splits to run.")
    arguments = parser.parse_args()
    splits = other_splits(arguments.splits)
    print(f"Test subjects of the other splits: {splits}\n")
    header = ("variant", "even subjects", "mean of the other splits", "each")
    print_table(header, rows(arguments.variants or list(variants()), splits))
