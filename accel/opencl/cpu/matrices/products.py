"""The plans for a contraction as a blocked matrix product: one for each arrangement and size of tile."""

from __future__ import annotations

from accel.ir.program import Kernel
from accel.opencl.cpu.matrices import blocks
from accel.opencl.cpu.matrices.blocking import Blocking, evened, terms_in_a_word
from accel.opencl.cpu.matrices.direct import DirectPlan, in_whole_words
from accel.opencl.planning import Plan
from accel.opencl.product import Product
from accel.opencl.source import Routine

TILES = {"avx512-vnni": ((6, 4), (8, 3), (12, 2), (16, 1)), "avx512": ((6, 4), (8, 3), (12, 2))}
"""The most rows for each count of vectors that a dialect's registers hold."""
DIRECT_TILES = {
    "avx512-vnni": ((6, 4), (8, 3), (10, 2), (10, 1)),
    "avx512": ((6, 4), (8, 3), (10, 2)),
    "avx2": ((5, 1),),
}
"""Each row also takes a general register. Widening bytes takes one of AVX2's 16 vector registers."""
SMALL_TILES = ((6, 1),)

DEEPEST = 1 << 22
"""Terms. Each block adds up to 2^17 to the lower part of a wide sum."""
LOWEST = -(1 << 47) + (1 << 30)
"""The upper part lacks what the lower holds, and must still fit 32 bits."""


class BlockedPlan(Blocking):
    def routines(self) -> list[Routine]:
        return blocks.routines(self, blocks.BlockWriter)


def plans(kernel: Kernel, dialect: str, workers: int) -> list[Plan]:
    product = Product.of(kernel)
    if product is None or product.depth > DEEPEST or product.reduction.low < LOWEST:
        return []
    has_byte_products, found = dialect == "avx512-vnni", list[Plan]()
    for arranged in product.arrangements():
        if not arranged.columns.axes:
            continue
        direct = in_whole_words(arranged, terms_in_a_word(arranged, has_byte_products))
        found += [
            kind(own, evened(own.rows.lines, rows), vectors, has_byte_products, workers)
            for kind, own, tiles in ((BlockedPlan, arranged, TILES), (DirectPlan, direct, DIRECT_TILES))
            if own
            for rows, vectors in tiles.get(dialect, SMALL_TILES)
        ]
    return found
