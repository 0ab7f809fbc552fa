"""The machine that code is generated for, and the choice among the ways to compute a kernel on it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from accel.ir.program import Kernel, Program
from accel.ir.view import Buffer
from accel.opencl.rewrites import PART_MULTIPLE, alternatives
from accel.opencl.source import Routine

CPU_DIALECTS = ("vectors", "avx2", "avx512", "avx512-vnni")
"""Each needs the instructions of those before it."""

GPU_DIALECTS = ("threads", "mma", "wgmma")


@dataclass(frozen=True)
class Machine:
    """All that generated code depends on, beside the program."""

    dialect: str
    units: int
    """The threads of a processor, or the compute units of a graphics processor."""
    alignment: int = 128
    """In bytes, of each buffer: two cache lines, which processors fetch together."""
    local_bytes: int = 0
    """The local memory that a group of threads may declare."""
    is_nvidia: bool = False
    """Whether the driver takes NVIDIA's inline assembly."""

    @property
    def is_cpu(self) -> bool:
        return self.dialect in CPU_DIALECTS

    @property
    def has_tensor_cores(self) -> bool:
        return self.dialect in ("mma", "wgmma")


class Plan(Protocol):
    """One way to compute a kernel."""

    @property
    def cost(self) -> float:
        """An estimate of its duration, in a unit that all the plans for one machine share."""

    def routines(self) -> list[Routine]: ...


def cost(*plans: Plan) -> float:
    return math.fsum(plan.cost for plan in plans)


def private(kernels: Iterable[Kernel], users: Mapping[Buffer, int]) -> frozenset[Buffer]:
    """The temporaries of some kernels that no others use. `users` counts each buffer's in the program."""
    inside = Counter(buffer for kernel in kernels for buffer in kernel.buffers)
    return frozenset(each for each in inside if each.role == "temporary" and inside[each] == users[each])


class Planner(ABC):
    """Knows the plans for one kind of machine."""

    finest_part = PART_MULTIPLE
    """The parts of a split sum have a multiple of so many terms."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def stored(self, buffer: Buffer) -> Buffer:
        """What its routines use in place of one of the program's buffers."""
        return buffer

    def laid_out(self, program: Program) -> Mapping[Kernel, Kernel]:
        """The kernels that replace some of a program's, so that its temporaries have other layouts."""
        return {}

    @abstractmethod
    def plans(self, kernel: Kernel) -> Iterable[Plan]:
        """Every way to compute a kernel."""

    def fused_plans(self, first: Kernel, second: Kernel) -> Iterable[Plan]:
        """Ways to compute two kernels as one, without writing the temporaries that only `second` reads."""
        return ()

    def shared_plan(self, kernels: Sequence[Kernel], users: Mapping[Buffer, int]) -> tuple[Plan, int] | None:
        """A plan for the first few kernels that is always better than their own, and how many they are.

        `users` says how many of the program's kernels read or write each buffer.
        """
        return None

    def cheapest(self, kernel: Kernel) -> list[Plan]:
        """The plan for a kernel, or those for the parts that it is better rewritten as."""
        choices = [
            [min(self.plans(part), key=cost) for part in parts]
            for parts in alternatives(kernel, self.machine.units, self.finest_part)
        ]
        return min(choices, key=lambda plans: cost(*plans))
