"""Compare multipliers on ResNet-8: `python multipliers.py resnet8_int8.tflite cifar10.npz`.

The .npz has bytes `x` of shape (N, 32, 32, 3) and labels `y`. Energy and an ECP5's LUTs are predicted.
"""

import sys
from typing import Any

import numpy as np

import accel


def array_multiplier(name: str, dropped: int) -> accel.Multiplier:
    """The sum of eight partial products, each rounded so that its lowest columns need no adders."""
    mask, half = -(1 << dropped), (1 << dropped) >> 1

    def multiply(a: Any, b: Any) -> Any:
        rows = [-(b >> row & 1) & ((a << row) + half) & mask for row in range(8)]
        return sum(rows[:7]) - rows[7]

    rounded = [f"(({{0}} << {row}) + ({{T}}){half}) & ({{T}}){mask}" for row in range(8)]
    rows = [f"(-({{1}} >> {row} & ({{T}})1) & {rounded[row]})" for row in range(8)]
    opencl = f"{' + '.join(rows[:7])} - {rows[7]}"
    return accel.Multiplier(name, numpy=multiply, opencl=opencl, amaranth=multiply, bits=8)


MULTIPLIERS = [array_multiplier("exact", 0), array_multiplier("drop_4", 4), array_multiplier("drop_6", 6)]


def main(model: str, pictures: str) -> None:
    data = np.load(pictures)
    images = data["x"].astype(int) - 128
    network = accel.load_target(model)
    print(f"{'multiplier':10} {'top-1':>7} {'cycles':>8} {'LUTs':>7} {'uJ':>6} {'arithmetic':>10}  RTL")
    for multiplier in MULTIPLIERS:
        engine = accel.load_engine("de2i150").with_multiplier(multiplier)
        target = network.for_engine(engine)
        with accel.open_device() as fast, accel.open_device("rtl", engine=engine) as rtl:
            (scores,) = accel.run_target(target.on(images), fast).outputs.values()
            (simulated,) = accel.run_target(target.on(images[:1]), rtl).outputs.values()
        np.testing.assert_array_equal(simulated[0], scores[0])
        right = np.mean(scores.reshape(len(images), -1).argmax(1) == data["y"])
        report = accel.performance_report(target.program, engine, advise=False)
        luts, energy = report["resources"]["luts"], report["energy"] * 1e6
        joules = f"{energy:6.1f} {report['energy_parts']['arithmetic'] * 1e6:10.1f}"
        print(f"{multiplier.name:10} {right:7.1%} {rtl.cycles:8,} {luts:7,} {joules}  identical")


if __name__ == "__main__":
    main(*sys.argv[1:])
