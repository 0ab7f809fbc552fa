"""The engine under cocotbext-axi, through the real driver, with the monitor watching every cycle."""

import itertools

import numpy as np
import pytest

from accel.compiler.image import compile_program
from accel.compiler.memory import stored_bytes
from accel.sim.protocol.monitor import DRIVEN
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED, UNEVEN, random_engine
from tests.support.graphs import Case, Recipe, check_seeds
from tests.support.programs import busy_program
from tests.support.protocol import protocol_engine

LONGEST_ESTIMATE = 4000
"""Cycles. cocotbext-axi's models are in Python, and run a few thousand a second."""


@pytest.fixture
def engine():
    with protocol_engine() as device:
        yield device


def short_seeds(config, first, count):
    """The first `count` seeds from `first` on whose programs run quickly."""

    def is_short(seed):
        return compile_program(Case(Recipe.random(seed)).program, config).cycles < LONGEST_ESTIMATE

    return list(itertools.islice(filter(is_short, range(first, first + 20 * count)), count))


def check_under_stalls(device, seeds, count):
    def check(case):
        device.link.simulator.stall(case.seed)
        assert_identical(device, case.program, case.samples[:1])
        ran.append(case.seed)

    ran = []
    check_seeds(seeds, check)
    assert len(ran) == count
    assert all(device.link.simulator.stalls(channel) for channel in DRIVEN)


@pytest.mark.parametrize(
    ("preset", "first", "count"),
    [
        ("tiny", 0, 16),
        *(
            pytest.param(preset, 100, 40, marks=pytest.mark.full)
            for preset in (
                "tiny",
                "de2i150",
                "large",
                SMALL_PACKED,
                UNEVEN,
                random_engine(1),
                random_engine(4),
            )
        ),
    ],
    ids=lambda value: f"{value.rows}x{value.columns}" if hasattr(value, "rows") else str(value),
)
def test_random_graphs_under_random_stalls(preset, first, count):
    with protocol_engine(preset) as device:
        check_under_stalls(device, short_seeds(device.config, first, count), count)


@pytest.mark.full
def test_long_random_graphs_under_random_stalls(engine):
    check_under_stalls(engine, range(16), 16)


def test_no_valid_waits_for_ready(engine):
    engine.link.simulator.stall(0, wary=True)
    assert_identical(engine, *busy_program())


def test_stalls_cost_cycles_and_change_no_bit(engine):
    assert_identical(engine, *busy_program())
    unstalled = engine.cycles
    engine.link.simulator.stall(1)
    assert_identical(engine, *busy_program())
    assert engine.cycles > 2.2 * unstalled


def test_strobes_touch_only_results(engine):
    """Rows of odd lengths start and end in the middle of the port's words."""
    program, (sample,) = busy_program(13)
    engine.link.write_memory(0, np.random.default_rng(0).bytes(1 << 16))
    engine.link.simulator.stall(2)
    with engine.load(program) as session:
        for name, values in sample.items():
            session.write(name, values)
        image = session.image
        before = np.frombuffer(engine.link.read_memory(0, 1 << 16), np.uint8)
        session.run()
        changed = before != np.frombuffer(engine.link.read_memory(0, 1 << 16), np.uint8)
    ports_end = max(address + stored_bytes(buffer) for buffer, address in image.addresses.items())
    for port in program.named("output").values():
        result = changed[image.addresses[port.buffer] :][: stored_bytes(port.buffer)]
        assert result.any()
        result[:] = False
    assert not changed[:ports_end].any() and not changed[image.code_address :].any()
