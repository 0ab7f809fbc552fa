"""ONNX networks, for one sample, from float32 in the host's memory to real outputs there.

Beside 8 bits, the peer's static int8 quantisation competes too. Neither side's calibration is in the first
call; `commands` times ours. `python examples/resnet18.py` writes ResNet-18.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.ir.batching import batched
from benchmarks.comparison import Bench, Call, Missing, Row
from benchmarks.peers.runtime import quantised, runtimes

RESNET18 = Path("build/resnet18")


def ours(bench: Bench, program: accel.Program, x: np.ndarray) -> Call:
    session = bench.keep(bench.device.load(batched(program, len(x)) if len(x) > 1 else program))
    return partial(
        session, **{name: x.reshape(port.shape) for name, port in session.program.named("input").items()}
    )


def compared(bench: Bench, name: str, path: Path, samples: np.ndarray, batch: int) -> Iterator[Row]:
    for bits in (16, 8):
        program = accel.import_onnx(path, samples, bits=bits).program
        models = {"float32": path} | ({"int8": quantised(path, samples, bench.scratch)} if bits == 8 else {})
        goal = {"goal": "ResNet-8 and ResNet-18, 16 bits", "least": 1} if bits == 16 else {}
        for x in (samples[:1], samples[:batch]):
            contenders = partial(ours, bench, program, x), runtimes(models, x, bench.cores)
            yield bench.compare(f"{name}, batch {len(x)}", f"{bits} bits", *contenders, per=len(x), **goal)


def rows(bench: Bench) -> Iterator[Row]:
    images = np.load(bench.data("onnx/cifar10_test_1000.npz"))["x"][:100].astype(np.float32)
    yield from compared(bench, "ResNet-8", bench.data("onnx/resnet8_cifar10.onnx"), images, 32)
    if not RESNET18.exists():
        raise Missing(f"there is no {RESNET18}; run `python examples/resnet18.py`")
    yield from compared(
        bench, "ResNet-18", RESNET18 / "resnet18.onnx", np.load(RESNET18 / "calibration.npy"), 4
    )
