"""A program's routines as source text for a graphics processor, with a kernel for each different one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from accel.opencl.gpu.sharing import Shared, shared
from accel.opencl.schedule import Schedule
from accel.opencl.source import c_type, library

PART_CHARACTERS = 30_000
"""Of the kernels that are built together. Each build has a fixed cost, and parts are built side by side."""


@dataclass(frozen=True)
class Launch:
    """`arguments` has the offsets of a routine's buffers, and then the numbers that `sharing` took out."""

    name: str
    groups: int
    threads: int
    arguments: tuple[int, ...]


def _name(number: int, kernel: Shared) -> str:
    """OpenCL C has no way to limit registers, so the name tells `for_cuda`."""
    limit = kernel.routine.registers
    return f"kernel{number}_{limit}registers" if limit else f"kernel{number}"


def _kernel_source(name: str, kernel: Shared) -> str:
    routine, numbers = kernel.routine, [f"number{place}" for place in range(kernel.count)]
    offsets = [f"offset{place}" for place in range(len(routine.buffers))]
    pointers = "".join(
        f", (__global {c_type(buffer)} *)(memory + {offset})"
        for buffer, offset in zip(routine.buffers, offsets)
    )
    # Streamed operands are shuffled by their addresses.
    alignment = 1024 if routine.helpers else 32
    lines = [
        f"__local char scratch[{max(routine.scratch, 1)}] __attribute__((aligned({alignment})));",
        "BEGIN_KERNEL();",
        f"{name}_routine(memory, scratch, get_local_id(0), group_number(){', '.join([pointers, *numbers])});",
    ]
    parameters = f"__global char *memory, __local char *scratch, uint thread, int task{routine.parameters}"
    parameters = ", long ".join([parameters, *numbers])
    return (
        f"INLINE void {name}_routine({parameters}) {{\n{routine.body}\n}}\n"
        f"__kernel __attribute__((reqd_work_group_size({routine.threads}, 1, 1)))\n"
        f"void {name}({', long '.join(['__global char *memory', *offsets, *numbers])}) {{\n    "
        + "\n    ".join(lines)
        + "\n}\n"
    )


class GpuModule:
    """`launches` gives the launch of each routine, and `kernels` each kernel by its name."""

    def __init__(self, schedule: Schedule) -> None:
        self._machine, offsets = schedule.machine, schedule.arena.offsets
        self.kernels = {_name(number, each): each for number, each in enumerate(shared(schedule.routines))}
        uses = {at: (name, own) for name, each in self.kernels.items() for at, own in each.users.items()}
        self.launches = []
        for place, each in enumerate(schedule.routines):
            name, numbers = uses[place]
            arguments = (*(offsets[used] for used in each.buffers), *numbers)
            self.launches.append(Launch(name, each.tasks, each.threads, arguments))

    def parts(self) -> list[list[str]]:
        """The kernels' names, in sets to be built together."""
        parts: list[list[str]] = []
        room = 0
        for name, kernel in self.kernels.items():
            if len(kernel.routine.body) > room:
                parts.append([])
                room = PART_CHARACTERS
            parts[-1].append(name)
            room -= len(kernel.routine.body)
        return parts

    def source(self, names: Iterable[str]) -> str:
        machine, kernels = self._machine, {name: self.kernels[name] for name in names}
        helpers = dict.fromkeys(helper for each in kernels.values() for helper in each.routine.helpers)
        parts = [
            f"#define PTX {int(machine.is_nvidia)}",
            f"#define AMPERE {int(machine.has_tensor_cores)}",
            library("common.cl", "gpu/threads.cl"),
            library("gpu/streams/streams.cl") if helpers else "",
            *helpers,
            *(_kernel_source(name, kernel) for name, kernel in kernels.items()),
        ]
        return "\n".join(parts)


def for_cuda(ptx: bytes, *, for_hopper: bool) -> bytes:
    """The PTX text that NVIDIA's OpenCL compiler makes, as the CUDA driver takes it.

    The compiler has no option for Hopper's own instructions, so kernels hold them in comments between `/*@`
    and `@*/`, which this opens. It also removes the exit of `BEGIN_KERNEL` in threads.cl.
    """
    ptx = ptx.partition(b".metadata_section")[0].rstrip(b"\0")
    ptx = re.sub(rb", texmode_independent|\.ptr \.global \.align \d+|exit; /\*at once\*/", b"", ptx)
    # The assembler may move a load of this kind before the wait for the kernel that writes its data.
    ptx = ptx.replace(b"ld.global.nc", b"ld.global")
    ptx = re.sub(rb"\.entry \w+_(\d+)registers\([^)]*\)", rb"\g<0> .maxnreg \1", ptx)
    if for_hopper:
        ptx = ptx.replace(b"/*@", b"").replace(b"@*/", b"").replace(b".target sm_90", b".target sm_90a")
    return ptx
