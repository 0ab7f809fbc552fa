"""The plans for a contraction as a streamed product: one for each layout and tiling that is possible."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from accel.ir.placement import ceil_div
from accel.opencl.gpu import maps
from accel.opencl.gpu.costs import Epilogue, has_near_lines
from accel.opencl.gpu.products import DEEPEST
from accel.opencl.gpu.streams.layout import layouts
from accel.opencl.gpu.streams.tiling import TURNS_QUEUE, Side, StreamTiling
from accel.opencl.gpu.streams.writer import Writer, multiplier
from accel.opencl.product import Product
from accel.opencl.source import Routine

SMALLEST = 1 << 28
"""Multiply-adds. Less work than this cannot fill the queues."""
TEAMS = ((1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (1, 2), (1, 4), (2, 2))
WIDTHS = (32, 48, 64, 80, 96, 112, 128, 144, 160, 208, 256)
QUEUES = ((0, TURNS_QUEUE), (1, 3), (1, 4), (2, 3), (2, 6))
"""The stages of a step, and the most steps in a queue. A short queue leaves room for other groups."""


class StreamedPlan(StreamTiling):
    def routines(self) -> list[Routine]:
        code = maps.code_for(*self.epilogue.kernels, threads=self.threads)
        with maps.counting_saturations(code, *self.epilogue.kernels):
            Writer(self, code).write()
        signs = itertools.product(self.rows.layout.signs, self.columns.layout.signs)
        helpers = tuple(multiplier(self.width, self.block, *each) for each in signs)
        product = maps.routine(code, self.tasks, self.threads, self.scratch)
        return [*self.rows.routines(), *self.columns.routines(), replace(product, helpers=helpers)]


def plans(product: Product | None, units: int) -> Iterator[StreamedPlan]:
    if product is None or not (product.rows.axes and product.columns.axes):
        return
    work = product.batches * product.rows.lines * product.columns.lines * product.depth
    if work < SMALLEST or product.depth > DEEPEST or len(product.members) > 2:
        return
    # Rows past the end have sums of zero, which pass through the rest of the kernel.
    if not product.reduction.low <= 0 <= product.reduction.high:
        return
    for arranged in filter(has_near_lines, product.arrangements()):
        epilogue = Epilogue.of(arranged)
        sides = (
            [Side(layout, units) for layout in layouts(arranged, operand)]
            for operand in (arranged.rows, arranged.columns)
        )
        for (rows, columns), teams in itertools.product(itertools.product(*sides), TEAMS):
            for width, (span, queue) in itertools.product(_widths(arranged, teams[1]), QUEUES):
                plan = StreamedPlan(arranged, units, rows, columns, teams, width, span, queue, epilogue)
                if plan.is_possible:
                    yield plan


def _widths(product: Product, teams_across: int) -> Iterable[int]:
    """Of those that make equally many tiles, the narrowest, and any that is written in wider vectors."""
    widths: dict[tuple[int, bool], int] = {}
    for width in WIDTHS:
        widths.setdefault((ceil_div(product.columns.lines, width * teams_across), width % 64 == 0), width)
    return widths.values()
