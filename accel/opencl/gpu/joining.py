"""Two kernels as one: a product and a map that joins neighbouring rows of its result, or two maps."""

from __future__ import annotations

from dataclasses import replace

from accel.ir.expr import Expr, load, map_views, reductions, rewrite, views
from accel.ir.program import Kernel
from accel.ir.view import Shape
from accel.opencl.product import Product
from accel.opencl.values import saturations

GROUPS = (2, 4, 8)


def joined(first: Kernel, second: Kernel) -> Product | None:
    """One product for both kernels, if they are of that form. Only `second` may read what `first` writes."""
    product = Product.of(first)
    if product is None or second.reduction or len(first.stores) > 1 or len(first.shape) != len(second.shape):
        return None
    shortened = [axis for axis, (a, b) in enumerate(zip(first.shape, second.shape)) if a != b]
    if len(shortened) != 1 or any(view.dynamic or view.buffer in first.buffers for view in second.writes):
        return None
    (axis,), (store,) = shortened, first.stores
    group, rest = divmod(first.shape[axis], second.shape[axis])
    arranged = next((each for each in product.arrangements() if each.rows.axes[-1:] == (axis,)), None)
    if rest or group not in GROUPS or arranged is None:
        return None

    def member(step: int) -> tuple[Expr, Expr]:
        """What the second kernel loads for one of a group's rows, and the value that was stored there."""

        def move(strides: Shape) -> tuple[int, Shape]:
            return step * strides[axis], (*strides[:axis], group * strides[axis], *strides[axis + 1 :])

        stored, value = map_views([load(store.view), store.value], lambda view: view.moved(move))
        return stored, value

    forwarded = dict(map(member, range(group)))
    kernel = second.storing(rewrite(second.values, lambda expr: forwarded.get(expr, expr)))
    is_complete = all(view.buffer is not store.view.buffer for view in views(kernel.values))
    # Every saturation must still be counted once.
    if not is_complete or saturations(kernel) != group * saturations(first) + saturations(second):
        return None
    return replace(
        arranged, kernel=kernel, members=tuple(reductions([value])[0] for value in forwarded.values())
    )


def side_by_side(first: Kernel, second: Kernel) -> Kernel | None:
    """One kernel for two maps of the same shape, if neither touches what the other writes."""
    written = [view.buffer for view in first.writes], [view.buffer for view in second.writes]
    if first.shape != second.shape or first.reduction or second.reduction:
        return None
    if any(view.dynamic for view in first.writes + second.writes):
        return None
    if set(written[0]) & set(second.buffers) or set(written[1]) & set(first.buffers):
        return None
    both = replace(first, stores=first.stores + second.stores)
    return both if saturations(both) == saturations(first) + saturations(second) else None
