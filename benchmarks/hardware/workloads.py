"""Seeded random layers and networks, on which the timing model is checked."""

from __future__ import annotations

import math

import numpy as np

import accel
from accel import layers
from accel.host.targets.target import on_seeded_data

Random = np.random.Generator
Inputs = dict[str, np.ndarray]


def _between(random: Random, low: int, high: int) -> int:
    """As likely to be small as large."""
    return round(low * (high / low) ** random.random())


def _input(random: Random, inputs: Inputs, shape: tuple[int, ...], bits: int) -> accel.Tensor:
    name = f"x{len(inputs)}"
    inputs[name] = random.normal(size=shape)
    return accel.input(name, shape, bits=bits)


def _convolved(random: Random, x: accel.Tensor, filters: int, bits: int, groups: int = 1) -> accel.Tensor:
    size = min(int(random.choice([1, 2, 3, 3, 3, 5, 7])), *x.shape[1:])
    shape = (filters, x.shape[0] // groups, size, size)
    dilation = 2 if random.random() < 0.15 and 2 * size <= min(x.shape[1:]) else 1
    sums = layers.conv(
        x,
        random.normal(size=shape) / math.sqrt(math.prod(shape[1:])),
        random.normal(size=filters) / 4,
        stride=int(random.choice([1, 1, 2])),
        dilation=dilation,
        padding=int(random.choice([0, size // 2])),
        groups=groups,
        bits=bits,
    )
    return (accel.relu if random.random() < 0.6 else accel.tanh)(sums).narrow(bits=bits)


def _image(random: Random, inputs: Inputs, channels: int, bits: int) -> accel.Tensor:
    side = round(300 / math.sqrt(channels))
    return _input(random, inputs, (channels, _between(random, 8, side), _between(random, 8, side)), bits)


def product(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    m, n, k = _between(random, 4, 400), _between(random, 4, 400), _between(random, 4, 1000)
    a, b = (
        _input(random, inputs, shape, bits)
        if random.random() < 0.5
        else _input(random, inputs, shape[::-1], bits).T
        for shape in ((m, k), (k, n))
    )
    return (a @ b).narrow(bits=bits)


def convolution(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    return _convolved(
        random, _image(random, inputs, _between(random, 1, 64), bits), _between(random, 2, 96), bits
    )


def depthwise(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    channels = _between(random, 2, 48)
    return _convolved(random, _image(random, inputs, channels, bits), channels, bits, groups=channels)


def pooling(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    pool, size = layers.max_pool if random.random() < 0.5 else layers.average_pool, int(random.integers(2, 5))
    x = _image(random, inputs, _between(random, 1, 32), bits)
    return pool(x, (size, size), stride=int(random.integers(1, 4))).narrow(bits=bits)


def elementwise(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    x = _image(random, inputs, _between(random, 1, 8), bits)
    y = _input(random, inputs, x.shape, bits)
    options = (x + y, accel.sigmoid(x) * y, accel.maximum(x, y).transpose(0, 2, 1), layers.softmax(x + y, -1))
    return options[random.integers(len(options))].narrow(bits=bits)


def gather(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    table = _input(random, inputs, (_between(random, 16, 500), _between(random, 1, 200)), bits)
    inputs["index"] = random.integers(len(table), size=_between(random, 16, 500))
    return table.take(accel.input("index", inputs["index"].shape, accel.Format(16)))


def recurrence(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    width = _between(random, 8, 128)
    weights = accel.constant(random.normal(size=(width, width)) / math.sqrt(width)).narrow(bits=bits)
    x = _input(random, inputs, (_between(random, 2, 64), width), bits)
    return accel.repeat(_between(random, 2, 12), lambda state: accel.tanh(state @ weights + x), x)[0]


def network(random: Random, inputs: Inputs, bits: int) -> accel.Tensor:
    x = _image(random, inputs, int(random.choice([1, 3, 8])), bits)
    for _ in range(random.integers(2, 6)):
        y = _convolved(random, x, int(random.choice([len(x), _between(random, 4, 48)])), bits)
        x = (x + y).narrow(bits=bits) if y.shape == x.shape else y
        if min(x.shape[1:]) >= 8 and random.random() < 0.4:
            x = layers.max_pool(x, (2, 2))
    features = layers.global_average_pool(x).narrow(bits=bits)
    return layers.softmax(layers.dense(features, random.normal(size=(10, len(x))), bits=bits), -1)


KINDS = (
    product,
    convolution,
    network,
    depthwise,
    product,
    convolution,
    network,
    pooling,
    elementwise,
    gather,
    recurrence,
)


def random_workload(seed: int) -> tuple[str, accel.Target]:
    """The kinds take turns."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    inputs: Inputs = {}
    result = kind(random, inputs, int(random.choice([8, 16])))
    return kind.__name__, on_seeded_data(accel.Graph({"y": result}), inputs)
