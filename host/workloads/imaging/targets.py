"""The image operators, on generated pictures of `size` pixels a side."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from accel import imaging
from accel.errors import InputError
from accel.graph.tensor import Tensor
from accel.host.devices.reference import NumpyDevice
from accel.host.targets.target import Target, check_sizes
from accel.host.workloads.imaging import scenes
from accel.host.workloads.imaging.chains import Chain
from accel.host.workloads.imaging.compiling import chain_graph
from accel.host.workloads.imaging.finding import template_weights

_TEMPLATE = 32


def add(random: Generator, size: int = 64, bits: int = 16, channels: int = 1) -> Target:
    """Of dim pictures, whose sum seldom reaches white."""
    return _target(imaging.add, *(_picture(random, size, bits, channels) // 2 for _ in range(2)))


def blend(random: Generator, size: int = 64, alpha: float = 0.3, bits: int = 16, channels: int = 1) -> Target:
    return _target(
        partial(imaging.blend, alpha=alpha), *(_picture(random, size, bits, channels) for _ in range(2))
    )


def _bordered(operator: Callable[..., Tensor]) -> Callable[..., Target]:
    def workload(
        random: Generator, size: int = 64, border: str = "reflect", bits: int = 16, channels: int = 1
    ) -> Target:
        return _target(partial(operator, border=border), _picture(random, size, bits, channels))

    return workload


def _windowed(operator: Callable[..., Tensor]) -> Callable[..., Target]:
    def workload(
        random: Generator, size: int = 64, window: int = 5, bits: int = 16, channels: int = 1
    ) -> Target:
        return _target(partial(operator, size=window), _picture(random, size, bits, channels))

    return workload


def diffuse(
    random: Generator,
    size: int = 64,
    solver: str = "gauss-seidel",
    strength: float = 1.0,
    iterations: int = 10,
    bits: int = 16,
) -> Target:
    chain = partial(imaging.diffuse, strength=strength, iterations=iterations, solver=solver)
    return _target(chain, _picture(random, size, bits))


def corners(random: Generator, size: int = 64, window: int = 3, bits: int = 16) -> Target:
    return _target(partial(imaging.corner_peaks, size=window), _picture(random, size, bits))


def hog(random: Generator, size: int = 64, cell: int = 8, bits: int = 16, channels: int = 1) -> Target:
    return _target(partial(imaging.hog, cell=cell), _picture(random, size, bits, channels))


def detect(random: Generator, size: int = 64, step: float = 1.2, bits: int = 16) -> Target:
    weights = template_weights(scenes.emblem(_TEMPLATE), NumpyDevice())

    def scores(image: Tensor) -> dict[str, Tensor]:
        found = imaging.detector_scores(image, weights, step=step)
        return {f"scores{height}": score for (height, _), score in found.items()}

    return _target(scores, _picture(random, size, bits))


def stereo(random: Generator, size: int = 64, disparities: int = 16, window: int = 11) -> Target:
    check_sizes("stereo", 8, (16, size, size))
    left, right, _ = scenes.stereo_pair(random, (size, size), disparities)
    return _target(partial(imaging.disparity, disparities=disparities, block=window), left, right)


def _picture(random: Generator, size: int, bits: int, channels: int = 1) -> np.ndarray:
    check_sizes("an image workload", bits, (16, size, size))
    if channels not in (1, 3):
        raise InputError(f"a picture has 1 or 3 channels, not {channels}")
    return scenes.texture(random, (size, size), bits, channels)


def _target(chain: Chain, *images: np.ndarray) -> Target:
    graph, inputs = chain_graph(chain, *images)
    return Target(graph.compile(), inputs, graph)


gradient = _bordered(imaging.gradient_magnitude)
laplacian = _bordered(imaging.laplacian)
mean = _windowed(imaging.mean)
gaussian = _windowed(imaging.gaussian)
erode = _windowed(imaging.erode)
dilate = _windowed(imaging.dilate)
