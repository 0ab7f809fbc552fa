"""The plans for a contraction as a streamed product: one for each layout and tiling that is possible."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from accel.opencl.gpu import maps
from accel.opencl.gpu.products import DEEPEST
from accel.opencl.gpu.streams.layout import layouts
from accel.opencl.gpu.streams.tiling import Side, StreamTiling
from accel.opencl.gpu.streams.writer import Writer, multiplier
from accel.opencl.product import Product
from accel.opencl.source import Routine

SMALLEST = 1 << 28
"""Multiply-adds. Less work than this cannot fill the queues."""
TEAMS = ((1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (1, 2), (1, 4), (2, 2))
WIDTHS = (32, 48, 64, 80, 96, 112, 128, 160, 256)


class StreamedPlan(StreamTiling):
    def routines(self) -> list[Routine]:
        code = maps.code_for(self.product.kernel, self.threads)
        with maps.counting_saturations(code, self.product.kernel):
            Writer(self, code).write()
        signs = itertools.product(self.rows.layout.signs, self.columns.layout.signs)
        helpers = tuple(multiplier(self.width, self.block, *each) for each in signs)
        scratch = self.staying_bytes + self.queue * self.step_bytes
        product = maps.routine(
            self.product.kernel, code, math.prod(self.grid), self.threads, self.registers, scratch
        )
        return [*self.rows.routines(), *self.columns.routines(), replace(product, helpers=helpers)]


def plans(product: Product | None, units: int) -> Iterator[StreamedPlan]:
    if product is None or not (product.rows.axes and product.columns.axes):
        return
    work = product.batches * product.rows.lines * product.columns.lines * product.depth
    if work < SMALLEST or product.depth > DEEPEST or len(product.members) > 2:
        return
    for arranged in product.arrangements():
        epilogue = maps.epilogue_cost(arranged.kernel, arranged.columns.axes[-1])
        sides = (
            [Side(layout, units) for layout in layouts(arranged, operand)]
            for operand in (arranged.rows, arranged.columns)
        )
        for (rows, columns), teams, width in itertools.product(itertools.product(*sides), TEAMS, WIDTHS):
            for span in (0, 1, 2) if teams[1] == 1 else (0,):
                plan = StreamedPlan(arranged, units, rows, columns, teams, width, span, epilogue)
                if plan.is_possible:
                    yield plan
