"""The share of the engine's cycles that pooling and resizing take, counted in RTL and compared with NumPy.

ACCEL_DATA=... python -m benchmarks.hardware.pooling [--engine de2i150] [--widths 64,16] [--size 64]

The networks are YOLOX-Nano, and U-Nets of three levels with 2 x 2 max pooling and bilinear resizing. A width
is the channels of the first level; the original U-Net has 64.
"""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import accel
from accel import layers
from accel.engine.config import load_engine
from accel.host.devices.engine.simulated import simulated_engine
from accel.host.targets.target import on_seeded_data
from accel.ir.axes import squeezed
from accel.ir.program import Kernel, kernels
from accel.layers.resizing import interpolated
from benchmarks.hardware.engine import checked_profile
from benchmarks.timing import print_table


def pools(kernel: Kernel) -> bool:
    return kernel.reduction is not None and not kernel.macs


def resizes(kernel: Kernel) -> bool:
    """It gathers, or repeats the elements of its one operand."""
    repeats = len(kernel.reads) == 1 and 0 in squeezed(kernel).reads[0].strides
    return repeats or any(view.dynamic for view in kernel.reads)


def u_net(width: int, size: int) -> accel.Target:
    random = np.random.default_rng(0)

    def convolved(x: accel.Tensor, filters: int, taps: int) -> accel.Tensor:
        weights = random.normal(size=(filters, len(x), taps, taps)) * math.sqrt(2 / len(x)) / taps
        sums = layers.conv(x, weights, random.normal(size=filters) / 8, padding=taps // 2)
        return accel.relu(sums).narrow()

    def level(x: accel.Tensor, filters: int) -> accel.Tensor:
        return convolved(convolved(x, filters, 3), filters, 3)

    x, skipped = accel.input("image", (3, size, size), bits=16), []
    for filters in (width, 2 * width):
        skipped.append(level(x, filters))
        x = layers.max_pool(skipped[-1], (2, 2))
    x = level(x, 4 * width)
    for skip in reversed(skipped):
        for axis in (1, 2):
            x = interpolated(x, axis, np.arange(2 * x.shape[axis]) / 2 - 0.25)
        x = level(accel.concatenate([x, skip], 0), len(skip))
    return on_seeded_data(
        accel.Graph({"y": convolved(x, 2, 1)}), {"image": random.normal(size=(3, size, size))}
    )


def rows(engine: str, targets: dict[str, accel.Target]) -> Iterator[list[str]]:
    with simulated_engine(load_engine(engine)) as device:
        for name, target in targets.items():
            profile = checked_profile(device, name, target)
            cycles = {
                kernel: each.cycles or 0 for (kernel, _), each in zip(kernels(target.program.steps), profile)
            }
            total = sum(cycles.values())
            parts = [sum(map(cycles.__getitem__, filter(kind, cycles))) for kind in (pools, resizes)]
            yield [name, f"{total:,}", *(f"{part / total:.1%}" for part in (*parts, sum(parts)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="de2i150")
    parser.add_argument("--widths", default="64,16")
    parser.add_argument("--size", type=int, default=64)
    options = parser.parse_args()
    targets = {
        f"U-Net, width {width}": u_net(int(width), options.size) for width in options.widths.split(",")
    }
    if data := os.environ.get("ACCEL_DATA"):
        targets["YOLOX-Nano"] = accel.load_target(Path(data) / "onnx" / "yolox_nano.onnx")
    print_table(["network", "cycles", "pooling", "resizing", "both"], rows(options.engine, targets))


if __name__ == "__main__":
    main()
