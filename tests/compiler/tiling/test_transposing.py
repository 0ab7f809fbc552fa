"""Stores that read their rows with a pitch, and contractions whose panels serve several layers."""

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.commands import Unit
from accel.engine.disassemble import decode
from accel.timing import predict
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED, TRANSPOSING

ENGINES = [
    pytest.param(SMALL_PACKED, range(6), id="packed"),
    *(pytest.param(name, range(6, 46), marks=pytest.mark.full) for name in ("edge", "zynq7020")),
    *(pytest.param(x, range(46, 66), id=name, marks=pytest.mark.full) for name, x in TRANSPOSING.items()),
]


def filtered_pixels(seed):
    """A convolution whose results lie with their channels last, where its pixels fill the columns best."""
    random, bits = np.random.default_rng(seed), (8, 16)[seed % 2]
    x = accel.input("x", (random.integers(1, 4), *random.integers(9, 30, 2)), accel.Format(8))
    weights = random.integers(-99, 99, (random.integers(5, 40), len(x), 3, 3)) / 64
    y = accel.layers.conv(x, weights, bits=8).narrow(accel.Format(bits)).transpose(1, 2, 0)
    return accel.Graph({"y": y}).compile(), {"x": random.integers(-128, 128, x.shape)}


def transposes(image):
    return any(
        each.kind is Unit.STORE and each.fields["pitch"] > 1 for each in decode(image.config, image.code)
    )


@pytest.mark.parametrize(("engine", "seeds"), ENGINES)
def test_results_are_transposed_in_the_predicted_time(engine, seeds, devices):
    device, transposed = devices("rtl", engine), 0
    for seed in seeds:
        program, sample = filtered_pixels(seed)
        assert_identical(device, program, [sample])
        with device.load(program) as session:
            session(**sample)
            assert predict(session.image).cycles == pytest.approx(session.cycles, rel=0.03)
            transposed += transposes(session.image)
    assert transposed >= len(seeds) / 4


def filter_gradient(seed):
    random, byte = np.random.default_rng(seed), accel.Format(8)
    channels, filters = random.choice([3, 4, 8, 16]), random.integers(3, 20)
    x = accel.input("x", (3, channels, *random.integers(8, 14, 2)), byte)
    w = accel.input("w", (filters, channels, 3, 3), byte)
    y = accel.layers.conv(x, w, stride=1 + seed % 2)
    slopes = accel.input("slopes", y.shape, byte)
    sample = {each.op.name: random.integers(-9, 9, each.shape) for each in (x, slopes)}
    graph = accel.Graph({"dw": accel.grad((y * slopes).sum(), [w])[0]})
    return graph.compile([sample | {"w": np.zeros(w.shape)}]), sample


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        ("tiny", range(5, 8)),
        *(pytest.param(x, range(8, 40), marks=pytest.mark.full) for x in ("tiny", "zynq7020")),
    ],
    ids=str,
)
def test_the_taps_of_a_filters_gradient_share_a_panel(engine, seeds, devices):
    device, layered = devices("rtl", engine), 0
    for seed in seeds:
        program, sample = filter_gradient(seed)
        entries = compile_program(program, device.config).schedule["kernels"]
        layered += any(part.get("layers") is not None for entry in entries for part in entry["parts"])
        assert_identical(device, program, [sample])
    assert layered
