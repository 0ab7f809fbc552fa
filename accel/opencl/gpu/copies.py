"""The plan for a kernel that copies an operand into a layout that suits its product."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from accel.ir.program import Kernel
from accel.opencl.gpu import maps
from accel.opencl.planning import cost
from accel.opencl.source import Routine

SHARE_OF_ONCE = 0.01
"""Of the cost of laying an input out. That follows a far slower upload, and may serve many runs."""


@dataclass(frozen=True)
class CopyPlan:
    """It runs `once` for each content of an operand that no kernel changes, or else before each product."""

    kernel: Kernel
    units: int
    once: bool

    @cached_property
    def _map(self) -> maps.ThreadPlan:
        return min(maps.plans(self.kernel, self.units), key=cost)

    @property
    def cost(self) -> float:
        return self._map.cost * (SHARE_OF_ONCE if self.once else 1)

    def routines(self) -> list[Routine]:
        return [replace(each, once=self.once) for each in self._map.routines()]
