"""The counts from which energy is predicted."""

from collections import Counter

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import PRESETS
from accel.timing import bursts, predict
from tests.support.counting import add_counters, counted
from tests.support.engines import SMALL_PACKED, UNEVEN
from tests.timing.test_against_rtl import WORKLOADS, simulated


def totals(image):
    return {name: int(counts.sum()) for name, counts in predict(image).events.items()}


def test_a_product_by_hand():
    program = accel.load_target("matmul:m=8,n=8,k=16").program
    found = totals(compile_program(program, PRESETS["tiny"]))
    # Four tiles of 4 x 4, each of 16 outer products. Both operands fit on chip, so they are loaded once.
    assert (found["multiply_add"], found["a_read"], found["b_read"]) == (8 * 8 * 16, 4 * 16 * 4, 4 * 16 * 4)
    assert (found["a_write"], found["b_write"], found["out_write"], found["out_read"]) == (128, 128, 64, 64)
    assert found["port_write"] == 2 * 64 and found["port_read"] >= 2 * 256


def test_rows_that_are_expanded_in_parts_give_the_same_bytes(monkeypatch):
    image = compile_program(accel.load_target("conv:size=21,bits=8").program, PRESETS["tiny"])
    whole = totals(image)
    monkeypatch.setattr(bursts, "ROWS_AT_ONCE", 3)
    assert totals(image) == whole


def gather():
    """Rows of whole port words, whose count the offsets cannot change."""
    random = np.random.default_rng(0)
    table, index = accel.input("table", (50, 8), bits=8), accel.input("index", (90,), accel.Format(16))
    inputs = {"table": random.normal(size=table.shape), "index": random.integers(50, size=90)}
    return accel.Target.of(accel.Graph({"y": table.take(index)}), inputs)


@pytest.mark.full
@pytest.mark.parametrize("engine", [UNEVEN, SMALL_PACKED], ids=["uneven", "packed"])
def test_every_count_is_that_of_the_rtl(engine, monkeypatch):
    add_counters(monkeypatch)
    seen = Counter()
    with accel.open_device("rtl", engine=engine) as device:
        for name in [*WORKLOADS, None]:
            _, image = simulated(device, accel.load_target(name) if name else gather())
            assert totals(image) == counted(device), name
            seen.update(counted(device))
    assert all(seen.values()), seen
