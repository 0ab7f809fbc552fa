"""Users' samples, cut into the inputs of single runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from accel.errors import InputError
from accel.host.targets.pictures.samples import PictureArray
from accel.host.targets.samples import Stack
from accel.ir.view import Shape

if TYPE_CHECKING:
    from accel.graph.computation import Computation
    from accel.quantisation.result import Quantised

CALIBRATION_SAMPLES = 500
"""More samples than this hardly widen a range."""

EXTREME_SAMPLES = 8


class LazyRuns:
    """Stands in for an array of each run's input, and makes only those that are asked for.

    A run takes `rows` samples. The last is filled up with repeats of the last sample.
    """

    def __init__(self, samples: Stack, shape: Shape, rows: int) -> None:
        self.samples, self._shape, self._rows = samples, shape, rows

    def __len__(self) -> int:
        return math.ceil(len(self.samples) / self._rows)

    def __getitem__(self, runs: int | slice) -> np.ndarray:
        chosen = np.array(range(len(self))[runs])
        places = np.minimum(chosen[..., None] * self._rows + np.arange(self._rows), len(self.samples) - 1)
        return self.samples[places.ravel()].reshape(*chosen.shape, *self._shape)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[run] for run in range(len(self)))

    def describe(self, run: int) -> str:
        """The samples of a run, for a message."""
        places = range(len(self.samples))[run * self._rows : (run + 1) * self._rows]
        if isinstance(self.samples, PictureArray):
            return ", ".join(str(self.samples.files[place]) for place in places)
        return f"samples {places[0]} to {places[-1]}"


Runs = np.ndarray | LazyRuns


@dataclass(frozen=True)
class Batch:
    """`arrays` have one entry on their first axis for each run.

    The user's arrays had a new first axis if `rows` is None, and otherwise that many rows for each run.
    `filling` is how many rows of the last run are only repeats.
    """

    arrays: dict[str, Runs]
    runs: int = 1
    rows: int | None = 1
    filling: int = 0

    @classmethod
    def of(
        cls, arrays: Mapping[str, Stack], shapes: Mapping[str, Shape], source: str = "", *, fill: bool = False
    ) -> Batch:
        """Cut each array along its first axis. One with exactly its input's shape serves every run.

        With `fill`, the rows of a run are separate samples, so the last run need not be full.
        """
        cuts = {name: _cut(f"{source}'{name}'", arrays[name], shape, fill) for name, shape in shapes.items()}
        varying = [name for name in cuts if arrays[name].shape != shapes[name]] or list(cuts)
        if not varying:
            return cls({})
        leader = max(varying, key=lambda name: (len(cuts[name].runs), -cuts[name].filling))
        runs, rows, filling = len(cuts[leader].runs), cuts[leader].rows, cuts[leader].filling
        # Beside a batch that is filled up, one that is just full is a miscount and not a shared value.
        for name in [x for x in cuts if x in varying or (filling and cuts[x].rows == rows)]:
            if (len(cuts[name].runs), cuts[name].filling) != (runs, filling):
                raise InputError(
                    f"{source}'{name}' has {len(arrays[name])} samples, but another input has "
                    f"{len(arrays[leader])}"
                )
        each = {
            name: cut.runs if len(cut.runs) == runs else np.broadcast_to(cut.runs[0], (runs, *shapes[name]))
            for name, cut in cuts.items()
        }
        return cls(each, runs, rows, filling)

    def __getitem__(self, run: int) -> dict[str, np.ndarray]:
        return {name: array[run] for name, array in self.arrays.items()}

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return (self[run] for run in range(self.runs))

    @property
    def pictures(self) -> dict[str, PictureArray]:
        """The inputs that come from picture files."""
        lazy = {name: each.samples for name, each in self.arrays.items() if isinstance(each, LazyRuns)}
        return {name: each for name, each in lazy.items() if isinstance(each, PictureArray)}

    @property
    def files(self) -> tuple[Path, ...]:
        """Each sample's picture, if they are pictures."""
        return next((each.files for each in self.pictures.values()), ())

    def spread(self, most: int) -> list[dict[str, np.ndarray]]:
        """At most so many samples, evenly spaced."""
        return [self[run] for run in np.linspace(0, self.runs - 1, min(most, self.runs)).round().astype(int)]

    def quantised(self, graph: Computation, bits: int | None, min_snr: float | None) -> Quantised:
        """The graph, made right on these samples."""
        from accel.quantisation.compiling import quantise

        runs = self._calibrating_runs()
        first_samples = [run * (self.rows or 1) for run in runs]
        return quantise(graph, [self[run] for run in runs], bits, min_snr, first_samples)

    def _calibrating_runs(self) -> list[int]:
        """All runs or, of very many, evenly spaced ones and the most extreme arrays."""
        sizes = {
            name: np.array([np.abs(x, dtype=np.float64).max(initial=0) for x in array])
            for name, array in self.arrays.items()
            if name not in self.pictures
        }
        most = math.ceil(CALIBRATION_SAMPLES / (self.rows or 1)) if self.pictures else CALIBRATION_SAMPLES
        from accel.quantisation.samples import representative

        return representative(sizes, self.runs, most, EXTREME_SAMPLES)

    def joined(self, results: np.ndarray) -> np.ndarray:
        """Each run's result, with a batch axis like that of the user's arrays."""
        if self.rows is not None and results.shape[1:2] == (self.rows,):
            samples = self.runs * self.rows
            return results.reshape(samples, *results.shape[2:])[: samples - self.filling]
        return results[0] if self.rows is not None and self.runs == 1 else results


class _Cut(NamedTuple):
    """One input's part of a `Batch`."""

    runs: Runs
    rows: int | None
    filling: int = 0


def _cut(what: str, array: Stack, shape: Shape, fill: bool) -> _Cut:
    """Axes of length 1 may be missing or added, as they cannot change the order of elements."""
    rows = shape[0] if shape else 1
    if isinstance(array, PictureArray):
        if math.prod(array.shape[1:]) == math.prod(shape):
            return _Cut(LazyRuns(array, shape, 1), 1 if rows == 1 else None)
        return _filled(what, array, shape, fill)
    if array.shape == shape:
        return _Cut(array[None], rows)
    if array.ndim and not len(array):
        raise InputError(f"{what} has no samples")
    if shape and array.ndim and array.shape[1:] == shape[1:] and rows and len(array) % rows == 0:
        return _Cut(array.reshape(len(array) // rows, *shape), rows)
    if array.ndim and _long(array.shape[1:]) == _long(shape):
        return _Cut(array.reshape(len(array), *shape), 1 if rows == 1 and array.shape[1:] != shape else None)
    if _long(array.shape) == _long(shape):
        return _Cut(array.reshape(1, *shape), rows)
    if rows > 1 and array.ndim and _long(array.shape[1:]) == _long(shape[1:]):
        return _filled(what, array, shape, fill)
    if fill and _long(array.shape) == _long(shape[1:]):
        return _filled(what, array[None], shape, fill)
    reordered = sorted(_long(shape)) in (sorted(_long(array.shape)), sorted(_long(array.shape[1:])))
    hint = "; its axes are in another order" if reordered else ""
    raise InputError(
        f"{what} must have shape {shape} or be a batch of that, but has shape {array.shape}{hint}"
    )


def _filled(what: str, samples: Stack, shape: Shape, fill: bool) -> _Cut:
    rows = shape[0]
    filling = -len(samples) % rows
    if filling and not fill:
        raise InputError(
            f"{what} must have shape {shape} or be a batch of that, but has shape {samples.shape}; the "
            f"{rows} rows of a run are not known to be separate samples, so give a multiple of {rows}"
        )
    return _Cut(LazyRuns(samples, shape, rows), rows, filling)


def _long(extents: Sequence[int]) -> list[int]:
    return [extent for extent in extents if extent != 1]
