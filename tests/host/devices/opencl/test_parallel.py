"""Building in several processes, which needs no graphics processor."""

import sys

import pyopencl as cl
import pytest

from accel.host.devices.opencl.building import context_for
from accel.host.devices.opencl.cuda.parallel import Builders
from accel.host.devices.opencl.drivers import find_device

SOURCES = [f"__kernel void kernel{number}(__global int *x) {{ *x = {number}; }}" for number in range(3)]


@pytest.fixture
def builders(devices):
    devices("opencl")
    with Builders(find_device(None).device) as opened:
        yield opened


@pytest.mark.parametrize("python", [pytest.param(sys.executable, marks=pytest.mark.full), "false", "absent"])
def test_each_source_is_built_whatever_becomes_of_the_workers(builders, python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    builders.start(2)
    binaries = dict(builders.binaries(SOURCES))
    device = builders.device
    programs = (cl.Program(context_for(device), [device], [binaries[at]]).build() for at in range(3))
    assert [program.kernel_names for program in programs] == ["kernel0", "kernel1", "kernel2"]


def test_a_faulty_source_raises_the_compilers_error(builders):
    with pytest.raises(cl.Error, match="BUILD_PROGRAM_FAILURE"):
        list(builders.binaries(["no kernel"]))
