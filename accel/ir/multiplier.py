"""A user's own multiplier, and programs whose sums of products use it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from accel.errors import GraphError, InputError
from accel.ir import expr as ir
from accel.ir import primitives as p
from accel.ir.bounds import check_bounds
from accel.ir.format import OPERAND_BITS
from accel.ir.primitives import Interval, Product
from accel.ir.program import Kernel, Loop, Program, Step
from accel.ir.validate import stays_in_range

TABULATED_BITS = 10
"""Up to this width every pair of operands is tried, so the bounds are found and need not be given."""


@dataclass(frozen=True, eq=False)
class Multiplier:
    """An approximate or narrow multiplier for the engine's array, in every backend's terms.

    Its first operand is the weight, in a layer that has constant ones. Both are signed.

    Args:
        name: What listings and messages call it, in one word.
        numpy: The definition, a function of two int64 arrays.
        opencl: An expression over operands `{0}` and `{1}` of one scalar or vector type `{T}`, which holds
            them and the result.
        amaranth: One cycle of logic: a function of two signed values of `bits` bits.
        bits: The width of its operands, with the sign. Layers with wider ones stay exact, on the lanes.
        bounds: Maps the operands' (low, high) to the result's. It is needed for over 10 bits.
        energy_ratio: Its energy over an exact multiplier's. The default is the ratio of their gates.

    Raises:
        InputError: If `bits` is not from 2 to 16, or `bounds` is needed and missing.

    Example:
        >>> coarse = accel.Multiplier(
        ...     "coarse", lambda a, b: a * (b & -4), "{0} * ({1} & ({T})-4)", lambda a, b: a * (b & -4)
        ... )
        >>> x = accel.input("x", (2,), accel.Format(8))
        >>> program = accel.Graph({"y": accel.constant([[3, 5]]) @ x}).compile()
        >>> accel.open_device("numpy").load(coarse.applied_to(program))(x=[7, 9])["y"]
        array([52.])
    """

    name: str
    numpy: Callable[[Any, Any], Any]
    opencl: str
    amaranth: Callable[[Any, Any], Any]
    _: KW_ONLY
    bits: int = 9
    bounds: Callable[[Interval, Interval], Interval] | None = None
    energy_ratio: float | None = None

    def __post_init__(self) -> None:
        if type(self.bits) is not int or not 2 <= self.bits <= OPERAND_BITS:
            raise InputError(f"a multiplier's operands have from 2 to {OPERAND_BITS} bits, not {self.bits!r}")
        if self.bounds is None and self.bits > TABULATED_BITS:
            raise InputError(
                f"the multiplier '{self.name}' has over {TABULATED_BITS} bits, so give its `bounds`"
            )

    def __repr__(self) -> str:
        return f"<Multiplier {self.name} of {self.bits} bits>"

    @functools.cached_property
    def primitive(self) -> Product:
        """What stands for it in a program."""
        least = -(1 << (self.bits - 1))
        operands = np.arange(least, -least)
        table = self.numpy(*np.meshgrid(operands, operands, indexing="ij")) if self.bounds is None else None

        def tabulated_bounds(left: Interval, right: Interval) -> Interval:
            assert table is not None
            part = table[left[0] - least : left[1] - least + 1, right[0] - least : right[1] - least + 1]
            return int(part.min()), int(part.max())

        return Product(
            self.name,
            self.numpy,
            self.bounds or tabulated_bounds,
            self.opencl,
            lambda left, right, condition: self.product(left, right),
            commutes=table is not None and np.array_equal(table, table.T),
            keeps_zero=not np.any(self.numpy(np.zeros_like(operands), operands)),
        )

    def product(self, left: Any, right: Any) -> Any:
        """Its logic, for operands of any shape.

        Args:
            left: An Amaranth value that is known to fit `bits`.
            right: Another.

        Returns:
            The value that `amaranth` gives for them.
        """
        return self.amaranth(_resized(left, self.bits), _resized(right, self.bits))

    def applied_to(self, program: Program, kernels: Collection[str] | None = None) -> Program:
        """A program with this multiplier in its sums of products. It has the same bits on every backend.

        Where the errors could take a sum out of the range that was proved for what follows, it is clamped to
        the exact sum's range.

        Args:
            program: A compiled program.
            kernels: The names of the kernels to change. By default, all whose operands fit `bits`.

        Returns:
            The changed program.

        Raises:
            InputError: If a kernel that is named has no sum of products that fits.
            GraphError: If `numpy` leaves the `bounds` that were given.
        """
        changed = set()

        def applied(steps: Sequence[Step]) -> tuple[Step, ...]:
            result: list[Step] = []
            for step in steps:
                if isinstance(step, Loop):
                    step = Loop(step.count, applied(step.body))
                elif self._fits(step) and (kernels is None or step.name in kernels):
                    changed.add(step.name)
                    step = self._approximated(step)
                result.append(step)
            return tuple(result)

        steps = applied(program.steps)
        for name in set(kernels or ()) - changed:
            raise InputError(f"no kernel '{name}' sums exact products of {self.bits} bits or fewer")
        return replace(program, steps=steps)

    def _fits(self, kernel: Kernel) -> bool:
        factors = kernel.reduction.factors if kernel.reduction else None
        return factors is not None and all(factor.bits <= self.bits for factor in factors)

    def _approximated(self, kernel: Kernel) -> Kernel:
        exact = kernel.reduction
        assert exact is not None and exact.factors is not None
        weight, other = sorted(exact.factors, key=lambda factor: factor.view.buffer.role != "constant")
        if self.bounds is not None:
            check_bounds(self.primitive, [(weight.low, weight.high), (other.low, other.high)])
        body = ir.apply(self.primitive, weight, other)
        total = ir.reduce(p.ADD, exact.extents, body, self._sum_bounds(kernel, weight, other))
        if stays_in_range(kernel, total):
            return kernel.with_reduction(total)
        clamped = ir.apply(p.MIN, ir.apply(p.MAX, total, exact.low), exact.high)
        if not stays_in_range(kernel, clamped):
            raise GraphError(f"with the multiplier '{self.name}', the sums of '{kernel.name}' are too wide")
        return kernel.with_reduction(clamped)

    def _sum_bounds(self, kernel: Kernel, weight: ir.Load, other: ir.Load) -> Interval | None:
        """From each weight's own least and greatest product. They hold for any part of the sum too."""
        data, rank = weight.view.buffer.data, len(kernel.shape)
        if weight.view.buffer.role != "constant" or data is None or weight.view.dynamic:
            return None
        weights = weight.view.of(data, kernel.extents)
        weights = np.broadcast_to(weights, weights.shape[:rank] + kernel.extents[rank:])
        values, places = np.unique(weights, return_inverse=True)
        bounds = np.array([self.primitive.bounds((x, x), (other.low, other.high)) for x in values.tolist()])
        lows, highs = bounds.T[:, places.reshape(-1, math.prod(kernel.extents[rank:]))]
        return int(np.minimum(lows, 0).sum(1).min()), int(np.maximum(highs, 0).sum(1).max())


def _resized(value: Any, bits: int) -> Any:
    """A value that is known to fit, as a signed one of exactly this width."""
    from amaranth.hdl import Const, signed

    return (value | Const(0, signed(bits)))[:bits].as_signed()
