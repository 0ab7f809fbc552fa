from dataclasses import replace

import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.boards.catalogue import load_board
from accel.reports.resources import predict_resources
from accel.reports.search import trials
from accel.reports.search.explore import CLOSE, explore
from accel.reports.system import memory_model
from accel.timing import predict

BOARD = load_board("zynq7020")


@pytest.fixture(scope="module")
def programs():
    return {name: accel.load_target(name).program for name in ("matmul:m=32,n=48,k=64", "conv:size=24")}


@pytest.fixture(scope="module")
def result(programs):
    return explore(programs, BOARD, designs=36)


def test_every_design_is_new_and_fits_the_board(result):
    configs = {EngineConfig(**design["engine"]) for design in result["designs"]}
    assert len(configs) == 36
    for config in configs:
        resources = predict_resources(config, "xc7")
        assert (
            all(resources[name] <= limit for name, limit in BOARD.limits.items()) and config.port_bits <= 64
        )
    for name in ("rows", "columns", "lanes", "port_bits", "a_words", "sum_words"):
        assert len({getattr(config, name) for config in configs}) > 1, name


def test_the_front_is_what_nothing_beats(result):
    points = [(design["size"], design["cycles"]) for design in result["designs"]]
    unbeaten = {
        point
        for point in points
        if not any(a <= point[0] and b <= point[1] and (a, b) != point for a, b in points)
    }
    assert {point for point, design in zip(points, result["designs"]) if design["pareto"]} == unbeaten


def test_the_choice_is_as_fast_as_any_and_its_cycles_are_the_models(result, programs):
    choice = result["choice"]
    config = EngineConfig(**choice["engine"])
    assert choice["cycles"] <= (1 + CLOSE) * min(design["cycles"] for design in result["designs"])
    assert choice["targets"] == {
        name: predict(compile_program(program, config), memory_model(BOARD, config)).cycles
        for name, program in programs.items()
    }


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_do_not_change_the_result(programs):
    assert explore(programs, BOARD, designs=9, workers=2) == explore(programs, BOARD, designs=9)


def test_the_front_of_a_cropped_search_is_predicted_at_full_size(monkeypatch):
    monkeypatch.setattr(trials, "LARGEST_WHOLE", 1000)
    monkeypatch.setattr(trials, "CROPPED", 500)
    program = accel.load_target("matmul:m=130,n=140,k=16").program
    result = explore({"product": program}, BOARD, designs=8)
    config = EngineConfig(**result["choice"]["engine"])
    assert (
        result["choice"]["cycles"]
        == predict(compile_program(program, config), memory_model(BOARD, config)).cycles
    )
    assert not any(design["cropped"] for design in result["designs"] if design["pareto"])
    assert any(design["cropped"] for design in result["designs"])


def test_a_budget_or_a_memory_that_is_too_small_is_named(programs):
    with pytest.raises(InputError, match=r"no engine fits this budget; the preset tiny takes .* LUTs"):
        explore(programs, replace(BOARD, luts=900))
    large = {"product": accel.load_target("matmul:m=200,n=200,k=8").program}
    with pytest.raises(InputError, match=r"no engine that fits zynq7020 can run this: .* MiB"):
        explore(large, replace(BOARD, memory_bytes=1 << 16))
