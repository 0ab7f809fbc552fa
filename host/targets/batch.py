"""Users' arrays, cut into the inputs of single runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import InputError
from accel.host.files.arrays import contents, read_array
from accel.ir.view import Shape
from accel.quantisation.samples import representative

CALIBRATION_SAMPLES = 500
"""More samples than this hardly widen a range."""

EXTREME_SAMPLES = 8

Arrays = Path | ArrayLike | Mapping[str, ArrayLike]
"""An array file, one array, or arrays by name."""


@dataclass(frozen=True)
class Batch:
    """`arrays` have one entry on their first axis for each run.

    The user's arrays had a new first axis if `rows` is None, and otherwise that many rows for each run.
    """

    arrays: dict[str, np.ndarray]
    runs: int = 1
    rows: int | None = 1

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], shapes: Mapping[str, Shape], source: str = "") -> Batch:
        """Cut each array along its first axis. One with exactly its input's shape serves every run."""
        cut = {name: _cut(f"{source}'{name}'", arrays[name], shape) for name, shape in shapes.items()}
        longest, rows = max(cut.values(), key=lambda each: len(each[0]), default=(np.zeros(1), 1))
        for name, (array, _) in cut.items():
            if len(array) != len(longest) and arrays[name].shape != shapes[name]:
                raise InputError(
                    f"{source}'{name}' has {len(array)} samples, but another input has {len(longest)}"
                )
        runs = len(longest)
        return cls({name: np.broadcast_to(cut[name][0], (runs, *shapes[name])) for name in cut}, runs, rows)

    def __getitem__(self, run: int) -> dict[str, np.ndarray]:
        return {name: array[run] for name, array in self.arrays.items()}

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return (self[run] for run in range(self.runs))

    def spread(self, most: int) -> list[dict[str, np.ndarray]]:
        """At most so many samples, evenly spaced."""
        return [self[run] for run in np.linspace(0, self.runs - 1, min(most, self.runs)).round().astype(int)]

    def for_calibration(self) -> list[dict[str, np.ndarray]]:
        """All samples or, of very many, evenly spaced ones and the most extreme."""
        sizes = {
            name: np.array([np.abs(x, dtype=np.float64).max(initial=0) for x in array])
            for name, array in self.arrays.items()
        }
        return [self[run] for run in representative(sizes, self.runs, CALIBRATION_SAMPLES, EXTREME_SAMPLES)]

    def joined(self, results: np.ndarray) -> np.ndarray:
        """Each run's result, with a batch axis like that of the user's arrays."""
        if self.rows is not None and self.runs == 1:
            return results[0]
        if self.rows is not None and results.shape[1:2] == (self.rows,):
            return results.reshape(self.runs * self.rows, *results.shape[2:])
        return results


def _cut(what: str, array: np.ndarray, shape: Shape) -> tuple[np.ndarray, int | None]:
    """Axes of length 1 may be missing or added, as they cannot change the order of elements."""

    def long(extents: Sequence[int]) -> list[int]:
        return [extent for extent in extents if extent != 1]

    rows = shape[0] if shape else 1
    if array.shape == shape:
        return array[None], rows
    if array.ndim and not len(array):
        raise InputError(f"{what} has no samples")
    if shape and array.ndim and array.shape[1:] == shape[1:] and rows and len(array) % rows == 0:
        return array.reshape(len(array) // rows, *shape), rows
    if array.ndim and long(array.shape[1:]) == long(shape):
        return array.reshape(len(array), *shape), 1 if rows == 1 and array.shape[1:] != shape else None
    if long(array.shape) == long(shape):
        return array.reshape(1, *shape), rows
    reordered = sorted(long(shape)) in (sorted(long(array.shape)), sorted(long(array.shape[1:])))
    hint = "; its axes are in another order" if reordered else ""
    raise InputError(
        f"{what} must have shape {shape} or be a batch of that, but has shape {array.shape}{hint}"
    )


def source_of(given: Arrays) -> str:
    """The start of a message about these arrays."""
    return f"{given}: " if isinstance(given, Path) else ""


def named_arrays(given: Arrays, names: Collection[str]) -> dict[str, np.ndarray]:
    """An array of finite real numbers for each name. The one array for one name may be called anything."""
    source = source_of(given)
    found = _read(given, names) if isinstance(given, Path) else given
    arrays = dict(found) if isinstance(found, Mapping) else {"": found}
    if len(arrays) == len(names) == 1:
        arrays = dict(zip(names, arrays.values()))
    if not arrays.keys() >= set(names):
        held = "one array" if "" in arrays else ", ".join(f"'{name}'" for name in arrays) or "nothing"
        wanted = ", ".join(f"'{name}'" for name in names)
        raise InputError(f"{source}holds {held}; give a .npz with the inputs under their names: {wanted}")
    return {name: _checked(f"{source}'{name}'", np.asarray(arrays[name])) for name in names}


def _read(path: Path, names: Collection[str]) -> dict[str, np.ndarray | None]:
    held = contents(path)
    return {key: read_array(path, key) if key in names or len(held) == 1 else None for key in held}


def _checked(what: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} holds {array.dtype}, not real numbers")
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{what} holds NaN or infinity, which fixed point cannot")
    return array
