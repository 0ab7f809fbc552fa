"""The target `conv` at 8 bits on an NVIDIA card: a 3 x 3 convolution, its bias and a tanh.

The picture stays on the card. The peer is cuDNN through PyTorch in float16, replayed from a CUDA graph: the
better of eager and compiled. Its pictures have their channels last. Ours come and go with their channels
first. The input is reordered after its upload, before the runs that are timed.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn.functional import conv2d

import accel
from benchmarks.comparison import Bench, Call, Row, resident
from benchmarks.peers.graphics import pictures_on_card, replayed

RUNS = 100
GOAL = "3 x 3 convolution on a GPU"


def layer(x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return conv2d(x, weights, bias).tanh_()


def peer(x: np.ndarray, compiled: bool) -> Call:
    channels = len(x)
    weights = np.random.default_rng(0).normal(size=(channels, channels, 3, 3)) / np.sqrt(9 * channels)
    bias = torch.randn(channels, device="cuda").half()
    function = torch.compile(layer, dynamic=False) if compiled else layer
    return replayed(partial(function, pictures_on_card(x[None]), pictures_on_card(weights), bias), RUNS)


def rows(bench: Bench) -> Iterator[Row]:
    if not bench.on_gpu:
        return
    torch.backends.cudnn.benchmark = True
    for channels, size in (64, 512), (256, 128):
        target = accel.load_target(
            f"conv:cin={channels},cout={channels},size={size},kernel=3,stride=1,bits=8"
        )
        peers = {
            f"cuDNN float16{', compiled' * compiled}": partial(peer, target.inputs["x"], compiled)
            for compiled in (False, True)
        }
        ours = partial(resident, bench, target.program, target.inputs, RUNS)
        work = f"3 x 3 convolution, {channels} channels, {size} x {size}"
        yield bench.compare(work, "8 bits", ours, peers, per=RUNS, goal=GOAL, least=1.2)
