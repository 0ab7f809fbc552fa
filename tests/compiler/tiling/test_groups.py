"""Depthwise layers run many channels to a command, and give NumPy's bits."""

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.compiler.tiling.tilings import GroupTiling
from accel.engine.config import PRESETS
from accel.timing import predict
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED


def depthwise(random, channels, size, taps, *, bits=8, batch=(), residual=False, **settings):
    """A program with a bias and a scale for each channel, and a sample for it."""
    x = accel.input("x", (*batch, channels, *size), accel.Format(bits))
    # Bytes less a zero point, which a port that moves bytes takes as bytes.
    values = random.integers(0, 256, (channels, 1, *taps)) - random.choice([128, random.integers(256)])
    weights = accel.constant(values, accel.Format(9))
    y = accel.layers.conv(x, weights, groups=channels, **settings)
    bias = accel.constant(random.integers(-99999, 99999, (channels, 1, 1)), accel.Format(24))
    y = (y + bias) * accel.constant(random.uniform(0.001, 0.003, bias.shape), accel.Format(16, 23))
    sample = {"x": random.integers(-128, 128, x.shape)}
    if residual:
        y = accel.tanh(y / 256) * 99 + accel.input("r", y.shape, accel.Format(8))
        sample["r"] = random.integers(-128, 128, y.shape)
    return accel.Graph({"y": y.narrow(accel.Format(bits))}).compile(), sample


def random_depthwise(seed):
    random = np.random.default_rng(seed)
    taps = random.integers(1, 6, 2).tolist()
    return depthwise(
        random,
        int(random.integers(2, 12)),
        (taps + random.integers(0, 20, 2)).tolist(),
        taps,
        bits=int(random.choice([8, 8, 16])),
        batch=(2,) * (seed % 5 == 0),
        residual=seed % 3 == 0,
        stride=random.choice([1, 1, 2, 2, 3, 4], 2).tolist(),
        padding=int(random.integers(2)),
    )


@pytest.mark.parametrize(
    ("engine", "count"),
    [
        pytest.param("tiny", 20, id="tiny"),
        pytest.param(SMALL_PACKED, 40, id="packed"),
        *(pytest.param(name, 200, marks=pytest.mark.full) for name in ("de2i150", "edge", "zynq7020")),
    ],
)
def test_random_depthwise_layers(devices, engine, count):
    device, grouped = devices("rtl", engine), 0
    for seed in range(count):
        program, sample = random_depthwise(seed)
        assert_identical(device, program, [sample])
        tilings = compile_program(program, device.config).tilings
        grouped += any(isinstance(each, GroupTiling) for kernel in tilings for each in kernel)
    assert grouped > count / 3


@pytest.mark.parametrize(("size", "stride", "cycles"), [(7, 1, 28), (14, 1, 56), (14, 2, 48)])
def test_a_small_image_takes_little_more_than_its_products(size, stride, cycles):
    """`cycles` is the array's time for one channel: folds of 7 rows, by the taps that they reach."""
    random = np.random.default_rng(0)
    program, _ = depthwise(random, 256, (size + 2, size + 2), (3, 3), stride=stride)
    assert predict(compile_program(program, PRESETS["edge"])).cycles < 1.3 * 256 * cycles
