"""Cover expressions with passes through the lanes' pipeline.

One pass computes `table(clamp(primitive(shift((a + b) * m + c * n, s), d)))`. Matching is greedy, and peels
those stages off an expression from the outside in. What is left in an operand is a constant, a load, or a
*temporary*: a value that an earlier pass leaves among the sums.

A pass can read only so many memories and temporaries at once. When a match needs more, one of its
subexpressions is *cut*, that is, made a temporary, and matching starts again. An expression with several
users is always a temporary, so nothing is computed twice.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from accel.engine.commands import COEFFICIENT_BITS, FACTOR_BITS, Clamp
from accel.engine.extensions import ALU, is_same
from accel.errors import InputError
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.expr import Apply, Const, Expr, Load, Lookup, Reduce, operands_first
from accel.ir.format import OPERAND_BITS
from accel.ir.view import Buffer, View

COMMUTATIVE = (p.ADD, p.MIN, p.MAX, p.AND)
SHIFT_SCALES = (-2, -1, 2)
"""Besides 1, what the shifter can multiply its variable amount by."""
TABLE_SHIFTS = 16
"""The descriptor's `table_shift` has four bits."""
HAVE_CONSTANTS = "mcnd"
"""The operands for which the descriptor holds a constant."""
OPERAND_MEMORIES = 3
"""X, Y and Z."""
ARRAY_PRIORITY = 1000
"""Above any expression's depth: only operand `a` can read the array, so its term must come first."""

IDLE = {
    **dict.fromkeys("abmcnds", 0),
    **dict.fromkeys(
        ("shift", "round", "bit_length", "arithmetic", "reduce", "clamp", "lookup", "n_fixed"), 0
    ),
    **dict.fromkeys(("negate_m", "negate_s", "double_s"), 0),
    "m_fixed": 1,
    "c_fixed": 1,
}
"""The settings with which a pass copies `a`."""


@dataclass(eq=False)
class Pass:
    """`settings` are descriptor fields. Operands are named as in the formula; `a` may be the array."""

    result: Expr
    settings: dict[str, int] = field(default_factory=lambda: dict(IDLE))
    loads: dict[str, Load] = field(default_factory=dict)
    temporaries: dict[str, Expr] = field(default_factory=dict)
    from_array: bool = False
    table: Buffer | None = None
    stores: list[View] = field(default_factory=list)

    def copy(self) -> Pass:
        return Pass(
            self.result,
            dict(self.settings),
            dict(self.loads),
            dict(self.temporaries),
            self.from_array,
            self.table,
        )

    @property
    def fits_ports(self) -> bool:
        """Whether the lanes can read all the operands at once.

        A load of over 16 bits takes both Y and Z. Each half of the sums gives one temporary, but a pass that
        drains the array must leave both to the partial sums.
        """
        loads = set(self.loads.values())
        wide = sum(is_wide(load) for load in loads)
        sums = len(set(self.temporaries.values()))
        return wide <= 1 and len(loads) + wide <= OPERAND_MEMORIES and sums <= (0 if self.from_array else 2)


def is_wide(load: Load) -> bool:
    return load.view.buffer.dtype.itemsize > 2


def _affine(amount: Expr) -> tuple[int, int, Expr]:
    """A shift's amount as `constant + scale * s`, for the scales that the shifter has."""
    constant = ir.constant_operand(amount, p.ADD)
    if constant is not None:
        amount = amount.args[0]
    scale = ir.constant_operand(amount, p.MUL)
    if scale is not None and scale in SHIFT_SCALES:
        return constant or 0, scale, amount.args[0]
    return constant or 0, 1, amount


def _operands(expr: Expr) -> Sequence[Expr]:
    """What an expression needs computed. Each shift works out its own amount."""
    if ir.is_apply(expr, p.SHIFT) or ir.is_apply(expr, p.ROUND):
        return expr.args[0], _affine(expr.args[1])[2]
    return expr.args


class Matcher:
    """Collects in `passes`, operands first, those that compute the `roots` that are asked for.

    With `array`, a reduction is read from the array. Without, an earlier routine has left it among the sums.
    Each of the methods for a stage takes what it can of an expression, and returns the rest.
    """

    def __init__(self, roots: Sequence[Expr], alu: Sequence[p.Primitive], *, array: bool = False) -> None:
        self.array, self.alu = array, alu
        self.uses = Counter(
            [*roots, *(arg for expr in operands_first(roots, _operands) for arg in _operands(expr))]
        )
        self.cut: set[Expr] = set()
        self.passes: dict[Expr, Pass] = {}
        self._root: Expr | None = None

    def compute(self, root: Expr) -> Pass:
        if root not in self.passes:
            self.passes[root] = self._with_operands(self._match(root))
        return self.passes[root]

    def reduce(self, reduction: Reduce) -> Pass:
        """The pass that accumulates a reduction's body."""
        self.passes[reduction] = self._with_operands(self._match(reduction, reducing=True))
        return self.passes[reduction]

    def _with_operands(self, found: Pass) -> Pass:
        for operand in found.temporaries.values():
            if self.array or not isinstance(operand, Reduce):
                self.compute(operand)
        return found

    def _can_inline(self, expr: Expr) -> bool:
        """Whether an expression may be computed inside the pass of its user."""
        return expr is self._root or (self.uses[expr] <= 1 and expr not in self.cut)

    def _is(self, expr: Expr, *primitives: p.Primitive) -> bool:
        return isinstance(expr, Apply) and expr.primitive in primitives and self._can_inline(expr)

    def _match(self, root: Expr, *, reducing: bool = False) -> Pass:
        """Take as many stages as the ports allow, giving up the innermost first."""
        node = root
        while True:
            self._root = node
            found = Pass(root)
            if reducing and isinstance(root, Reduce):
                found.settings |= {"arithmetic": 1, "primitive": ALU.index(root.primitive), "reduce": 1}
                inner = [root.body]
            else:
                inner = [self._table(found, node)]
                inner += [self._clamp(found, inner[-1])]
                inner += [self._arithmetic(found, inner[-1])]
            inner += [self._shift(found, inner[-1])]
            if complete := self._linear(found, inner[-1]):
                return complete
            # The pass needs too many operands, so something inside it gets a pass of its own.
            candidates = [*reversed(inner), *found.loads.values()]
            chosen = next((each for each in candidates if each is not node and self._can_cut(each)), None)
            if chosen is not None:
                self.cut.add(chosen)
            elif isinstance(node, Apply) and node.primitive is p.SELECT:
                node = self._blend(*node.args)
            else:
                raise AssertionError(f"no pass computes {node}")

    def _can_cut(self, expr: Expr) -> bool:
        if isinstance(expr, Load | Const):
            return expr not in self.cut
        return self._can_inline(expr) and (self.array or not isinstance(expr, Reduce))

    def _blend(self, condition: Expr, chosen: Expr, other: Expr) -> Expr:
        """A choice among three temporaries, as arithmetic on two at a time."""
        self.cut |= {condition, chosen, other}
        negated = Apply(-other.high, -other.low, (other, ir.const(-1)), p.MUL)
        difference = Apply(chosen.low - other.high, chosen.high - other.low, (chosen, negated), p.ADD)
        step = Apply(min(difference.low, 0), max(difference.high, 0), (difference, condition), p.MUL)
        self.cut |= {difference, step}
        return ir.apply(p.ADD, step, other)

    def _operand(self, found: Pass, name: str, expr: Expr) -> None:
        if isinstance(expr, Const) and name in HAVE_CONSTANTS:
            found.settings[f"{name}_fixed"] = expr.value
        elif isinstance(expr, Load) and (expr is self._root or expr not in self.cut):
            found.loads[name] = expr
        elif isinstance(expr, Reduce) and self.array and name == "a" and self._can_inline(expr):
            found.from_array = True
        else:
            found.temporaries[name] = expr

    def _table(self, found: Pass, node: Expr) -> Expr:
        shift, rounds, inner = 0, False, node
        if (
            self._is(node, p.SHIFT, p.ROUND)
            and isinstance(node.args[1], Const)
            and node.args[1].value < TABLE_SHIFTS
        ):
            shift, rounds, inner = node.args[1].value, ir.is_apply(node, p.ROUND), node.args[0]
        if not (isinstance(inner, Lookup) and self._can_inline(inner)):
            return node
        found.table = inner.table
        found.settings |= {"lookup": 1, "table_shift": shift, "table_round": rounds}
        return inner.args[0]

    def _clamp(self, found: Pass, node: Expr) -> Expr:
        if self._is(node, p.SATURATE):
            found.settings |= {"clamp": Clamp.COUNTED, "low": node.args[1].low, "high": node.args[2].low}
            return node.args[0]
        outer = node
        while outer.bits <= OPERAND_BITS and self._is(node, p.MIN, p.MAX) and isinstance(node.args[1], Const):
            found.settings |= {"clamp": Clamp.QUIET, "low": outer.low, "high": outer.high}
            node = node.args[0]
        return node

    def _priority(self, expr: Expr) -> int:
        """How much is gained by making an expression a pass's main operand."""
        if not self._can_inline(expr):
            return 0
        if isinstance(expr, Reduce):
            return ARRAY_PRIORITY if self.array else 0
        return 1 + max(map(self._priority, expr.args)) if expr.args else 0

    def _arithmetic(self, found: Pass, node: Expr) -> Expr:
        if not isinstance(node, Apply) or not self._can_inline(node):
            return node
        place = next((place for place, each in enumerate(self.alu) if is_same(node.primitive, each)), None)
        if place is None:
            if node.primitive not in p.PRIMITIVES.values():
                raise InputError(
                    f"the engine's lanes have no primitive '{node.primitive}'; add it with `with_primitives`"
                )
            return node
        *condition, main, other = node.args
        if node.primitive is p.ADD:
            shifts = [arg for arg in node.args if self._is(arg, p.SHIFT, p.ROUND)]
            if not shifts:
                return node
            if max(shifts, key=self._priority) is not main:
                main, other = other, main
        elif node.primitive in COMMUTATIVE and self._priority(other) > self._priority(main):
            main, other = other, main
        found.settings |= {"arithmetic": 1, "primitive": place}
        self._operand(found, "d", other)
        if condition:
            self._operand(found, "c", condition[0])
        return main

    def _shift(self, found: Pass, node: Expr) -> Expr:
        if not self._is(node, p.SHIFT, p.ROUND):
            return node
        value, amount = node.args
        found.settings["round"] = ir.is_apply(node, p.ROUND)
        if isinstance(amount, Const):
            found.settings["shift"] = amount.value
            return value
        found.settings["shift"], scale, amount = _affine(amount)
        found.settings |= {"negate_s": scale < 0, "double_s": abs(scale) == 2}
        self._operand(found, "s", amount)
        return value

    def _terms(self, node: Expr) -> list[Expr]:
        return [term for arg in node.args for term in self._terms(arg)] if self._is(node, p.ADD) else [node]

    def _linear(self, outer: Pass, node: Expr) -> Pass | None:
        """Place a sum's terms. If some are left over, those that fit become a pass of their own."""
        terms = self._terms(node)
        while True:
            # The array's term first, then those that only `(a + b) * m` can take, then products.
            terms.sort(
                key=lambda term: (
                    self._priority(term) < ARRAY_PRIORITY,
                    self._as_side_product(term) is not None,
                    not self._is(term, p.MUL),
                )
            )
            found, placed = outer, []
            for term in terms:
                if (better := self._place(found, term)) is not None:
                    found = better
                    placed.append(term)
            left = list((Counter(terms) - Counter(placed)).elements())
            if not left and found.fits_ports:
                return found
            part = functools.reduce(functools.partial(ir.apply, p.ADD), placed) if len(placed) > 1 else None
            if part is not None and part not in self.cut:
                terms = [part, *left]
            else:
                part = next((t for t in [*placed, *left] if t is not self._root and self._can_cut(t)), None)
                if part is None and self._is(terms[0], p.MUL):
                    part = next((arg for arg in terms[0].args if self._can_cut(arg)), None)
                if part is None or (outer.temporaries and len(terms) > 1):
                    return None
            self.cut.add(part)

    def _as_side_product(self, term: Expr) -> dict[str, Expr] | None:
        """The term as `c * n`, if it fits."""
        if not self._is(term, p.MUL):
            return {"n": term} if term.bits <= COEFFICIENT_BITS else None
        for c, n in (term.args, term.args[::-1]):
            if (
                c.bits <= OPERAND_BITS
                and n.bits <= COEFFICIENT_BITS
                and (isinstance(n, Load) or not isinstance(c, Const))
            ):
                return {"c": c, "n": n}
        return None

    def _as_main_product(self, term: Expr) -> list[dict[str, Expr]]:
        """The ways to have the term as `(a + b) * m`, best first."""
        if isinstance(term, Const):
            return [{"a": term}] if term in self.cut and term is not self._root else []
        factor = {}
        if self._is(term, p.MUL):
            inner = term.args[0]
            if (
                ir.constant_operand(term, p.MUL) == -1
                and self._is(inner, p.MUL)
                and min(arg.bits for arg in inner.args) <= OPERAND_BITS
            ):
                term, factor["negate_m"] = inner, term
            orders = [pair for pair in (term.args, term.args[::-1]) if pair[1].bits <= FACTOR_BITS]
            orders = [pair for pair in orders if not isinstance(pair[0], Const)]
            if not orders:
                return []
            term, factor["m"] = max(orders, key=lambda pair: self._priority(pair[0]))
        if self._is(term, p.BIT_LENGTH):
            return [
                {"a": term.args[0], "bit_length": term, **factor},
                *([{"a": term, **factor}] if factor else []),
            ]
        if self._is(term, p.ADD) and not isinstance(term.args[1], Const):
            a, b = sorted(term.args, key=self._priority, reverse=True)
            return [{"a": a, "b": b, **factor}, {"a": term, **factor}]
        return [{"a": term, **factor}]

    def _place(self, found: Pass, term: Expr) -> Pass | None:
        """The pass with one more term, if it has room."""
        settings, taken = found.settings, {*found.loads, *found.temporaries}
        if found.from_array:
            taken.add("a")
        plain = not self._is(term, p.MUL, p.BIT_LENGTH)
        options = [] if "a" in taken else self._as_main_product(term)
        main_is_plain = "a" in taken and not taken & {"b", "m"} and settings["m_fixed"] == 1
        if plain and main_is_plain and not settings["bit_length"] and not isinstance(term, Const):
            options.append({"b": term})
        if not taken & {"c", "n"} and settings["n_fixed"] == 0 and (side := self._as_side_product(term)):
            options.append(side)
        if plain and not (settings["arithmetic"] or settings["shift"] or "s" in taken):
            options.append({"d": term})
        for option in options:
            trial = found.copy()
            for name, operand in option.items():
                if name in ("bit_length", "negate_m"):
                    trial.settings[name] = 1
                else:
                    self._operand(trial, name, operand)
            if "d" in option:
                trial.settings |= {"arithmetic": 1, "primitive": ALU.index(p.ADD)}
            if trial.fits_ports:
                return trial
        return None
