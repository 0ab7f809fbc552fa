"""Choosing an OpenCL device, and what goes wrong."""

import os
import subprocess
import sys

import pytest

import accel
from accel.host.devices.opencl import OpenCLDevice, drivers, usable_devices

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


def test_a_missing_driver_names_the_cause_and_the_cure():
    command = [sys.executable, "-c", WITHOUT_DRIVERS, "run", "matmul:m=2,n=2,k=2", "--backend", "opencl"]
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "COLUMNS": "400", "ACCEL_CLANG": "absent"}
    )
    assert (result.returncode, result.stdout.strip()) == (2, "numpy")
    assert "no OpenCL driver is installed" in result.stderr and "pocl" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_device_that_cannot_build_a_kernel_is_unavailable(devices, monkeypatch):
    devices("opencl")
    monkeypatch.setattr(drivers, "library", lambda name: "no kernel")
    monkeypatch.setattr(drivers, "_probed", drivers._probed.__wrapped__)
    with pytest.raises(accel.UnavailableError, match=r"cannot run a kernel.*install"):
        usable_devices()


def test_devices_and_dialects_by_name(devices):
    default = devices("opencl")
    assert accel.open_device(f"opencl:{min(usable_devices())}").name == default.name
    with pytest.raises(accel.UnavailableError, match="no device opencl:99; choose opencl:0"):
        accel.open_device("opencl:99")
    with pytest.raises(accel.InputError, match=f"no dialect 'sse', only {default.dialects[0]}"):
        OpenCLDevice(dialect=" SSE")
