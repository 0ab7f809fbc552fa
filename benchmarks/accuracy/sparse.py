"""Sparse codes, dictionaries and predictors, judged on unseen patches of KTH (under ACCEL_DATA)."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from accel import Device, open_device, sparse
from benchmarks.peers.sparse import learn_dictionary, objective, problems
from benchmarks.timing import print_table


def rows(device: Device) -> Iterator[tuple[str, ...]]:
    for name, seen, unseen, count, penalty in problems(Path(os.environ["ACCEL_DATA"]) / "kth"):
        atoms = sparse.learn_dictionary(seen, count, penalty, device).astype(np.float32)
        least, codes = objective(unseen, atoms, penalty), sparse.encode(unseen, atoms, penalty, device)
        excess = objective(unseen, atoms, penalty, codes) / least - 1
        against = least / objective(unseen, learn_dictionary(seen, count, penalty), penalty) - 1
        predictor, _ = sparse.learn_predictor(seen, atoms, penalty, device)
        linear = np.linalg.lstsq(seen, sparse.encode(seen, atoms, penalty, device), rcond=1e-4)[0]
        guesses = sparse.predict(unseen, predictor, device), unseen @ linear
        errors = [f"{np.linalg.norm(guess - codes) / np.linalg.norm(codes):.2f}" for guess in guesses]
        zeros = [f"{np.mean(each == 0):.0%}" for each in (guesses[0], codes)]
        yield name, f"{excess:.2%}", f"{against:+.2%}", *errors, *zeros


if __name__ == "__main__":
    objectives = ["codes, above the least objective", "dictionary's objective against scikit-learn's"]
    predictors = ["predictor's error", "the best linear map's", "predictor's zeros", "solver's zeros"]
    print_table(["patches", *objectives, *predictors], rows(open_device()))
