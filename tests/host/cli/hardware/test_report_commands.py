import csv
import json

import numpy as np
import pytest

from accel.engine.config import EngineConfig, load_engine
from tests.support.models import small_network

TARGET = "conv:size=32"


def test_a_report_has_the_keys_and_layers_of_a_simulation(command, devices):
    devices("rtl")
    predicted = command("report gabor:size=32 --engine tiny --no-advice")
    simulated = command("sim gabor:size=32 --engine tiny")
    for ours, theirs in zip(
        [predicted, *predicted["layers"]], [simulated, *simulated["layers"]], strict=True
    ):
        assert (ours.get("name"), ours["macs"]) == (theirs.get("name"), theirs["macs"])
        assert list(ours["stalls"]) == list(theirs["stalls"])
        for key in ("cycles", "utilization"):
            assert ours[key] == pytest.approx(theirs[key], rel=0.03)


def test_a_report_is_written_in_every_format(command, tmp_path):
    result = command(
        f"report {TARGET} --jobs 1 -o {tmp_path}/r.HTML -o {tmp_path}/r.json -o {tmp_path}/r.csv"
    )
    assert json.loads((tmp_path / "r.json").read_text())["layers"] == result["layers"]
    assert f"{result['cycles']:,}" in (tmp_path / "r.HTML").read_text()
    assert f'"conv","convolution",{result["cycles"]},' in (tmp_path / "r.csv").read_text()
    assert (result["basis"]["cycles"], result["basis"]["errors"]) == ("predicted", "measured")
    assert result["errors"][-1]["name"] == "conv" and 60 < result["errors"][-1]["snr_db"] < 100


def test_a_page_says_what_it_did_not_measure(command, tmp_path):
    options = "--no-advice --no-measure --host-seconds 2 --prepare-seconds 0 --clock 25"
    result = command(f"report add:size=16 {options} -o {tmp_path}/r.html")
    assert result["errors"] is None and result["system"]["seconds_host_alone"] == 2
    assert "Not measured" in (tmp_path / "r.html").read_text()


@pytest.mark.full
def test_the_choice_of_a_search_is_an_engine_file(command, tmp_path):
    files = " ".join(f"-o {tmp_path}/choice.{suffix}" for suffix in ("toml", "html", "csv"))
    result = command(f"explore {TARGET} matmul:m=16,n=16,k=16 --board ulx3s --designs 8 --jobs 1 {files}")
    assert load_engine(tmp_path / "choice.toml") == EngineConfig(**result["choice"]["engine"])
    assert len(result["designs"]) == len((tmp_path / "choice.csv").read_text().splitlines()) - 1 == 8
    report = command(f"report {TARGET} --engine {tmp_path}/choice.toml --board ulx3s --no-advice")
    assert report["system"]["cycles"] == result["choice"]["targets"][TARGET] and not report["exceeds"]


@pytest.mark.full
def test_the_chosen_program_runs_on_the_chosen_engine_in_the_cycles_that_were_found(command, tmp_path):
    model, samples = small_network(tmp_path)
    options = f"--input {samples} --board zynq7020 --batch 2 --min-snr 15 --designs 12 --no-dataflow --jobs 1"
    files = " ".join(f"-o {tmp_path}/choice.{suffix}" for suffix in ("toml", "accel", "html", "csv"))
    choice = command(f"explore {model} {options} {files}")["choice"]
    assert choice["precision"].startswith("8 bits") and choice["snr_db"] >= 15
    kept = f"{tmp_path}/choice.accel --engine {tmp_path}/choice.toml --board zynq7020 --no-advice"
    report = command(f"report {kept}")
    assert (report["system"]["cycles"], report["samples"]) == (choice["cycles"], 2)
    for name, target in (("chosen", tmp_path / "choice.accel"), ("given", model)):
        command(f"run {target} --input {samples} --backend numpy -o {tmp_path}/{name}.npy")
    chosen, given = (np.load(tmp_path / f"{name}.npy") for name in ("chosen", "given"))
    assert 0 < np.linalg.norm(chosen.ravel() - given.ravel()) < 10 ** (-15 / 20) * np.linalg.norm(given)


def test_a_dataflow_choice_is_written_as_verilog(command, tmp_path):
    files = " ".join(f"-o {tmp_path}/choice.{suffix}" for suffix in ("v", "html", "csv"))
    result = command(
        f"explore add:size=4 --board icepi_zero --designs 1 --hardware dataflow --jobs 1 {files}"
    )
    assert (
        result["choice"]["engine"] is None and "module accel_dataflow" in (tmp_path / "choice.v").read_text()
    )
    rows = list(csv.DictReader((tmp_path / "choice.csv").read_text().splitlines()))
    assert {(row["hardware"], bool(row["engine_rows"])) for row in rows} == {
        ("engine", True),
        ("dataflow", False),
    }


def test_two_reports_are_set_side_by_side(command, tmp_path):
    first, second = (
        command(f"report {TARGET} --engine tiny --no-advice --batch {batch} -o {tmp_path}/{batch}.json")
        for batch in (1, 2)
    )
    found = command(f"compare {tmp_path}/1.json {tmp_path}/2.json -o {tmp_path}/c.html -o {tmp_path}/c.csv")
    speed = next(row for row in found["figures"] if row["name"] == "per_second")
    assert (speed["first"], speed["second"]) == (first["per_second"], second["per_second"])
    assert f"{speed['ratio']:.2f}x" in (tmp_path / "c.html").read_text() and not found["settings"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report {target} -o {folder}/r.html -o {folder}/r.pdf", "must end in one of .html"),
        ("report {target} -o {folder}", "is a folder"),
        ("report {target} --clock 0", "clock_mhz must be a positive number"),
        ("report {target} --no-advice --host-seconds nan", "host_seconds must be a positive number"),
        ("report {target} --energy {folder}/e.toml", "base must be one of fpga"),
        ("report isa-step:inputs=8,units=8,batch=8 --batch 2", "takes no --batch"),
        ("explore {target} --goal area", "goal must be one of latency, energy"),
        ("explore {target} --min-snr 30", "only for a float network with real samples"),
        ("explore {target} --hardware any -o {folder}/c.toml", "goes in a .v file"),
        ("explore {target} add --hardware dataflow", "each runs one program only"),
        ("explore {target} add -o {folder}/c.accel", "takes one target"),
        ("compare {folder}/b.toml {folder}/e.toml", "is not a report in JSON"),
        ("report {target} --board pynq", "not a board file"),
        ("explore {target} --board {folder}/b.toml -o {folder}/b.toml", "is also an input"),
        ("explore {target} --engine {folder}/e.toml -o {folder}/e.toml", "is also an input"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(command, tmp_path, arguments, message):
    files = {"b.toml": 'base = "ulx3s"', "e.toml": 'base = "tiny"'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert message in command(arguments.format(target=TARGET, folder=tmp_path), status=2)["error"]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.full
def test_a_choice_is_confirmed_in_rtl_and_synthesis(command, devices, tmp_path):
    devices("rtl")
    (tmp_path / "small.toml").write_text('family = "ecp5"\nluts = 18000\ndsps = 50\nblock_rams = 56\n')
    result = command(
        f"explore {TARGET} --board {tmp_path}/small.toml --designs 20 --confirm -o {tmp_path}/e.html"
    )
    run, real = result["confirmed"]["targets"][TARGET], result["confirmed"]["resources"]
    assert run["identical"] and run["predicted"] == pytest.approx(run["simulated"], rel=0.03)
    assert result["choice"]["resources"]["luts"] == pytest.approx(real["luts"], rel=0.1)
    assert all(result["choice"]["resources"][name] == real[name] for name in ("dsps", "block_rams"))
    assert f"{run['simulated']:,}" in (tmp_path / "e.html").read_text()
