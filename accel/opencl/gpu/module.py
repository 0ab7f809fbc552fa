"""A program's routines as one source text for a graphics processor, with the kernels that launch them."""

from __future__ import annotations

import itertools

from accel.opencl.gpu.launches import Chain, Single, chains, function_source
from accel.opencl.schedule import Schedule
from accel.opencl.source import distinct, library


class GpuModule:
    """`launches` gives the launch of each routine."""

    def __init__(self, schedule: Schedule) -> None:
        self._machine = machine = schedule.machine
        routines = schedule.routines
        self._functions, numbers = distinct(routines)
        self.launches: list[Single | Chain] = []
        # Only NVIDIA's assembly language lets one group wait for what another has written.
        for places in chains(routines, machine.units if machine.has_tensor_cores else 0):
            members = {place: (routines[place], numbers[place]) for place in places}
            if len(places) > 1:
                self.launches += [Chain(members, schedule.arena, machine.units)] * len(places)
            else:
                self.launches.append(Single(*members[places[0]], schedule.arena))

    @property
    def needs_hopper(self) -> bool:
        """Whether it has a streamed product, the only kind of routine with helpers."""
        return any(function.helpers for function in self._functions)

    def source(self) -> str:
        machine = self._machine
        parts = [
            f"#define PTX {int(machine.is_nvidia)}",
            f"#define AMPERE {int(machine.has_tensor_cores)}",
            library("common.cl", "gpu/threads.cl"),
            library("gpu/chains.cl") if machine.has_tensor_cores else "",
            library("gpu/streams/streams.cl") if self.needs_hopper else "",
            *dict.fromkeys(helper for function in self._functions for helper in function.helpers),
            *itertools.starmap(function_source, enumerate(self._functions)),
            *dict.fromkeys(launch.source for launch in self.launches),
        ]
        return "\n".join(parts)


def with_hopper_instructions(ptx: bytes) -> bytes:
    """Built PTX text, with the assembly that NVIDIA's OpenCL compiler refuses but its driver takes.

    The compiler has no option for Hopper's own instructions, so kernels hold them in comments between `/*@`
    and `@*/`. This opens those comments, for the text to be built again.
    """
    return ptx.replace(b"/*@", b"").replace(b"@*/", b"").replace(b".target sm_90,", b".target sm_90a,")
