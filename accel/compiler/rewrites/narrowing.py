"""Store a value before the scale and offset that widen it, and let its readers apply those.

Attention scores, for one, are bytes times a constant of 15 bits. As bytes they are a quarter of the traffic.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from accel.compiler.memory import stored_bytes
from accel.compiler.rewrites.forms import Change, Forms, Temporary
from accel.engine.config import EngineConfig
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.expr import Apply, Const, Expr, Load, Reduce
from accel.ir.program import Kernel, Store
from accel.ir.view import Buffer


def narrowings(forms: Forms, config: EngineConfig) -> Iterator[Change]:
    for temporary in forms.temporaries():
        if temporary.buffer.fill is None and (change := _narrowed(temporary)):
            yield change


def _narrowed(temporary: Temporary) -> Change:
    old, value = temporary.buffer, temporary.store.value
    widening: list[Apply] = []
    while isinstance(value, Apply) and value.primitive in (p.ADD, p.MUL) and isinstance(value.args[1], Const):
        widening.insert(0, value)
        value = value.args[0]
    new = replace(old, low=value.low, high=value.high)
    if stored_bytes(new) >= stored_bytes(old) or any(_multiplies(each, old) for each in temporary.users):
        return {}

    def reading_new(expr: Expr) -> Expr:
        if isinstance(expr, Reduce):
            (body,) = ir.rewrite([expr.body], reading_new)
            return ir.reduce(expr.primitive, expr.extents, body, (expr.low, expr.high))
        if isinstance(expr, Load) and expr.view.buffer is old:
            expr = ir.load(replace(expr.view, buffer=new))
            for step in widening:
                expr = ir.apply(step.primitive, expr, step.args[1])
        return expr

    narrow = Store(replace(temporary.store.view, buffer=new), value)
    stores = tuple(narrow if store is temporary.store else store for store in temporary.writer.stores)
    change = {each: each.storing(ir.rewrite(each.values, reading_new)) for each in temporary.readers}
    return change | {temporary.writer: replace(temporary.writer, stores=stores)}


def _multiplies(kernel: Kernel, buffer: Buffer) -> bool:
    """The array takes its operands as they are stored."""
    factors = kernel.reduction.multiplied if kernel.reduction else None
    return any(factor.view.buffer is buffer for factor in factors or ())
