"""Choosing a device, what goes wrong, and sessions."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import accel
from accel.host.devices.opencl import OpenCLDevice, device, usable_devices
from accel.host.targets import load_target

WITHOUT_DRIVERS = """
import pyopencl

def get_platforms():
    raise pyopencl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")

pyopencl.get_platforms = get_platforms

import accel
from accel.host.cli import main

print(accel.open_device().name)
main()
"""

MANY_KERNELS = """
import numpy as np, pyopencl as cl, accel

device, count = accel.open_device("opencl"), accel.state("count", np.zeros(400_000), accel.Format(32))
session = device.load(accel.Graph(updates={count: count[::-1] + 1}).compile())
session.run(3)
queue = cl.CommandQueue(device.context)
(idle,) = device.build("__kernel void idle() {}").all_kernels()
for size in range(1, 140):
    cl.enqueue_nd_range_kernel(queue, idle, (size,), (size,)).wait()
session.run(3)
print(np.unique(session.download("count")))
"""


def counter():
    count = accel.state("count", np.zeros(40_000), accel.Format(32))
    return accel.Graph(updates={count: count[::-1] + 1}).compile()


def test_a_missing_driver_names_the_cause_and_the_cure():
    command = [sys.executable, "-c", WITHOUT_DRIVERS, "run", "matmul:m=2,n=2,k=2", "--backend", "opencl"]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "COLUMNS": "400"})
    assert (result.returncode, result.stdout.strip()) == (2, "numpy")
    assert "no OpenCL driver is installed" in result.stderr and "pocl" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_device_that_cannot_build_a_kernel_is_unavailable(devices, monkeypatch):
    devices("opencl")
    monkeypatch.setattr(device, "library", lambda name: "no kernel")
    monkeypatch.setattr(device, "_probed", device._probed.__wrapped__)
    with pytest.raises(accel.UnavailableError, match=r"cannot run a kernel.*install"):
        usable_devices()
    assert accel.open_device().name == "numpy"


def test_devices_and_dialects_by_name(devices):
    default = devices("opencl")
    assert accel.open_device(f"opencl:{min(usable_devices())}").name == default.name
    with pytest.raises(accel.UnavailableError, match="no device opencl:99; choose opencl:0"):
        accel.open_device("opencl:99")
    with pytest.raises(accel.InputError, match=f"no dialect 'sse', only {default.dialects[0]}"):
        OpenCLDevice(dialect=" SSE")


def test_a_program_too_large_for_the_device_is_refused(devices):
    devices("opencl")
    small = OpenCLDevice()
    small.largest_allocation = 100_000
    with pytest.raises(accel.InputError, match="use smaller batches or images"):
        small.load_whole(counter())


def test_a_closed_session_refuses_work(devices):
    session = devices("opencl").load(counter())
    session.close()
    session.close()
    for use in (session.run, session.profile, lambda: session.read("count")):
        with pytest.raises(accel.InputError, match="closed"):
            use()


def test_sessions_in_threads_keep_apart(opencl):
    def count(times):
        with opencl.load(counter()) as session:
            for _ in range(times):
                session.run(7)
            return set(session.download("count").tolist())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, [20, 30, 40])) == [{140}, {210}, {280}]


@pytest.mark.full
def test_a_session_outlives_the_drivers_cache_of_kernels_and_a_process_ends_cleanly(devices):
    devices("opencl")
    result = subprocess.run([sys.executable, "-c", MANY_KERNELS], capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip(), result.stderr) == (0, "[6]", "")


def test_runs_with_pauses_between_them(opencl):
    """A processor's helpers linger after a run, so these meet them staying, leaving and gone."""
    with opencl.load(counter()) as session:
        for pause in np.random.default_rng(0).uniform(0, 4e-4, 400):
            session.run()
            time.sleep(pause)
        assert set(session.download("count").tolist()) == {400}


def test_without_shared_memory(devices):
    devices("opencl")
    apart = OpenCLDevice()
    apart.shares_memory = False
    with apart.load(counter()) as session:
        session.upload("count", np.arange(40_000))
        session.run(2)
        np.testing.assert_array_equal(session.download("count"), np.arange(40_000) + 2)


def test_a_profile_runs_once_and_counts_as_numpy_does(devices):
    x = accel.input("x", (50,), accel.Format(8))
    grown = accel.repeat(3, lambda value: value[::-1] * 2, x, formats=[accel.Format(8)])[0]
    program = accel.Graph({"y": (grown.sum() * 9).narrow(accel.Format(8))}).compile()
    with devices("opencl").load(program) as session, devices("numpy").load(program) as reference:
        for each in (session, reference):
            each.write("x", np.arange(50))
        ours, theirs = session.profile(), reference.profile()
        assert [(k.name, k.macs, k.saturated) for k in ours] == [
            (k.name, k.macs, k.saturated) for k in theirs
        ]
        assert session.saturations == reference.saturations > 0
        assert all(kernel.seconds > 0 for kernel in ours)


@pytest.mark.parametrize("batch", [96, pytest.param(102_400, marks=pytest.mark.full)])
def test_an_isa_step(devices, batch):
    size = 300 if batch > 96 else 40
    target = load_target(f"isa-step:inputs={size},units={size},batch={batch},bits=8")
    with (
        devices("opencl").load(target.program) as session,
        devices("numpy").load(target.program) as reference,
    ):
        for each in (session, reference):
            each(**target.inputs)
        np.testing.assert_array_equal(session.download("weights"), reference.download("weights"))
        assert session.saturations == reference.saturations
