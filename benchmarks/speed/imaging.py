"""Image operators, from generated pictures in the host's memory to results there.

OpenCV writes into an array that it is given, while ours makes a new one. A note gives our time for an image
that is on the device already, as it is inside a chain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import skimage.feature

import accel
from accel import imaging
from accel.host.workloads.imaging import scenes
from accel.host.workloads.imaging.finding import Detector, template_weights
from accel.host.workloads.imaging.pipeline import Pipeline
from benchmarks.comparison import OTHERS, Bench, Row, ready
from benchmarks.timing import duration, medians

PICTURES = [((1080, 1920), 8, 1), ((480, 640), 8, 1), ((767, 1023), 8, 3), ((767, 1023), 16, 1)]
"""The size, the bits and the channels."""

STAND_IN = "scikit-image hog"
"""For builds of OpenCV without HOG. It is so slow that it would flatter the mean, so it is left out."""

Case = tuple[str, Callable[..., accel.Tensor], tuple[np.ndarray, ...], str, Callable[[], object]]


def filters(a: np.ndarray, b: np.ndarray) -> Iterator[Case]:
    out, wide = np.empty_like(a), cv2.CV_16S if a.dtype == np.uint8 else cv2.CV_32F
    signed, dx, dy = cv2.Laplacian(a, wide), a.astype(np.float32), a.astype(np.float32)

    def magnitude() -> None:
        cv2.magnitude(cv2.Sobel(a, cv2.CV_32F, 1, 0, dx), cv2.Sobel(a, cv2.CV_32F, 0, 1, dy), dx)

    def chain(image: accel.Tensor) -> accel.Tensor:
        return imaging.dilate(imaging.erode(imaging.gaussian(image, 1.5)))

    def opencv_chain() -> None:
        cv2.morphologyEx(cv2.GaussianBlur(a, (0, 0), 1.5, out), cv2.MORPH_OPEN, np.ones((3, 3), "u1"), out)

    yield "add", imaging.add, (a, b), "add", partial(cv2.add, a, b, out)
    blended = partial(cv2.addWeighted, a, 0.3, b, 0.7, 0, out)
    yield "blend", partial(imaging.blend, alpha=0.3), (a, b), "addWeighted", blended
    yield "gradient magnitude", imaging.gradient_magnitude, (a,), "Sobel, magnitude", magnitude
    yield "Laplacian", imaging.laplacian, (a,), "Laplacian", partial(cv2.Laplacian, a, wide, signed)
    for size in (3, 15):
        square, element = (size, size), np.ones((size, size), np.uint8)
        for name, theirs in (
            ("mean", partial(cv2.blur, a, square, out)),
            ("gaussian", partial(cv2.GaussianBlur, a, square, 0, out)),
            ("erode", partial(cv2.erode, a, element, out)),
            ("dilate", partial(cv2.dilate, a, element, out)),
        ):
            ours = partial(getattr(imaging, name), size=size)
            yield f"{name} {size} x {size}", ours, (a,), theirs.func.__name__, theirs
    yield "blur, erode, dilate", chain, (a,), "GaussianBlur, morphologyEx", opencv_chain


def features(random: np.random.Generator, size: tuple[int, int]) -> Iterator[Case]:
    left, right, _ = scenes.stereo_pair(random, size, 64)
    real, spare = left.astype(np.float32), np.empty(size, np.float32)
    cross = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 5

    def jacobi() -> None:
        f = real.copy()
        for _ in range(20):
            cv2.scaleAdd(real, 0.2, cv2.filter2D(f, -1, cross, spare, borderType=cv2.BORDER_REPLICATE), f)

    response = partial(cv2.cornerMinEigenVal, left, 3, spare)
    yield "corner response", imaging.corner_response, (left,), "cornerMinEigenVal", response
    for solver, count in (("jacobi", 20), ("gauss-seidel", 10)):
        ours = partial(imaging.diffuse, iterations=count, solver=solver)
        yield f"diffusion, {count} of {solver}", ours, (left,), "20 of Jacobi by filter2D", jacobi
    if hasattr(cv2, "HOGDescriptor"):
        whole = (size[1] // 8 * 8, size[0] // 8 * 8)
        describe = cv2.HOGDescriptor(whole, (16, 16), (8, 8), (8, 8), 9).compute
        yield "HOG", imaging.hog, (left,), "HOGDescriptor", partial(describe, left)
    else:
        describe = partial(skimage.feature.hog, left, cells_per_block=(2, 2))
        yield "HOG", imaging.hog, (left,), STAND_IN, describe
    matched = partial(cv2.StereoBM_create(64, 11).compute, left, right)
    yield "stereo, 64 disparities", imaging.disparity, (left, right), "StereoBM", matched


def compared(bench: Bench, case: Case, label: str, precision: str) -> Row:
    name, chain, images, peer, call = case
    with Pipeline(chain, bench.device) as pipeline:
        contenders = ready(pipeline, *images), {peer: ready(call)}
        goal = None if peer == STAND_IN else OTHERS
        row = bench.compare(f"{name}, {label}", precision, *contenders, seconds=0.12, goal=goal)
        pipeline.upload(*images)
        (resident,) = medians(pipeline.run, seconds=0.04, rounds=1)
    return replace(row, note=f"{duration(resident)} on the device")


def detection(bench: Bench, image: np.ndarray, label: str) -> Row:
    weights, peers = template_weights(cv2.resize(scenes.emblem(128), (64, 128)), bench.device), {}
    if hasattr(cv2, "HOGDescriptor"):
        people = cv2.HOGDescriptor()
        people.setSVMDetector(people.getDefaultPeopleDetector())
        peers["detectMultiScale"] = ready(people.detectMultiScale, image, winStride=(8, 8), scale=1.2)
    with Detector(weights, bench.device) as detector:
        return bench.compare(
            f"detector, all scales, {label}", "8-bit grey", ready(detector.detect, image, 0.5), peers
        )


def rows(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for size, bits, channels in PICTURES:
        a, b = (scenes.texture(random, size, bits, channels) for _ in range(2))
        label, precision = f"{size[1]} x {size[0]}", f"{bits}-bit {'grey' if channels == 1 else 'colour'}"
        yield from (compared(bench, case, label, precision) for case in filters(a, b))
        if (bits, channels) == (8, 1):
            yield from (compared(bench, case, label, precision) for case in features(random, size))
            yield detection(bench, a, label)
