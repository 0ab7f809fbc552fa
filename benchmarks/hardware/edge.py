"""The preset `edge` beside Arm's Ethos-U, on TensorFlow Lite networks.

ACCEL_DATA=... python -m benchmarks.hardware.edge --vela VELA [--engine edge] [--networks dscnn_int8,vww_int8]

Our cycles are counted in RTL, with all that is not in the local memory behind one port that answers after 20
cycles, and each run is compared with NumPy. Ethos-U's are estimates by its compiler, `ethos-u-vela`, for 128
multiply-adds a cycle and everything in SRAM. The U55 moves 8 bytes a cycle, as we do, and the U85 32.
VELA is its `vela` command, from an environment of its own.
"""

from __future__ import annotations

import argparse
import csv
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from accel.engine.config import load_engine
from accel.host.devices.engine.simulated import simulated_engine
from benchmarks.hardware.engine import measure
from benchmarks.timing import print_table

NETWORKS = (
    *("dscnn_int8", "vww_int8", "yolo_fastest_int8", "mobilenetv2_uint8"),
    *("transformer_random_int8", "resnet8_int8", "autoencoder_int8"),
)
SYSTEMS = {"ethos-u55-128": "Ethos_U55_High_End_Embedded", "ethos-u85-128": "Ethos_U85_SYS_DRAM_Low"}


def ethos_cycles(vela: str, model: Path, accelerator: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--accelerator-config", accelerator, "--system-config", SYSTEMS[accelerator]]
        options += ["--config", "Arm/vela.ini", "--memory-mode", "Sram_Only", "--output-dir", folder]
        subprocess.run([vela, model, *options], check=True, capture_output=True)
        (summary,) = Path(folder).glob("*_summary_*.csv")
        (row,) = csv.DictReader(summary.read_text().splitlines())
    return round(float(row["cycles_total"]))


def rows(vela: str, engine: str, models: list[Path]) -> Iterator[list[str]]:
    with simulated_engine(load_engine(engine)) as device:
        for model in models:
            cycles, share = measure(device, str(model))
            peers = [ethos_cycles(vela, model, accelerator) for accelerator in SYSTEMS]
            figures = [f"{cycles:,}", f"{share:.1%}", *(f"{each:,}" for each in peers)]
            yield [model.stem, *figures, f"{min(peers) / cycles:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vela", default="vela")
    parser.add_argument("--engine", default="edge")
    parser.add_argument("--networks", default=",".join(NETWORKS))
    options = parser.parse_args()
    folder = Path(os.environ["ACCEL_DATA"]) / "tflite"
    models = [folder / f"{name}.tflite" for name in options.networks.split(",")]
    headings = ["network", options.engine, "utilisation", *SYSTEMS, "the better of those / ours"]
    print_table(headings, rows(options.vela, options.engine, models))


if __name__ == "__main__":
    main()
