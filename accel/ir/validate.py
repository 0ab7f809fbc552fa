"""Proves what backends take for granted, for a program that comes from a file.

Every address lies in its buffer, every value in its interval, and no result depends on the order of a
kernel's elements or on memory that was never written.
"""

from __future__ import annotations

import math
import typing
from collections.abc import Sequence

import numpy as np

from accel.errors import InputError
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.format import OPERAND_BITS, VALUE_BITS, signed_bits
from accel.ir.program import Kernel, Loop, Program, Step, Store, kernels
from accel.ir.view import Buffer, Role, Shape, View, contraction_bounds, span

LARGEST_COUNT = (1 << 31) - 1
"""Of a buffer's elements, a kernel's, a sum's terms and a loop's steps: backends count in 32 bits."""

LARGEST_TENSOR = 1 << 28
"""Elements of a port, and of a tensor that a file or a workload's parameter asks for."""

LARGEST_BYTES = 16 << 30
LARGEST_WORK = 1 << 44
"""A few changed digits in a small file must not ask for all the memory, or for a run without end."""

LARGEST_RANK = 32
LARGEST_FRACTION = 900
"""Fraction bits, either way, with which a port's real values are still normal float64s."""
LARGEST_SHIFT = 63

_ARITY = {p.ABS: 1, p.BIT_LENGTH: 1, p.SELECT: 3, p.SATURATE: 3}


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InputError(f"its program is invalid: {fault}")


def validate(program: Program) -> None:
    for buffer in program.buffers:
        check_buffer(buffer)
    _require(program.nbytes <= LARGEST_BYTES, f"its buffers take over {LARGEST_BYTES >> 30} GiB")
    work = sum(times * abs(kernel.operations) for kernel, times in kernels(program.steps))
    _require(work <= LARGEST_WORK, f"a run takes over {LARGEST_WORK:,} operations")
    for name, port in program.ports.items():
        buffer = port.buffer
        _check_shape(port.shape)
        _require(math.prod(port.shape) == buffer.size, f"the port '{name}' and its buffer differ in size")
        _require(buffer.size <= LARGEST_TENSOR, f"the port '{name}' has over {LARGEST_TENSOR:,} elements")
        fits = port.format.low <= buffer.low and buffer.high <= port.format.high
        _require(
            fits and abs(port.format.fraction) <= LARGEST_FRACTION, f"the port '{name}' has a wrong format"
        )
    exposed = [port.buffer for port in program.ports.values()]
    expected = {buffer for buffer in program.buffers if buffer.role in ("input", "output", "state")}
    _require(set(exposed) == expected and len(exposed) == len(expected), "ports and buffers do not match")
    memory = _Memory()
    memory.run(program.steps)
    for name, port in program.named("output").items():
        _require(memory.is_defined(port.buffer), f"the output '{name}' is not written")


def check_buffer(buffer: Buffer) -> None:
    what, data = f"the buffer '{buffer.name}'", buffer.data
    _require(buffer.role in typing.get_args(Role), f"{what} has no known role")
    _require(1 <= buffer.size <= LARGEST_COUNT, f"{what} has {buffer.size} elements")
    fits = buffer.low <= buffer.high and signed_bits(buffer.low, buffer.high) <= VALUE_BITS
    _require(fits, f"{what} has no range of at most {VALUE_BITS} bits")
    if buffer.fill is not None:
        _require(
            buffer.role == "temporary" and buffer.low <= buffer.fill <= buffer.high,
            f"{what} has a wrong fill",
        )
    _require(
        (data is not None) == (buffer.role in ("constant", "state")), f"{what} lacks data, or must have none"
    )
    if data is not None:
        _require(data.shape == (buffer.size,) and data.dtype == buffer.dtype, f"{what} has other data")
        _require(buffer.low <= int(data.min()) and int(data.max()) <= buffer.high, f"{what} leaves its range")


def check_operands(primitive: p.Primitive, operands: Sequence[ir.Expr]) -> None:
    _require(
        primitive in p.PRIMITIVES.values(), f"a file cannot hold the code of the primitive '{primitive}'"
    )
    _require(len(operands) == _ARITY.get(primitive, 2), f"{primitive} has {len(operands)} operands")
    _require(all(each.bits <= VALUE_BITS for each in operands), f"a value needs over {VALUE_BITS} bits")
    if primitive in (p.SHIFT, p.ROUND):
        _require(
            operands[1].low >= 0 and operands[1].high <= LARGEST_SHIFT,
            f"a shift is not from 0 to {LARGEST_SHIFT}",
        )
    if primitive is p.SELECT:
        _require(operands[0].low >= 0 and operands[0].high <= 1, "a condition is not 0 or 1")
    if primitive is p.SATURATE:
        _, low, high = operands
        _require(
            low.low == low.high <= high.low == high.high, "a saturation's limits are not constants in order"
        )


def check_table(value: ir.Expr, table: Buffer) -> None:
    whole = table.role == "constant" and table.size == p.TABLE_SEGMENTS + 1
    narrow = max(value.bits, signed_bits(table.low, table.high)) <= OPERAND_BITS
    _require(whole and narrow, f"'{table.name}' is not a table of 16 bits")


def _check_shape(shape: Shape) -> None:
    sound = len(shape) <= LARGEST_RANK and min(shape, default=1) >= 1 and math.prod(shape) <= LARGEST_COUNT
    _require(sound, f"the shape {shape} is empty or too large")


def _check_view(view: View, shape: Shape) -> None:
    what = f"a view of '{view.buffer.name}'"
    _require(len(view.strides) == len(shape), f"{what} has the wrong number of axes")
    _require(all(abs(stride) <= LARGEST_COUNT for stride in view.strides), f"{what} has a huge stride")
    first, last = span(view, shape)
    if view.dynamic:
        offsets = view.dynamic.buffer
        _require(not view.dynamic.dynamic and offsets.low >= 0, f"{what} has offsets that are not plain")
        _check_view(view.dynamic, shape)
        first, last = first + offsets.low, last + offsets.high
    _require(first >= 0 and last < view.buffer.size, f"{what} leaves the buffer")


def _is_one_to_one(strides: Shape, shape: Shape) -> bool:
    """True if each stride steps past all that the smaller ones reach, so that no two indices meet."""
    reach = 0
    for stride, extent in sorted((abs(stride), n) for stride, n in zip(strides, shape) if n > 1):
        if stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True


def _check_values(roots: Sequence[ir.Expr], shape: Shape, *, reduced: bool = False) -> None:
    for expr in ir.walk(roots):
        _require(expr.bits <= VALUE_BITS, f"a value needs over {VALUE_BITS} bits")
        if isinstance(expr, ir.Load):
            _check_view(expr.view, shape)
        elif isinstance(expr, ir.Apply):
            check_operands(expr.primitive, expr.args)
        elif isinstance(expr, ir.Lookup):
            check_table(expr.args[0], expr.table)
        elif isinstance(expr, ir.Reduce):
            _require(not reduced and expr.primitive in (p.ADD, p.MAX), "a reduction is nested or unknown")
            _check_shape(expr.extents)
            _check_values([expr.body], shape + expr.extents, reduced=True)
            _require(_bounds_hold(expr, shape), "a sum may leave its stated range")


def stays_in_range(kernel: Kernel, total: ir.Expr) -> bool:
    """Whether a kernel could go on from `total` in place of its reduction, with no value out of range."""
    rebuilt: dict[ir.Expr, ir.Expr] = {}
    try:
        for expr in ir.walk(kernel.values):
            args = [rebuilt[arg] for arg in expr.args]
            if isinstance(expr, ir.Apply):
                check_operands(expr.primitive, args)
                rebuilt[expr] = ir.apply(expr.primitive, *args)
            elif isinstance(expr, ir.Lookup):
                check_table(args[0], expr.table)
                rebuilt[expr] = ir.lookup(args[0], expr.table)
            else:
                rebuilt[expr] = total if isinstance(expr, ir.Reduce) else expr
    except InputError:
        return False
    stored = [(rebuilt[store.value], store.view.buffer) for store in kernel.stores]
    return all(expr.bits <= VALUE_BITS for expr in ir.walk(rebuilt.values())) and all(
        buffer.low <= value.low and value.high <= buffer.high for value, buffer in stored
    )


def _bounds_hold(total: ir.Reduce, shape: Shape) -> bool:
    counted = ir.reduce(total.primitive, total.extents, total.body)
    if total.low <= counted.low and counted.high <= total.high:
        return True
    if not total.factors:
        return False
    left, right = (factor.view for factor in total.factors)
    for view in (left, right):
        weights = math.prod(n for n, stride in zip(shape, view.strides) if stride) * math.prod(total.extents)
        _require(view.buffer.role != "constant" or weights <= LARGEST_TENSOR, "a sum has too many weights")
    bounds = contraction_bounds(left, right, shape + total.extents, len(shape))
    return bounds is not None and total.low <= bounds[0] and bounds[1] <= total.high


class _Memory:
    """Follows the steps, knowing which elements have been written and which buffers are all zero."""

    def __init__(self) -> None:
        self.whole: set[Buffer] = set()
        self.partial: dict[Buffer, np.ndarray] = {}
        self.zero: set[Buffer] = set()

    def is_defined(self, buffer: Buffer) -> bool:
        return buffer.role not in ("temporary", "output") or buffer.fill is not None or buffer in self.whole

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                _require(1 <= step.count <= LARGEST_COUNT and step.body, "a loop is empty or too long")
                self.zero -= {view.buffer for kernel, _ in kernels([step]) for view in kernel.writes}
                self.run(step.body)
            else:
                self.kernel(step)

    def kernel(self, kernel: Kernel) -> None:
        what = f"the kernel '{kernel.name}'"
        _check_shape(kernel.shape)
        _require(
            kernel.stores and len(ir.reductions(kernel.values)) <= 1, f"{what} has no store, or two sums"
        )
        _check_values(kernel.values, kernel.shape)
        for view in kernel.reads:
            _require(self.is_defined(view.buffer), f"{what} reads '{view.buffer.name}' before it is written")
        elsewhere = ir.views(ir.reductions(kernel.values))
        elsewhere += [view.dynamic for view in kernel.reads + kernel.writes if view.dynamic]
        for store in kernel.stores:
            view, buffer = store.view, store.view.buffer
            _check_view(view, kernel.shape)
            _require(buffer.role not in ("constant", "input"), f"{what} writes to '{buffer.name}'")
            reads = [read for read in kernel.reads if read.buffer is buffer]
            in_place = all(read == view and read not in elsewhere and not view.dynamic for read in reads)
            _require(in_place, f"{what} reads elements that it writes elsewhere")
            if view.dynamic or store.add:
                _require(
                    view.dynamic and len(kernel.stores) == 1 and not kernel.reduction,
                    f"{what} scatters wrongly",
                )
            self.store(store, kernel.shape, what)

    def store(self, store: Store, shape: Shape, what: str) -> None:
        view, buffer, low, high = store.view, store.view.buffer, store.value.low, store.value.high
        distinct = shape
        if store.add:
            _require(buffer in self.zero, f"{what} adds to a buffer that is not zero")
            assert view.dynamic
            # Along an axis on which the offsets change, any two elements may meet.
            axes = zip(shape, view.strides, view.dynamic.strides)
            distinct = tuple(extent if stride and not varies else 1 for extent, stride, varies in axes)
            terms = math.prod(shape) // math.prod(distinct)
            low, high = min(low, 0) * terms, max(high, 0) * terms
        elif view.dynamic:
            _require(not any(view.dynamic.strides), f"{what} may write an element twice")
        _require(_is_one_to_one(view.strides, distinct), f"{what} writes an element twice")
        _require(buffer.low <= low and high <= buffer.high, f"{what} overflows '{buffer.name}'")
        self.zero.discard(buffer)
        if not view.dynamic and math.prod(shape) == buffer.size:
            self.whole.add(buffer)
            if low == high == 0:
                self.zero.add(buffer)
        elif not view.dynamic and not self.is_defined(buffer):
            written = self.partial.setdefault(buffer, np.zeros(buffer.size, np.bool_))
            view.of(written, shape)[...] = True
            if written.all():
                self.whole.add(buffer)
