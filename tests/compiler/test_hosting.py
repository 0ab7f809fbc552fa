"""Kernels that run beside a contraction give the same bits, and take few cycles of their own."""

import json
import math

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.timing import predict
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED

ROOMY = SMALL_PACKED.replace(a_words=4096, b_words=8192, sum_words=2048, wide_sum_words=2048, out_words=1024)


@pytest.fixture
def eager(monkeypatch):
    """Whatever can be a guest is one, however little that gains."""
    for name, value in {"LEAST_SHARE": 0, "LEAST_CYCLES": 0, "WORTHWHILE": -1e9}.items():
        monkeypatch.setattr(f"accel.compiler.hosting.{name}", value)
    monkeypatch.setattr("accel.compiler.tiling.array_search.HOSTING_LOSS", math.inf)
    monkeypatch.setattr("accel.compiler.tiling.array_search.HOSTING_DRAINS", 5)
    monkeypatch.setattr("accel.compiler.hosting.HOSTING_DRAINS", 5)
    monkeypatch.setattr("accel.compiler.issue.hosts.LAG", 50)


def products_among_maps(seed):
    """Two products, with maps and sums that feed them, follow them, overwrite them or stand apart."""
    random, format = np.random.default_rng(seed), accel.Format(16, 10)
    rows, columns, terms = 2 * random.integers(2, 14), random.integers(3, 40), random.integers(60, 150)
    shapes = {"x": (terms, columns), "z": (random.integers(2, 30), random.integers(2, 90))}
    x, z = (accel.input(name, shape, format) for name, shape in shapes.items())
    weights = accel.state("weights", random.normal(size=(rows, terms)) / 8, format)
    y = (weights @ x).narrow(format)
    pairs = (y[::2] * y[1::2]).narrow(format)
    again = (accel.tanh(x * 0.5).narrow(format).T @ x).narrow(format)
    outputs = {"pairs": pairs, "sums": y.sum(1), "peaks": z.max(0), "again": again[::-1] + 1, "t": z.T * 3}
    graph = accel.Graph(outputs | {"z_sums": (z * z + z).sum(1)}, {weights: (weights * 0.75).narrow(format)})
    return graph.compile(), {name: random.normal(size=shape) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        ("tiny", range(3)),
        pytest.param(ROOMY, range(3, 30), id="roomy", marks=pytest.mark.full),
        *(pytest.param(name, range(30, 50), marks=pytest.mark.full) for name in ("de2i150", "zynq7020")),
    ],
    ids=str,
)
def test_guests_keep_every_bit(engine, seeds, devices, eager):
    device, guests = devices("rtl", engine), 0
    for seed in seeds:
        program, sample = products_among_maps(seed)
        guests += len(compile_program(program, device.config).schedule["guests"])
        assert_identical(device, program, [sample] * 2)
    assert guests >= len(seeds) / 4


def test_a_jump_may_fall_among_a_guests_runs(devices, eager, monkeypatch):
    monkeypatch.setattr("accel.compiler.image.LONGEST_BASIC_BLOCK", 40)
    program, sample = products_among_maps(0)
    assert_identical(devices("rtl"), program, [sample])


def test_the_isa_step_pools_beside_its_first_product():
    program, engine = (
        accel.load_target("isa-step:inputs=300,units=300,batch=512").program,
        PRESETS["zynq7020"],
    )
    image = compile_program(program, engine)
    assert image.schedule["guests"] == [[1, 0]] and predict(image).cycles < 890_000

    stored = json.loads(json.dumps(image.schedule))
    assert compile_program(program, engine, stored).contents == image.contents
    assert compile_program(program, engine, stored | {"guests": []}).tilings[1]
    with pytest.raises(accel.InputError, match="entries that do not belong"):
        compile_program(program, engine, stored | {"guests": [[1, 2]]})
