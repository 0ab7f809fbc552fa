"""Temporaries that stay on chip."""

import itertools

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.compiler.memory import _on_chip
from accel.timing import predict
from accel.timing.prediction import TRAFFIC
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED


@pytest.mark.parametrize("seed", range(10))
def test_buffers_that_are_live_together_do_not_overlap(seed):
    random = np.random.default_rng(seed)
    buffers = [
        (name, int(random.integers(1, 60)), name, name + int(random.integers(1, 5))) for name in range(30)
    ]
    addresses = _on_chip(buffers, 100)
    placed = [
        (range(addresses[n], addresses[n] + size), first, last)
        for n, size, first, last in buffers
        if n in addresses
    ]
    assert len(placed) > 10 and all(span.stop <= 100 for span, _, _ in placed)
    for (one, _, last), (other, first, _) in itertools.combinations(placed, 2):
        assert last < first or not set(one) & set(other)


def test_only_the_result_of_a_chain_of_layers_crosses_the_port(devices):
    random = np.random.default_rng(0)
    y = x = accel.input("x", (24, 32), accel.Format(8))
    for _ in range(5):
        y = (y @ (random.integers(-99, 99, (32, 32)) / 512)).narrow(accel.Format(8))
    program, device = accel.Graph({"y": y}).compile(), devices("rtl", SMALL_PACKED)
    sample = {"x": random.integers(-128, 128, x.shape)}
    local, far = (
        predict(compile_program(program, config))
        for config in (SMALL_PACKED, SMALL_PACKED.replace(local_bytes=0))
    )
    stored = local.traffic[:, TRAFFIC.index("store")]
    assert stored[-1] and not stored[:-1].any()
    assert local.cycles < far.cycles
    assert_identical(device, program, [sample])
    with device.load(program) as session:
        session(**sample)
        assert local.cycles == pytest.approx(session.cycles, rel=0.02)
