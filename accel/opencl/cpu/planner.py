"""The plans for a processor: loops over vectors for any kernel, and blocked products for contractions."""

from __future__ import annotations

from accel.ir.program import Kernel, Program
from accel.ir.view import Buffer
from accel.opencl.cpu import layouts, maps, rewrites
from accel.opencl.cpu.matrices import products
from accel.opencl.planning import Plan, Planner, cost
from accel.opencl.rewrites import prepared


class CpuPlanner(Planner):
    def stored(self, buffer: Buffer) -> Buffer:
        return rewrites.stored(buffer)

    def laid_out(self, program: Program) -> dict[Kernel, Kernel]:
        return layouts.laid_out(program, lambda kernel: cost(*self.cheapest(prepared(kernel))))

    def plans(self, kernel: Kernel) -> list[Plan]:
        kernel, dialect, workers = rewrites.narrowed(kernel), self.machine.dialect, self.machine.units
        return [*maps.plans(kernel, dialect, workers), *products.plans(kernel, dialect, workers)]
