"""The plans for a graphics processor: maps, fused kernels, and tiled, direct or streamed products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from accel.ir.program import Kernel, Program
from accel.ir.view import Buffer
from accel.opencl.gpu import attention, following, layouts, maps, products, rows
from accel.opencl.gpu.copies import CopyPlan
from accel.opencl.gpu.direct import products as direct
from accel.opencl.gpu.direct.products import DirectPlan
from accel.opencl.gpu.elements import WIDEST
from accel.opencl.gpu.joining import joined, side_by_side
from accel.opencl.gpu.streams import products as streams
from accel.opencl.gpu.streams.products import StreamedPlan
from accel.opencl.gpu.streams.tiling import LOCAL_BYTES as HOPPER_LOCAL_BYTES
from accel.opencl.planning import Plan, Planner, cost, private
from accel.opencl.product import Product

SMALLEST_FUSED = 1 << 20
"""Results. Smaller kernels gain little, and stay apart so that a profile tells them apart."""


class GpuPlanner(Planner):
    finest_part = WIDEST

    def laid_out(self, program: Program) -> dict[Kernel, Kernel]:
        return layouts.laid_out(program)

    def shared_plan(self, kernels: Sequence[Kernel], users: Mapping[Buffer, int]) -> tuple[Plan, int] | None:
        units = self.machine.units
        if plan := attention.fused(kernels, users, self.machine) or rows.fused(kernels, users, units):
            return plan, len(plan.kernels)
        is_large = len(kernels) > 1 and kernels[0].operations >= rows.FEWEST_ELEMENTS
        if is_large and (followed := self._followed(kernels[0], kernels[1:], users)):
            return followed, len(followed.epilogue.kernels)
        if is_large and (both := side_by_side(kernels[0], kernels[1])):
            return min(maps.plans(both, units), key=cost), 2
        return None

    def _followed(
        self, leader: Kernel, later: Sequence[Kernel], users: Mapping[Buffer, int]
    ) -> DirectPlan | StreamedPlan | None:
        """A product's cheapest plan together with the maps that follow it, if it can take any."""
        found = list(following.followers(leader, later)) if Product.of(leader) else []
        if not found or found[0].kernel.operations < rows.FEWEST_ELEMENTS:
            return None
        plan, *others = self.cheapest(leader)
        if (
            others
            or not isinstance(plan, DirectPlan | StreamedPlan)
            or plan.epilogue.product.kernel is not leader
        ):
            return None
        axis = plan.product.columns.axes[-1]
        taken = tuple(itertools.takewhile(lambda each: each.suits(axis), found))
        is_stored = leader.writes[0].buffer not in private([leader, *(each.kernel for each in taken)], users)
        epilogue = replace(plan.epilogue, followers=taken, is_stored=is_stored)
        return replace(plan, epilogue=epilogue) if taken else None

    def cheapest(self, kernel: Kernel) -> list[Plan]:
        choices = [super().cheapest(kernel)]
        if staged := layouts.staged(kernel):
            copy, product = staged
            once = copy.reads[0].buffer.role == "input"
            choices.append([CopyPlan(copy, self.machine.units, once), *super().cheapest(product)])
        return min(choices, key=lambda plans: cost(*plans))

    def plans(self, kernel: Kernel) -> Iterator[Plan]:
        return itertools.chain(maps.plans(kernel, self.machine.units), self.product_plans(Product.of(kernel)))

    def fused_plans(self, first: Kernel, second: Kernel) -> Iterator[Plan]:
        return self.product_plans(joined(first, second) if math.prod(first.shape) >= SMALLEST_FUSED else None)

    def product_plans(self, product: Product | None) -> Iterator[Plan]:
        machine = self.machine
        is_hopper = machine.dialect == "wgmma"
        local_bytes = HOPPER_LOCAL_BYTES if is_hopper else machine.local_bytes
        direct_plans = list(direct.plans(product, machine.units, machine.has_tensor_cores))
        yield from direct_plans
        # Tiles take long to price, and on Hopper they lose if the rows are aligned and the columns constant.
        is_aligned = any(plan.source == "packed" and plan.runs.load_bytes > 4 for plan in direct_plans)
        if not (is_hopper and is_aligned):
            yield from products.plans(product, machine.units, local_bytes, machine.has_tensor_cores)
        if is_hopper:
            yield from streams.plans(product, machine.units)
