"""Examples to train on, and the order in which steps meet them."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import InputError
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.ir.format import Format

_ROWS_AT_ONCE = 256


def checked_array(name: str, values: ArrayLike) -> np.ndarray:
    """Finite numbers, with examples along the first axis."""
    array = np.asarray(values)
    if array.dtype.kind not in "buif" or not array.ndim or not array.size:
        raise InputError(f"{name} must be an array of numbers, not {array.dtype} of shape {array.shape}")
    if not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{name} holds NaN or infinity")
    return array


def _format_of(array: np.ndarray) -> Format:
    """Whole numbers stay whole, in a byte if they can."""
    low, high = float(array.min()), float(array.max())
    parts = (array[start : start + _ROWS_AT_ONCE] for start in range(0, len(array), _ROWS_AT_ONCE))
    if array.dtype.kind != "f" or all(np.array_equal(part, np.rint(part)) for part in parts):
        for format in (Format(8, signed=False), Format(8), Format(16), Format(32)):
            if format.low <= low and high <= format.high:
                return format
    return Format.holding(max(-low, high))


@lru_cache(maxsize=1)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True, eq=False)
class Batches:
    """Each epoch shuffles the examples. Its last batch is filled up from its first."""

    x: np.ndarray
    y: np.ndarray
    size: int
    seed: int

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, size: int, seed: int) -> Batches:
        inputs, targets = checked_array("x", x), checked_array("y", y)
        if len(inputs) != len(targets):
            raise InputError(f"x has {len(inputs):,} examples, but y has {len(targets):,}")
        if size < 1:
            raise InputError(f"a batch has at least one example, not {size}")
        return cls(inputs, targets, min(size, len(inputs)), seed)

    @property
    def in_an_epoch(self) -> int:
        return math.ceil(len(self.x) / self.size)

    @cached_property
    def inputs(self) -> tuple[Tensor, Tensor]:
        """A graph's inputs `x` and `y`, in formats that hold every example."""
        return (
            input("x", (self.size, *self.x.shape[1:]), _format_of(self.x)),
            input("y", (self.size, *self.y.shape[1:]), _format_of(self.y)),
        )

    @property
    def content(self) -> str:
        """A hash by which a resumed run knows its examples."""
        found = hashlib.sha256()
        for array in (self.x, self.y):
            found.update(f"{array.shape}{array.dtype}".encode())
            found.update(np.ascontiguousarray(array).data)
        return found.hexdigest()

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        epoch, turn = divmod(step, self.in_an_epoch)
        places = range(turn * self.size, (turn + 1) * self.size)
        rows = _order(len(self.x), self.seed, epoch).take(places, mode="wrap")
        return {"x": self.x[rows], "y": self.y[rows]}
