"""The few elements that one thread computes side by side, and how it reads and writes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from accel.ir.expr import Apply, Const, Expr, Load, Lookup, constant_operand, is_apply, walk
from accel.ir.primitives import ADD, BIT_LENGTH, MUL, ROUND, SATURATE, TABLE_SEGMENTS
from accel.ir.program import Kernel
from accel.ir.view import View
from accel.opencl.gpu.ranges import tightened
from accel.opencl.source import Code, c_type
from accel.opencl.values import Point, Value, is_wide, literal, stepped, type_name

ABREAST = 8
"""Elements whose operations are interleaved. More hide more waits, and take more registers."""
FEWEST_CHECKED = 4
"""Saturations that repay a common test of whether any of them changes its value."""
WIDEST = 16
"""Bytes that a thread moves at once."""

Known = dict[Expr, Value]


class Element(Point):
    """Scalar arithmetic in the forms that suit a graphics processor."""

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
        if expr.primitive is ROUND and not isinstance(amount := expr.args[1], Const):
            shift = args[1].to("int")
            if not is_wide(value) and value.high + (1 << amount.high >> 1) < 1 << 31 and amount.high < 32:
                return self.let(f"shifted_int({args[0].to('int')} + half_step({shift}), {shift})", "int")
            if is_wide(value) and expr.bits < 31:
                return self.let(f"((int)shifted_long({args[0].to('long')} * 2, {shift}) + 1) >> 1", "int")
        return super()._apply(expr, args)


def _table_point(position: Expr) -> tuple[Expr, int] | None:
    """A value and a constant whose sum is the number of a table's point, if the position is always on one."""
    offset = constant_operand(position, ADD) or 0
    scaled = position.args[0] if offset else position
    if constant_operand(scaled, MUL) != 256 or offset % 256:
        return None
    return scaled.args[0], offset // 256 + TABLE_SEGMENTS // 2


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
    nodes = [node for node in nodes if not any(map(is_wide, node.args))]
    if len(nodes) * len(elements) < FEWEST_CHECKED:
        return
    code = elements[0][0].code
    excesses: dict[int, str] = {}
    for node in nodes:
        low, high = node.args[1].low, node.args[2].high
        for _, known in elements:
            known[node] = Value(code.let("int", known[node.args[0]].to("int")))
            excess = f"(uint){known[node].text} + {-low % (1 << 32)}U"
            excesses[high - low] = code.let("uint", f"max({excess}, {excesses.get(high - low, '0U')})")
    with code.block(f"if ({' | '.join(f'({excess} > {span}U)' for span, excess in excesses.items())})"):
        for node in nodes:
            limits = ", ".join(literal(limit.low).text for limit in node.args[1:])
            for _, known in elements:
                code.line(f"{known[node].text} = saturate_rarely({known[node].text}, {limits}, &saturated);")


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
    """Neighbours along `axis` from `indices`: one for each of `known`, which holds its reductions."""

    indices: Sequence[str]
    axis: int
    known: Sequence[Known]

    def _points(self, code: Code) -> list[Element]:
        return [Element(code, stepped(self.indices, self.axis, step)) for step in range(len(self.known))]

    def _address(self, code: Code, view: View) -> str | None:
        """That of the view's elements, if they are one aligned vector."""
        count = len(self.known)
        if count == 1 or view.dynamic or not is_aligned(view, self.axis, count):
            return None
        return Point(code, self.indices).address(view)

    def loaded(self, code: Code, roots: Sequence[Expr]) -> list[tuple[Element, Known]]:
        """The elements, which know what comes in whole vectors."""
        points = self._points(code)
        for load in walk(roots):
            if isinstance(load, Load) and (address := self._address(code, load.view)):
                kind = c_type(load.view.buffer)
                vector = type_name(kind, len(points))
                elements = code.let(vector, f"*(__global {vector} *)({address})")
                for step, values in enumerate(self.known):
                    values[load] = points[0].let(f"{elements}.s{step:x}", kind)
        return list(zip(points, self.known))

    def store(self, code: Code, kernel: Kernel, results: Sequence[Sequence[Value]]) -> None:
        for store, *values in zip(kernel.stores, *results):
            if address := self._address(code, store.view):
                kind, size = c_type(store.view.buffer), store.view.buffer.dtype.itemsize
                parts = [value.to(kind if size > 4 else "int") for value in values]
                while size < 4 and len(parts) > 1:
                    choice, kind = (0x40, "ushort") if size == 1 else (0x5410, "uint")
                    parts = [f"pick_bytes({a}, {b}, {choice:#x})" for a, b in zip(parts[::2], parts[1::2])]
                    size *= 2
                vector = type_name(kind, len(parts))
                code.line(f"*(__global {vector} *)({address}) = ({vector})({', '.join(parts)});")
            else:
                for point, value in zip(self._points(code), values):
                    point.store(store, value)


def finish(code: Code, kernel: Kernel, *bundles: Bundle) -> None:
    """All the writes come last, so that the loads before them can wait together."""
    elements = [element for bundle in bundles for element in bundle.loaded(code, kernel.values)]
    results = iter(evaluate(kernel.values, elements))
    for bundle in bundles:
        bundle.store(code, kernel, [next(results) for _ in bundle.known])
