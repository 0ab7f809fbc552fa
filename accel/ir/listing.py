"""Expressions and views as text, for printing a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from accel.ir.expr import Apply, Const, Expr, Load, Lookup, Reduce, walk
from accel.ir.primitives import ADD, MUL
from accel.ir.view import Buffer, View

_SYMBOLS = {ADD: "+", MUL: "*"}


class Labels(dict[Buffer, str]):
    """A short name for each buffer: a port's own, or else `c` for a constant or `t`, and a number."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        counts: Counter[str] = Counter()
        for buffer in buffers:
            is_port = buffer.role not in ("constant", "temporary")
            self[buffer] = buffer.name if is_port else f"{buffer.role[0]}{counts[buffer.role]}"
            counts[buffer.role] += 1


def _element(view: View, rank: int, labels: Labels) -> str:
    """The kernel's own axes are i0, i1 and so on, and the reduced ones r0, r1."""
    terms = []
    for axis, stride in enumerate(view.strides):
        index = f"i{axis}" if axis < rank else f"r{axis - rank}"
        if stride:
            terms.append(index if stride == 1 else f"{stride} {index}")
    if view.dynamic:
        terms.append(_element(view.dynamic, rank, labels))
    if view.offset or not terms:
        terms.append(str(view.offset))
    return f"{labels[view.buffer]}[{' + '.join(terms).replace('+ -', '- ')}]"


def statements(stores: Sequence[tuple[View, str, Expr]], rank: int, labels: Labels) -> list[str]:
    """A line for each (view, operator, value), after one for the reduction and for each shared value."""
    order = walk([value for _, _, value in stores], into_reductions=True)
    uses = Counter([*(value for _, _, value in stores), *(arg for expr in order for arg in expr.args)])
    texts: dict[Expr, str] = {}
    lines: list[str] = []
    for expr in order:
        args = [texts[arg] for arg in expr.args]
        if isinstance(expr, Const):
            text = str(expr.value)
        elif isinstance(expr, Load):
            text = _element(expr.view, rank, labels)
        elif isinstance(expr, Lookup):
            text = f"lookup({labels[expr.table]}, {args[0]})"
        elif isinstance(expr, Reduce):
            text = f"{'sum' if expr.primitive is ADD else 'max'} over {expr.extents} of {texts[expr.body]}"
        else:
            assert isinstance(expr, Apply)
            symbol = _SYMBOLS.get(expr.primitive)
            text = f"({args[0]} {symbol} {args[1]})" if symbol else f"{expr.primitive}({', '.join(args)})"
        if isinstance(expr, Reduce) or (expr.args and uses[expr] > 1):
            texts[expr] = f"v{len(lines)}"
            lines.append(f"{texts[expr]} = {text}")
        else:
            texts[expr] = text
    return lines + [f"{_element(view, rank, labels)} {sign} {texts[value]}" for view, sign, value in stores]
