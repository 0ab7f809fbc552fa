"""A part of an epilogue that is the same for many results, such as a rounded bias, as a kernel of its own."""

from __future__ import annotations

import math

from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.program import Kernel
from accel.ir.splitting import materialised, substituted

LEAST_RESULTS, LEAST_SHARING = 1 << 16, 64
"""It is tried for a kernel with that many results, if this many share each value."""


def with_shared_part_first(kernel: Kernel) -> tuple[Kernel, Kernel] | None:
    """A saturation stays, since it counts once for each result."""
    results = math.prod(kernel.shape)
    for part in reversed(ir.walk(kernel.values)) if results >= LEAST_RESULTS else ():
        if not part.args or any(
            isinstance(x, ir.Reduce) or ir.is_apply(x, p.SATURATE) for x in ir.walk([part])
        ):
            continue
        views = ir.views([part])
        shape = tuple(
            extent if any(view.strides[axis] for view in views) else 1
            for axis, extent in enumerate(kernel.shape)
        )
        if math.prod(shape) * LEAST_SHARING <= results and not any(view.dynamic for view in views):
            first = materialised(kernel.name, shape, part)
            return first, substituted(kernel, part, ir.load(first.writes[0]))
    return None
