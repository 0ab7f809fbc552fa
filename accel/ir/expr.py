"""Integer expressions: what a kernel computes for each element.

Expressions are interned, so equal ones are the same object and form a graph without repeats. Each knows
the interval that it can take, which is how backends prove that their registers cannot overflow.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from accel.ir.format import OPERAND_BITS, signed_bits
from accel.ir.primitives import (
    ADD,
    MAX,
    MIN,
    MUL,
    ROUND,
    SATURATE,
    SELECT,
    SHIFT,
    Primitive,
    Product,
    interpolate,
)
from accel.ir.view import Buffer, Shape, View


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    low: int
    high: int
    args: tuple[Expr, ...]

    @property
    def bits(self) -> int:
        return signed_bits(self.low, self.high)

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.low}, {self.high}]"


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr):
    value: int


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    view: View


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expr):
    """A primitive on `args`. A constant operand of ADD, MUL, MIN or MAX comes last.

    SELECT's condition is never a constant.
    """

    primitive: Primitive


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Expr):
    """The 16-bit `args[0]` interpolated in a constant table of 257 16-bit points."""

    table: Buffer


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Expr):
    """ADD or MAX of `body` over further axes. To the expression around it, this is a leaf."""

    primitive: Primitive
    extents: Shape
    body: Expr

    @property
    def factors(self) -> tuple[Load, Load] | None:
        """The two 16-bit operands, if this is a contraction with exact products."""
        return self.multiplied if is_apply(self.body, MUL) else None

    @property
    def multiplied(self) -> tuple[Load, Load] | None:
        """As `factors`, but also if the products are those of a user's `multiplier`."""
        if self.primitive is ADD and (self.multiplier or is_apply(self.body, MUL)):
            left, right = self.body.args
            if isinstance(left, Load) and isinstance(right, Load):
                return (left, right) if max(left.bits, right.bits) <= OPERAND_BITS else None
        return None

    @property
    def multiplier(self) -> Product | None:
        body = self.body
        return body.primitive if isinstance(body, Apply) and isinstance(body.primitive, Product) else None

    @property
    def operand_orders(self) -> list[tuple[View, View]]:
        """The orders in which a contraction's operands give the same products."""
        assert self.multiplied is not None
        left, right = (operand.view for operand in self.multiplied)
        return (
            [(left, right)]
            if self.multiplier and not self.multiplier.commutes
            else [(left, right), (right, left)]
        )


_Node = TypeVar("_Node", bound=Hashable)
_Kind = TypeVar("_Kind", bound=Expr)
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


def _intern(kind: type[_Kind], *fields: Any) -> _Kind:
    return _interned.setdefault((kind, *fields), kind(*fields))


def is_apply(expr: Expr, primitive: Primitive) -> bool:
    return isinstance(expr, Apply) and expr.primitive is primitive


def constant_operand(expr: Expr, primitive: Primitive) -> int | None:
    """`c`, if the expression is `primitive(x, c)`."""
    if is_apply(expr, primitive) and isinstance(expr.args[1], Const):
        return expr.args[1].value
    return None


def const(value: int) -> Const:
    return _intern(Const, int(value), int(value), (), int(value))


def load(view: View) -> Load:
    return _intern(Load, view.buffer.low, view.buffer.high, (), view)


def lookup(value: Expr, table: Buffer) -> Expr:
    assert table.data is not None and value.bits <= OPERAND_BITS
    knots = np.arange((value.low + 255) & ~255, value.high + 1, 256)
    reached = interpolate(table.data, np.concatenate([knots, [value.low, value.high]]))
    return _intern(Lookup, int(reached.min()), int(reached.max()), (value,), table)


def reduce(primitive: Primitive, extents: Shape, body: Expr, bounds: tuple[int, int] | None = None) -> Reduce:
    """`bounds` is for callers that can prove more than the count of terms does."""
    terms = math.prod(extents) if primitive is ADD else 1
    low, high = bounds or (body.low * terms, body.high * terms)
    return _intern(Reduce, low, high, (), primitive, extents, body)


def apply(primitive: Primitive, *operands: Expr | int) -> Expr:
    """A primitive on its operands, simplified without changing any value."""
    args = tuple(operand if isinstance(operand, Expr) else const(operand) for operand in operands)
    if primitive in (ADD, MUL, MIN, MAX) and isinstance(args[0], Const):
        args = args[::-1]
    if primitive is SELECT and isinstance(args[0], Const):
        return args[1] if args[0].value else args[2]
    low, high = primitive.bounds(*((arg.low, arg.high) for arg in args))
    if primitive is MUL and args[0] is args[1]:
        low = max(low, 0)
    if primitive is SATURATE:
        if (low, high) == (args[0].low, args[0].high):
            return args[0]
    elif low == high:
        return const(low)
    elif all(isinstance(arg, Const) for arg in args):
        return const(primitive.numpy(*(np.int64(arg.low) for arg in args)))
    elif len(args) == 2 and (simpler := _simplified(primitive, *args)) is not None:
        return simpler
    return _intern(Apply, low, high, args, primitive)


def _simplified(primitive: Primitive, left: Expr, right: Expr) -> Expr | None:
    if primitive in (MIN, MAX):
        for lesser, greater in ((left, right), (right, left)):
            if lesser.high <= greater.low:
                return lesser if primitive is MIN else greater
    if not isinstance(right, Const):
        return None
    value = right.value
    if (primitive in (ADD, SHIFT, ROUND) and value == 0) or (primitive is MUL and value == 1):
        return left
    if primitive in (ADD, MUL) and (inner := constant_operand(left, primitive)) is not None:
        return apply(primitive, left.args[0], inner + value if primitive is ADD else inner * value)
    term = constant_operand(left, ADD)
    if primitive is MUL and term is not None and (scaled := apply(MUL, left.args[0], value)).bits <= 32:
        return apply(ADD, scaled, term * value)
    if primitive in (SHIFT, ROUND):
        # Shifts keep order, so a limit can follow them, where it is narrow and joins the saturation.
        for limit in (MIN, MAX):
            if constant_operand(left, limit) is not None:
                return apply(limit, *(apply(primitive, arg, right) for arg in left.args))
        factor = constant_operand(left, MUL)
        if factor is not None and factor % 2 == 0:
            common = min(value, (factor & -factor).bit_length() - 1)
            return apply(primitive, apply(MUL, left.args[0], factor >> common), value - common)
    return None


def operands_first(roots: Iterable[_Node], operands: Callable[[_Node], Sequence[_Node]]) -> list[_Node]:
    """Every node under `roots` once, each after its operands. Without recursion, depth has no limit."""
    seen: dict[_Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            seen.setdefault(node)
        elif node not in seen:
            stack += [(node, True), *((operand, False) for operand in reversed(operands(node)))]
    return list(seen)


def walk(roots: Iterable[Expr], *, into_reductions: bool = False) -> list[Expr]:
    """Every expression under `roots` once, operands before their users."""
    return operands_first(
        roots, lambda expr: (expr.body,) if into_reductions and isinstance(expr, Reduce) else expr.args
    )


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr]) -> list[Expr]:
    """Rebuild expressions from the leaves up, passing each rebuilt node through `rule`."""
    roots = list(roots)
    rebuilt: dict[Expr, Expr] = {}
    for expr in walk(roots):
        args = tuple(rebuilt[arg] for arg in expr.args)
        if args == expr.args:
            rebuilt[expr] = rule(expr)
        elif isinstance(expr, Lookup):
            rebuilt[expr] = rule(lookup(args[0], expr.table))
        else:
            assert isinstance(expr, Apply)
            rebuilt[expr] = rule(apply(expr.primitive, *args))
    return [rebuilt[root] for root in roots]


def map_views(roots: Iterable[Expr], change: Callable[[View], View]) -> list[Expr]:
    """The same expressions with every view changed, those inside reductions too."""

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Load):
            return load(change(expr.view))
        if isinstance(expr, Reduce):
            (body,) = map_views([expr.body], change)
            return reduce(expr.primitive, expr.extents, body, (expr.low, expr.high))
        return expr

    return rewrite(roots, rule)


def views(roots: Iterable[Expr]) -> list[View]:
    """Every view that the expressions read, those of dynamic offsets too."""
    loads = (expr for expr in walk(roots, into_reductions=True) if isinstance(expr, Load))
    return [part for expr in loads for part in expr.view.parts()]


def reductions(roots: Iterable[Expr]) -> list[Reduce]:
    return [expr for expr in walk(roots) if isinstance(expr, Reduce)]
