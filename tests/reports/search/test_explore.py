from dataclasses import replace

import numpy as np
import pytest

import accel
from accel.compiler.image import compile_program
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.boards.catalogue import load_board
from accel.reports.resources import predict_resources
from accel.reports.search import trials
from accel.reports.search.designs import CLOSE, Design, Wanted
from accel.reports.search.estimate import Demand
from accel.reports.search.explore import explore
from accel.reports.search.space import Space
from accel.reports.system import memory_model
from accel.timing import predict
from tests.support.additions import COARSE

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
    points = [(design["size"], design["cycles"], design["energy"]) for design in result["designs"]]
    unbeaten = {x for x in points if not any(np.less_equal(y, x).all() and y != x for y in points)}
    assert {point for point, design in zip(points, result["designs"]) if design["pareto"]} == unbeaten


def test_the_choice_is_as_fast_as_any_and_its_cycles_are_the_models(result, programs):
    choice = result["choice"]
    config = EngineConfig(**choice["engine"])
    assert choice["cycles"] <= (1 + CLOSE) * min(design["cycles"] for design in result["designs"])
    assert choice["targets"] == {
        name: predict(compile_program(program, config), memory_model(BOARD, config)).cycles
        for name, program in programs.items()
    }


def test_the_choice_beats_the_boards_own_engine_and_its_energy_is_a_reports(result, programs):
    own, chosen = (
        [accel.performance_report(program, engine, BOARD, advise=False) for program in programs.values()]
        for engine in (None, EngineConfig(**result["choice"]["engine"]))
    )
    assert result["choice"]["cycles"] < sum(report["system"]["cycles"] for report in own)
    assert result["choice"]["energy"] == pytest.approx(sum(report["energy"] for report in chosen))


@pytest.mark.parametrize(
    ("cycles", "size", "is_chosen"), [(1004, 0.99, False), (1004, 0.9, True), (1006, 0.1, False)]
)
def test_cycles_are_given_up_only_for_clearly_less_area(cycles, size, is_chosen):
    fastest, smaller = (
        Design(precision="", snr_db=None, resources={}, size=area, by_target=[time], energy=1)
        for time, area in ((1000, 1), (cycles, size))
    )
    assert Wanted("latency", "any", None).choice([fastest, smaller]) is (smaller if is_chosen else fastest)


def test_the_goal_of_energy_chooses_by_energy(programs):
    found = explore(programs, BOARD, designs=8, goal="energy", energy_table={"static_watts": 0})
    least = min(design["energy"] for design in found["designs"])
    assert found["choice"]["energy"] <= (1 + CLOSE) * least < found["designs"][0]["energy"]


def test_accuracy_is_given_up_only_on_request(network):
    forms = accel.precisions(network.precision)
    options = {"designs": len(forms) + 8, "precisions": forms, "dataflow": False}
    strict, loose = (
        explore({"network": network.program}, BOARD, min_snr=floor, **options) for floor in (None, 10)
    )
    assert strict["choice"]["precision"] == "as given" and strict["choice"]["engine"]["operand_bits"] == 16
    assert loose["choice"]["precision"].startswith("8 bits")
    assert loose["choice"]["cycles"] < strict["choice"]["cycles"]
    assert {"as given", "8 bits"} <= {x["precision"] for x in strict["designs"] if x["pareto"]}
    with pytest.raises(InputError, match="no precision reaches 300 dB"):
        explore({"network": network.program}, BOARD, min_snr=300, **options)


def test_a_dataflow_design_is_shown_and_is_chosen_only_on_request():
    x = accel.input("x", (24, 24), accel.Format(8))
    program = accel.Graph({"y": accel.windows(x * x, (3, 3)).max((-2, -1))}).compile()
    usual, free = (explore({"p": program}, BOARD, designs=3, hardware=kind) for kind in ("engine", "any"))
    assert (usual["choice"]["hardware"], free["choice"]["hardware"]) == ("engine", "dataflow")
    assert free["choice"] in usual["dataflow"] and free["choice"]["cycles"] < usual["choice"]["cycles"]
    design = accel.design_dataflow(program, BOARD, interval=free["choice"]["asked_interval"])
    assert design.resources == free["choice"]["resources"]
    # However wide the design is, its bytes must pass the board's port of 8.
    assert free["choice"]["cycles"] >= max(design.latency_cycles, (24 * 24 + 2 * 22 * 22) / 8)


def test_weights_that_cannot_be_on_chip_rule_dataflow_out(network):
    small = replace(BOARD, luts=100, block_rams=1)
    with pytest.raises(InputError, match=r"no dataflow design to choose: its constants take [\d,]+ bits"):
        explore({"network": network.program}, small, hardware="dataflow")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_do_not_change_the_result(programs):
    assert explore(programs, BOARD, designs=9, workers=2) == explore(programs, BOARD, designs=9)


def test_the_front_of_a_cropped_search_is_predicted_at_full_size(monkeypatch):
    monkeypatch.setattr(trials, "LARGEST_WHOLE", 1000)
    monkeypatch.setattr(trials, "CROPPED", 500)
    monkeypatch.setattr("accel.reports.search.explore.KERNEL_WORK", 1)
    program = accel.load_target("matmul:m=130,n=140,k=16").program
    result = explore({"product": program}, BOARD, designs=20, dataflow=False)
    config = EngineConfig(**result["choice"]["engine"])
    assert (
        result["choice"]["cycles"]
        == predict(compile_program(program, config), memory_model(BOARD, config)).cycles
    )
    assert not any(design["cropped"] for design in result["designs"] if design["pareto"])
    assert any(design["cropped"] for design in result["designs"])


@pytest.mark.parametrize("name", ["de2i150", "icepi_zero", "zynq7020"])
def test_on_every_board_the_starts_and_their_neighbours_fit(programs, name):
    board, demand = load_board(name), Demand(list(programs.values()))
    space = Space(board, np.random.default_rng(0))
    shapes = list(space.shapes(accel.load_engine("tiny"), demand))
    starts = [space.filled(shape, demand) for shape in shapes[:: len(shapes) // 2 + 1]]
    near = {space.neighbour(start, demand) for start in starts for _ in range(8)} - {None}
    assert len(near) > 4
    assert not any(board.exceeded(x, predict_resources(x, board.family)) for x in [*starts, *near])


def test_a_budget_or_a_memory_that_is_too_small_is_named(programs):
    with pytest.raises(InputError, match=r"no engine fits this budget; the preset tiny takes .* LUTs"):
        explore(programs, replace(BOARD, luts=900))
    large = {"product": accel.load_target("matmul:m=200,n=200,k=8").program}
    with pytest.raises(InputError, match=r"no engine that fits zynq7020 can run this: .* MiB"):
        explore(large, replace(BOARD, memory_bytes=1 << 16), dataflow=False)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_every_design_keeps_a_users_multiplier_and_pays_its_energy(monkeypatch):
    # Its area is tested with Yosys elsewhere.
    monkeypatch.setattr("accel.hdl.additions.added_resources", lambda config, family: {})
    exact = accel.load_target("matmul:m=16,n=16,k=32,bits=8").program
    table, energies = {"port_pj": 0, "memory_pj": 0, "static_watts": 0}, []
    for ratio in (1, 0.25):
        own = replace(COARSE, energy_ratio=ratio)
        engine, program = accel.load_engine("tiny").with_multiplier(own), own.applied_to(exact)
        report = accel.performance_report(program, engine, energy_table=table)
        energies += [item["joules"] for item in report["energy_items"] if "multiply_add" in item["name"]]
        assert report["changes"] and list(report["kinds"]) == ["product"]
    assert energies[1] == pytest.approx(energies[0] / 4)
    found = explore({"p": program}, BOARD, engine=engine, designs=10, workers=1)
    assert [design["engine"]["extension"] for design in found["designs"]] == [engine.extension] * 10
    assert found["dataflow_note"] == "they would lack the engine's additions"
