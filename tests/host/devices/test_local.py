"""The default backend: beside other libraries, after a fork, and on an old processor."""

import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys

import pytest

import accel
from accel.host.devices import local

PRODUCT = """
import numpy as np, accel

def load(device):
    x = accel.input("x", (128, 300), accel.Format(8))
    return device.load(accel.Graph({"y": x @ x.T}).compile())

def is_right(session):
    x = np.random.default_rng(0).integers(-128, 128, (128, 300))
    return np.array_equal(session(x=x)["y"], x @ x.T)
"""

FORKING = """
import faulthandler, os, sys, threading, time

device = accel.open_device(sys.argv[1])
idle, busy = load(device), load(device)
assert is_right(idle)
threading.Thread(target=busy.run, args=(10**9,), daemon=True).start()
time.sleep(0.1)
if os.fork() == 0:
    faulthandler.dump_traceback_later(60, exit=True)
    for session in (lambda: idle, lambda: busy, lambda: load(device), lambda: load(accel.open_device())):
        try:
            print(is_right(session()), flush=True)
        except accel.AccelError as error:
            print("refused" if "fork" in str(error) else error, flush=True)
    os._exit(0)
os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def printed(script, *arguments, emulator=()):
    command = [*emulator, sys.executable, "-W", "ignore", "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def needs(module):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")


def test_the_default_is_the_fastest_that_works(devices, monkeypatch):
    devices("cpu"), devices("opencl")
    monkeypatch.setattr(local, "may_have_gpu", lambda: False)
    assert accel.open_device().name == devices("cpu").name
    with monkeypatch.context() as patch:
        patch.setenv("ACCEL_OPENCL_DIALECT", "vectors")
        assert accel.open_device().dialect == "vectors"
        patch.setenv("ACCEL_OPENCL_DIALECT", "threads")
        assert accel.open_device().dialect == "threads"
    monkeypatch.setenv("ACCEL_CLANG", "absent")
    assert accel.open_device().name == devices("opencl").name


def test_the_doctor_names_the_default_and_the_cure(devices):
    devices("opencl")
    command = [sys.executable, "-m", "accel", "doctor", "--json"]
    report = json.loads(subprocess.check_output(command, env=os.environ | {"ACCEL_CLANG": "absent"}))
    assert report["default"]["detail"] == devices("opencl").name
    assert not report["cpu"]["usable"] and "apt install clang" in report["cpu"]["detail"]


def test_the_default_changes_nothing_else_in_the_process(devices):
    """PoCL's LLVM crashes Triton's, and its C++ library may be newer than the one that is loaded."""
    devices("cpu")
    if local.may_have_gpu():
        pytest.skip("a graphics processor's driver is loaded here")
    script = """
import os, sys, warnings
before = dict(os.environ), list(warnings.filters)
print(is_right(load(accel.open_device())), before == (dict(os.environ), warnings.filters))
print("pyopencl" in sys.modules, "LLVM" in open("/proc/self/maps").read())
"""
    assert printed(PRODUCT + script) == ["True", "True", "False", "False"]


@pytest.mark.parametrize("module", ["onnxruntime", "torch"])
def test_another_library_may_be_imported_before_numpy(devices, module):
    devices("cpu"), needs(module)
    script = "device = accel.open_device(); print(is_right(load(device)), device.name)"
    right, name, *_ = printed(f"import {module}\n{PRODUCT}\n{script}")
    assert right == "True" and name != "numpy"


@pytest.mark.parametrize("may_have_gpu", [False, True])
def test_triton_may_be_imported_afterwards(devices, may_have_gpu):
    devices("cpu"), needs("triton")
    script = f"""
from accel.host.devices import local
local.may_have_gpu = lambda: {may_have_gpu}
session = load(accel.open_device())
import triton
print(is_right(session))
"""
    assert printed(PRODUCT + script) == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.parametrize(
    ("backend", "outcomes"), [("cpu", "True refused True True"), ("opencl", "refused refused refused True")]
)
def test_a_forked_child_gets_the_right_result_or_an_error(devices, backend, outcomes):
    """It tries an inherited session, one that another thread was running, the device, and the default."""
    devices("cpu"), devices(backend)
    assert printed(PRODUCT + FORKING, backend) == outcomes.split()


@pytest.mark.parametrize(
    ("model", "dialect"), [("Nehalem", "vectors"), pytest.param("Haswell", "avx2", marks=pytest.mark.full)]
)
def test_an_old_processor(devices, model, dialect):
    """QEMU's Nehalem has neither AVX nor `rdtscp`."""
    devices("cpu")
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("this needs an x86 processor and qemu-x86_64, from Debian's qemu-user")
    script = "device = accel.open_device('cpu'); print(is_right(load(device)), device.dialect)"
    # A choice of BLAS kernels for the real processor would stop NumPy itself.
    emulator = ["qemu-x86_64", "-cpu", model, "-U", "OPENBLAS_CORETYPE"]
    assert printed(PRODUCT + script, emulator=emulator) == ["True", dialect]
