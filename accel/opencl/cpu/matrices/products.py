"""The plans for a contraction as a blocked matrix product: one for each arrangement and size of tile."""

from __future__ import annotations

from accel.ir.program import Kernel
from accel.opencl.cpu.matrices import blocks
from accel.opencl.cpu.matrices.blocking import Blocking, evened
from accel.opencl.product import Product
from accel.opencl.source import Routine

TILES = {"avx512-vnni": ((6, 4), (8, 3), (12, 2), (16, 1)), "avx512": ((6, 4), (8, 3), (12, 2))}
"""The most rows for each count of vectors that a dialect's registers hold."""
SMALL_TILES = ((6, 1),)

DEEPEST = 1 << 22
"""Terms. Each block adds up to 2^17 to the lower part of a wide sum."""
LOWEST = -(1 << 47) + (1 << 30)
"""The upper part lacks what the lower holds, and must still fit 32 bits."""


class BlockedPlan(Blocking):
    def routines(self) -> list[Routine]:
        return blocks.routines(self)


def plans(kernel: Kernel, dialect: str, workers: int) -> list[BlockedPlan]:
    product = Product.of(kernel)
    if product is None or product.depth > DEEPEST or product.reduction.low < LOWEST:
        return []
    return [
        BlockedPlan(arranged, evened(arranged.rows.lines, rows), vectors, dialect == "avx512-vnni", workers)
        for arranged in product.arrangements()
        if arranged.columns.axes
        for rows, vectors in TILES.get(dialect, SMALL_TILES)
    ]
