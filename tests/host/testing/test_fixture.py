"""The fixture for users' cocotb tests, on our own components and on the example's."""

import subprocess
import sys

import cocotb
import numpy as np
import pytest

import accel
from accel.hdl.compute.array import PackedArray
from accel.hdl.engine import Engine
from accel.testing import Bench
from tests.support.additions import EXAMPLES

pytest_plugins = ["accel.testing"]

PACKED = accel.load_engine("tiny").replace(packing=2)


@cocotb.test()
async def array_multiplies(dut):
    bench = await Bench.start(dut)
    a, b = bench.random.integers(-(1 << 15), 1 << 15, (2, 6, 4))
    for term in range(len(a)):
        for name, value in {"a": a[term], "b": b[term], "valid": 1, "last": term == len(a) - 1}.items():
            bench[name] = value
        await bench.cycles()
    bench["valid"], bench["cell"] = 0, {"group": 1, "row": 1}
    await bench.cycles(PackedArray.delay + PackedArray.read_delay + 2)
    assert bench["sums"] == ((a.T @ b)[1, 2:] + bench.settings["error"]).tolist()
    with pytest.raises(accel.InputError, match=r"no port 'cell\.colum'; there it has group, row, half"):
        bench["cell.colum"]
    with pytest.raises(accel.InputError, match="a_0 has 16 bits, from -32768, and cannot hold 32768"):
        bench["a.0"] = 1 << 15


def test_ports_are_python_values_and_a_failure_cannot_pass(run_cocotb, devices):
    devices("rtl")
    run_cocotb(PackedArray(PACKED), "array_multiplies", error=0)
    with pytest.raises(pytest.fail.Exception, match="cocotb's array_multiplies failed"):
        run_cocotb(PackedArray(PACKED), "array_multiplies", error=1)
    with pytest.raises(pytest.fail.Exception, match="no cocotb test ran"):
        run_cocotb(PackedArray(PACKED), "array")


@cocotb.test()
async def engine_runs_as_predicted(dut):
    from accel.compiler.image import compile_program
    from accel.timing import MemoryModel, predict

    bench = await Bench.start(dut)
    target = accel.load_target("matmul:m=9,n=20,k=30")
    outputs, cycles = await bench.run("tiny", target.program, target.inputs, **bench.settings)
    np.testing.assert_equal(outputs, accel.open_device("numpy").load(target.program)(**target.inputs))
    memory = MemoryModel(latency=bench.settings["latency"], words_per_cycle=bench.settings["bandwidth"])
    predicted = predict(compile_program(target.program, accel.load_engine("tiny")), memory).cycles
    assert cycles == pytest.approx(predicted, rel=0.1)


@pytest.mark.full
@pytest.mark.parametrize(("latency", "bandwidth"), [(20, 1), (150, 1), (20, 0.2)])
def test_the_whole_engine_runs_on_a_memory_of_any_speed(run_cocotb, devices, latency, bandwidth):
    devices("rtl")
    run_cocotb(
        Engine(accel.load_engine("tiny")), "engine_runs_as_predicted", latency=latency, bandwidth=bandwidth
    )


@pytest.mark.full
def test_the_example_s_own_test_passes(devices, tmp_path):
    devices("rtl")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        EXAMPLES,
        "-k",
        "test_the_block and 2",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout
