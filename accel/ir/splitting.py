"""Splitting an expression out of a kernel, into a kernel of its own that runs first."""

from __future__ import annotations

import math

from accel.ir.expr import Expr, load, rewrite
from accel.ir.program import Kernel, Store
from accel.ir.view import Buffer, Shape, View


def materialised(name: str, shape: Shape, value: Expr) -> Kernel:
    """A kernel that stores `value` in a new row-major temporary, whose view is its `writes[0]`."""
    buffer = Buffer(name, math.prod(shape), value.low, value.high)
    return Kernel(name, shape, (Store(View.whole(buffer, shape), value),))


def substituted(kernel: Kernel, old: Expr, new: Expr) -> Kernel:
    """The kernel with `new` wherever its values have `old`. Bodies of reductions are left as they are."""
    return kernel.storing(rewrite(kernel.values, lambda expr: new if expr is old else expr))


def split_out(kernel: Kernel, part: Expr) -> tuple[Kernel, Kernel]:
    """A kernel that stores one part of an expression, and the rest of `kernel`, which reads it back."""
    first = materialised(kernel.name, kernel.shape, part)
    return first, substituted(kernel, part, load(first.writes[0]))
