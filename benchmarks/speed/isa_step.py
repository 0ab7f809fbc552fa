"""The ISA training step, with its patches on the device, beside the same step in PyTorch.

On a processor the peer is compiled float32, with the faster of its two matrix libraries. On an NVIDIA card it
is float16, padded to a multiple of 64, compiled, and replayed from a CUDA graph. There both sides lay their
patches out once, before the steps that are timed.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from accel.host.targets import load_target
from benchmarks.comparison import OTHERS, Bench, Call, Row, resident
from benchmarks.peers import isa
from benchmarks.peers.graphics import replayed

SUBSPACE = 2


def processor_peer(w: np.ndarray, x: np.ndarray, steps: int, product: isa.Product) -> Call:
    state = torch.tensor(w, dtype=torch.float32), torch.zeros(w.shape), torch.tensor(x, dtype=torch.float32)
    slope = torch.compile(isa.slope, dynamic=False)
    return lambda: [isa.step(*state, SUBSPACE, product, slope) for _ in range(steps)]


def graphics_peer(w: np.ndarray, x: np.ndarray, steps: int) -> Call:
    weights = isa.on_card(w, (0, 1))
    state = weights, torch.zeros_like(weights), isa.on_card(x, (1,))
    step = torch.compile(isa.step, dynamic=False)
    return replayed(partial(step, *state, SUBSPACE, torch.mm, isa.slope), steps)


def compared(bench: Bench, size: int, batch: int, bits: int, goal: str | None, least: float = 0.5) -> Row:
    target = load_target(f"isa-step:inputs={size},units={size},batch={batch},subspace={SUBSPACE},bits={bits}")
    steps = 100 if bench.on_gpu else max(10_000 // batch, 1)
    port = target.program.ports["weights"]
    data = port.format.real(port.buffer.initial()).reshape(port.shape), target.inputs["x"], steps
    peers = {
        "PyTorch float32": partial(processor_peer, *data, torch.mm),
        "PyTorch float32, oneDNN": partial(processor_peer, *data, isa.one_dnn),
    }
    return bench.compare(
        f"ISA step, {size} x {size}, batch {batch:,}",
        f"{bits} bits",
        partial(resident, bench, target.program, target.inputs, steps),
        {"PyTorch float16": partial(graphics_peer, *data)} if bench.on_gpu else peers,
        per=steps,
        seconds=0.6,
        goal=goal,
        least=least,
    )


def rows(bench: Bench) -> Iterator[Row]:
    if bench.on_gpu:
        yield compared(bench, 300, 102_400, 8, "ISA step, batch 102,400", 2)
        yield compared(bench, 400, 60_000, 8, "ISA step, batch 60,000", 1.8)
        for shape in (300, 102_400, 16), (300, 512, 16), (300, 512, 8), (128, 250_000, 8):
            yield compared(bench, *shape, None)
        return
    torch.set_num_threads(bench.cores)
    for batch, least in (512, 1.5), (102_400, 2):
        for bits in (16, 8):
            yield compared(bench, 300, batch, bits, f"ISA step, batch {batch:,}", least)
    yield compared(bench, 200, 3000, 16, OTHERS)
