"""Whole commands in fresh processes, with start-up, decoding, PCA, compilation and writing.

A peer is a short script for the same job, from `benchmarks/peers/commands.py`. Our first call is cold: it
finds no compiled kernel. The time beside it is the median of the warm calls that follow.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx
from PIL import Image

import accel
from accel.host.files.video.writing import video_writer
from accel.host.workloads.imaging import scenes
from accel.host.workloads.signs.weights import read_weights
from benchmarks.comparison import Bench, Row
from benchmarks.peers.runtime import signs_model
from benchmarks.processes import OUTPUT, compared, warm_seconds


def signs(bench: Bench) -> Iterator[Row]:
    weights, model, video = bench.data("speedsign"), bench.scratch / "signs.onnx", bench.scratch / "road.mp4"
    picture = weights / "test000046.pgm"
    image = accel.read_image(picture)
    onnx.save(signs_model(read_weights(weights), (1, 1, *image.shape)), model)
    with video_writer(video, image.shape, 25) as append:
        for frame in range(200):
            append(np.roll(image, 2 * frame, axis=1))
    for work, source in ("`signs`, a 720p picture", picture), ("`signs`, 200 frames of 720p", video):
        ours = ["signs", source, "--weights", weights]
        yield compared(bench, work, ours, "OpenCV, onnxruntime", ["signs", model, source])


def networks(bench: Bench) -> Iterator[Row]:
    model, program = bench.data("onnx/resnet8_cifar10.onnx"), bench.scratch / "resnet8.accel"
    images = np.load(bench.data("onnx/cifar10_test_1000.npz"))["x"].astype(np.float32)
    few, many = bench.scratch / "few.npy", bench.scratch / "many.npy"
    np.save(few, images[:100])
    np.save(many, np.concatenate([images] * 10))
    ours = ["import", model, "--calibrate", few, "-o", f"{OUTPUT}.accel"]
    yield compared(
        bench, "`import`, ResNet-8", ours, "onnxruntime's quantiser", ["quantise", model, few, OUTPUT]
    )
    accel.save_program(program, accel.import_onnx(model, few))
    for count, path in ("100", few), ("10,000", many):
        ours, theirs = (
            ["run", program, "--input", path, "-o", f"{OUTPUT}.npy"],
            ["network", model, path, OUTPUT],
        )
        yield compared(bench, f"`run`, ResNet-8, {count} images", ours, "onnxruntime", theirs)


def pictures(bench: Bench) -> Iterator[Row]:
    picture, output = bench.scratch / "picture.png", f"{OUTPUT}.png"
    for height, width in (480, 640), (2160, 3840):
        Image.fromarray(scenes.texture(np.random.default_rng(0), (height, width), channels=3)).save(picture)
        ours, theirs = (
            ["image", "gaussian", picture, "--sigma", 2, "-o", output],
            ["gaussian", picture, output],
        )
        yield compared(bench, f"`image gaussian`, {width} x {height} colour PNG", ours, "OpenCV", theirs)


def flow(bench: Bench) -> Iterator[Row]:
    clip = min(bench.data("kth").glob("*.avi"))
    ours = ["flow", clip, "-o", OUTPUT]
    yield compared(bench, "`flow`, a KTH clip", ours, "OpenCV DIS medium", ["flow", clip, OUTPUT])


def rows(bench: Bench) -> Iterator[Row]:
    yield Row("`--help`", "", warm_seconds(["accel", "--help"], {}))
    for target in ("gabor", "sparse-code"):
        yield compared(bench, f"`run {target}`", ["run", target])
    for group in (signs, networks, pictures, flow):
        yield from group(bench)
