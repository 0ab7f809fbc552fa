"""ONNX networks, for one sample, from float32 in the host's memory to real outputs there.

Beside 8 bits, the peer's static int8 quantisation competes too. Neither side's calibration is in the first
call; `commands` times ours. `python examples/resnet18.py` writes ResNet-18, and timm exports the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.ir.batching import batched
from benchmarks.accuracy.precision import CALIBRATION, drawn, exported
from benchmarks.comparison import Bench, Call, Missing, Row
from benchmarks.peers.runtime import quantised, runtimes

RESNET18 = Path("build/resnet18")
TIMM = {"MobileNetV2": "mobilenetv2_100.ra_in1k", "EfficientNet-B0": "efficientnet_b0.ra_in1k"}


def ours(bench: Bench, program: accel.Program, x: np.ndarray) -> Call:
    session = bench.keep(bench.device.load(batched(program, len(x)) if len(x) > 1 else program))
    return partial(
        session, **{name: x.reshape(port.shape) for name, port in session.program.named("input").items()}
    )


def compared(
    bench: Bench,
    name: str,
    path: Path,
    samples: np.ndarray,
    batches: Sequence[int],
    least: Mapping[int, float],
) -> Iterator[Row]:
    """`least` has the ratio that is wanted at each width."""
    for bits in least:
        program = accel.import_onnx(path, samples, bits=bits).program
        models = {"float32": path} | ({"int8": quantised(path, samples, bench.scratch)} if bits == 8 else {})
        goal = {"goal": f"{name}, {bits} bits", "least": least[bits]}
        for x in (samples[:batch] for batch in batches):
            contenders = partial(ours, bench, program, x), runtimes(models, x, bench.cores)
            yield bench.compare(f"{name}, batch {len(x)}", f"{bits} bits", *contenders, per=len(x), **goal)


def rows(bench: Bench) -> Iterator[Row]:
    images = np.load(bench.data("onnx/cifar10_test_1000.npz"))["x"][:100].astype(np.float32)
    resnet8 = bench.data("onnx/resnet8_cifar10.onnx")
    yield from compared(bench, "ResNet-8", resnet8, images, (1, 32), {16: 1, 8: 1})
    if not RESNET18.exists():
        raise Missing(f"there is no {RESNET18}; run `python examples/resnet18.py`")
    samples = np.load(RESNET18 / "calibration.npy")
    yield from compared(bench, "ResNet-18", RESNET18 / "resnet18.onnx", samples, (1, 4), {16: 1.5, 8: 1.2})
    photographs = drawn(bench.data("photos"), CALIBRATION)
    for name, weights in TIMM.items():
        yield from compared(bench, name, exported(weights), photographs, (1,), {16: 1.5})
