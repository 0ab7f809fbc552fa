"""Expressions as OpenCL C, for one element or for a vector of neighbours along one axis.

A `Point` stands at some indices of a kernel, and writes one C statement for each node of an expression. Every
node has a proved range, so it is computed in the narrowest type that holds its operands and its result.
Values that are the same in every lane stay scalars. At the end of a row only a vector's first lanes are
valid: the others may hold anything, and are neither stored nor counted as saturated. Vectors of `long` have
their lanes in another order, which `widened` in cpu/vectors.cl explains.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from accel.ir import primitives as p
from accel.ir.expr import Apply, Const, Expr, Load, Lookup, Reduce, constant_operand, walk
from accel.ir.program import Kernel, Store
from accel.ir.view import Buffer, View
from accel.opencl.source import Code, c_type, is_exchangeable, linear

LANES = 16
"""Those of an ordinary vector. A broad one has two or four times as many, of the narrowest type."""

LONGEST_SHUFFLE = 4
"""Up to this stride, a vector is picked out of whole vectors."""

BITS = {"char": 8, "uchar": 8, "short": 16, "ushort": 16, "int": 32, "uint": 32, "long": 64}
SUFFIXES = {"int": "", "uint": "U", "long": "L"}


def kind_holding(low: int, high: int, bits: int = 32) -> str:
    """The narrowest C type of at least `bits` bits for values from `low` to `high`."""
    for kind, width in BITS.items():
        least = 0 if kind[0] == "u" else -(1 << width - 1)
        if width >= bits and least <= low and high < least + (1 << width):
            return kind
    raise AssertionError("a value wider than the program allows")


def is_wide(expr: Expr) -> bool:
    return expr.bits > 32


def total_kind(reduction: Reduce, bits: int = 32) -> str:
    """The type of a reduction's running value. A sum may wrap on its way."""
    body = reduction.body
    kind = kind_holding(min(reduction.low, body.low), max(reduction.high, body.high), bits)
    return "long" if kind == "uint" else kind


def type_name(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"{kind}{lanes}"


@dataclass(frozen=True)
class Value:
    """A C expression that needs no brackets: a scalar of type `kind`, or a vector of them."""

    text: str
    kind: str = "int"
    lanes: int = 1

    def to(self, kind: str, lanes: int = 1) -> str:
        if (kind, lanes) == (self.kind, self.lanes):
            return self.text
        if self.lanes > 1 and kind == "long":
            return f"widened({self.to('uint' if self.kind == 'uint' else 'int', lanes)})"
        if self.lanes > 1 and self.kind == "long":
            return Value(f"narrowed({self.text})", "int", lanes).to(kind, lanes)
        if self.lanes > 1:
            return f"CONVERT({kind}{lanes}, {self.text})"
        return f"(({kind}{lanes})(({kind}){self.text}))" if lanes > 1 else f"(({kind}){self.text})"

    def parts(self) -> list[Value]:
        """The ordinary vectors that make up a vector."""
        if self.lanes <= LANES:
            return [self]
        halves = (Value(f"{self.text}.{half}", self.kind, self.lanes // 2) for half in ("lo", "hi"))
        return [part for half in halves for part in half.parts()]


def literal(value: int) -> Value:
    kind = kind_holding(value, value)
    text = "INT_MIN" if value == -(1 << 31) else f"{value}{SUFFIXES[kind]}"
    return Value(f"({text})" if value < 0 else text, kind)


def saturations(kernel: Kernel) -> int:
    """How many of a kernel's expressions count what saturates."""
    nodes = walk(kernel.values, into_reductions=True)
    return sum(isinstance(node, Apply) and node.primitive is p.SATURATE for node in nodes)


def picked(kind: str, vectors: Sequence[str], places: Iterable[int]) -> str:
    """A vector of the lanes at `places` in a row of vectors. Compilers make shuffles of it."""
    lanes = (f"{vectors[place // LANES]}.s{place % LANES:x}" for place in places)
    return f"({kind}{LANES})({', '.join(lanes)})"


def strided_vector(
    code: Code, kind: str, address: str, stride: int, valid: str, within: Buffer | None = None
) -> str:
    """A vector of the elements at `address`, `stride` apart. Lanes from `valid` on hold anything.

    It may read a few vectors beyond the elements that it needs, but never outside the buffer `within`.
    """
    if abs(stride) > LONGEST_SHUFFLE:
        return f"strided_{kind}({address}, {stride}, {valid})"
    first, last = sorted([0, stride * (LANES - 1)])
    starts = [first + part * LANES for part in range(max(abs(stride), 1))]
    load = f"LOAD({kind}, {{}})"
    if within and valid == str(LANES):
        # Every element exists, so the last vector is safe if it ends at the last of them.
        starts[-1] = last - (LANES - 1)
    elif within:
        load = f"load_within_{kind}({{}}, {code.pointer(within)}, {within.size})"
    if stride == 1:
        return load.format(address)
    parts = [code.let(f"{kind}{LANES}", load.format(f"{address} + {start}")) for start in starts]
    places = []
    for lane in range(LANES):
        part = (lane * stride - first) // LANES
        places.append(part * LANES + lane * stride - starts[part])
    return picked(kind, parts, places)


@dataclass(frozen=True)
class Point:
    """Evaluates expressions at `indices`, and at the following indices along `axis` if there is one.

    Only the first `valid` lanes count, and a broad vector has no others. Saturations are added to the
    routine's variable `saturated`.
    """

    code: Code
    indices: Sequence[str]
    axis: int | None = None
    valid: str = str(LANES)
    lanes: int = LANES

    def finish(self, kernel: Kernel, known: Mapping[Expr, Value] | None = None) -> None:
        """Evaluate and write the kernel's stores. `known` holds the value of its reduction."""
        for store, value in zip(kernel.stores, self.evaluate(kernel.values, known)):
            self.store(store, value)

    def evaluate(self, roots: Sequence[Expr], known: Mapping[Expr, Value] | None = None) -> list[Value]:
        values = dict(known or {})
        self.extend(walk(roots), values)
        return [values[root] for root in roots]

    def extend(self, nodes: Iterable[Expr], values: dict[Expr, Value]) -> None:
        """Add to `values` those of the nodes that it lacks. Operands come before their users."""
        for expr in nodes:
            if expr in values:
                continue
            args = [values[arg] for arg in expr.args]
            if isinstance(expr, Const):
                values[expr] = literal(expr.value)
            elif isinstance(expr, Load):
                values[expr] = self.load(expr.view)
            elif isinstance(expr, Lookup):
                values[expr] = self._look_up(self.code.pointer(expr.table), args[0])
            else:
                assert isinstance(expr, Apply)
                values[expr] = self._apply(expr, args)

    def let(self, text: str, kind: str, lanes: int = 1) -> Value:
        if lanes == 1 and kind not in ("uint", "long"):
            return Value(self.code.let("int", f"opaque({text})"))
        return Value(self.code.let(type_name(kind, lanes), text), kind, lanes)

    def _joined(self, parts: Sequence[str], kind: str) -> Value:
        lanes = LANES * len(parts)
        return self.let(f"({kind}{lanes})({', '.join(parts)})", kind, lanes)

    def _parts(self) -> list[Point]:
        """The points of the ordinary vectors that make up this one's."""
        return [
            Point(self.code, stepped(self.indices, self.axis, first), self.axis)
            for first in range(0, self.lanes, LANES)
        ]

    def _look_up(self, table: str, position: Value) -> Value:
        if position.lanes == 1:
            return self.let(f"look_up({table}, {position.to('int')})", "int")
        return self._joined(
            [f"look_up_lanes({table}, {x.to('int', LANES)})" for x in position.parts()], "int"
        )

    def _apply(self, expr: Apply, args: list[Value]) -> Value:
        lanes = max(arg.lanes for arg in args)
        kind = _working_kind(expr, args, lanes)
        operands = [arg.to(kind, lanes) for arg in args]
        text = _form(expr, kind, lanes).format(*operands, T=type_name(kind, lanes))
        result = self.let(text, kind, lanes)
        if expr.primitive is p.SATURATE:
            self._count(f"({result.text} != {operands[0]})", kind, lanes)
        if kind == "long" and not is_wide(expr):
            return self.let(result.to("int", lanes), "int", lanes)
        return result

    def _count(self, changed: str, kind: str, lanes: int) -> None:
        if lanes == 1:
            count = changed if self.axis is None else f"{changed} * {self.valid}"
        elif self.valid == str(lanes):
            count = f"COUNT({changed})"
        else:
            count = f"COUNT({Value(changed, kind, lanes).to('int', lanes)} & lanes_below({self.valid}))"
        self.code.line(f"saturated += {count};")

    def _stride(self, view: View | None) -> int:
        return 0 if self.axis is None or view is None else view.strides[self.axis]

    def address(self, view: View) -> str:
        """A pointer to the first lane's element, without the offsets that differ between lanes."""
        offset = linear(self.indices, view.strides, view.offset)
        if view.dynamic and not self._stride(view.dynamic):
            offset += f" + {self.load(view.dynamic).text}"
        return f"{self.code.pointer(view.buffer)} + ({offset})"

    def _offsets(self, view: View) -> str:
        """Each lane's distance from `address`."""
        offsets = f"CONVERT(long16, LANE_NUMBERS) * {self._stride(view)}L"
        if view.dynamic and self._stride(view.dynamic):
            return f"{offsets} + {_in_memory_order(self.load(view.dynamic), 'long', LANES)}"
        return offsets

    def load(self, view: View) -> Value:
        value = self._read(view)
        if value.kind == "long" and value.lanes > 1:
            return self.let(f"evens_first({value.text})", "long", value.lanes)
        return value

    def _read(self, view: View) -> Value:
        kind, stride, gathers = c_type(view.buffer), self._stride(view), self._stride(view.dynamic)
        if not stride and not gathers:
            return self.let(f"*({self.address(view)})", kind)
        is_whole, has_margins = self.valid == str(self.lanes), not is_exchangeable(view.buffer)
        if stride == 1 and not gathers and (is_whole or has_margins):
            return self.let(f"*(UNALIGNED({kind}{self.lanes}))({self.address(view)})", kind, self.lanes)
        if self.lanes > LANES:
            return self._joined([part._read(view).text for part in self._parts()], kind)
        if gathers:
            text = f"gather_{kind}({self.address(view)}, {self._offsets(view)}, {self.valid})"
        else:
            within = None if has_margins else view.buffer
            text = strided_vector(self.code, kind, self.address(view), stride, self.valid, within)
        return self.let(text, kind, LANES)

    def store(self, store: Store, value: Value) -> None:
        view, kind = store.view, c_type(store.view.buffer)
        if self.axis is None:
            address, scalar = self.address(view), value.to(kind)
            self.code.line(f"add_{kind}({address}, {scalar});" if store.add else f"*({address}) = {scalar};")
            return
        self._write(store, self.let(_in_memory_order(value, kind, self.lanes), kind, self.lanes))

    def _write(self, store: Store, value: Value) -> None:
        view, kind = store.view, value.kind
        if self._stride(view) == 1 and not self._stride(view.dynamic):
            text = f"{value.text} + {self._read(view).text}" if store.add else value.text
            if self.valid == str(self.lanes):
                self.code.line(f"*(UNALIGNED({kind}{self.lanes}))({self.address(view)}) = {text};")
            else:
                self.code.line(f"store_{kind}({self.address(view)}, {text}, {self.valid});")
        elif self.lanes > LANES:
            for point, part in zip(self._parts(), value.parts()):
                point._write(store, part)
        else:
            arguments = f"{self.address(view)}, {self._offsets(view)}, {value.text}, {self.valid}"
            self.code.line(f"scatter_{kind}({arguments}, {int(store.add)});")


def _in_memory_order(value: Value, kind: str, lanes: int) -> str:
    if kind != "long" or value.lanes == 1:
        return value.to(kind, lanes)
    return f"in_order({value.text})" if value.kind == "long" else f"CONVERT(long{lanes}, {value.text})"


def stepped(indices: Sequence[str], axis: int | None, step: int) -> list[str]:
    return [f"({index} + {step})" if at == axis and step else index for at, index in enumerate(indices)]


def _working_kind(expr: Apply, args: Sequence[Value], lanes: int) -> str:
    """The type in which a primitive's operands and its result all fit."""
    low, high = min(each.low for each in (expr, *expr.args)), max(each.high for each in (expr, *expr.args))
    bits = 32
    if lanes > LANES and expr.primitive is not p.BIT_LENGTH:
        # Narrowing a vector costs more than it saves, and processors neither multiply nor shift bytes.
        bits = min(max(BITS[arg.kind] for arg in args if arg.lanes > 1), 32)
        bits = max(bits, 16 if expr.primitive in (p.MUL, p.SHIFT, p.ROUND) else 8)
    if expr.primitive in (p.SHIFT, p.ROUND):
        bits = max(bits, expr.args[1].high + 1)
    return kind_holding(min(low, -1) if expr.primitive is p.ABS else low, high, bits)


def _form(expr: Apply, kind: str, lanes: int) -> str:
    """The primitive's own form, or an equal one that suits the operands better."""
    if expr.primitive is p.ROUND and isinstance(amount := expr.args[1], Const):
        half = 1 << amount.value >> 1
        if kind_holding(min(expr.args[0].low, 0), max(expr.args[0].high, 0) + half, BITS[kind]) == kind:
            return f"({{0}} + {literal(half).to(kind, lanes)}) >> {{1}}"
    if expr.primitive is p.ROUND and expr.args[0].bits < BITS[kind]:
        return "((({0} << 1) >> {1}) + ({T})1) >> 1"
    if expr.primitive is p.BIT_LENGTH and expr.args[0].low >= 0:
        return "clz(({T})0) - clz({0})"
    if lanes == 1 and kind == "int":
        if expr.primitive is p.ABS:
            return "abs({0})"
        if -(1 << 31) < (constant_operand(expr, p.MUL) or 0) < 0:
            return "{0} * FACTOR({1})"
    return expr.primitive.opencl
