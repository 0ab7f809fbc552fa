"""The predicted cycles of training steps on preset zynq7020, at batch 32. The data is under ACCEL_DATA."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import accel
from accel import learn
from accel.compiler.image import compile_program
from accel.graph import ops
from accel.host.learning.data import Batches
from accel.learning.scope import Network
from accel.learning.step import TrainingStep
from accel.quantisation.structure import behind_views, multiply_adds
from accel.timing import predict
from benchmarks.timing import print_table
from examples.learning.digits import network as cnn

RATE = 0.0003


def _calibrated(network: Network, x: np.ndarray, y: np.ndarray, optimiser: learn.Optimiser) -> TrainingStep:
    batches = Batches.of(x, y, 32, 0)
    step = TrainingStep(network, *batches.inputs, learn.cross_entropy, optimiser)
    step.calibrate(batches[0] | {"share": 1})
    return step


def resnet8_step(folder: Path, optimiser: learn.Optimiser) -> TrainingStep:
    data = np.load(folder / "cifar10_test_1000.npz")
    return _calibrated(learn.Imported(folder / "resnet8_cifar10.onnx"), data["x"], data["y"], optimiser)


def cnn_step(folder: Path, optimiser: learn.Optimiser) -> TrainingStep:
    data = np.load(folder / "mnist_test_10000.npz")
    return _calibrated(cnn, data["x"][:, None] / 255, data["y"], optimiser)


def useful_work(step: TrainingStep) -> int:
    """Each product's multiply-adds, and as many for each of its gradients. The pictures need none."""
    products = [x for x in accel.Graph({"y": step.outputs}).tensors if isinstance(x.op, ops.Contract)]
    return sum(
        multiply_adds(x) * (3 - any(isinstance(behind_views(arg)[0].op, ops.Input) for arg in x.args))
        for x in products
    )


def rows() -> Iterator[tuple[str, ...]]:
    folder, engine = Path(os.environ["ACCEL_DATA"]) / "onnx", accel.load_engine("zynq7020")
    for name, make in (("ResNet-8", resnet8_step), ("the CNN of digits.py", cnn_step)):
        steps = [make(folder, optimiser) for optimiser in (learn.SGD(RATE), learn.Adam(RATE))]
        sgd, adam = (predict(compile_program(step.program(), engine)).cycles for step in steps)
        utilisation = useful_work(steps[0]) / (sgd * engine.rows * engine.columns)
        yield name, f"{sgd:,}", f"{utilisation:.1%}", f"{adam / sgd - 1:.1%}"


if __name__ == "__main__":
    print_table(("step", "cycles with SGD", "utilisation", "Adam adds"), rows())
