"""What the rules for each operation share: the tensors lowered so far, and how constants get formats."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from accel.errors import GraphError
from accel.graph import fixed, ops
from accel.graph.computation import Ranges
from accel.graph.tensor import Tensor, ordered
from accel.graph.values import Emitter, Value
from accel.ir import expr as ir
from accel.ir.format import OPERAND_BITS, VALUE_BITS, Format, signed_bits
from accel.ir.fuse import LARGEST_KERNEL
from accel.ir.program import Port
from accel.ir.view import Buffer, Role, Shape, View

_TINY = 2.0**-64
"""Stands for a peak of zero, which limits no precision."""


@singledispatch
def rule(op: ops.Op, tensor: Tensor, lowering: Lowering) -> Value:
    raise GraphError("a loop's variable is used outside its loop")


def holding(value: Value) -> Format:
    """The format that stores a value as it is."""
    return format_of(value.expr.low, value.expr.high, value.number.fraction)


def format_of(low: int, high: int, fraction: int) -> Format:
    if 0 <= low <= 127 < high < 256:
        return Format(8, fraction, False)
    return Format(min(signed_bits(low, high), VALUE_BITS), fraction)


def _finite_peak(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


class Lowering:
    """`values` has each tensor lowered so far, and `variables` the place of each state and loop variable."""

    def __init__(self, updates: Mapping[Tensor, Tensor], ranges: Ranges, unmeasured: bool) -> None:
        self.unmeasured = unmeasured
        self.updates = updates
        self.ranges = ranges
        self.out = Emitter()
        self.ports: dict[str, Port] = {}
        self.values: dict[Tensor, Value] = {}
        self.variables: dict[Tensor, tuple[View, Format]] = {}
        self.uses: Counter[Tensor] = Counter()
        self.in_place: dict[Tensor, Tensor] = {}

    def block(self, roots: Sequence[Tensor], also: Sequence[Tensor] = ()) -> None:
        """Lower what `roots` need. A value with several users is stored; fusion may undo that."""
        order = ordered([*also, *roots], self.values)
        self.uses.update([*roots, *(arg for tensor in order for arg in tensor.args)])
        for tensor in order:
            if isinstance(tensor.op, ops.Constant):
                continue
            try:
                value = rule(tensor.op, tensor, self)
            except GraphError as error:
                raise type(error)(f"{tensor.source}: {error}") from None
            number = replace(value.number, seen=self.ranges.get(tensor))
            value = Value(number, value.domain, tensor.name or value.name)
            if self.uses[tensor] > 1 or len(ir.walk([value.expr])) > LARGEST_KERNEL // 4:
                value = self.out.plain(value)
            self.values[tensor] = value

    def value(self, tensor: Tensor, bits: int = OPERAND_BITS) -> Value:
        """A lowered tensor. A constant gets at most `bits` bits, or all that whole numbers need."""
        if not isinstance(tensor.op, ops.Constant):
            return self.values[tensor]
        values = tensor.op.values
        most = Format.holding(float(np.abs(values).max()), bits).fraction
        if bits == OPERAND_BITS and -16 <= most < 0 and np.array_equal(values, np.floor(values)):
            most = 0
        return self._constant(tensor, fixed.exact_fraction(values, most))

    def _constant(self, tensor: Tensor, fraction: int) -> Value:
        assert isinstance(tensor.op, ops.Constant)
        return Value.constant(tensor.op.values, Format(VALUE_BITS, fraction), tensor.name or tensor.source)

    def terms(self, tensors: Sequence[Tensor], *, limits: bool = False) -> list[Value]:
        """Values that will be aligned. Constants follow the others' precision, from 16 bits to 32."""
        others = [self.values[tensor].number for tensor in tensors if tensor in self.values]
        constants = {x: x.op.values for x in tensors if isinstance(x.op, ops.Constant)}
        finite = [_finite_peak(values) for values in constants.values()]
        peaks = [max(map(abs, number.seen or number.proved)) for number in others]
        peak = max(peaks if limits and any(peaks) else peaks + finite)
        most = max([Format.holding(peak).fraction, *(number.fraction for number in others)])
        most = min(most, Format.holding(max([*finite, _TINY]), VALUE_BITS - 1).fraction)
        fractions = {}
        for tensor, values in constants.items():
            exact = fixed.exact_fraction(values, most)
            fraction = max([exact, *(min(number.fraction, most) for number in others)])
            if values.size > 1:
                in_a_word = Format.holding(_finite_peak(values) or _TINY, 32).fraction
                fraction = min(fraction, max(in_a_word, min(exact, 0)))
            fractions[tensor] = fraction
        return [self._constant(x, fractions[x]) if x in constants else self.values[x] for x in tensors]

    def port(
        self, name: str, shape: Shape, format: Format, role: Role, data: np.ndarray | None = None
    ) -> View:
        buffer = Buffer(name, math.prod(shape), format.low, format.high, role, data)
        self.ports[name] = Port(buffer, shape, format)
        return View.whole(buffer, shape)

    def narrowed(self, tensor: Tensor, format: Format) -> Value:
        if isinstance(tensor.op, ops.Constant):
            return Value.constant(tensor.op.values, format, tensor.name or tensor.source)
        value = self.values[tensor]
        return replace(value, number=value.number.narrowed(format))

    def assign(self, variables: Sequence[Tensor], new: Sequence[Tensor]) -> None:
        """Set states or a loop's variables all at once: every new value is complete before one is written."""
        staged = [self.out.stored(self.narrowed(x, self.variables[old][1])) for old, x in zip(variables, new)]
        for variable, value in zip(variables, staged):
            self.out.write(self.variables[variable][0], variable.shape, value)

    def reducible(self, tensor: Tensor, bits: int) -> Value:
        """An operand of at most `bits` bits that can stand inside a reduction."""
        value = self.value(tensor)
        value = replace(value, number=value.number.within(bits))
        gathers = any(view.dynamic and any(view.dynamic.strides) for view in ir.views([value.expr]))
        if gathers or ir.reductions([value.expr]):
            value = self.out.stored(value)
        return self.out.shaped(value, tensor.shape)
