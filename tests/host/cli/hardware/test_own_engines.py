"""`--engine script.py:name`, and the simulated memory's settings."""

import runpy

import pytest

import accel
from accel import InputError
from accel.hdl.additions import multiplier_energy_ratio
from accel.reports.resources import predict_blocks
from tests.support.additions import EXAMPLES, EXTENDED, PACKED_PRODUCT

TARGET = "matmul:m=9,n=10,k=11"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "mine.py").write_text("from tests.support.additions import EXTENDED as engine\nnumber = 3\n")
    return tmp_path / "mine.py"


def test_every_backend_gives_the_multiplier_s_bits(command, devices, script):
    devices("rtl", EXTENDED)
    simulated = command(f"sim {TARGET} --engine {script}:engine")
    assert simulated["identical"] and simulated["engine"]["extension"] == EXTENDED.extension
    approximate, exact = (
        command(f"run {TARGET} --backend cpu --engine {engine}")["digest"]
        for engine in (f"{script}:engine", "tiny")
    )
    assert approximate != exact
    assert (
        command(f"check {TARGET} --backends numpy,cpu --engine {script}:engine")["digest"]
        == simulated["digest"]
    )


@pytest.mark.full
def test_it_is_reported_explored_and_exported(command, devices, script, tmp_path):
    devices("rtl", EXTENDED)
    engine = f"--engine {script}:engine"
    report = command(f"report {TARGET} {engine}")
    assert report["cycles"] == pytest.approx(command(f"sim {TARGET} {engine}")["cycles"], rel=0.03)
    assert report["resources"]["luts"] > command(f"report {TARGET} --engine tiny")["resources"]["luts"]
    found = command(f"explore {TARGET} --board ulx3s --designs 6 --jobs 1 {engine}")
    assert found["choice"]["engine"]["extension"] == EXTENDED.extension
    command(f"verilog {engine} -o {tmp_path}/core")
    assert "row_sums" in (tmp_path / "core" / "accel_engine.v").read_text()
    command(f"build --board pynq-z2 {engine} -o {tmp_path}/project")
    assert any("packed_product" in path.read_text() for path in (tmp_path / "project").rglob("*.v"))


@pytest.mark.full
def test_predicted_area_has_the_additions():
    stock = accel.load_engine("tiny").replace(operand_bits=9)
    multipliers = runpy.run_path(str(EXAMPLES / "multipliers.py"))["MULTIPLIERS"]
    engine = stock.with_multiplier(multipliers[1]).with_units(PACKED_PRODUCT)
    predicted, measured = predict_blocks(engine, "ecp5"), accel.synthesise(engine)
    for block in ("array", "lanes"):
        assert predicted[block]["luts"] == pytest.approx(measured[block]["luts"], rel=0.15)
        assert predicted[block]["dsps"] == measured[block]["dsps"]
    exact, four, six = (multiplier_energy_ratio(stock.with_multiplier(each)) for each in multipliers)
    assert 0.5 < six < 1
    assert six < four < exact == pytest.approx(1, rel=0.1)


def test_a_script_s_mistakes_are_named(script):
    for name, message in {
        "": f"needs the name of an engine, or of a function that returns one, as in {script}:engine",
        ":engin": f"defines no 'engin', as in {script}:engine",
        ":number": "'number' is not an engine, but of type int",
    }.items():
        with pytest.raises(InputError, match=message):
            accel.load_engine(f"{script}{name}")
    with pytest.raises(InputError, match=r"absent\.py: no such file"):
        accel.load_engine("absent.py:engine")


def test_the_memory_s_latency_and_bandwidth_are_settings(command, devices):
    devices("rtl")
    sim = "sim matmul:m=4,n=40,k=60 --engine tiny"
    usual, late, narrow = (command(f"{sim} {more}") for more in ("", "--latency 400", "--bandwidth 0.02"))
    assert usual["identical"] and late["identical"] and narrow["identical"]
    words = (4 * 60 + 40 * 60 + 4 * 40) // 2
    assert late["cycles"] > 3 * usual["cycles"] and narrow["cycles"] > words / 0.02
    target = accel.load_target("matmul:m=4,n=40,k=60")
    with accel.open_device("rtl:latency=400", engine="tiny") as device:
        accel.run_target(target, device)
        assert device.cycles == late["cycles"]
    for backend, message in {
        "rtl:latency=1": "latency is from 2",
        "rtl:bandwidth=2": "bandwidth is from 0.01 to 1",
        "rtl:bandwidth=nan": "bandwidth is from 0.01 to 1",
        "rtl:fast": "takes settings as in",
    }.items():
        with pytest.raises(InputError, match=message):
            accel.open_device(backend)
