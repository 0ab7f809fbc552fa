import numpy as np
import pytest

from accel.host.devices.opencl import OpenCLDevice
from accel.host.devices.opencl.cpu import maps
from accel.ir.format import Format
from accel.ir.program import Port, Program, kernels

DIALECTS = ["avx512-vnni", "avx512", "avx2", "vectors", "wgmma", "mma", "threads"]
QUICK = {"avx512-vnni", "avx2", "wgmma", "mma", "threads"}


@pytest.fixture(
    params=[pytest.param(name, marks=[] if name in QUICK else pytest.mark.full) for name in DIALECTS]
)
def opencl(request, devices, monkeypatch):
    """The default OpenCL device in each dialect, planning for three compute units and for large work."""
    monkeypatch.setattr(maps, "BROAD_OPERATIONS", 0)
    monkeypatch.setattr(maps, "SMALLEST_TASK", 200)
    monkeypatch.setattr(maps, "SPARE_TASK", 200)
    if request.param not in devices("opencl").dialects:
        pytest.skip(f"this device has no dialect {request.param}")
    device = OpenCLDevice(dialect=request.param)
    device.units = 3
    return device


@pytest.fixture
def check(devices):
    """Runs steps twice on a device and on NumPy, and compares every input and output, and the saturations."""

    def run(device, steps, inputs):
        buffers = dict.fromkeys(buffer for kernel, _ in kernels(steps) for buffer in kernel.buffers)
        named = {f"{buffer.name} {place}": buffer for place, buffer in enumerate(buffers)}
        ports = {
            name: Port(buffer, (buffer.size,), Format(48))
            for name, buffer in named.items()
            if buffer.role in ("input", "output")
        }
        program = Program(ports, tuple(steps))
        with device.load(program) as session, devices("numpy").load(program) as reference:
            for each in (session, reference):
                for name, port in program.named("input").items():
                    each.upload(name, inputs[port.buffer])
                each.run(2)
            for name in ports:
                np.testing.assert_array_equal(session.download(name), reference.download(name), name)
            assert session.saturations == reference.saturations
            return reference.saturations

    return run
