"""The plans for a graphics processor: maps for any kernel, and tiled or streamed products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from accel.ir.program import Kernel
from accel.opencl.gpu import maps, products
from accel.opencl.gpu.joining import joined
from accel.opencl.gpu.streams import products as streams
from accel.opencl.gpu.streams.tiling import LOCAL_BYTES as HOPPER_LOCAL_BYTES
from accel.opencl.planning import Plan, Planner
from accel.opencl.product import Product

SMALLEST_FUSED = 1 << 20
"""Results. Smaller kernels gain little, and stay apart so that a profile tells them apart."""


class GpuPlanner(Planner):
    def plans(self, kernel: Kernel) -> Iterator[Plan]:
        return itertools.chain(maps.plans(kernel, self.machine.units), self.product_plans(Product.of(kernel)))

    def fused_plans(self, first: Kernel, second: Kernel) -> Iterator[Plan]:
        return self.product_plans(joined(first, second) if math.prod(first.shape) >= SMALLEST_FUSED else None)

    def product_plans(self, product: Product | None) -> Iterator[Plan]:
        machine = self.machine
        is_hopper = machine.dialect == "wgmma"
        local_bytes = HOPPER_LOCAL_BYTES if is_hopper else machine.local_bytes
        yield from products.plans(product, machine.units, local_bytes, machine.has_tensor_cores)
        if is_hopper:
            yield from streams.plans(product, machine.units)
