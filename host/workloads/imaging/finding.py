"""Turning maps of scores into lists: of corners, and of detections."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from accel.algorithms.imaging.histograms import detector_scores, hog
from accel.errors import InputError
from accel.graph.tensor import Tensor
from accel.host.devices.base import Device
from accel.host.workloads.imaging.pipeline import Pipeline

OVERLAP = 0.3
"""The share of the smaller of two boxes that may lie in the other before the weaker one is dropped."""


def strongest_corners(
    peaks: np.ndarray, count: int = 500, quality: float = 0.01, spacing: float = 5.0
) -> np.ndarray:
    """Rows of (x, y, response) from `corner_peaks`, strongest first, as OpenCV's `goodFeaturesToTrack`.

    A corner has more than `quality` times the best response, and is `spacing` pixels from any stronger one.
    """
    if count < 1 or not 0 <= quality < 1 or not 0 <= spacing < math.inf:
        raise InputError("corners need a count of at least 1, a quality from 0 to under 1, and a spacing")
    rows, columns = np.nonzero(peaks[1:-1, 1:-1] > max(quality * peaks.max(), 0))
    rows, columns = rows + 1, columns + 1
    order = np.argsort(-peaks[rows, columns], kind="stable")
    spacing = min(spacing, sum(peaks.shape))
    crowded, reach = np.zeros(peaks.shape, bool), math.ceil(spacing)
    found = []
    for y, x in zip(map(int, rows[order]), map(int, columns[order])):
        if crowded[y, x]:
            continue
        found.append((x, y, peaks[y, x]))
        if len(found) == count:
            break
        top, left = max(y - reach, 0), max(x - reach, 0)
        near = crowded[top : y + reach + 1, left : x + reach + 1]
        down, across = np.ogrid[: near.shape[0], : near.shape[1]]
        near |= (down + top - y) ** 2 + (across + left - x) ** 2 < spacing**2
    return np.array(found).reshape(-1, 3)


@dataclass(frozen=True)
class Detection:
    x: int
    y: int
    width: int
    height: int
    score: float


def template_weights(template: np.ndarray, device: Device, cell: int = 8) -> np.ndarray:
    """Weights under which a picture of the target scores 1, and a flat or evenly textured window 0."""
    with Pipeline(functools.partial(hog, cell=cell), device) as describe:
        descriptor = describe(template)
    contrast = descriptor - descriptor.mean((2, 3, 4), keepdims=True)
    if not contrast.any():
        raise InputError("the template is flat, so there is nothing to look for")
    return contrast / (contrast * descriptor).sum()


class Detector(Pipeline):
    """A linear classifier of HOG windows, at every position and scale."""

    def __init__(
        self, weights: np.ndarray, device: Device, *, bias: float = 0.0, cell: int = 8, step: float = 1.2
    ) -> None:
        super().__init__(self._scores, device)
        self.weights, self.bias, self.cell, self.step = np.asarray(weights, np.float64), bias, cell, step

    def _scores(self, image: Tensor) -> dict[str, Tensor]:
        scores = detector_scores(image, self.weights, self.bias, cell=self.cell, step=self.step)
        self._sizes = {f"scores {width}x{height}": (width, height) for height, width in scores}
        return dict(zip(self._sizes, scores.values()))

    def detect(self, image: np.ndarray, threshold: float = 0.0) -> list[Detection]:
        """The windows that score over `threshold` and overlap no better one, best first."""
        with self.lock:
            maps, sizes = self._results([image]), self._sizes
        window = (np.array(self.weights.shape[1::-1]) + self.weights.shape[2] - 1) * self.cell
        candidates = []
        for name, size in sizes.items():
            scores, scale = maps[name], np.divide(image.shape[1::-1], size)
            rows, columns = np.nonzero(scores > threshold)
            corner = np.stack([columns, rows], 1) * self.cell
            candidates.append(np.c_[corner * scale, (corner + window) * scale, scores[rows, columns]])
        return _suppressed(np.concatenate(candidates))


def _suppressed(boxes: np.ndarray) -> list[Detection]:
    """Greedy suppression among rows of (left, top, right, bottom, score)."""
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")]
    kept = []
    while len(boxes):
        best = boxes[0]
        left, top, right, bottom = np.rint(best[:4]).astype(int).tolist()
        kept.append(Detection(left, top, right - left, bottom - top, float(best[4])))
        shared = (np.minimum(boxes[:, 2:4], best[2:4]) - np.maximum(boxes[:, :2], best[:2])).clip(0).prod(1)
        areas = (boxes[:, 2:4] - boxes[:, :2]).prod(1)
        boxes = boxes[shared <= OVERLAP * np.minimum(areas, areas[0])]
    return kept
