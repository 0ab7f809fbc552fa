"""`accel check`, `sim`, `disassemble`, `synth` and `doctor`. Above all, a check must be able to fail."""

import sys

import numpy as np
import pytest

import accel
from accel.engine.config import PRESETS
from accel.hdl.verilog import design_hash
from accel.host.crosscheck import Outcome, first_difference, run_once, weaknesses
from accel.host.devices.engine.driver import EngineSession
from accel.host.devices.reference import NumpySession
from accel.host.targets import Target, load_target
from accel.sim import verilator

MATMUL = "matmul:m=9,n=11,k=13"
TINY = f"{MATMUL} --engine tiny"


@pytest.fixture
def rtl(devices):
    return devices("rtl")


def flip_in_engine(monkeypatch, element, bit):
    """After each run, change one bit of the 16-bit result where it lies in the simulated memory."""
    run = EngineSession.run

    def faulty(session, repeat=1):
        run(session, repeat)
        (port,) = session.program.named("output").values()
        address = session.address + session.image.addresses[port.buffer] + 2 * element + bit // 8
        session.device.link.simulator.memory[address] ^= 1 << bit % 8

    monkeypatch.setattr(EngineSession, "run", faulty)


@pytest.mark.parametrize(("element", "bit"), [(0, 0), (47, 8), (98, 15)])
def test_one_flipped_bit_fails_the_cross_check(rtl, devices, monkeypatch, element, bit):
    target = load_target(MATMUL)
    expected = run_once(devices("numpy"), target)[0]
    assert first_difference({"numpy": expected, "rtl": run_once(rtl, target)[0]}) is None
    flip_in_engine(monkeypatch, element, bit)
    found = run_once(rtl, target)[0]
    difference = first_difference({"numpy": expected, "rtl": found})
    assert (difference["index"], difference["elements"]) == (list(divmod(element, 11)), 1)
    assert (difference["values"]["numpy"] ^ difference["values"]["rtl"]) & 0xFFFF == 1 << bit
    assert found.digest != expected.digest


@pytest.mark.parametrize("arguments", [f"check {TINY} --backends numpy,rtl", f"sim {TINY}"])
def test_one_flipped_bit_fails_the_command(rtl, command, monkeypatch, arguments):
    assert command(arguments)["identical"] is True
    flip_in_engine(monkeypatch, 12, 0)
    result = command(arguments, status=1)
    assert result["identical"] is False and result["first_difference"]["index"] == [1, 1]


def test_corrupted_expected_values_fail_too(rtl, command, monkeypatch):
    download = NumpySession._download
    monkeypatch.setattr(NumpySession, "_download", lambda *args: download(*args) ^ (np.arange(99) == 98))
    assert command(f"sim {TINY}", status=1)["first_difference"]["index"] == [8, 10]


def test_the_last_backend_and_the_saturations_are_compared():
    same, other = (Outcome({"y": np.arange(3)}, saturations) for saturations in (4, 5))
    assert first_difference({"a": same, "b": same, "c": other})["values"] == {"a": 4, "c": 5}


@pytest.mark.parametrize(("scale", "warning"), [(0, "is constant"), (1000, "mostly saturated"), (1, None)])
def test_a_check_that_proves_little_says_so(devices, scale, warning):
    x = accel.input("x", (50,), accel.Format(16))
    target = Target(
        accel.Graph({"y": x.narrow(accel.Format(8))}).compile(), {"x": np.arange(-25, 25) * scale}
    )
    found = weaknesses(target, run_once(devices("numpy"), target)[0])
    assert [warning in each for each in found] == ([True] if warning else [])


def test_sim_accounts_for_every_cycle_and_records_its_origin(rtl, command):
    result = command("sim isa-step:inputs=12,units=12,batch=20 --engine tiny --seed 7")
    assert len(result["layers"]) > 3
    assert sum(layer["cycles"] for layer in result["layers"]) == result["cycles"]
    assert set(result["stalls"]) == {"lanes", "load", "store", "control"}
    assert 16 * (result["cycles"] - sum(result["stalls"].values())) >= result["macs"]
    assert result["utilization"] == result["macs"] / (16 * result["cycles"])
    origin = result["version"], result["seed"], result["design_hash"], result["engine"]["rows"]
    assert origin == (accel.__version__, 7, design_hash(PRESETS["tiny"]), 4)


@pytest.mark.full
def test_waves_have_readable_names(rtl, command, tmp_path):
    pywellen = pytest.importorskip("pywellen")
    cycles = command(f"sim {TINY} --waves {tmp_path}/run.fst")["cycles"]
    signals = {each.full_name: each for each in pywellen.Waveform(str(tmp_path / "run.fst")).all_vars()}
    assert not [name for name in signals if ".$" in name or "._$" in name]
    assert "bench.engine.engine.matrix.array.accumulator0_0_0" in signals
    _, (start, _), (end, _) = signals["bench.trace_busy"].signal
    assert end - start == cycles * 10_000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"check {TINY} --backends numpy", "needs two or more"),
        (f"check {TINY} --backends numpy,cuda", "there is no backend 'cuda'"),
        (f"sim {TINY} --waves run.vcd", "must end in .fst"),
        (f"sim {MATMUL} --engine huge", "nor one of the presets"),
        ("disassemble matmul:m=many", "m must be of type int"),
        ("synth --family ice40", "there is no family 'ice40'"),
    ],
)
def test_bad_arguments(command, arguments, cause):
    assert cause in command(arguments, status=2)["error"]


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """An empty folder that stands for every place where programs are looked for."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    verilator.verilator.cache_clear()
    yield tmp_path
    verilator.verilator.cache_clear()


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "needs Verilator, which is not on PATH"), ("5.006", "is Verilator 5.006")]
)
def test_a_missing_or_old_verilator_is_named_with_its_cure(command, tools, version, cause):
    if version:
        (tools / "verilator").write_text(f"#!/bin/sh\necho Verilator {version} 2023-01-22\n")
        (tools / "verilator").chmod(0o755)
    messages = [
        command(f"{name} {TINY}", status=2)["error"] for name in ("sim", "check --backends numpy,rtl")
    ]
    report = command("doctor")
    assert report["numpy"]["usable"] and not report["rtl"]["usable"]
    for message in (*messages, report["rtl"]["detail"]):
        assert cause in message and "conda install -c conda-forge verilator" in message


def test_disassemble(command):
    result = command(f"disassemble {TINY}")
    assert result["words"] > len(result["listing"]) > 4
    assert [result["listing"][place].split()[1] for place in (0, -1)] == ["load", "end"]
    (entry,) = command(f"disassemble {TINY} --schedule")["schedule"]["kernels"]
    assert (entry["variant"], entry["parts"][0]["kind"]) == ("plain", "array")


@pytest.mark.full
def test_synth_gives_area_by_block(command):
    result = command("synth --engine tiny")
    assert result["blocks"]["array"]["dsps"] == 16
    assert result["resources"]["luts"] == sum(block["luts"] for block in result["blocks"].values()) > 5000
