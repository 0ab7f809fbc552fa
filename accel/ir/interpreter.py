"""Running a program in NumPy: the definition of what it computes."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from accel.ir.bounds import check_results
from accel.ir.contraction import contract
from accel.ir.expr import Apply, Const, Expr, Load, Lookup, Reduce, walk
from accel.ir.lifetimes import buffers_of, lifetimes
from accel.ir.primitives import ADD, PRIMITIVES, SATURATE, interpolate
from accel.ir.program import Kernel, Loop, Program, Step
from accel.ir.view import Arrays, Buffer, Shape, View

BLOCK = 1 << 20
"""Elements evaluated at once, which bounds the memory of int64 intermediates."""

_BUILT_IN = frozenset(PRIMITIVES.values())


class Interpreter:
    """`arrays` holds the buffers. `saturated` counts over all runs, and the tables over the last."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.arrays = Arrays()
        self.saturated = 0
        self.seconds_in: dict[Kernel, float] = defaultdict(float)
        self.saturated_in: Counter[Kernel] = Counter()
        self._dead_after: dict[Step, list[Buffer]] = defaultdict(list)
        for buffer, (_, last) in lifetimes(map(buffers_of, program.steps)).items():
            if buffer.role == "temporary":
                self._dead_after[program.steps[last]].append(buffer)

    def run(self) -> None:
        self.seconds_in.clear()
        self.saturated_in.clear()
        for step in self.program.steps:
            self._run([step])
            for buffer in self._dead_after[step]:
                self.arrays.pop(buffer, None)

    def _run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                for _ in range(step.count):
                    self._run(step.body)
                continue
            start, saturated = time.perf_counter(), self.saturated
            reduction = step.reduction
            terms = math.prod(reduction.extents) if reduction and not reduction.factors else 1
            for origin, shape in _blocks((0,) * len(step.shape), step.shape, max(BLOCK // terms, 1)):
                self._run_block(step, origin, shape)
            self.seconds_in[step] += time.perf_counter() - start
            self.saturated_in[step] += self.saturated - saturated

    def _run_block(self, kernel: Kernel, origin: Shape, shape: Shape) -> None:
        values = self._evaluate(kernel.values, origin, shape)
        for store, value in zip(kernel.stores, values, strict=True):
            flat = self.arrays[store.view.buffer]
            if store.view.dynamic is None:
                _from(store.view, origin).of(flat, shape)[...] = value
                continue
            addresses = np.broadcast_to(self._addresses(store.view, origin, shape), shape)
            if store.add:
                np.add.at(flat, addresses, np.broadcast_to(value, shape).astype(flat.dtype))
            else:
                flat[addresses] = value

    def _evaluate(self, roots: list[Expr], origin: Shape, shape: Shape) -> list[np.ndarray]:
        order = walk(roots)
        last_user = {arg: expr for expr in order for arg in expr.args if arg not in roots}
        values: dict[Expr, np.ndarray] = {}
        for expr in order:
            args = [values[arg] for arg in expr.args]
            if isinstance(expr, Const):
                values[expr] = np.asarray(expr.value, np.int64)
            elif isinstance(expr, Load):
                values[expr] = self._read(expr.view, origin, shape).astype(np.int64)
            elif isinstance(expr, Reduce):
                values[expr] = self._reduce(expr, origin, shape)
            elif isinstance(expr, Lookup):
                values[expr] = interpolate(self.arrays[expr.table], args[0])
            else:
                assert isinstance(expr, Apply)
                values[expr] = np.asarray(expr.primitive.numpy(*args))
                if expr.primitive is SATURATE:
                    changed = np.count_nonzero(values[expr] != args[0])
                    self.saturated += int(changed) * (math.prod(shape) // args[0].size)
                elif expr.primitive not in _BUILT_IN:
                    check_results(expr.primitive, (expr.low, expr.high), args, values[expr])
            for arg in expr.args:
                if last_user.get(arg) is expr:
                    values.pop(arg, None)
        return [values[root] for root in roots]

    def _reduce(self, expr: Reduce, origin: Shape, shape: Shape) -> np.ndarray:
        full = shape + expr.extents
        if factors := expr.factors:
            left, right = (self._read(factor.view, origin, full) for factor in factors)
            left = np.broadcast_to(left, left.shape[: len(shape)] + expr.extents)
            largest = max(-expr.body.low, expr.body.high) * math.prod(expr.extents)
            dtype = np.float32 if largest <= 1 << 24 else np.float64
            return contract(left, right, len(shape), dtype).astype(np.int64)
        (body,) = self._evaluate([expr.body], origin, full)
        fold = np.add if expr.primitive is ADD else np.maximum
        return np.asarray(fold.reduce(np.broadcast_to(body, full), axis=tuple(range(len(shape), len(full)))))

    def _read(self, view: View, origin: Shape, shape: Shape) -> np.ndarray:
        flat = self.arrays[view.buffer]
        if view.dynamic is None:
            return _from(view, origin).of(flat, shape)
        offsets = self._read(view.dynamic, origin, shape)
        if offsets.size == 1:
            return _from(View(view.buffer, view.offset + offsets.item(), view.strides), origin).of(
                flat, shape
            )
        return flat[self._addresses(view, origin, shape)]

    def _addresses(self, view: View, origin: Shape, shape: Shape) -> np.ndarray:
        assert view.dynamic is not None
        addresses = self._read(view.dynamic, origin, shape).astype(np.int64) + _from(view, origin).offset
        for index, stride in zip(np.indices(shape, sparse=True), view.strides, strict=True):
            if stride:
                addresses = addresses + index * stride
        return addresses


def _from(view: View, origin: Shape) -> View:
    offset = sum(index * stride for index, stride in zip(origin, view.strides))
    return View(view.buffer, view.offset + offset, view.strides)


def _blocks(origin: Shape, shape: Shape, limit: int) -> Iterator[tuple[Shape, Shape]]:
    """Cut a box into boxes of at most `limit` elements, halving the longest axis."""
    if math.prod(shape) <= limit:
        yield origin, shape
        return
    axis = shape.index(max(shape))
    half = shape[axis] // 2
    for start, extent in ((origin[axis], half), (origin[axis] + half, shape[axis] - half)):
        corner = (*origin[:axis], start, *origin[axis + 1 :])
        yield from _blocks(corner, (*shape[:axis], extent, *shape[axis + 1 :]), limit)
