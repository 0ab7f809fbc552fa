"""Learning visual words, and encoding a clip's descriptors with them.

A row is a descriptor followed by its (time, y, x). Rows are whitened to 8-bit points, and k-means finds the
words among those. A bag of words counts the points nearest to each word. VLAD (Jégou and others, 2010) sums
their differences from it, which needs far fewer words.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from accel import store
from accel.algorithms.encoding.words import POINT, nearest, to_points, word_sums
from accel.algorithms.isa.network import DESCRIPTOR
from accel.errors import InputError
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.host.devices import Device
from accel.host.devices.session import Closing
from accel.host.workloads.isa.model import stored_fraction
from accel.host.workloads.isa.pca import moments, whitening_rows
from accel.host.workloads.isa.rows import RowMapper, map_rows
from accel.ir.format import Format
from accel.ir.placement import round_up

PLACE_WEIGHTS = (2.0, 3.0, 3.0)
"""The deviations of time, y and x beside descriptors of deviation 1. On a body, the place says much."""

_PLACES = 3
_DIMENSIONS = 96
"""A point has its time, y and x, and at most so many principal components of its descriptor."""

_TIME_SPREAD_FLOOR, _PLACE_SPREAD_FLOOR = 0.02, 0.05
"""They keep a motion that hardly spreads, in a segment or in the whole sample, from being magnified."""

_LLOYD_STEPS = 10
_PAGE = 512
"""Rows are encoded so many at a time, so that one program serves any number of them."""


@dataclass(frozen=True)
class Encoding:
    """`books` sets of `words` centres, learned from `samples` descriptors. VLAD has `residuals`.

    With `by_word`, each word's sum is normalised alone, so that no common motion drowns the others.
    """

    words: int
    books: int
    residuals: bool
    samples: int
    by_word: bool = False


ENCODINGS = {
    "vlad": Encoding(words=64, books=3, residuals=True, samples=20_000, by_word=True),
    "published": Encoding(words=3000, books=1, residuals=False, samples=60_000),
}


@dataclass(frozen=True)
class Codebook:
    """Integers: `projection @ (row - mean)` whitens a row, and `centres` is (book, word, dimension)."""

    projection: np.ndarray
    fraction: np.ndarray
    mean: np.ndarray
    centres: np.ndarray

    def points(self, rows: Tensor) -> Tensor:
        """Rows as whitened points."""
        projection = Format(16, stored_fraction(self.fraction)).real(self.projection)
        return to_points(rows, projection, DESCRIPTOR.real(self.mean))

    def checked_length(self, descriptor_length: int, encoding: Encoding) -> int:
        """The length of a clip's vector, if the arrays suit such descriptors with their three places."""
        stored_fraction(self.fraction)
        store.checked(self.mean, (descriptor_length + _PLACES,), np.int16)
        store.checked(self.projection, (None, len(self.mean)), np.int16)
        store.checked(self.centres, (encoding.books, None, len(self.projection)), POINT.dtype)
        if not self.centres.size:
            raise InputError("its codebook is empty")
        return self.centres.size if encoding.residuals else self.centres[..., 0].size


def with_positions(descriptors: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Rows of a descriptor and its (time, y, x). Time counts from the middle of the motion, in deviations."""
    steps = DESCRIPTOR.quantize(places)
    if len(steps):
        mean, variance = moments(steps[:, :1])
        spread = np.sqrt(max(variance.item(), 0)) + DESCRIPTOR.rounded(_TIME_SPREAD_FLOOR)
        steps[:, 0] = DESCRIPTOR.quantize((steps[:, 0] - mean) / spread)
    return np.hstack([descriptors, steps])


def fit_codebook(
    device: Device,
    rows: np.ndarray,
    encoding: Encoding,
    random: np.random.Generator,
    place_weights: tuple[float, ...] = PLACE_WEIGHTS,
) -> Codebook:
    """Learn the whitening and the words from a sample of rows."""
    mean, covariance = moments(rows)
    whitening = whitening_rows(covariance[:-_PLACES, :-_PLACES], min(len(mean) - _PLACES, _DIMENSIONS))
    place_variances = np.maximum(np.diag(covariance)[-_PLACES:], DESCRIPTOR.rounded(_PLACE_SPREAD_FLOOR) ** 2)
    place_scales = np.array(place_weights) / np.sqrt(place_variances)
    projection = np.ldexp(scipy.linalg.block_diag(whitening, np.diag(place_scales)), DESCRIPTOR.fraction)
    format = Format.holding(float(np.abs(projection).max()))
    integers = (format.quantize(projection), np.array([format.fraction]), Format(16).quantize(mean))
    points = map_rows(device, Codebook(*integers, np.zeros(0)).points, rows, DESCRIPTOR)
    return Codebook(*integers, _k_means(device, points, encoding, random))


def _k_means(
    device: Device, points: np.ndarray, encoding: Encoding, random: np.random.Generator
) -> np.ndarray:
    """Lloyd's algorithm in integers, so that every backend ends on the same centres."""
    words = min(encoding.words, len(points))
    centres = np.stack(
        [points[random.choice(len(points), words, replace=False)] for _ in range(encoding.books)]
    )

    def assign(rows: Tensor) -> dict[str, Tensor]:
        return {"words": nearest(rows, input("centres", centres.shape, POINT))}

    columns = points.T.astype(np.float64)
    with RowMapper(device, assign, points.shape[1:], POINT, len(points)) as mapper:
        for _ in range(_LLOYD_STEPS):
            mapper.session.upload("centres", centres)
            for book, chosen in zip(centres, mapper(points)["words"].T.astype(np.intp)):
                counts = np.bincount(chosen, minlength=words)
                sums = np.stack([np.bincount(chosen, column, words) for column in columns], axis=1)
                book[counts > 0] = np.rint(sums[counts > 0] / counts[counts > 0, None])
    return centres


class Encoder(Closing):
    """Rows to their sums by word, which add up over the volumes of a clip."""

    def __init__(self, device: Device, codebook: Codebook, encoding: Encoding) -> None:
        self.codebook, self.residuals = codebook, encoding.residuals
        self.mapper = RowMapper(device, self._graph, (_PAGE, len(codebook.mean) + 1), DESCRIPTOR, 2)

    def _graph(self, pages: Tensor) -> dict[str, Tensor]:
        """The last value of a row says whether it is there."""
        centres, present = POINT.real(self.codebook.centres), pages[:, :, -1] > 0
        points = self.codebook.points(pages[:, :, :-1])
        words = nearest(points.reshape(-1, points.shape[-1]), centres).reshape(*present.shape, -1)
        sums = {"counts": word_sums(words, present, 1, centres.shape[1])}
        if self.residuals:
            sums["sums"] = word_sums(words, present, points[:, :, None], centres.shape[1])
        return sums

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """(book, word) counts, or (book, word, dimension) sums of the differences from the centres."""
        pages = np.zeros((round_up(len(rows), _PAGE), rows.shape[1] + 1), rows.dtype)
        pages[: len(rows), :-1], pages[: len(rows), -1] = rows, 1
        results = self.mapper(pages.reshape(-1, _PAGE, pages.shape[1]))
        counts = results["counts"].sum(0, dtype=np.int64)
        if not self.residuals:
            return counts
        return results["sums"].sum(0, dtype=np.int64) - counts[..., None] * self.codebook.centres

    def close(self) -> None:
        self.mapper.close()


def normalised(sums: np.ndarray, encoding: Encoding) -> np.ndarray:
    """A histogram that sums to 1, or VLAD's signed square roots with a length of 1."""
    totals = np.abs(sums).sum(2 if encoding.by_word else tuple(range(1, sums.ndim)), keepdims=True)
    shares = sums / np.maximum(totals, 1) / max(np.count_nonzero(totals), 1)
    return (np.sign(shares) * np.sqrt(np.abs(shares)) if encoding.residuals else shares).ravel()
