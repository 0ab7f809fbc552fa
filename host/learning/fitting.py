"""A whole training run."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from accel import store
from accel.errors import InputError
from accel.files import claiming
from accel.graph import ops
from accel.host.devices import Device, device_for
from accel.host.files.video.screening import Progress, silent
from accel.host.learning.checkpoint import Snapshot
from accel.host.learning.data import Batches
from accel.host.learning.run import DivergedError, Run
from accel.host.learning.trained import Trained
from accel.learning.losses import Loss, cross_entropy
from accel.learning.optimisers import SHARE, Adam, Optimiser
from accel.learning.scope import Network
from accel.learning.step import TrainingStep

CHECKPOINT_SECONDS = 2.0

SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}

_CALIBRATION_SAMPLES = 200
_STEPS_AVERAGED = 20


def fit(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Loss = cross_entropy,
    optimiser: Optimiser | None = None,
    epochs: int = 5,
    batch: int = 32,
    schedule: str | Callable[[float], float] = "cosine",
    start: Mapping[str, ArrayLike] | None = None,
    backend: str | Device | None = None,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    resume: bool = False,
    progress: Progress = silent,
) -> Trained:
    """Train a network in fixed point. One seed gives the same bits on every backend.

    Args:
        network: A function of a batch and a `Scope`, which returns the outputs.
        x: The examples, along the first axis.
        y: Their classes, or other targets.
        loss: A function of the outputs and the targets, which returns a scalar.
        optimiser: Default: `Adam()`.
        epochs: How often each example is met.
        batch: The examples in each step.
        schedule: `cosine`, `constant`, or a function from the share of steps done to that of the rate.
        start: Parameters to begin from, by name, such as an earlier result's.
        backend: A backend's name or an open device. Default: that of `open_device`.
        seed: Seeds the first values, the order of the examples and the dropout.
        checkpoint: A file that is replaced every two seconds, and at the end.
        resume: Go on from that file, if it exists, to the same bits as an unbroken run.
        progress: Called with a stage's name, how much of it is done, its total and a remark.

    Returns:
        The trained network.

    Raises:
        InputError: The data, a setting or the checkpoint cannot be used, or training diverged.
        GraphError: The network does not fit the data, or has no parameters.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(256, 2))
        >>> y = x[:, 0] > x[:, 1]
        >>> line = lambda x, scope: scope.dense(x, 2)
        >>> trained = accel.learn.fit(line, x, y, optimiser=accel.learn.SGD(0.1), backend="numpy")
        >>> trained.predict([[1, 0], [0, 1]], "numpy").argmax(1)
        array([1, 0])
    """
    batches, optimiser = Batches.of(x, y, batch, seed), optimiser or Adam()
    shares = _shares(schedule, epochs, batches.in_an_epoch)
    step = TrainingStep(network, *batches.inputs, loss, optimiser, seed, start)
    if unknown := set(start or ()) - set(step.learned):
        raise InputError(f"the network has no parameter '{min(unknown)}', only: {', '.join(step.learned)}")
    if loss is cross_entropy:
        check = _check_probabilities if batches.inputs[1].size == step.outputs.size else _check_classes
        check(batches.y, step.outputs.shape[-1])
    path = Path(checkpoint) if checkpoint else None
    settings = {"seed": seed, "batch": batches.size, "optimiser": str(vars(optimiser))}
    settings |= _fingerprints(step, batches, shares) if path else {}
    with claiming(path) if path else nullcontext(), device_for(backend) as device:
        snapshot = _earlier(path, resume, settings, step)
        if snapshot is None:
            step.calibrate(batches[0] | {"share": 1.0})
        with Run(device, step, snapshot or Snapshot(settings, step.octaves)) as run:
            _train(run, batches, shares, path, progress)
            integers = {name: run.session.download(name) for name in step.learned}
            parameters = {name: run.session.read(name) for name in step.learned}
    samples = batches.x[:: math.ceil(len(batches.x) / _CALIBRATION_SAMPLES)]
    return Trained(network, parameters, np.array(run.losses), store.digest(integers), np.array(samples))


def _shares(schedule: str | Callable[[float], float], epochs: int, in_an_epoch: int) -> np.ndarray:
    """The share of the learning rate at each step."""
    if not 1 <= epochs * in_an_epoch <= 10_000_000:
        raise InputError(f"a run has from 1 to 10,000,000 steps, not {epochs:,} epochs of {in_an_epoch:,}")
    if isinstance(schedule, str) and schedule.lower() not in SCHEDULES:
        raise InputError(f"there is no schedule '{schedule}'; choose {' or '.join(SCHEDULES)}")
    function = SCHEDULES[schedule.lower()] if isinstance(schedule, str) else schedule
    steps = epochs * in_an_epoch
    shares = np.array([function(done / steps) for done in range(steps)], np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError("a schedule gives shares of the rate, from 0 to 1")
    return SHARE.real(SHARE.quantize(shares))


def _check_classes(labels: np.ndarray, classes: int) -> None:
    if (wrong := np.setdiff1d(labels, np.arange(classes))).size:
        raise InputError(f"the network has the classes 0 to {classes - 1}, but y holds {wrong[-1]:g}")


def _check_probabilities(targets: np.ndarray, classes: int) -> None:
    sums = targets.reshape(-1, classes).sum(1, dtype=np.float64)
    if targets.min() < 0 or not np.allclose(sums, 1, atol=0.05):
        raise InputError(
            f"y has a value for each of the network's {classes} outputs, but they are not probabilities "
            "that sum to 1; give classes, or choose another loss"
        )


def _fingerprints(step: TrainingStep, batches: Batches, shares: np.ndarray) -> dict[str, Any]:
    """What a resumed run must share with the first, under the names that a message gives."""
    network = hashlib.sha256()
    for tensor in step.graph.all_tensors:
        network.update(f"{tensor.op}{tensor.shape}".encode())
        if isinstance(tensor.op, ops.Constant):
            network.update(tensor.op.values.astype(np.float32).tobytes())
    schedule = hashlib.sha256(shares.tobytes()).hexdigest()
    return {"data": batches.content, "epochs or the schedule": schedule, "network": network.hexdigest()}


def _earlier(
    path: Path | None, resume: bool, settings: dict[str, Any], step: TrainingStep
) -> Snapshot | None:
    if resume and not path:
        raise InputError("resuming needs the checkpoint of the run that was interrupted")
    if not (path and path.exists()):
        return None
    if not resume:
        raise InputError(f"{path}: holds an earlier run; add --resume, or delete it to start again")
    return Snapshot.load(path, settings, len(step.octaves))


def _train(run: Run, batches: Batches, shares: np.ndarray, path: Path | None, progress: Progress) -> None:
    """Take the remaining steps."""
    saved_at, is_between_steps = time.monotonic(), True
    try:
        for done in range(len(run.losses), len(shares)):
            is_between_steps = False
            run.take(batches[done] | {"share": shares[done]})
            is_between_steps = True
            if path and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                run.snapshot().save(path)
                saved_at = time.monotonic()
            progress("training", done + 1, len(shares), f"loss {np.mean(run.losses[-_STEPS_AVERAGED:]):.4f}")
    except DivergedError:
        if path:
            path.unlink(missing_ok=True)
        raise
    finally:
        # In the middle of a step the states may be half written, and the last checkpoint stands.
        if path and is_between_steps:
            run.snapshot().save(path)
