"""`accel dataflow` and the backend `dataflow`, under Verilator and Icarus."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import accel
from accel.host.devices.dataflow import DataflowSession
from tests.support.checks import assert_identical
from tests.support.graphs import check_seeds

SCRIPT = """
import numpy as np, accel
x = accel.input("x </svg> */ `define", (6, 4), accel.Format(8))
mean = accel.state("mean", np.arange(4), accel.Format(8))
graph = accel.Graph({"y": (x - mean).named("<b>\\n*/")}, {mean: mean + x.sum(0)})
"""


def test_the_written_testbench_passes_and_can_fail(command, tool, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    folder = tmp_path / "out"
    result = command(f"dataflow {tmp_path}/script.py:graph --board ultra96 --interval 40 -o {folder}")
    assert result["interval_cycles"] <= 40
    assert result["exceeds"] == []
    assert (
        result["resources"]["luts"] > sum(stage["resources"].get("luts", 0) for stage in result["stages"]) > 0
    )
    labels = {text.text for text in ElementTree.parse(folder / "diagram.svg").iterfind("{*}text")}
    assert labels >= {stage["name"] for stage in result["stages"]}

    subprocess.run(
        [tool("iverilog"), "-o", "testbench", "testbench.v", "accel_dataflow.v"], cwd=folder, check=True
    )

    def verdict():
        return subprocess.run([tool("vvp"), "testbench"], cwd=folder, capture_output=True, text=True).stdout

    assert "PASS" in verdict()
    for name in ("registers.hex", "m_axis_y.hex"):
        text = (folder / name).read_text()
        (folder / name).write_text(text[:-2] + ("1" if text[-2] == "0" else "0") + "\n")
        assert ("FAIL: address" if name == "registers.hex" else "FAIL: beat") in verdict()


@pytest.mark.full
def test_training_steps_match_and_the_first_run_after_a_reset_is_right(devices):
    devices("dataflow")
    target = accel.load_target("isa-step:inputs=4,units=4,batch=6")
    design = accel.design_dataflow(target.program, interval=600)
    with DataflowSession(design, stalls=0.3) as session, devices("numpy").load(target.program) as reference:
        for each in (session, reference):
            for name, values in target.inputs.items():
                each.write(name, values)
            each.run(3)
        states = {name: reference.download(name) for name in target.program.named("state")}
        assert all(np.array_equal(session.download(name), integers) for name, integers in states.items())

        simulator = session.simulator
        simulator.start({name: reference.download(name)[None] for name in target.inputs}, 1, 1, 0, 0)
        simulator.write(0, 0)
        assert not simulator.wait(design.latency_cycles // 2)
        simulator.reset()
        for name, integers in states.items():
            session.upload(name, integers)
        for each in (session, reference):
            each.run()
        assert all(np.array_equal(session.download(name), reference.download(name)) for name in states)

        ends = simulator.run({name: reference.download(name)[None] for name in target.inputs}, 1, runs=2).ends
        assert ends[0] == pytest.approx(design.latency_cycles, rel=0.01)
        assert ends[1] - ends[0] == pytest.approx(design.interval_cycles, rel=0.01)


@pytest.mark.full
def test_confirming_simulates_and_synthesises(command, devices, tmp_path):
    devices("dataflow")
    result = command(f"dataflow conv:size=32 --board ulx3s --interval 4000 --confirm -o {tmp_path}")
    assert result["identical"]
    assert result["interval_cycles"] == result["predicted"]["interval_cycles"]
    for name in ("luts", "ffs", "dsps", "block_rams"):
        assert result["predicted"]["resources"][name] == pytest.approx(result["resources"][name], rel=0.15)


@pytest.mark.full
def test_random_graphs_on_the_backend(devices):
    check_seeds(
        range(1000, 1020), lambda case: assert_identical(devices("dataflow"), case.program, case.samples)
    )


@pytest.mark.full
def test_training_ends_on_numpys_digest(command, data, tmp_path):
    train = f"train {data}/kth --recipe small"
    found = [
        command(f"{train} --backend {each} -o {tmp_path}/{each}.accel") for each in ("numpy", "dataflow")
    ]
    assert found[0]["digest"] == found[1]["digest"]
