"""One training step of ResNet-8 on 32 CIFAR-10 pictures, with Adam. Both sides are handed arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from accel import learn
from accel.host.learning.checkpoint import Snapshot
from accel.host.learning.run import Run
from benchmarks.comparison import Bench, Call, Row
from benchmarks.hardware.learning import RATE, resnet8_step


def rows(bench: Bench) -> Iterator[Row]:
    import torch

    from benchmarks.peers.learning import ResNet8, stepper

    model, data = bench.data("onnx/resnet8_cifar10.onnx"), np.load(bench.data("onnx/cifar10_test_1000.npz"))
    x, y = data["x"][:32], data["y"][:32]

    def ours() -> Call:
        step = resnet8_step(model.parent, learn.Adam(RATE)).step
        run = bench.keep(Run(bench.device, step, Snapshot({}, step.octaves)))
        return partial(run.take, {"x": x, "y": y, "share": np.array(1.0)})

    def theirs(layout: torch.memory_format) -> Call:
        module = ResNet8(model).to(memory_format=layout)
        return partial(stepper(module, torch.optim.Adam(module.parameters(), RATE, fused=True)), x, y)

    torch.set_num_threads(bench.cores)
    peers = {
        "PyTorch float32": partial(theirs, torch.contiguous_format),
        "PyTorch float32, channels last": partial(theirs, torch.channels_last),
    }
    yield bench.compare("ResNet-8 training step, batch 32", "16 bits", ours, peers, seconds=1.5, least=1)
