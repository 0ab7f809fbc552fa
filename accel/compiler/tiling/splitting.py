"""Other forms of a contraction that may fill the array better."""

from __future__ import annotations

from collections.abc import Iterator

from accel.compiler.tiling.folding import sliding_axes
from accel.ir import expr as ir
from accel.ir.axes import sliced
from accel.ir.program import Kernel
from accel.ir.view import Shape

NARROW_TILES = 4
"""An image wider than this many array tiles loses little to the padding at the end of each row."""


def with_odd_filters_apart(kernel: Kernel, array_rows: int) -> Iterator[tuple[Kernel, Kernel]]:
    """The filters that fill whole tiles, and the few left over, which can then be folded."""
    for _, image, _, _ in sliding_axes(kernel):
        filters = [axis for axis, extent in enumerate(kernel.shape) if not image.strides[axis] and extent > 1]
        if len(filters) == 1:
            (axis,) = filters
            rest = kernel.shape[axis] % array_rows
            whole = kernel.shape[axis] - rest
            if whole and 0 < rest <= array_rows // 2:
                yield sliced(kernel, axis, 0, whole), sliced(kernel, axis, whole, rest)


def with_row_phases(kernel: Kernel, array_columns: int) -> Iterator[Kernel]:
    """A window that moves by several rows, as that many windows that each move by one row of their phase.

    The rows of a phase are then neighbours on chip, so a vector can run on through them with no copies.
    """
    reduction, width = kernel.reduction, kernel.shape[-1] if kernel.shape else 0
    if reduction is None or width % array_columns == 0 or width > NARROW_TILES * array_columns:
        return
    for _, image, axis, window in sliding_axes(kernel):
        phases, place = image.strides[axis] // image.strides[window], window - len(kernel.shape)
        if phases < 2 or reduction.extents[place] % phases:
            continue

        def split(strides: Shape, window: int = window, phases: int = phases) -> tuple[int, Shape]:
            return 0, (*strides[:window], strides[window] * phases, *strides[window + 1 :], strides[window])

        (body,) = ir.map_views([reduction.body], lambda view: view.moved(split))
        extents = [*reduction.extents, phases]
        extents[place] //= phases
        total = ir.reduce(reduction.primitive, tuple(extents), body, (reduction.low, reduction.high))
        yield kernel.with_reduction(total)
