"""Training steps at batch 32 on preset zynq7020, counted in RTL and compared with NumPy.

ACCEL_DATA=... python -m benchmarks.hardware.learning
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import accel
from accel import learn
from accel.graph import ops
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.simulated import simulated_engine
from accel.host.learning.data import Batches
from accel.host.targets.target import Target
from accel.learning.scope import Network
from accel.learning.step import TrainingStep
from accel.quantisation.structure import behind_views, multiply_adds
from benchmarks.hardware.engine import checked_profile
from benchmarks.timing import print_table
from examples.learning.digits import network as cnn

RATE = 0.0003


class Calibrated(NamedTuple):
    step: TrainingStep
    sample: dict[str, np.ndarray]


def _calibrated(network: Network, x: np.ndarray, y: np.ndarray, optimiser: learn.Optimiser) -> Calibrated:
    batches = Batches.of(x, y, 32, 0)
    step = TrainingStep(network, *batches.inputs, learn.cross_entropy, optimiser)
    sample = batches[0] | {"share": np.array(1.0)}
    step.calibrate(sample)
    return Calibrated(step, sample)


def resnet8_step(folder: Path, optimiser: learn.Optimiser) -> Calibrated:
    data = np.load(folder / "cifar10_test_1000.npz")
    return _calibrated(learn.Imported(folder / "resnet8_cifar10.onnx"), data["x"], data["y"], optimiser)


def cnn_step(folder: Path, optimiser: learn.Optimiser) -> Calibrated:
    data = np.load(folder / "mnist_test_10000.npz")
    return _calibrated(cnn, data["x"][:, None] / 255, data["y"], optimiser)


def useful_work(step: TrainingStep) -> int:
    """Each product's multiply-adds, and as many for each of its gradients. The pictures need none."""
    products = [x for x in accel.Graph({"y": step.outputs}).tensors if isinstance(x.op, ops.Contract)]
    return sum(
        multiply_adds(x) * (3 - any(isinstance(behind_views(arg)[0].op, ops.Input) for arg in x.args))
        for x in products
    )


def _cycles(device: EngineDevice, name: str, calibrated: Calibrated) -> int:
    before = device.cycles
    checked_profile(device, name, Target(calibrated.step.program(), calibrated.sample))
    return device.cycles - before


def rows() -> Iterator[tuple[str, ...]]:
    folder, engine = Path(os.environ["ACCEL_DATA"]) / "onnx", accel.load_engine("zynq7020")
    with simulated_engine(engine) as device:
        for name, make in (("ResNet-8", resnet8_step), ("the CNN of digits.py", cnn_step)):
            steps = [make(folder, optimiser) for optimiser in (learn.SGD(RATE), learn.Adam(RATE))]
            sgd, adam = (_cycles(device, name, each) for each in steps)
            utilisation = useful_work(steps[0].step) / (sgd * engine.multipliers)
            yield name, f"{sgd:,}", f"{utilisation:.1%}", f"{adam:,}", f"{adam / sgd - 1:.1%}"


if __name__ == "__main__":
    print_table(("step", "cycles with SGD", "utilisation", "cycles with Adam", "Adam adds"), rows())
