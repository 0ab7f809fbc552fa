"""timm's classifiers at 8 bits on an NVIDIA card, for one batch of photographs that stays on the card.

Each is imported with `bits=8`, and so has passed the accuracy check. The result is kept in `build/timm`. The
peer is timm's own module in float16 with its channels last, replayed from a CUDA graph. Our first call is in
a fresh process, from an open device and a program to the first results on the host. It is cold: nothing was
compiled before. The note gives it again with the caches filled.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.ir.batching import batched
from benchmarks.comparison import Bench, Call, Row, resident
from benchmarks.timing import duration, empty_caches, timed

NETWORKS = {
    "ResNet-18": "resnet18.a1_in1k",
    "ResNet-50": "resnet50.a1_in1k",
    "MobileNetV2": "mobilenetv2_100.ra_in1k",
    "DeiT-tiny": "deit_tiny_patch16_224.fb_in1k",
}
LEAST = {32: 1.5, 1: 2}
"""The ratio that is wanted at each size of batch."""
RUNS = 20


def imported(name: str, photographs: np.ndarray) -> Path:
    from benchmarks.accuracy.precision import CALIBRATION, EXPORTS, exported

    path = EXPORTS / f"{name}.8.accel"
    if not path.exists():
        accel.save_program(path, accel.import_onnx(exported(name), photographs[:CALIBRATION], bits=8))
    return path.absolute()


def for_batch(path: Path, x: np.ndarray) -> tuple[accel.Program, dict[str, np.ndarray]]:
    """A stored program for all the samples at once, and its inputs."""
    program = accel.load_program(path)
    program = batched(program, len(x)) if len(x) > 1 else program
    return program, {name: x.reshape(port.shape) for name, port in program.named("input").items()}


def peer(name: str, x: np.ndarray) -> Call:
    """Its weights are random, which changes nothing of its work."""
    import timm
    import torch

    from benchmarks.peers.graphics import pictures_on_card, replayed

    torch.backends.cudnn.benchmark = True
    model = timm.create_model(name).to("cuda", torch.float16, memory_format=torch.channels_last).eval()
    return replayed(partial(torch.inference_mode()(model), pictures_on_card(x)), RUNS)


def first_calls(bench: Bench, path: Path, x: np.ndarray) -> list[float]:
    """The seconds in a cold process, and in a warm one. This process then uses their caches."""
    np.save(samples := bench.scratch / "samples.npy", x)
    os.environ.update(empty_caches(bench.scratch / f"{path.stem} {len(x)}"))
    line = [sys.executable, "-m", __name__, str(path), str(samples), bench.backend or ""]
    return [float(subprocess.check_output(line, cwd=Path(__file__).parents[2])) for _ in range(2)]


def compared(bench: Bench, work: str, name: str, path: Path, x: np.ndarray) -> Row:
    cold, warm = first_calls(bench, path, x)
    ours, peers = (
        partial(resident, bench, *for_batch(path, x), RUNS),
        {"PyTorch float16": partial(peer, name, x)},
    )
    goal = {"goal": f"networks on a GPU, batch {len(x)}", "least": LEAST[len(x)]}
    row = bench.compare(f"{work}, batch {len(x)}", "8 bits", ours, peers, per=RUNS, **goal)
    return replace(row, first=cold, peer_first=None, note=f"warm first call {duration(warm)}")


def rows(bench: Bench) -> Iterator[Row]:
    from benchmarks.accuracy.precision import drawn

    if not bench.on_gpu:
        return
    photographs = drawn(bench.data("photos"), max(LEAST))
    for work, name in NETWORKS.items():
        path = imported(name, photographs)
        for batch in LEAST:
            yield compared(bench, work, name, path, photographs[:batch])


def _first_call(path: str, samples: str, backend: str) -> None:
    program, inputs = for_batch(Path(path), np.load(samples))
    with accel.open_device(backend or None) as device:
        print(timed(lambda: device.load(program)(inputs))[1])


if __name__ == "__main__":
    _first_call(*sys.argv[1:])
