"""Accuracy on MSR Action3D and the surveillance fights (under ACCEL_DATA), and what each part adds.

Name variants to run only those, as in `python -m benchmarks.accuracy.actions default`.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import accel
from accel.algorithms.isa.recipe import RECIPES
from accel.host.actions.cache import VolumeCache
from accel.host.actions.datasets import read_dataset
from accel.host.actions.evaluation import evaluate, interval
from accel.host.actions.settings import Settings
from benchmarks.timing import print_table

EVEN = (2, 4, 6, 8, 10)


def variants() -> dict[str, Settings]:
    actor, default = RECIPES["actor"], Settings.named()
    two_layers = replace(actor, layers=(*actor.layers, RECIPES["actions"].layers[1]), components=56)
    return {
        "default": default,
        "random-filters": default.with_random_filters(),
        "two-layers": Settings.named(two_layers),
        "actor-alone": Settings.named(views="actor"),
        "published-classifier": Settings.named(classifier="published"),
    }


def other_splits(count: int) -> list[tuple[int, ...]]:
    random, splits = np.random.default_rng(0), []
    while len(splits) < count:
        subjects = tuple(sorted(random.permutation(np.arange(1, 11))[:5].tolist()))
        if subjects not in (EVEN, *splits):
            splits.append(subjects)
    return splits


TASKS: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "MSR, even subjects": ("msr_action3d", [EVEN]),
    "MSR, six other splits": ("msr_action3d", other_splits(6)),
    "MSR, one subject trains": ("msr_action3d", [tuple(set(range(1, 11)) - {one}) for one in (2, 6, 8)]),
    "fights": ("fights/clips.csv", [(1,), (2,)]),
}
"""The data set, and the subjects that each split tests."""


def summary(results: dict[str, list[np.ndarray]], tested: Sequence[Sequence[Path]]) -> Iterator[str]:
    """From each variant's (seed, clip) hits in each split: its accuracy, and its gain on the first."""
    _, clip = np.unique([str(path) for split in tested for path in split], return_inverse=True)
    counts, first = np.bincount(clip), None
    for splits in results.values():
        hits = np.hstack(splits)
        # A clip that several splits test is drawn as one, with the weight of them all.
        by_clip = np.stack([np.bincount(clip, row) for row in hits])
        if first is None:
            first = by_clip
            low, high = interval(by_clip - hits.mean() * counts) / counts.mean() + hits.mean()
            yield f"{hits.mean():.1%} ({100 * low:.1f} to {100 * high:.1f})"
        else:
            low, high = 100 * np.array(interval(by_clip - first)) / counts.mean()
            yield f"{hits.mean():.1%} ({low:+.1f} to {high:+.1f})"


def rows(names: list[str], seeds: int) -> Iterator[tuple[str, ...]]:
    cache = VolumeCache(4 << 30)
    with accel.open_device() as device:
        for task, (dataset, splits) in TASKS.items():
            examples, results = read_dataset(Path(os.environ["ACCEL_DATA"]) / dataset), {}
            for name in names:
                settings = variants()[name]
                cache.preload([example.clip for example in examples], settings.streams)
                results[name] = [
                    evaluate(device, examples, x, cache, settings, seeds=seeds).right for x in splits
                ]
            tested = [[x.clip.path for x in examples if int(x.subject or 0) in split] for split in splits]
            yield task, *summary(results, tested)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=", ".join(variants()))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    chosen = arguments.variants or list(variants())
    print("Brackets have 95% intervals: of the first variant's accuracy, and of each other's gain on it.\n")
    print_table(("task", *chosen), rows(chosen, arguments.seeds))
