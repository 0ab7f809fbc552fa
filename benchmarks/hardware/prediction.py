"""How long predictions take, beside SCALE-Sim.

    python -m benchmarks.hardware.prediction --data DIR [--scalesim PYTHON]

DIR holds `speedsign/` and `onnx/resnet8_cifar10.onnx`. PYTHON is an interpreter with `scalesim==3.0.0` and
`numpy==1.26.*`. Every job runs in a fresh process, so that no cache helps it. Our times for the product
are medians of five.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import compile_sources, print_table

M, N, K = 300, 300, 2000
PRODUCT = f"matmul:m={M},n={N},k={K}"

OURS = """
import sys, time, accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.timing import predict
program = accel.load_target(sys.argv[1]).program
start = time.perf_counter()
predict(compile_program(program, PRESETS[sys.argv[2]]))
print(time.perf_counter() - start)
"""

THEIRS = """
import time
from scalesim.scale_sim import scalesim
start = time.perf_counter()
simulation = scalesim(True, False, "array.cfg", "layers.csv", "layout.csv", input_type_gemm=True)
simulation.run_scale(".")
print(time.perf_counter() - start)
"""

# Output-stationary like ours, with the memories of the preset `large`, no stalls and no trace files.
SETTINGS = {
    "general": {"run_name": "product"},
    "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
    "architecture_presets": {
        **{"ArrayHeight": 16, "ArrayWidth": 16, "Dataflow": "os"},
        **{"IfmapSramSzkB": 128, "FilterSramSzkB": 96, "OfmapSramSzkB": 64},
        **{"IfmapOffset": 0, "FilterOffset": 10_000_000, "OfmapOffset": 20_000_000},
        **{"ReadRequestBuffer": 32, "WriteRequestBuffer": 32},
    },
    "layout": {
        f"{operand}{name}": value
        for operand in ("Ifmap", "Filter")
        for name, value in {
            "CustomLayout": False,
            "SRAMBankBandwidth": 16,
            "SRAMBankNum": 16,
            "SRAMBankPort": 2,
        }.items()
    },
    "sparsity": {"SparsitySupport": False},
}


def measured(*command: str | Path, folder: str | None = None) -> tuple[str, float, float, float]:
    """A command's output, its seconds by the clock and on processors, and its largest process in MiB."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return printed, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def typical(*command: str | Path) -> tuple[str, float, float, float]:
    """The median of five runs, for a job so short that one is noisy."""
    return sorted((measured(*command) for _ in range(5)), key=lambda run: run[1])[2]


def scale_sim(python: str) -> tuple[str, float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        sections = (
            f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in values.items())
            for section, values in SETTINGS.items()
        )
        Path(folder, "array.cfg").write_text("".join(sections))
        Path(folder, "layers.csv").write_text(f"Layer, M, N, K,\nproduct, {M}, {N}, {K},\n")
        Path(folder, "layout.csv").write_text("Layer,\n")
        return measured(python, "-c", THEIRS, folder=folder)


def rows(data: Path, peer: str | None) -> Iterator[list[object]]:
    theirs = 0.0
    if peer:
        printed, _, processors, memory = scale_sim(peer)
        theirs = float(printed.split()[-1])
        yield ["SCALE-Sim, the product on 16 x 16, after imports", theirs, processors, round(memory), "1x"]
    for preset in ("large", "de2i150"):
        printed, _, processors, memory = typical(sys.executable, "-c", OURS, PRODUCT, preset)
        ratio = f"{theirs / float(printed):.0f}x" if peer else ""
        yield [
            f"compile and predict it on `{preset}`, after imports",
            float(printed),
            processors,
            round(memory),
            ratio,
        ]

    network, resnet = (
        f"signs:weights={data / 'speedsign'},height=1080,width=1920",
        data / "onnx/resnet8_cifar10.onnx",
    )
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        jobs: dict[str, list[str | Path]] = {
            "`report`, the product on `large`, `--no-advice`": [
                "report",
                PRODUCT,
                "--engine=large",
                "--no-advice",
            ],
            "`report`, the product on `large`": ["report", PRODUCT, "--engine=large"],
            "`report`, speed signs at 1080p, `--no-advice`": ["report", network, "--no-advice"],
            "`report`, speed signs at 1080p, with its page": ["report", network, "-o", page],
            "`report`, ResNet-8, with its page": ["report", resnet, "-o", page],
            "`explore`, 200 designs for ResNet-8 on `de2i150`": [
                "explore",
                resnet,
                "--board=de2i150",
                "--designs=200",
                "--no-dataflow",
            ],
        }
        for name, arguments in jobs.items():
            run = typical if PRODUCT in arguments else measured
            _, seconds, processors, memory = run(sys.executable, "-m", "accel", *arguments)
            ratio = f"{theirs / seconds:.0f}x" if peer and PRODUCT in arguments else ""
            yield [name, seconds, processors, round(memory), ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("ACCEL_DATA"), required="ACCEL_DATA" not in os.environ
    )
    parser.add_argument("--scalesim")
    arguments = parser.parse_args()
    compile_sources()
    header = ["job", "seconds", "processor seconds, whole process", "MiB", "as fast as SCALE-Sim"]
    print_table(header, rows(arguments.data, arguments.scalesim))


if __name__ == "__main__":
    main()
