"""A network of the speed-sign shape on an NVIDIA card, beside cuDNN through PyTorch.

The weights and the 720p frame are seeded, and stay on the card. Ours has 16-bit weights and 8-bit maps. The
peer is float16, channels last, replayed from a CUDA graph: the best of eager and compiled, with layer 1's
six maps as they are or padded to eight.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn.functional import conv2d

import accel
from accel.algorithms import signs
from benchmarks.comparison import Bench, Call, Row
from benchmarks.peers.graphics import replayed

HEIGHT, WIDTH = 720, 1280
FRAMES = 100


def forward(x: torch.Tensor, weights: list[torch.Tensor], biases: list[torch.Tensor]) -> torch.Tensor:
    x = conv2d(x, weights[0], biases[0], stride=2).sigmoid_()
    x = conv2d(x, weights[1], biases[1], stride=2).sigmoid_()
    x = conv2d(x, weights[2], biases[2], groups=2).sigmoid_()
    return conv2d(x, weights[3], biases[3])


def peer(maps: int, compiled: bool) -> Call:
    def tensor(*shape: int) -> torch.Tensor:
        return (torch.randn(shape, device="cuda") / 10).half().contiguous(memory_format=torch.channels_last)

    weights = [tensor(maps, 1, 6, 6), tensor(16, maps, 6, 6), tensor(80, 8, 5, 5), tensor(8, 80, 1, 1)]
    biases = [torch.randn(len(layer), device="cuda").half() for layer in weights]
    arguments = (tensor(1, 1, HEIGHT, WIDTH), weights, biases)
    function = torch.compile(forward, dynamic=False) if compiled else forward
    return replayed(partial(function, *arguments), FRAMES)


def ours(bench: Bench) -> Call:
    random = np.random.default_rng(0)
    layers = [
        signs.Layer(
            random.normal(size=shape) * 2 / math.sqrt(math.prod(shape[1:])), random.normal(size=biases)
        )
        for shape, biases in signs.WEIGHT_SHAPES
    ]
    program, image = signs.network(layers, HEIGHT, WIDTH).compile(), random.integers(0, 256, (HEIGHT, WIDTH))
    session = bench.keep(bench.device.load(program))
    with accel.open_device("numpy").load(program) as reference:
        if not np.array_equal(session(image=image)["potentials"], reference(image=image)["potentials"]):
            raise RuntimeError("the device and NumPy give different potentials")
    return partial(session.run, FRAMES)


def rows(bench: Bench) -> Iterator[Row]:
    if not bench.on_gpu:
        return
    torch.backends.cudnn.benchmark = True
    peers = {
        f"cuDNN float16, {maps} maps{', compiled' * compiled}": partial(peer, maps, compiled)
        for maps, compiled in itertools.product((6, 8), (False, True))
    }
    work = "speed signs, 720p"
    yield bench.compare(work, "16-bit weights", partial(ours, bench), peers, per=FRAMES, goal=work, least=2)
