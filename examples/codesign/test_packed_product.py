"""The unit's block alone under cocotb, against NumPy: `pytest examples/codesign`."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
import pytest

import accel
from accel.testing import Bench, unit_exchanges

pytest_plugins = ["accel.testing"]
UNIT = runpy.run_path(str(Path(__file__).with_name("packed_product.py")))["UNIT"]


@cocotb.test()
async def products_equal_numpy_under_stalls(dut: Any) -> None:
    bench = await Bench.start(dut)
    for _ in range(12):
        outputs, terms = bench.random.integers(2, (300, 40))
        x = accel.input("x", (terms,), accel.Format(16))
        program = accel.Graph(
            {"y": accel.constant(bench.random.integers(-8, 8, (outputs, terms))) @ x}
        ).compile()
        inputs = {"x": bench.random.integers(-(1 << 15), 1 << 15, terms)}
        exchanges = unit_exchanges(UNIT, bench.settings["lanes"], program, inputs)
        assert exchanges
        for exchange in exchanges:
            gaps, refusals = bench.random.choice([0, 0.3, 0.9], 2)
            sending = cocotb.start_soon(bench.send("i", exchange.payloads, stalls=gaps))
            results = await bench.receive("o", len(exchange.expected), stalls=refusals)
            await sending
            assert np.ma.allequal(results, exchange.expected)


@pytest.mark.parametrize("lanes", [2, 8])
def test_the_block(run_cocotb: Callable[..., None], lanes: int) -> None:
    run_cocotb(UNIT.block(lanes), lanes=lanes)
