"""Whatever follows a rounding to a byte, such as a leaky ReLU or a zero point, as a table in the same pass.

A byte has 256 values, and a table 256 segments, which the high byte of its argument picks. So the rounding
keeps eight more bits, clears them, and lands on the start of the segment that holds the function's value.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.expr import Apply, Const, Expr, Lookup
from accel.ir.format import OPERAND_BITS, VALUE_BITS
from accel.ir.program import Kernel
from accel.ir.splitting import substituted
from accel.ir.view import Buffer

BYTE_BITS = 8
LEAST_BYTE = -128


def tabulated(kernel: Kernel) -> Kernel | None:
    """The kernel with a table for the last function of a rounded byte in it, if it has one."""
    users: dict[Expr, list[Expr | None]] = defaultdict(list)
    for root in kernel.values:
        users[root].append(None)
    for expr in ir.walk(kernel.values):
        for arg in expr.args:
            users[arg].append(expr)
    for byte in reversed(ir.walk(kernel.values)):
        rounding = _rounding_of(byte)
        if rounding is None:
            continue
        # The table's first segment is for this value, which is -128 if the byte is a signed one.
        first = int(np.clip(LEAST_BYTE, byte.high - p.TABLE_SEGMENTS + 1, byte.low))
        values = np.clip(first + np.arange(p.TABLE_SEGMENTS + 1), byte.low, byte.high)
        top, found = byte, None
        while len(set(users[top])) == 1 and (user := users[top][0]) and _is_function_of(user, top):
            top, values = user, _evaluated(user, top, values)
            found = (top, values) if top.bits <= OPERAND_BITS else found
        if found:
            table = Buffer.constant(kernel.name, found[1])
            return substituted(kernel, found[0], ir.lookup(_segment_start(byte, rounding, first), table))
    return None


def _is_clamp(expr: Expr) -> bool:
    return isinstance(expr, Apply) and expr.primitive in (p.MIN, p.MAX) and isinstance(expr.args[1], Const)


def _rounding_of(byte: Expr) -> Expr | None:
    """The rounding, by eight bits or more, that an expression of at most 256 values clamps."""
    if byte.high - byte.low >= p.TABLE_SEGMENTS or not _is_clamp(byte) or not _is_clamp(byte.args[0]):
        return None
    inner = byte.args[0].args[0]
    shift = ir.constant_operand(inner, p.ROUND)
    is_suitable = (
        shift is not None
        and shift >= BYTE_BITS
        and max(inner.args[0].bits, shift + byte.bits) < VALUE_BITS - 1
    )
    return inner if is_suitable else None


def _is_function_of(user: Expr, operand: Expr) -> bool:
    """A saturation is none, since it counts too."""
    is_pure = isinstance(user, Lookup) or (isinstance(user, Apply) and user.primitive is not p.SATURATE)
    return is_pure and all(arg is operand or isinstance(arg, Const) for arg in user.args)


def _evaluated(user: Expr, operand: Expr, values: np.ndarray) -> np.ndarray:
    if isinstance(user, Lookup):
        return p.interpolate(user.table.initial(), values)
    assert isinstance(user, Apply)
    return user.primitive.numpy(*(values if arg is operand else np.int64(arg.low) for arg in user.args))


def _segment_start(byte: Expr, rounding: Expr, first: int) -> Expr:
    value, shift = rounding.args[0], rounding.args[1].low
    moved = LEAST_BYTE - first
    finer = ir.apply(p.SHIFT, ir.apply(p.ADD, value, (2 * moved + 1) << (shift - 1)), shift - BYTE_BITS)
    start = Apply(finer.low & -256, finer.high & -256, (finer, ir.const(-256)), p.AND)
    low, high = ((limit + moved) << BYTE_BITS for limit in (byte.low, byte.high))
    return ir.apply(p.MIN, ir.apply(p.MAX, start, low), high)
