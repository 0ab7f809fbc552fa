"""Lanes, buffers and budgets. Cycles are predicted here, and simulated in tests/hdl/dataflow."""

import numpy as np
import pytest

import accel
from accel import Format
from benchmarks.hardware.dataflow import WORKS

SMALL = accel.Board(name="small", family="ecp5", luts=3000, dsps=4, block_rams=4, usable=1.0)


def layer(inputs=32, units=24):
    weights = np.random.default_rng(0).integers(-100, 100, (units, inputs))
    return accel.Graph({"y": weights @ accel.input("x", (inputs,), Format(8))}).compile()


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.full) if name in ("signs", "corners") else name for name in WORKS],
)
def test_real_networks_keep_their_cycles(data, name):
    work = WORKS[name]
    design = accel.design_dataflow(work.load(data).program, work.board, interval=work.most_interval)
    assert design.interval_cycles <= work.most_interval
    assert design.latency_cycles <= (work.most_latency or design.latency_cycles)


def test_a_shorter_interval_takes_more_lanes_and_no_more_than_it_needs():
    designs = [accel.design_dataflow(layer(), interval=cycles) for cycles in (768, 96, 12)]
    assert [design.interval_cycles for design in designs] == [768, 96, 12]
    assert [max(stage["lanes"] for stage in design.stages) for design in designs] == [1, 8, 64]


def test_the_fastest_design_fits_and_one_twice_as_fast_does_not():
    design = accel.design_dataflow(layer(), SMALL)
    assert max(SMALL.shares(design.resources).values()) <= 1
    with pytest.raises(accel.InputError, match=r"small has 3,000; the stage product1\w* .* takes"):
        accel.design_dataflow(layer(), SMALL, interval=design.interval_cycles // 2)


def test_a_buffer_that_cannot_fit_is_named():
    x = accel.input("x", (300, 300), Format(8))
    with pytest.raises(
        accel.InputError, match=r"even the slowest design .* the window of [\d,]+ elements before"
    ):
        accel.design_dataflow(accel.Graph({"y": x + x.T}).compile(), SMALL)


def test_an_interval_that_a_port_cannot_keep_is_refused():
    x = accel.input("x", (1024,), Format(8))
    with pytest.raises(accel.InputError, match="the input stage of 'x' takes at least 8"):
        accel.design_dataflow(accel.Graph({"y": -x}).compile(), interval=2)


def test_a_stencil_keeps_lines_however_tall_the_picture_is():
    def bits(height):
        image = accel.input("image", (height, 256), accel.imaging.UINT8)
        program = accel.Graph({"y": accel.imaging.laplacian(image)}).compile()
        return accel.design_dataflow(program, interval=height * 256).resources["memory_bits"]

    assert bits(64) == bits(512) == 4 * 256 * 8


def test_narrower_operands_take_less_logic():
    def luts(bits):
        weights = np.random.default_rng(0).integers(0, 1 << bits, (64, 64))
        program = accel.Graph({"y": weights @ accel.input("x", (64,), Format(bits, signed=False))}).compile()
        board = accel.Board(name="no blocks", family="xc7", luts=10**6, dsps=1)
        return accel.design_dataflow(program, board, interval=16).resources["luts"]

    assert 12 * luts(1) < 6 * luts(2) * 1.5 < 3 * luts(8)


@pytest.mark.parametrize("interval", [0, -1, 2.5, True])
def test_an_interval_is_a_count_of_cycles(interval):
    with pytest.raises(accel.InputError, match="whole number of cycles"):
        accel.design_dataflow(layer(), interval=interval)
