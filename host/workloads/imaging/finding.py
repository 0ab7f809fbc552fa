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
    """List the strongest corners, as OpenCV's `goodFeaturesToTrack` does.

    Args:
        peaks: The array [y, x] that `corner_peaks` gives.
        count: The most corners.
        quality: A corner has more than this share of the best response.
        spacing: A corner is at least this many pixels from any stronger one.

    Returns:
        Rows of (x, y, response), strongest first.

    Raises:
        InputError: A setting is out of range.

    Example:
        >>> accel.imaging.strongest_corners(np.diag([0, 3, 2, 0, 0, 1, 0]), spacing=3).tolist()
        [[1, 1, 3], [5, 5, 1]]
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
    """A box in which `Detector` found its target.

    Args:
        x: The box's left column in the picture.
        y: Its top row.
        width: In pixels.
        height: In pixels.
        score: The classifier's value there.
    """

    x: int
    y: int
    width: int
    height: int
    score: float


def template_weights(template: np.ndarray, device: Device, cell: int = 8) -> np.ndarray:
    """Make a classifier for `Detector` from one picture of the target.

    Args:
        template: The picture, uint8 or uint16, at the smallest size to be found.
        device: Where to compute its descriptor.
        cell: A cell's side in pixels. The detector must have the same.

    Returns:
        Weights under which the picture scores 1, and a flat or evenly textured window 0.

    Raises:
        InputError: The picture is flat, or smaller than a block.
    """
    with Pipeline(functools.partial(hog, cell=cell), device) as describe:
        descriptor = describe(template)
    contrast = descriptor - descriptor.mean((2, 3, 4), keepdims=True)
    if not contrast.any():
        raise InputError("the template is flat, so there is nothing to look for")
    return contrast / (contrast * descriptor).sum()


class Detector(Pipeline):
    """A linear classifier of HOG windows, at every position and scale. Threads may share one.

    Args:
        weights: The classifier, shaped as `hog` describes one window. `template_weights` makes one.
        device: Where to run.
        bias: Added to every score.
        cell: A cell's side, in pixels.
        step: The ratio between scales.

    Example:
        >>> device, sign = accel.open_device("numpy"), accel.imaging.scenes.emblem(32)
        >>> weights = accel.imaging.template_weights(sign, device)
        >>> with accel.imaging.Detector(weights, device, step=2) as detector:
        ...     (found,) = detector.detect(np.pad(sign, [(8, 8), (16, 0)], "edge"), threshold=0.7)
        >>> found.x, found.y, found.width
        (16, 8, 32)
    """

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
        """Find the target in a picture.

        Args:
            image: uint8 or uint16, [y, x] or [y, x, channel].
            threshold: The score that a window must exceed.

        Returns:
            The windows that do and that overlap no better one, best first.

        Raises:
            InputError: The array is not an image, or is smaller than the window.
        """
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
