import math

import numpy as np
import pytest

from accel.host.devices import schedules
from accel.ir.format import Format
from accel.ir.program import Port, Program, kernels
from accel.opencl.cpu import maps
from accel.opencl.planning import CPU_DIALECTS, GPU_DIALECTS

QUICK = ["cpu avx512-vnni", "cpu avx2", *(f"opencl {dialect}" for dialect in GPU_DIALECTS)]
FULL = ["cpu avx512", "cpu vectors", *(f"opencl {dialect}" for dialect in CPU_DIALECTS)]


@pytest.fixture(autouse=True)
def no_kept_schedules(monkeypatch):
    """These tests steer the planners, which a schedule from the cache would pass by."""
    monkeypatch.setattr(schedules, "FEWEST_KERNELS", math.inf)


@pytest.fixture(params=[*QUICK, *(pytest.param(each, marks=pytest.mark.full) for each in FULL)])
def generated(request, devices, monkeypatch):
    """Each backend that runs generated code, in each dialect, planning for three units and for large work."""
    monkeypatch.setattr(maps, "BROAD_OPERATIONS", 0)
    monkeypatch.setattr(maps, "SMALLEST_TASK", 200)
    monkeypatch.setattr(maps, "SPARE_TASK", 200)
    backend, dialect = request.param.split()
    if dialect not in devices(backend).dialects:
        pytest.skip(f"this device has no dialect {dialect}")
    device = type(devices(backend))(dialect=dialect)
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
