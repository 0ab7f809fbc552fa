"""The plans for a contraction as a tiled matrix product: one for each arrangement and tiling that fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from accel.opencl.gpu import maps
from accel.opencl.gpu.maps import WARP
from accel.opencl.gpu.planes import Planes
from accel.opencl.gpu.tiles import Writer
from accel.opencl.gpu.tiling import Tiling
from accel.opencl.product import Product
from accel.opencl.source import Routine

DEEPEST = 1 << 15
"""Terms that a 32-bit sum of one or two products of bytes always holds."""

WARPS = ((2, 4), (4, 2), (2, 2), (1, 4))
FRAGMENTS = ((1, 2, 3, 4, 5), (1, 2, 4, 5))
MOST_SUMS = 100
"""Registers of a thread that hold sums."""


class TiledPlan(Tiling):
    def routines(self) -> list[Routine]:
        code = maps.code_for(self.product.kernel, threads=self.threads)
        with maps.counting_saturations(code, self.product.kernel):
            Writer(self, code).write()
        return [maps.routine(code, math.prod(self.grid), self.threads, self.scratch)]


def plans(product: Product | None, units: int, local_bytes: int, tensor_cores: bool) -> Iterator[TiledPlan]:
    if product is None or not (product.rows.axes and product.columns.axes):
        return
    if tensor_cores and product.depth > DEEPEST:
        return
    planes = cache(Planes)
    for arranged in product.arrangements():
        epilogue = maps.epilogue_cost(arranged.kernel, arranged.columns.axes[-1])
        for warps, down, across in itertools.product(WARPS, *FRAGMENTS):
            threads = math.prod(warps) * WARP
            rows = planes(arranged.rows, warps[0] * down * 16, threads, masked=True)
            columns = planes(arranged.columns, warps[1] * across * 8, threads, masked=False)
            plan = TiledPlan(arranged, units, tensor_cores, warps, (down, across), rows, columns, epilogue)
            spills = plan.sum_registers > (MOST_SUMS if tensor_cores else MOST_SUMS * 2 // 3)
            if spills or plan.is_oversized or plan.scratch > local_bytes:
                continue
            if plan.may_be_whole and plan.stages * plan.stage_bytes <= local_bytes:
                plan = replace(plan, is_whole=True)
            yield plan
