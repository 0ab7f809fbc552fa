"""Resizing along one axis, given where each new element lies among the old."""

from __future__ import annotations

import numpy as np

from accel.graph.tensor import Tensor


def picked(x: Tensor, axis: int, places: np.ndarray) -> Tensor:
    """The elements at `places`. Repeating each one, or keeping every so many, needs no gather."""
    old, new = x.shape[axis], len(places)
    indices = np.clip(places, 0, old - 1).astype(np.int64)
    before = (slice(None),) * axis
    if new % old == 0 and np.array_equal(indices, np.arange(new) // (new // old)):
        repeated = x[(*before, slice(None), None)].broadcast_to(
            (*x.shape[: axis + 1], new // old, *x.shape[axis + 1 :])
        )
        return repeated.reshape(*x.shape[:axis], new, *x.shape[axis + 1 :])
    steps = set(np.diff(indices).tolist()) or {1}
    if len(steps) == 1 and min(steps) > 0:
        return x[(*before, slice(int(indices[0]), int(indices[-1]) + 1, min(steps)))]
    return x.take(indices, axis)


def interpolated(x: Tensor, axis: int, places: np.ndarray) -> Tensor:
    """Linearly between the two elements around each place. The first and the last continue outwards."""
    below = np.floor(places)
    lower, part = picked(x, axis, below), (places - below).reshape(-1, *[1] * (x.ndim - axis - 1))
    return (lower + (picked(x, axis, below + 1) - lower) * part).narrow() if part.any() else lower
