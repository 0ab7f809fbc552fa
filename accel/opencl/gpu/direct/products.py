"""The plans for a contraction as a direct product: one for each arrangement and tiling that is possible."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from accel.opencl.gpu import maps
from accel.opencl.gpu.costs import Epilogue, has_near_lines
from accel.opencl.gpu.direct.operands import WORD, Runs
from accel.opencl.gpu.direct.tiling import DirectTiling, Source
from accel.opencl.gpu.direct.writer import Writer
from accel.opencl.gpu.elements import is_aligned
from accel.opencl.gpu.products import DEEPEST
from accel.opencl.product import Product
from accel.opencl.source import Routine

STEP_LENGTHS = (32, 64)
FRAGMENTS = ((1, 1), (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (2, 8), (4, 2), (4, 4))
WARPS = ((4, 1, 1), (2, 2, 1), (1, 4, 1), (2, 1, 2), (1, 1, 4), (1, 1, 8))
MOST_SUMS = 96
"""Registers of a thread that hold sums."""
MOST_GAPS = 4
"""Elements that are read for each term."""
LARGEST_PACKED = 1 << 27
"""Elements of a constant that is copied in another order."""


class DirectPlan(DirectTiling):
    def routines(self) -> list[Routine]:
        code = maps.code_for(*self.epilogue.kernels, threads=self.threads)
        with maps.counting_saturations(code, *self.epilogue.kernels):
            Writer(self, code, code.unravel("task", self.grid)).write()
        return [maps.routine(code, math.prod(self.grid), self.threads, self.scratch, self.register_limit)]


def plans(product: Product | None, units: int, tensor_cores: bool) -> Iterator[DirectPlan]:
    """Those in which every warp has work."""
    for plan in tilings(product, units, tensor_cores, WARPS):
        if plan.warps[1] <= plan.tiles[1] and plan.warps[2] <= plan.runs.steps:
            yield plan


def tilings(
    product: Product | None, units: int, tensor_cores: bool, groups: Sequence[tuple[int, int, int]]
) -> Iterator[DirectPlan]:
    """The plans whose warps are arranged like one of the `groups`."""
    if product is None or not (product.rows.axes and product.columns.axes) or len(product.members) > 1:
        return
    if product.depth > DEEPEST or product.rows.view.dynamic or product.columns.view.dynamic:
        return
    for arranged in filter(has_near_lines, product.arrangements()):
        if arranged.rows.is_constant and not arranged.columns.is_constant:
            continue
        if (runs := _runs(arranged)) and (source := _source(arranged, runs)):
            epilogue = Epilogue.of(arranged)
            for fragments, warps in itertools.product(FRAGMENTS, groups):
                plan = DirectPlan(arranged, units, tensor_cores, runs, source, fragments, warps, epilogue)
                if _is_possible(plan):
                    yield plan


def _runs(product: Product) -> Runs | None:
    """Those that read the fewest elements, in the widest loads."""
    rows = product.rows
    choices = [
        runs
        for length in STEP_LENGTHS[: 2 if rows.is_byte else 1]
        for runs in Runs.of(rows, length)
        if runs.load_bytes >= WORD and runs.steps * length <= MOST_GAPS * product.depth
    ]
    return min(choices, key=lambda runs: (runs.steps * runs.length, -runs.length), default=None)


def _source(product: Product, runs: Runs) -> Source | None:
    columns = product.columns
    if columns.is_constant:
        return "packed" if product.batches * columns.lines * product.depth <= LARGEST_PACKED else None
    if len(product.rows.terms) > 1 or len(columns.terms) > 1:
        return None
    if any(own.load_bytes >= WORD for own in Runs.of(columns, runs.length)):
        return "terms"
    return "lines" if columns.stride == 1 else None


def _is_possible(plan: DirectPlan) -> bool:
    columns = plan.product.columns
    sides = zip(plan.fragments, (plan.height, plan.width), (plan.product.rows.lines, columns.lines))
    if any(count > 1 and size >= 2 * lines for count, size, lines in sides):
        return False
    if plan.source == "lines":
        count = plan.neighbours // 2
        is_whole = columns.run % count == 0 and is_aligned(columns.view, columns.axes[-1], count)
        if not is_whole or count * plan.planes[1] < WORD:
            return False
    return plan.sum_registers <= (MOST_SUMS if plan.warps[2] == 1 else MOST_SUMS // 2)
