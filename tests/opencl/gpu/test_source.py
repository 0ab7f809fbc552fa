"""Code for NVIDIA's cards cannot run without one, but Clang can tell whether it is whole."""

import subprocess

import pytest

import accel
from accel.host.devices.cpu.compiler import find_clang
from accel.opencl.gpu.module import GpuModule
from accel.opencl.gpu.planner import GpuPlanner
from accel.opencl.gpu.streams import products as streams
from accel.opencl.planning import Machine
from accel.opencl.schedule import planned

HOPPER = Machine("wgmma", 12, local_bytes=47 << 10, is_nvidia=True)
CHECK = ["-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", "-Dasm=__asm__", "-fsyntax-only", "-"]
KINDS = {
    "direct": lambda plan: hasattr(plan, "runs"),
    "tiled": lambda plan: not getattr(plan, "is_whole", True),
    "tiled at once": lambda plan: getattr(plan, "is_whole", False),
    "streamed": lambda plan: not getattr(plan, "rows_stay", True),
    "streamed in turns": lambda plan: getattr(plan, "rows_stay", False),
}


def assert_whole(program, planner):
    module = GpuModule(planned(program, planner))
    source = module.source(module.kernels)
    result = subprocess.run([find_clang(), *CHECK], input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return source


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_product_compiles_for_hopper(devices, kind, monkeypatch):
    devices("cpu")
    monkeypatch.setattr(streams, "SMALLEST", 0)
    chosen = []

    class Planner(GpuPlanner):
        def cheapest(self, kernel):
            own = [plan for plan in self.plans(kernel) if KINDS[kind](plan)][:1]
            chosen.extend(own)
            return own or super().cheapest(kernel)

    assert_whole(accel.load_target("isa-step:inputs=80,units=80,batch=96").program, Planner(HOPPER))
    assert chosen


@pytest.mark.parametrize("bits", [8, 16])
def test_a_table_stays_beside_the_rows_unless_it_is_interpolated(devices, bits):
    devices("cpu")

    class Planner(GpuPlanner):
        def fused_plans(self, first, second):
            return filter(KINDS["streamed in turns"], super().fused_plans(first, second))

    program = accel.load_target(f"isa-step:inputs=128,units=128,batch=65536,bits={bits}").program
    source = assert_whole(program, Planner(HOPPER))
    assert "PASS_TURN(0)" in source
    assert ("__local short * points" in source) == (bits == 8)
