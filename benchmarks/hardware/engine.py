"""The engine's utilisation, counted in RTL with all memory traffic. Every run is compared with NumPy.

ACCEL_DATA=... python -m benchmarks.hardware.engine [--resnet18 resnet18.onnx] [--engines de2i150,large]
python -m benchmarks.hardware.engine --random 50 --engines de2i150
"""

from __future__ import annotations

import argparse
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import accel
from accel.engine.config import load_engine
from accel.host.crosscheck import first_difference, run_once
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.simulated import simulated_engine
from accel.host.devices.session import KernelProfile
from benchmarks.timing import print_table


def random_convolutions(count: int, seed: int = 0) -> list[str]:
    random = np.random.default_rng(seed)
    ranges = {"cin": (1, 96), "cout": (4, 96), "kernel": (1, 7), "stride": (1, 2), "size": (14, 128)}
    return [
        "conv:" + ",".join(f"{name}={random.integers(low, high + 1)}" for name, (low, high) in ranges.items())
        for _ in range(count)
    ]


def named_work(resnet18: Path | None) -> dict[str, str]:
    work = {
        "ISA step, 300 x 300, batch 512": "isa-step:inputs=300,units=300,batch=512",
        "matmul 300 x 300 x 2000": "matmul:m=300,n=300,k=2000",
        "conv 1 -> 6, 6 x 6, stride 2, 8 bits": "conv:cin=1,cout=6,size=128,kernel=6,stride=2,bits=8",
    }
    if data := os.environ.get("ACCEL_DATA"):
        work["speed signs, 720p"] = f"signs:weights={data}/speedsign"
        work["ResNet-8"] = f"{data}/onnx/resnet8_cifar10.onnx"
    return work | ({"ResNet-18": str(resnet18)} if resnet18 else {})


def checked_profile(device: EngineDevice, name: str, target: accel.Target) -> list[KernelProfile]:
    simulated, profile = run_once(device, target)
    expected, _ = run_once(accel.open_device("numpy"), target)
    if difference := first_difference({"numpy": expected, "rtl": simulated}):
        raise SystemExit(f"{name} differs from NumPy: {difference}")
    return profile


def measure(device: EngineDevice, name: str) -> tuple[int, float]:
    """Cycles and utilisation."""
    target, before = accel.load_target(name), device.cycles
    profile = checked_profile(device, name, target)
    macs = sum(kernel.macs * target.useful.get(kernel.name, 1) for kernel in profile)
    cycles = device.cycles - before
    return cycles, macs / (cycles * device.config.multipliers)


def rows(engines: list[str], work: dict[str, str]) -> Iterator[list[str]]:
    for engine in engines:
        with simulated_engine(load_engine(engine)) as device:
            shares = []
            for label, name in work.items():
                cycles, share = measure(device, name)
                shares.append(share)
                yield [label, engine, f"{cycles:,}", f"{share:.1%}"]
            yield ["geometric mean", engine, "", f"{statistics.geometric_mean(shares):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", default="de2i150,large")
    parser.add_argument("--resnet18", type=Path, help="the file that examples/resnet18.py writes")
    parser.add_argument("--random", type=int, help="run this many seeded convolutions instead")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    work = (
        {name: name for name in random_convolutions(options.random, options.seed)}
        if options.random
        else named_work(options.resnet18)
    )
    print_table(["work", "engine", "cycles", "utilisation"], rows(options.engines.split(","), work))


if __name__ == "__main__":
    main()
