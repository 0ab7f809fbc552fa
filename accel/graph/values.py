"""Tensors during lowering: expressions that stay unevaluated until something needs them in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from accel.errors import TooWideError
from accel.graph import ops
from accel.graph.fixed import Fixed
from accel.ir import expr as ir
from accel.ir.axes import squeezed
from accel.ir.format import VALUE_BITS, Format
from accel.ir.program import Kernel, Step, Store
from accel.ir.view import Buffer, Shape, View, reshaped_strides


@dataclass(frozen=True)
class Value:
    """A tensor whose views run over `domain`: its elements in order, but maybe on other axes."""

    number: Fixed
    domain: Shape
    name: str

    @classmethod
    def of(cls, view: View, fraction: int, shape: Shape, name: str) -> Value:
        return cls(Fixed(ir.load(view), fraction), shape, name)

    @classmethod
    def constant(cls, values: np.ndarray, format: Format, name: str) -> Value:
        integers = format.quantize(values)
        if integers.min() == integers.max():
            return cls(Fixed(ir.const(integers.flat[0]), format.fraction), values.shape, name)
        return cls.of(
            View.whole(Buffer.constant(name, integers), values.shape), format.fraction, values.shape, name
        )

    @property
    def expr(self) -> ir.Expr:
        return self.number.expr

    @property
    def is_plain(self) -> bool:
        """Whether using this twice costs no more than using a stored copy."""
        if isinstance(self.expr, ir.Load):
            return not (self.expr.view.dynamic and any(self.expr.view.dynamic.strides))
        return isinstance(self.expr, ir.Const)

    def having(self, expr: ir.Expr, domain: Shape | None = None) -> Value:
        return Value(replace(self.number, expr=expr), self.domain if domain is None else domain, self.name)

    def over(self, domain: Shape) -> Value | None:
        """The same tensor over other axes, if strides can express that."""
        rank = len(self.domain)
        if domain == self.domain:
            return self
        if any(
            reshaped_strides(view.strides[:rank], self.domain, domain) is None
            for view in ir.views([self.expr])
        ):
            return None

        def move(strides: Shape) -> tuple[int, Shape]:
            return 0, (reshaped_strides(strides[:rank], self.domain, domain) or ()) + strides[rank:]

        return self.having(ir.map_views([self.expr], lambda view: view.moved(move))[0], domain)


class Emitter:
    """Collects the kernels that put values in memory."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def write(self, view: View, shape: Shape, value: Value, *, add: bool = False) -> None:
        """Store a value of the given shape through a view."""
        if value.expr.bits > VALUE_BITS:
            raise TooWideError(
                f"'{value.name}' needs {value.expr.bits} bits, over {VALUE_BITS}; narrow its operands"
            )
        if view.dynamic and ir.reductions([value.expr]):
            value = self.stored(value)
        strides = None if view.dynamic else reshaped_strides(view.strides, shape, value.domain)
        if strides is None or value.over(shape):
            value = self.shaped(value, shape)
        else:
            view = replace(view, strides=strides)
        self.steps.append(squeezed(Kernel(value.name, value.domain, (Store(view, value.expr, add),))))

    def stored(self, value: Value) -> Value:
        """The value, read back from a new row-major buffer."""
        buffer = Buffer(value.name, math.prod(value.domain), value.expr.low, value.expr.high)
        view = View.whole(buffer, value.domain)
        self.write(view, value.domain, value)
        return value.having(ir.load(view))

    def plain(self, value: Value) -> Value:
        return value if value.is_plain else self.stored(value)

    def view(self, value: Value, shape: Shape, *, static: bool = False) -> View:
        """A view of the value in memory."""
        value = self.shaped(self.plain(value), shape)
        if isinstance(value.expr, ir.Const):
            return View(Buffer.constant(value.name, np.array([value.expr.value])), 0, (0,) * len(shape))
        if static and isinstance(value.expr, ir.Load) and value.expr.view.dynamic:
            value = self.stored(value)
        assert isinstance(value.expr, ir.Load)
        return value.expr.view

    def shaped(self, value: Value, shape: Shape) -> Value:
        result = value.over(shape) or self.stored(value).over(shape)
        assert result is not None
        return result

    def reindexed(self, value: Value, source: Shape, op: ops.Reindex, shape: Shape) -> Value:
        """A view of a value. Only one that visits no element twice is taken of an unevaluated value."""
        moves = [
            [axis for axis, step in enumerate(steps) if step] for steps, n in zip(op.steps, shape) if n > 1
        ]
        if not all(moves) or len({axis for axes in moves for axis in axes}) < len(moves):
            value = self.plain(value)
        value = self.shaped(value, source)
        return value.having(ir.map_views([value.expr], lambda view: view.moved(op.move))[0], shape)

    def broadcast(self, value: Value, source: Shape, shape: Shape) -> Value:
        if math.prod(source) == math.prod(shape):
            return value
        lead = len(shape) - len(source)
        steps = tuple(
            tuple(int(axis + lead == target and extent > 1) for axis, extent in enumerate(source))
            for target in range(len(shape))
        )
        return self.reindexed(value, source, ops.Reindex((0,) * len(source), steps), shape)

    def together(self, values: list[Value]) -> list[Value]:
        """Values of one size, over one domain and with at most one reduction between them."""
        values = list(values)
        reducing = [place for place, value in enumerate(values) if ir.reductions([value.expr])]
        # The widest stays unevaluated, so that what goes through memory is narrow.
        reducing.sort(key=lambda place: values[place].expr.bits)
        for place in reducing[:-1]:
            values[place] = self.stored(values[place])
        leader = values[reducing[-1]] if reducing else max(values, key=lambda value: len(value.domain))
        for domain in (leader.domain, *(value.domain for value in values)):
            if all(value.over(domain) for value in values):
                break
        else:
            domain = leader.domain
        return [self.shaped(value, domain) for value in values]
