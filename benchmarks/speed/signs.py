"""The speed-sign detector, from a picture in the host's memory to its boxes there.

The peer stops at the last layer's maps. Beside 8 bits, its static int8 quantisation competes too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import onnx

from accel.algorithms.signs import Layer
from accel.host.files.video import read_image
from accel.host.workloads.signs.driver import Detector
from accel.host.workloads.signs.weights import read_weights
from benchmarks.comparison import Bench, Call, Row
from benchmarks.peers.runtime import quantised, runtimes, signs_model


def ours(bench: Bench, layers: list[Layer], image: np.ndarray, bits: int) -> Call:
    return partial(bench.keep(Detector(layers, image.shape, bench.device, bits)), image)


def rows(bench: Bench) -> Iterator[Row]:
    layers, picture = (
        read_weights(bench.data("speedsign")),
        read_image(bench.data("speedsign/test000046.pgm")),
    )
    for image in (picture, picture[:240, :320].copy(), np.tile(picture, (2, 2))[:1080, :1920].copy()):
        real, path = image[None, None].astype(np.float32), bench.scratch / "signs.onnx"
        onnx.save(signs_model(layers, real.shape), path)
        for bits in (16, 8):
            models = {"float32": path} | ({"int8": quantised(path, real, bench.scratch)} if bits == 8 else {})
            goal = {"goal": "speed signs, 720p", "least": 2} if image is picture and bits == 16 else {}
            yield bench.compare(
                f"speed signs, {image.shape[1]} x {image.shape[0]}",
                f"{bits}-bit weights",
                partial(ours, bench, layers, image, bits),
                runtimes(models, real, bench.cores),
                **goal,
            )
