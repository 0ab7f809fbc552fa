"""Changes to a kernel's axes that keep its meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from accel.ir.expr import Expr, Reduce, map_views, reduce, rewrite, views
from accel.ir.program import Kernel
from accel.ir.view import Shape, View


def with_views(kernel: Kernel, shape: Shape, change: Callable[[View], View]) -> Kernel:
    """The kernel over another shape, with every view that it reads or writes changed to suit."""
    values = map_views(kernel.values, change)
    stores = (replace(old, view=change(old.view), value=new) for old, new in zip(kernel.stores, values))
    return Kernel(kernel.name, shape, tuple(stores))


def keeping_axes(axes: Sequence[int], start: int, stop: int) -> Callable[[View], View]:
    """A change that replaces a view's strides from `start` to `stop` with those of `axes`."""

    def move(strides: Shape) -> tuple[int, Shape]:
        return 0, (*strides[:start], *(strides[axis] for axis in axes), *strides[stop:])

    return lambda view: view.moved(move)


def sliced(kernel: Kernel, axis: int, start: int, count: int) -> Kernel:
    """The kernel over `count` indices of one axis. The reduced axes are numbered after its own."""
    rank, total = len(kernel.shape), kernel.reduction

    def change(view: View) -> View:
        return view.moved(lambda strides: (start * strides[axis], strides))

    if axis < rank:
        return with_views(kernel, (*kernel.shape[:axis], count, *kernel.shape[axis + 1 :]), change)
    assert total is not None
    (body,) = map_views([total.body], change)
    extents = (*total.extents[: axis - rank], count, *total.extents[axis - rank + 1 :])
    counted = reduce(total.primitive, extents, body)
    # Bounds from the weights' norms allow every term to be zero, so they hold for some of the terms.
    bounds = max(counted.low, min(total.low, 0)), min(counted.high, max(total.high, 0))
    return kernel.with_reduction(reduce(total.primitive, extents, body, bounds))


def squeezed(kernel: Kernel) -> Kernel:
    """The kernel without axes of length 1. A single element has shape `()`."""
    axes = [axis for axis, extent in enumerate(kernel.shape) if extent > 1]
    shape = tuple(kernel.shape[axis] for axis in axes)
    return with_views(kernel, shape, keeping_axes(axes, 0, len(kernel.shape)))


def without_single_axes(kernel: Kernel) -> Kernel:
    """As `squeezed`, and without reduced axes of length 1 too."""
    kernel = squeezed(kernel)
    rank, total = len(kernel.shape), kernel.reduction
    if total is None:
        return kernel
    axes = [axis for axis, extent in enumerate(total.extents, rank) if extent > 1]
    extents = tuple(extent for extent in total.extents if extent > 1)
    return _with_terms(kernel, extents, keeping_axes(axes, rank, len(kernel.extents)))


def split(kernel: Kernel, axis: int, inner: int) -> Kernel:
    """The kernel with one axis as two, of which the second has length `inner`."""
    rank, extents = len(kernel.shape), kernel.extents
    extents = (*extents[:axis], extents[axis] // inner, inner, *extents[axis + 1 :])

    def change(view: View) -> View:
        return view.moved(lambda strides: (0, (*strides[:axis], strides[axis] * inner, *strides[axis:])))

    if axis < rank:
        return with_views(kernel, extents[: rank + 1], change)
    return _with_terms(kernel, extents[rank:], change)


def _with_terms(kernel: Kernel, extents: Shape, change: Callable[[View], View]) -> Kernel:
    """The kernel with the same terms in its reduction, over other axes."""
    total = kernel.reduction
    assert total is not None
    (body,) = map_views([total.body], change)
    return kernel.with_reduction(reduce(total.primitive, extents, body, (total.low, total.high)))


def coalesced(kernel: Kernel, *, reduced: bool = True) -> Kernel:
    """The kernel with as few axes as its views allow, among its own and, if asked, the reduced ones."""
    rank = len(kernel.shape)
    written = [part for view in kernel.writes for part in view.parts()]
    shape, axes = _joined_axes(kernel.shape, 0, kernel.reads + written)
    kernel = with_views(kernel, shape, keeping_axes(axes, 0, rank))

    def rule(expr: Expr) -> Expr:
        if not (reduced and isinstance(expr, Reduce)):
            return expr
        extents, kept = _joined_axes(expr.extents, len(shape), views([expr.body]))
        (body,) = map_views([expr.body], keeping_axes(kept, len(shape), len(shape) + len(expr.extents)))
        return reduce(expr.primitive, extents, body, (expr.low, expr.high))

    return kernel.storing(rewrite(kernel.values, rule))


def _joined_axes(extents: Shape, first: int, all_views: list[View]) -> tuple[Shape, list[int]]:
    """Join axes that every view steps through as one. Returns the extents, and each run's inner axis."""
    runs: list[tuple[int, int]] = []
    for axis, extent in enumerate(extents, first):
        if extent == 1:
            continue
        for position, (length, inner) in enumerate(runs):
            if all(view.strides[inner] == view.strides[axis] * extent for view in all_views):
                runs[position] = (length * extent, axis)
                break
        else:
            runs.append((extent, axis))
    return tuple(length for length, _ in runs), [axis for _, axis in runs]
