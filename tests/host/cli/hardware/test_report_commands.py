import json

import pytest

from accel.engine.config import EngineConfig, load_engine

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


def test_the_choice_of_a_search_is_an_engine_file(command, tmp_path):
    files = " ".join(f"-o {tmp_path}/choice.{suffix}" for suffix in ("toml", "html", "csv"))
    result = command(f"explore {TARGET} matmul:m=16,n=16,k=16 --board ulx3s --designs 8 --jobs 1 {files}")
    assert load_engine(tmp_path / "choice.toml") == EngineConfig(**result["choice"]["engine"])
    assert len(result["designs"]) == len((tmp_path / "choice.csv").read_text().splitlines()) - 1 == 8
    report = command(f"report {TARGET} --engine {tmp_path}/choice.toml --board ulx3s --no-advice")
    assert report["system"]["cycles"] == result["choice"]["targets"][TARGET] and not report["exceeds"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report {target} -o {folder}/r.html -o {folder}/r.pdf", "must end in one of .html"),
        ("report {target} -o {folder}", "is a folder"),
        ("report {target} --clock 0", "clock_mhz must be a positive number"),
        ("report {target} --no-advice --host-seconds nan", "host_seconds must be a positive number"),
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
