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

    program = accel.load_target("isa-step:inputs=80,units=80,batch=96").program
    module = GpuModule(planned(program, Planner(HOPPER)))
    source = module.source(module.kernels)
    result = subprocess.run([find_clang(), *CHECK], input=source, capture_output=True, text=True)
    assert chosen and result.returncode == 0, result.stderr
