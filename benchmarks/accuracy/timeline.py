"""The share of frames that `predict --timeline` gets right on test clips joined in a random order."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import accel
from accel.algorithms.isa.recipe import RECIPES
from accel.host.actions.datasets import Example, read_dataset
from accel.host.workloads.isa.patches.volumes import frame_size
from benchmarks.timing import print_table

TASKS = {"msr_action3d": ("depth", (2, 4, 6, 8, 10)), "fights/clips.csv": ("rgb", (2,))}
"""How each is read, and the subjects that are tested."""


def frames_right(classifier: accel.ActionClassifier, examples: Sequence[Example], mode: str) -> list[float]:
    """The shares of frames that are right, and that are `none`."""
    size = frame_size(examples[0].clip, RECIPES["actor"])
    clips = [np.stack(list(example.clip.frames(mode, size))) for example in examples]
    truth = np.repeat([example.label for example in examples], [len(clip) for clip in clips])
    spans = classifier.timeline(np.concatenate(clips))
    found = np.repeat([span.label for span in spans], [span.stop - span.start for span in spans])
    return [np.mean(found == truth), np.mean(found == "none")]


def rows() -> Iterator[list[str]]:
    for dataset, (mode, subjects) in TASKS.items():
        examples = read_dataset(Path(os.environ["ACCEL_DATA"]) / dataset)
        train, test = ([x for x in examples if (int(x.subject or 0) in subjects) == side] for side in (0, 1))
        classifier = accel.ActionClassifier().fit([x.clip for x in train], [x.label for x in train])
        alone = classifier.score([x.clip for x in test], [x.label for x in test])
        shuffled = [test[place] for place in np.random.default_rng(0).permutation(len(test))]
        yield [dataset, *(f"{share:.1%}" for share in (alone, *frames_right(classifier, shuffled, mode)))]


if __name__ == "__main__":
    print_table(("data set", "clips right, one by one", "frames right, joined", "frames called none"), rows())
