"""What the cost models of products share.

Costs are cycles of a compute unit, whose weights are a least-squares fit
to the times of 2,500 plans on an H100 and an H200.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from accel.ir.axes import with_views
from accel.ir.expr import Apply, Load, Lookup, reductions, walk
from accel.ir.program import Kernel
from accel.ir.view import Buffer, Shape, View
from accel.opencl.gpu.elements import tables_of_points
from accel.opencl.gpu.following import Follower
from accel.opencl.gpu.maps import bytes_moved
from accel.opencl.product import Operand, Product
from accel.opencl.values import is_wide

LOOKUP_OPERATIONS = 9


@dataclass(frozen=True)
class Epilogue:
    """The work that the rest of a kernel does for each result, when a thread's results are neighbours."""

    product: Product
    """With its columns on the fewest axes that the rest of the kernel allows. Its operands mean nothing."""
    operations: float
    constants: int
    """The constants that it reads which differ between those neighbours."""
    traffic: int
    """The bytes of everything else that it reads and writes."""
    followers: tuple[Follower, ...] = ()
    is_stored: bool = True
    """False if only the followers read the product's own result."""

    @property
    def kernels(self) -> list[Kernel]:
        return [self.product.kernel, *(each.kernel for each in self.followers)]

    @cached_property
    def small_tables(self) -> list[Buffer]:
        """Those that are read only at their points."""
        return tables_of_points(self.kernels)

    @classmethod
    def of(cls, product: Product) -> Epilogue:
        kernel, axis = product.kernel, product.columns.axes[-1]
        nodes = walk(kernel.values)
        applied = [node for node in nodes if isinstance(node, Apply)]
        operations = len(applied) + sum(any(map(is_wide, (node, *node.args))) for node in applied) / 2
        operations += LOOKUP_OPERATIONS * sum(isinstance(node, Lookup) for node in nodes)
        read = [node.view for node in nodes if isinstance(node, Load)]
        constants = sum(view.buffer.role == "constant" and view.strides[axis] != 0 for view in read)
        moved = [view for view in read + kernel.writes if view.buffer.role != "constant"]
        traffic = sum(bytes_moved(view, axis) for view in moved)
        return cls(_with_joined_columns(product, read + kernel.writes), operations + 1, constants, traffic)


def _with_joined_columns(product: Product, views: Sequence[View]) -> Product:
    """The rows of a convolution's picture follow each other in its result, though not in its operand."""
    columns, kernel = product.columns, product.kernel
    if len(columns.axes) < 2 or len(product.members) > 1:
        return product
    (*axes, outer, inner), (*extents, height, width) = columns.axes, columns.extents
    if any(view.dynamic or view.strides[outer] != width * view.strides[inner] for view in views):
        return product

    def joined(strides: Shape) -> tuple[int, Shape]:
        return 0, (*strides[:outer], 0, *strides[outer + 1 :])

    shape = tuple({outer: 1, inner: height * width}.get(*each) for each in enumerate(kernel.shape))
    kernel = with_views(kernel, shape, lambda view: view.moved(joined))
    columns = replace(columns, axes=(*axes, inner), extents=(*extents, height * width))
    return replace(product, kernel=kernel, members=(*reductions(kernel.values),), columns=columns)


def has_near_lines(product: Product) -> bool:
    """Whether neighbouring lines are the nearest in memory, where they are read or where they are written.

    Other arrangements are not worth pricing.
    """

    def is_nearest(operand: Operand, view: View) -> bool:
        return abs(view.strides[operand.axes[-1]]) == min(abs(view.strides[axis]) for axis in operand.axes)

    rows, columns = product.rows, product.columns
    is_joined = len(product.members) > 1
    return (is_joined or is_nearest(rows, rows.view)) and is_nearest(columns, product.kernel.writes[0])


def overlapped(*cycles: float) -> float:
    """The duration of work in units that run side by side, but not without getting in each other's way."""
    return math.hypot(*cycles)
