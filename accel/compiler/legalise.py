"""Rewrite a kernel into the forms that the engine has, without changing a bit of its result.

The engine moves at most 16 bits an element, takes gather offsets in bytes, and multiplies and clamps by
constants of limited width. So wide stores become one for each plane of 16 bits, offsets get a kernel that
scales them, and wide constants are taken in parts.
"""

from __future__ import annotations

import math
from dataclasses import replace

from accel.compiler.memory import Aliases
from accel.engine.commands import COEFFICIENT_BITS, FACTOR_BITS
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.axes import coalesced, with_views
from accel.ir.expr import Apply, Expr, Load, Reduce
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Kernel, Store
from accel.ir.splitting import split_out
from accel.ir.view import Buffer, View, dense_strides

PLANE_BITS = 16


def legalise(kernel: Kernel, aliases: Aliases) -> list[Kernel]:
    """Kernels that together do the work of one. Their stores keep the low bits of their values."""
    kernel = coalesced(kernel, reduced=False)
    *gathers, kernel = _without_gathers_beside_reduction(kernel)
    result = [part for gather in gathers for part in legalise(gather, aliases)]
    *offsets, kernel = _with_byte_offsets(kernel)
    return result + [_lowered(each, aliases) for each in (*offsets, kernel)]


def _without_gathers_beside_reduction(kernel: Kernel) -> list[Kernel]:
    """The index memory is small, and would shrink a reduction's tiles."""
    kernels = [kernel]
    for expr in ir.walk(kernel.values) if kernel.reduction else []:
        if isinstance(expr, Load) and expr.view.dynamic and any(expr.view.dynamic.strides):
            kernels += split_out(kernels.pop(), expr)
    return kernels


def _with_byte_offsets(kernel: Kernel) -> list[Kernel]:
    """Point each dynamic view at offsets as the index memory takes them: in bytes, as pairs of halves."""
    made: dict[tuple[View, int], Kernel] = {}

    def change(view: View) -> View:
        if view.dynamic is None:
            return view
        scale = min(view.buffer.dtype.itemsize, 2)
        moving = [axis for axis, stride in enumerate(view.dynamic.strides) if stride]
        shape = tuple(kernel.shape[axis] for axis in moving)
        strides = tuple(2 * stride for stride in dense_strides(shape))
        source = replace(view.dynamic, strides=tuple(view.dynamic.strides[axis] for axis in moving))
        if (source, scale) not in made:
            pairs = Buffer(kernel.name, 2 * math.prod(shape), -(1 << 15), (1 << 15) - 1)
            halves = _planes(ir.apply(p.MUL, ir.load(source), scale), 2)
            stores = tuple(Store(View(pairs, place, strides), half) for place, half in enumerate(halves))
            made[source, scale] = Kernel(kernel.name, shape, stores)
        spread = tuple(dict(zip(moving, strides)).get(axis, 0) for axis in range(len(view.strides)))
        return replace(view, dynamic=View(made[source, scale].writes[0].buffer, 0, spread))

    changed = with_views(kernel, kernel.shape, change)
    return [*made.values(), changed]


def _planes(value: Expr, count: int) -> list[Expr]:
    """The lowest is the value itself: shifted, it could fold to a constant and lose its saturations."""
    return [value, *(ir.apply(p.SHIFT, value, PLANE_BITS * plane) for plane in range(1, count))]


def _lowered(kernel: Kernel, aliases: Aliases) -> Kernel:
    stores = []
    for store in kernel.stores:
        value = ir.apply(p.ADD, store.value, ir.load(store.view)) if store.add else store.value
        planes = aliases.planes(store.view.buffer)
        for buffer, part in zip(planes, _planes(value, len(planes))):
            stores.append(replace(store, view=replace(store.view, buffer=buffer), value=part))
    kernel = replace(kernel, stores=tuple(stores))
    return kernel.storing(_for_lanes(kernel.values, aliases))


def _for_lanes(roots: list[Expr], aliases: Aliases) -> list[Expr]:
    """Nothing is simplified on the way, since that would join what has just been cut to the lanes' sizes."""
    rebuilt: dict[Expr, Expr] = {}
    for expr in ir.walk(roots):
        args = tuple(rebuilt[arg] for arg in expr.args)
        new = expr if args == expr.args else replace(expr, args=args)
        if isinstance(new, Reduce) and not new.multiplied:
            new = replace(new, body=_for_lanes([new.body], aliases)[0])
        elif isinstance(new, Load) and new.view.buffer.dtype.itemsize == 8:
            new = _with_bounds_of(new, _long_load(new.view, aliases))
        elif isinstance(new, Apply):
            new = _expanded(new)
        rebuilt[expr] = new
    return [rebuilt[root] for root in roots]


def _long_load(view: View, aliases: Aliases) -> Expr:
    """A lane reads at most two planes at once."""
    upper = ir.load(replace(view, buffer=aliases.upper(view.buffer)))
    lowest = ir.load(replace(view, buffer=aliases.planes(view.buffer)[0]))
    return ir.apply(
        p.ADD, ir.apply(p.MUL, upper, 1 << PLANE_BITS), ir.apply(p.AND, lowest, (1 << PLANE_BITS) - 1)
    )


def _with_bounds_of(original: Expr, equal: Expr) -> Expr:
    """An equal expression keeps the original's bounds, which its own form may not prove."""
    return replace(equal, low=original.low, high=original.high)


def _unfoldable(expr: Apply) -> Expr:
    """With bounds of one value, a saturation would later be folded away, and its count with it."""
    if expr.low < expr.high:
        return expr
    return replace(expr, low=expr.low - 1) if expr.low > 0 else replace(expr, high=expr.high + 1)


def _expanded(expr: Apply) -> Expr:
    value = expr.args[0]
    if expr.primitive is p.ABS:
        return _with_bounds_of(expr, Apply(0, 0, (_expanded_product(value, -1), value), p.MAX))
    if expr.primitive is p.ROUND and _is_masked(value):
        # A pass rounds before it chooses.
        condition, chosen, zero = value.args
        bounds = p.ROUND.bounds(*((each.low, each.high) for each in (chosen, expr.args[1])))
        return Apply(
            expr.low, expr.high, (condition, Apply(*bounds, (chosen, expr.args[1]), p.ROUND), zero), p.SELECT
        )
    if expr.primitive is p.SATURATE:
        if max(limit.bits for limit in expr.args[1:]) <= OPERAND_BITS:
            return _unfoldable(expr)
        # The clamp stage has 16 bits. It still counts, by clamping what was cut off to zero.
        limited = ir.apply(p.MIN, ir.apply(p.MAX, value, expr.args[1]), expr.args[2])
        cut_off = ir.apply(p.ADD, value, _expanded_product(limited, -1))
        count = _unfoldable(Apply(0, 0, (cut_off, ir.const(0), ir.const(0)), p.SATURATE))
        return _unfoldable(Apply(expr.low, expr.high, (count, limited), p.ADD))
    factor = ir.constant_operand(expr, p.MUL)
    return expr if factor is None or _fits(value, factor) else _expanded_product(value, factor)


def _is_masked(expr: Expr) -> bool:
    """Whether it is a reduction's result or else zero, as a gradient behind a ReLU is."""
    return ir.is_apply(expr, p.SELECT) and expr.args[2] is ir.const(0) and bool(ir.reductions(expr.args[1:]))


def _fits(value: Expr, factor: int) -> bool:
    return ir.const(factor).bits <= (COEFFICIENT_BITS if value.bits <= OPERAND_BITS else FACTOR_BITS)


def _expanded_product(value: Expr, factor: int) -> Expr:
    """A product by any constant, 16 bits of it at a time. It is built by hand, or it would fold again."""
    low, high = sorted((value.low * factor, value.high * factor))
    if isinstance(value, ir.Const):
        return ir.const(low)
    if _fits(value, factor):
        return Apply(low, high, (value, ir.const(factor)), p.MUL)
    upper, lower = divmod(factor, 1 << PLANE_BITS)
    result = _expanded_product(_expanded_product(value, upper), 1 << PLANE_BITS)
    return Apply(low, high, (result, _expanded_product(value, lower)), p.ADD) if lower else result
