"""A user's own units, from the compiler's choice to the RTL and the timing model."""

import dataclasses

import numpy as np
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring

import accel
from accel import Format, InputError
from accel.compiler.image import compile_program
from accel.engine.disassemble import disassemble
from accel.timing import predict
from tests.support.additions import EXAMPLES, EXTENDED, PACKED_PRODUCT, ROW_SUMS, prefer_units
from tests.support.checks import assert_identical
from tests.support.engines import SMALL_PACKED
from tests.support.graphs import check_seeds
from tests.support.protocol import protocol_engine

TINY = accel.load_engine("tiny")


def two_layers(seed):
    """Four-bit weights with a bias and a ReLU, and sums along rows."""
    random = np.random.default_rng(seed)
    terms, hidden, outputs = random.integers(2, (200, 300, 40))
    x = accel.input("x", (terms,), Format(8))
    first, second = (
        accel.constant(random.integers(-8, 8, shape)) for shape in ((hidden, terms), (outputs, hidden))
    )
    y = second @ accel.relu(first @ x + random.integers(-500, 500, hidden)).narrow()
    rows = accel.input("rows", (*random.integers(1, (4, 50)), random.integers(2, 300)), Format(16))
    sums = (rows.sum(-1) * 3).narrow()
    sample = {
        "x": random.integers(-128, 128, terms),
        "rows": random.integers(-(1 << 15), 1 << 15, rows.shape),
    }
    return accel.Graph({"y": y, "sums": sums}).compile(), sample


def units_used(image):
    lines = " ".join(disassemble(image.config, image.code))
    return {unit.name for unit in image.config.units if f"unit={unit.name}" in lines}


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        (EXTENDED, range(4)),
        pytest.param(EXTENDED, range(4, 40), marks=pytest.mark.full),
        pytest.param(
            SMALL_PACKED.with_units(PACKED_PRODUCT, ROW_SUMS), range(40, 80), marks=pytest.mark.full
        ),
    ],
    ids=["quick", "tiny", "packed"],
)
def test_results_equal_numpy_and_cycles_are_predicted(devices, monkeypatch, engine, seeds):
    prefer_units(monkeypatch)
    device = devices("rtl", engine)
    for seed in seeds:
        program, sample = two_layers(seed)
        image, before = compile_program(program, engine), device.cycles
        assert units_used(image) == {"packed_product", "row_sums"}
        assert_identical(device, program, [sample])
        assert predict(image).cycles == pytest.approx(device.cycles - before, rel=0.03), seed


@pytest.mark.full
def test_random_graphs_run_on_them(devices, monkeypatch):
    prefer_units(monkeypatch)
    used = set()

    def check(case):
        if own := units_used(compile_program(case.program, EXTENDED)):
            used.update(own)
            assert_identical(devices("rtl", EXTENDED), case.program, case.samples)

    check_seeds(range(600), check)
    assert "row_sums" in used


@pytest.mark.full
def test_results_equal_numpy_while_every_bus_stalls(devices, monkeypatch):
    devices("rtl")
    prefer_units(monkeypatch)
    with protocol_engine(EXTENDED) as device:
        for seed in range(3):
            device.link.simulator.stall(seed)
            program, sample = two_layers(seed)
            assert_identical(device, program, [sample])


def test_it_is_used_only_where_it_is_faster():
    program, _ = two_layers(0)
    image = compile_program(program, TINY.with_units(PACKED_PRODUCT))
    assert units_used(image) and predict(image).cycles < predict(compile_program(program, TINY)).cycles
    assert compile_program(program, image.config, image.schedule).contents == image.contents
    slow = dataclasses.replace(PACKED_PRODUCT, cycles=lambda vectors, setting: 100 * vectors)
    assert not units_used(compile_program(program, TINY.with_units(slow)))


@pytest.mark.full
def test_the_example_takes_two_thirds_off_keyword_spotting(data, devices):
    engine = accel.load_engine(f"{EXAMPLES / 'packed_product.py'}:engine")
    target = accel.load_target(data / "qonnx" / "kws_mlp_w3a3.onnx")
    device = devices("rtl", engine)
    before = device.cycles
    assert_identical(device, target.program, [target.inputs])
    with_unit, stock = (
        predict(compile_program(target.program, x)).cycles for x in (engine, engine.with_units())
    )
    assert with_unit == pytest.approx(device.cycles - before, rel=0.01) and with_unit < stock / 3


class Portless(wiring.Component):
    def __init__(self, lanes):
        super().__init__({"i": wiring.In(16)})

    def elaborate(self, platform):
        return Module()


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"component": Portless}, "needs a port `i` as `ports` gives it"),
        ({"name": "two words"}, "a unit needs a name of its own"),
        ({"results": 0}, "results must be a whole number from 1"),
        ({"feeds": lambda kernel, lanes: [accel.Feed(np.ones(4, int), 8)]}, "but has 3 `setting_bits`"),
        ({"feeds": lambda kernel, lanes: [accel.Feed(np.ones(4))]}, "does not hold words of 16 bits"),
        ({"feeds": lambda kernel, lanes: []}, "is fed nothing"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        compile_program(two_layers(0)[0], TINY.with_units(dataclasses.replace(PACKED_PRODUCT, **changes)))
