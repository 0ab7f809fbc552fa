"""The few elements that one thread computes side by side, and how it reads and writes them."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from accel.ir.expr import Apply, Const, Expr, Load, Lookup, constant_operand, is_apply, walk
from accel.ir.placement import ceil_div
from accel.ir.primitives import ADD, BIT_LENGTH, MUL, ROUND, SATURATE, TABLE_SEGMENTS
from accel.ir.program import Kernel
from accel.ir.view import Buffer, View
from accel.opencl.gpu.ranges import tightened
from accel.opencl.source import Code, c_type
from accel.opencl.values import Point, Value, is_wide, literal, stepped, type_name

ABREAST = 16
"""Elements whose operations are interleaved. More hide more waits, and take more registers."""
FEWEST_CHECKED = 4
"""Saturations that repay a common test of whether any of them changes its value."""
WIDEST = 16
"""Bytes that a thread moves at once."""

Known = dict[Expr, Value]


@dataclass(frozen=True)
class Element(Point):
    """Scalar arithmetic in the forms that suit a graphics processor.

    Unless the condition `exists` holds, the element only repeats another, and its saturations do not count.
    """

    exists: str = "1"

    def _count(self, changed: str, kind: str, lanes: int) -> None:
        self.code.line(f"saturated += {changed} && {self.exists};")

    def extend(self, nodes: Iterable[Expr], values: Known) -> None:
        for node in nodes:
            if isinstance(node, Lookup) and (point := _table_point(node.args[0])):
                entry = f"{self.code.pointer(node.table)}[{values[point[0]].to('int')} + {point[1]}]"
                values[node] = self.let(entry, "int")
            super().extend([node], values)

    def _look_up(self, table: str, position: Value) -> Value:
        return self.let(f"look_up_alone({table}, {position.to('int')})", "int")

    def _apply(self, expr: Apply, args: list[Value]) -> Value:
        value = expr.args[0]
        if expr.primitive is BIT_LENGTH and value.low >= 0 and value.high < 1 << 32:
            return self.let(f"highest_bit({args[0].to('uint')}) + 1", "int")
        if expr.primitive is MUL and is_wide(expr):
            return self.let(_wide_product(expr, args), "long")
        if expr.primitive is ROUND and not isinstance(amount := expr.args[1], Const):
            shift = args[1].to("int")
            if not is_wide(value) and value.high + (1 << amount.high >> 1) < 1 << 31 and amount.high < 32:
                return self.let(f"shifted_int({args[0].to('int')} + half_step({shift}), {shift})", "int")
            if is_wide(value) and expr.bits < 31:
                return self.let(f"((int)shifted_long({args[0].to('long')} * 2, {shift}) + 1) >> 1", "int")
        return super()._apply(expr, args)


def _wide_product(product: Apply, args: Sequence[Value]) -> str:
    """Compilers lose track of which factors have only 32 bits, and then multiply all 64."""
    if not any(map(is_wide, product.args)):
        return f"wide_product({args[0].to('int')}, {args[1].to('int')})"
    is_unsigned = [arg.low >= 0 and arg.high < 1 << 32 for arg in product.args]
    return " * ".join(
        f"(long){arg.to('uint' if unsigned else 'long')}" for arg, unsigned in zip(args, is_unsigned)
    )


def _table_point(position: Expr) -> tuple[Expr, int] | None:
    """A value and a constant whose sum is the number of a table's point, if the position is always on one."""
    offset = constant_operand(position, ADD) or 0
    scaled = position.args[0] if offset else position
    if constant_operand(scaled, MUL) != 256 or offset % 256:
        return None
    return scaled.args[0], offset // 256 + TABLE_SEGMENTS // 2


def tables_of_points(kernels: Sequence[Kernel]) -> list[Buffer]:
    """The first kernel's tables, but for any in which one of the kernels interpolates."""
    tables = kernels[0].tables
    nodes = (node for kernel in kernels if tables for node in walk(tightened(kernel.values)))
    between = {node.table for node in nodes if isinstance(node, Lookup) and not _table_point(node.args[0])}
    return [table for table in tables if table not in between]


def _levels(roots: Sequence[Expr]) -> tuple[list[Expr], list[list[Expr]]]:
    """The roots with tight ranges, and their expressions by the number of saturations on the way to them."""
    tight = tightened(roots)
    depths: dict[Expr, int] = {}
    levels: dict[int, list[Expr]] = defaultdict(list)
    for node in walk(tight):
        depths[node] = max((depths[arg] for arg in node.args), default=0) + is_apply(node, SATURATE)
        levels[depths[node]].append(node)
    return tight, list(levels.values())


def evaluate(roots: Sequence[Expr], elements: Sequence[tuple[Element, Known]]) -> list[list[Value]]:
    """The roots' values for each element."""
    tight, levels = _levels(roots)
    for first in range(0, len(elements), ABREAST):
        abreast = elements[first : first + ABREAST]
        for level in levels:
            _saturate([node for node in level if is_apply(node, SATURATE)], abreast)
            for point, known in abreast:
                point.extend(level, known)
    return [[known[root] for root in tight] for _, known in elements]


def _saturate(nodes: Sequence[Expr], elements: Sequence[tuple[Element, Known]]) -> None:
    """Saturation is rare, so one test of many values mostly spares their clamps and counts."""
    nodes = [node for node in nodes if node.args[1].low < 1 << 31 and node.args[2].high >= -(1 << 31)]
    if len(nodes) * len(elements) < FEWEST_CHECKED:
        return
    code = elements[0][0].code
    tightest = [node for node in nodes if not any(_is_within(other, node) for other in nodes)]
    excesses: dict[int, str] = {}
    for node, (_, known) in itertools.product(nodes, elements):
        known.update((limit, literal(limit.low)) for limit in node.args[1:])
        value, kind = known[node.args[0]], "long" if is_wide(node) else "int"
        known[node] = Value(code.let(kind, value.to(kind)), kind)
        for word, low, high in _conditions(node, value) if node in tightest else ():
            excess = f"(uint){word} + {-low % (1 << 32)}U"
            excesses[high - low] = code.let("uint", f"max({excess}, {excesses.get(high - low, '0U')})")
    with code.block(f"if ({' | '.join(f'({excess} > {span}U)' for span, excess in excesses.items())})"):
        for node, (point, known) in itertools.product(nodes, elements):
            kind = "long" if any(map(is_wide, node.args)) else "int"
            arguments = ", ".join(known[arg].to(kind) for arg in node.args)
            code.line(
                f"{known[node].text} = saturate_{kind}_rarely({arguments}, {point.exists}, &saturated);"
            )


def _is_within(inner: Expr, outer: Expr) -> bool:
    """Whether one saturation has narrower limits for the same value, so that its test serves the other."""
    (value, low, high), (other, other_low, other_high) = inner.args, outer.args
    return value is other and other_low.low < low.low and high.high < other_high.high


def _conditions(saturation: Expr, value: Value) -> list[tuple[str, int, int]]:
    """Words with their limits. If they all keep to those, the saturation changes nothing."""
    low, high = saturation.args[1].low, saturation.args[2].high
    within_word = max(low, -(1 << 31)), min(high, (1 << 31) - 1)
    if not is_wide(saturation.args[0]):
        return [(value.to("int"), *within_word)]
    upper = f"({value.to('long')} >> 32)"
    if low <= -(1 << 32) and high >= (1 << 32) - 1:
        return [(upper, ceil_div(low, 1 << 32), (high + 1 >> 32) - 1)]
    if (low, high) == (0, (1 << 32) - 1):
        return [(upper, 0, 0)]
    is_word = f"({upper} ^ {value.to('int')} >> 31)", 0, 0
    return (
        [is_word]
        if within_word[1] - within_word[0] == (1 << 32) - 1
        else [is_word, (value.to("int"), *within_word)]
    )


def weighted(sums: Sequence[str], kind: str) -> str:
    """The total of sums of bytes, each of which weighs 256 times as much as the one before.

    The halves of a wide one are made apart, which takes fewer instructions than 64-bit additions.
    """
    lower = " + ".join(f"((uint){each} << {8 * place})" for place, each in enumerate(sums))
    if kind == "int" or len(sums) == 1:
        return f"(int)({lower})"
    upper = functools.reduce(lambda carried, each: f"(({carried} >> 8) + {each})", sums)
    return f"upsample({upper} >> {40 - 8 * len(sums)}, {lower})"


def is_aligned(view: View, axis: int, count: int) -> bool:
    """Whether each `count` elements along an axis are one aligned vector, but for a dynamic offset."""
    others = [stride for other, stride in enumerate(view.strides) if other != axis]
    return view.strides[axis] == 1 and all(stride % count == 0 for stride in (view.offset, *others))


def bundle_size(kernel: Kernel, axis: int, most: int) -> int:
    """How many neighbours a thread takes, so that it writes whole vectors."""
    for count in (16, 8, 4, 2):
        aligned = any(is_aligned(view, axis, count) and not view.dynamic for view in kernel.writes)
        if count <= most and kernel.shape[axis] % count == 0 and aligned:
            return count
    return 1


@dataclass(frozen=True)
class Bundle:
    """Neighbours along `axis` from `indices`: one for each of `known`, which holds its reductions.

    They are stored if the condition `exists` holds. If the axis may end among them, `last` is its last index.
    """

    indices: Sequence[str]
    axis: int
    known: Sequence[Known]
    exists: str = "1"
    last: int | None = None

    def _points(self, code: Code) -> list[Element]:
        points = []
        for step in range(len(self.known)):
            indices, exists = stepped(self.indices, self.axis, step), self.exists
            if self.last is not None and step > self.last % len(self.known):
                exists = f"{exists} && {indices[self.axis]} <= {self.last}"
                indices[self.axis] = f"min({indices[self.axis]}, ({code.index_type}){self.last})"
            points.append(Element(code, indices, exists=exists))
        return points

    def _address(self, code: Code, view: View) -> str | None:
        """That of the view's elements, if they are one aligned vector."""
        count = len(self.known)
        if count in (1, 3) or view.dynamic or not is_aligned(view, self.axis, count):
            return None
        return Point(code, self.indices).address(view)

    def loaded(self, code: Code, roots: Sequence[Expr]) -> list[tuple[Element, Known]]:
        """The elements, which know what comes in whole vectors."""
        points = self._points(code)
        for load in walk(roots) if self.last is None else ():
            if not isinstance(load, Load) or load in self.known[0]:
                continue
            kind = c_type(load.view.buffer)
            if address := self._address(code, load.view):
                vector = type_name(kind, len(points))
                elements = code.let(vector, f"*({code.space(load.view.buffer)} {vector} *)({address})")
                for step, values in enumerate(self.known):
                    values[load] = points[0].let(f"{elements}.s{step:x}", kind)
        return list(zip(points, self.known))

    def store(self, code: Code, kernel: Kernel, results: Sequence[Sequence[Value]]) -> None:
        points = self._points(code)
        for store, *values in zip(kernel.stores, *results):
            address = self._address(code, store.view)
            # Nothing lies between the rows of a buffer in local memory.
            is_cut = self.last is not None and store.view.buffer not in code.local
            if address:
                with code.block(f"if ({points[-1].exists if is_cut else self.exists})"):
                    _store_vector(code, address, store.view.buffer, values)
            if not address or is_cut:
                with code.block("else" if address else ""):
                    for point, value in zip(points, values):
                        with code.block(f"if ({point.exists})"):
                            point.store(store, value)


def _store_vector(code: Code, address: str, buffer: Buffer, values: Sequence[Value]) -> None:
    kind, size = c_type(buffer), buffer.dtype.itemsize
    parts = [value.to(kind if size > 4 else "int") for value in values]
    while size < 4 and len(parts) > 1:
        choice, kind = (0x40, "ushort") if size == 1 else (0x5410, "uint")
        parts = [f"pick_bytes({a}, {b}, {choice:#x})" for a, b in zip(parts[::2], parts[1::2])]
        size *= 2
    vector = type_name(kind, len(parts))
    code.line(f"*({code.space(buffer)} {vector} *)({address}) = ({vector})({', '.join(parts)});")


def results_of(code: Code, kernel: Kernel, *bundles: Bundle) -> list[list[list[Value]]]:
    """The kernel's values for each element of each bundle."""
    elements = [element for bundle in bundles for element in bundle.loaded(code, kernel.values)]
    values = iter(evaluate(kernel.values, elements))
    return [[next(values) for _ in bundle.known] for bundle in bundles]


def finish(code: Code, kernel: Kernel, *bundles: Bundle) -> list[list[list[Value]]]:
    """Store `results_of`, and return them. All the writes come last, so that the loads can wait together."""
    results = results_of(code, kernel, *bundles)
    for bundle, own in zip(bundles, results):
        bundle.store(code, kernel, own)
    return results
