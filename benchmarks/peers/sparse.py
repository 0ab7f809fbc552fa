"""Sparse coding in scikit-learn, and the problems on which it is compared."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode

from accel.host.files.video import find_clips

PROBLEMS = [((1, 8, 8), 128, 0.1), ((1, 12, 12), 256, 0.1), ((1, 12, 12), 256, 0.03), ((5, 9, 9), 256, 0.1)]
"""The shape of a patch, the atoms and the penalty."""
UNSEEN = 2048


def patches_of(clips: list[np.ndarray], shape: tuple[int, ...], count: int) -> np.ndarray:
    """Patches with some contrast, at zero mean and unit length."""
    random, found = np.random.default_rng(0), []
    for clip in clips:
        windows = np.lib.stride_tricks.sliding_window_view(clip, shape)
        rows = windows[tuple(random.integers(0, n, count) for n in windows.shape[:3])].reshape(count, -1)
        rows = rows[rows.std(axis=1) > 6].astype(np.float32)
        rows -= rows.mean(axis=1, keepdims=True)
        found.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return random.permutation(np.concatenate(found))[:count]


def objective(
    patches: np.ndarray, atoms: np.ndarray, penalty: float, codes: np.ndarray | None = None
) -> float:
    """Without codes, the least that the atoms allow."""
    if codes is None:
        codes = sparse_encode(patches, atoms, algorithm="lasso_cd", alpha=penalty, max_iter=100)
    return float(((patches - codes @ atoms) ** 2).sum() / 2 + penalty * np.abs(codes).sum())


def problems(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, int, float]]:
    """A name, patches to learn from, patches of other clips, the count of atoms and the penalty."""
    # The peer warns of every solution that it cuts short, also in its worker processes.
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"
    clips = [clip.read("grey", None, 0, 100) for clip in find_clips([folder])]
    for shape, count, penalty in PROBLEMS:
        name = f"{' x '.join(map(str, shape))}, {count} atoms, penalty {penalty}"
        yield (
            name,
            patches_of(clips[::2], shape, 20_000),
            patches_of(clips[1::2], shape, UNSEEN),
            count,
            penalty,
        )


def tuned_coder(patches: np.ndarray, atoms: np.ndarray, penalty: float, least: float) -> partial[np.ndarray]:
    """Coordinate descent, with the fewest sweeps that come within 1% of the least objective."""
    peer = partial(sparse_encode, patches, atoms, algorithm="lasso_cd", alpha=penalty, check_input=False)
    sweeps = next(
        n for n in range(2, 101) if objective(patches, atoms, penalty, peer(max_iter=n)) < 1.01 * least
    )
    return partial(peer, max_iter=sweeps)


def learn_dictionary(patches: np.ndarray, count: int, penalty: float) -> np.ndarray:
    learner = MiniBatchDictionaryLearning(count, alpha=penalty, fit_algorithm="cd", random_state=0)
    return learner.set_params(transform_max_iter=20).fit(patches).components_
