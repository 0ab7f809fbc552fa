"""Expressions that need fewer 64-bit operations, which a graphics processor does slowly.

Intervals alone cannot prove the range of a value that is scaled by its own bit length. And a limit is cheaper
after a rounding than before it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from accel.ir.expr import Apply, Const, Expr, apply, is_apply, walk
from accel.ir.primitives import BIT_LENGTH, MAX, MIN, ROUND, SATURATE, Interval
from accel.opencl.values import is_wide


def tightened(roots: Sequence[Expr]) -> list[Expr]:
    """Equal expressions with the same leaves, narrower bounds, and no limit that is never reached."""
    nodes = walk(roots)
    proved: dict[Expr, Interval] = {}
    for node in nodes:
        if is_apply(node, BIT_LENGTH):
            proved |= _by_cases(node, nodes)
    rebuilt: dict[Expr, Expr] = {}
    for node in nodes:
        args = tuple(rebuilt[arg] for arg in node.args)
        low, high = proved.get(node, (node.low, node.high))
        if _changes_nothing(node, args):
            rebuilt[node] = args[0]
        elif is_apply(node, ROUND) and (limited := _rounded_first(*args)):
            rebuilt[node] = limited
        elif args != node.args or node in proved:
            # Unlike `apply`, this never makes one of two saturations, each of which counts.
            rebuilt[node] = replace(node, low=low, high=high, args=args) if args else node
        else:
            rebuilt[node] = node
    return [rebuilt[root] for root in roots]


def _rounded_first(value: Expr, amount: Expr) -> Expr | None:
    """A wide minimum or maximum, rounded, as that of its rounded operands, if those are narrow."""
    if not isinstance(value, Apply) or value.primitive not in (MIN, MAX) or not any(map(is_wide, value.args)):
        return None
    operands = [_rounded_first(arg, amount) or apply(ROUND, arg, amount) for arg in value.args]
    limited = apply(value.primitive, *operands)
    # A simplification must not drop a saturation.
    has_saturations = any(is_apply(node, SATURATE) for node in walk([value, amount]))
    return None if has_saturations or any(map(is_wide, operands)) else limited


def _changes_nothing(limit: Expr, args: Sequence[Expr]) -> bool:
    if is_apply(limit, SATURATE):
        return args[1].high <= args[0].low and args[0].high <= args[2].low
    if is_apply(limit, MAX):
        return args[1].high <= args[0].low
    return is_apply(limit, MIN) and args[0].high <= args[1].low


def _by_cases(length: Expr, nodes: Sequence[Expr]) -> dict[Expr, Interval]:
    """The bounds of what depends only on the operand of `length`, taking each bit length in turn."""
    (value,) = length.args
    lengths = range(length.low, length.high + 1)
    cases = {
        value: [
            (max(value.low, 1 << bits - 1) if bits else value.low, min(value.high, (1 << bits) - 1))
            for bits in lengths
        ]
    }
    for node in nodes:
        if isinstance(node, Const):
            cases[node] = [(node.value, node.value)] * len(lengths)
        elif isinstance(node, Apply) and node is not value and all(arg in cases for arg in node.args):
            cases[node] = [node.primitive.bounds(*each) for each in zip(*(cases[arg] for arg in node.args))]
    return {
        node: (max(node.low, min(low for low, _ in each)), min(node.high, max(high for _, high in each)))
        for node, each in cases.items()
    }
