"""Quantised TFLite models beside LiteRT: one sample through the API, and a whole command.

Each side's first call includes reading the file, and ours includes the import.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import accel
from benchmarks.comparison import Bench, Call, Row
from benchmarks.peers.litert import interpreter
from benchmarks.processes import OUTPUT, compared
from benchmarks.speed import networks

MODELS = ["dscnn_int8", "resnet8_int8", "vww_int8", "mobilenetv2_uint8"]


def ours(bench: Bench, path: Path, x: np.ndarray) -> Call:
    return networks.ours(bench, accel.import_tflite(path).program, x)


def theirs(path: Path, x: np.ndarray, threads: int) -> Call:
    return partial(interpreter(path, threads), x)


def rows(bench: Bench) -> Iterator[Row]:
    for name in MODELS:
        path = bench.data(f"tflite/{name}.tflite")
        (values,) = accel.import_tflite(path).inputs.values()
        x = values.astype(name.rpartition("_")[2])
        peers = {
            f"LiteRT{', one thread' * (threads < bench.cores)}": partial(theirs, path, x, threads)
            for threads in {1, bench.cores}
        }
        yield bench.compare(
            name, "its own", partial(ours, bench, path, x), peers, goal="TFLite files", least=1.2
        )
    path, images = bench.data("tflite/resnet8_int8.tflite"), bench.scratch / "images.npy"
    pixels = np.load(bench.data("onnx/cifar10_test_1000.npz"))["x"]
    np.save(images, (pixels.astype(np.int16) - 128).astype(np.int8))
    line = ["run", path, "--input", images, "-o", f"{OUTPUT}.npy"]
    yield compared(
        bench, "`run`, resnet8_int8, 1,000 images", line, "LiteRT", ["tflite", path, images, OUTPUT]
    )
