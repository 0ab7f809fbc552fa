"""The tensor that users compute with: a node of a graph, with NumPy's operators."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.symbolic import Symbolic
from accel.ir.expr import operands_first
from accel.ir.format import OPERAND_BITS, Format
from accel.ir.view import Shape

Operand: TypeAlias = "Tensor | ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None

_LIBRARIES = ("accel.graph.", "accel.layers.", "numpy.")
"""A tensor's `source` is the nearest line outside these modules."""


class Tensor(Symbolic):
    """A real-valued tensor of static shape. Operators build a graph and compute nothing.

    Tensors come from `input`, `state` and `constant`, and from operations on those.

    Args:
        op: The operation that gives it.
        args: That operation's operands.
        shape: Its extents.

    Example:
        >>> x = accel.input("x", (2, 3))
        >>> (x @ x.T + 1).shape
        (2, 2)
    """

    is_comparison = False
    is_copy = False
    """Whether a pass made it from another tensor, whose source it keeps."""

    def __init__(self, op: ops.Op, args: Sequence[Tensor], shape: Iterable[int]) -> None:
        self.op = op
        self.args = tuple(args)
        self.shape: Shape = tuple(map(int, shape))
        self.name: str | None = None
        if any(extent < 1 for extent in self.shape):
            raise GraphError(f"a tensor of shape {self.shape} has no elements")
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
            frame = frame.f_back
        self.source = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"

    def __repr__(self) -> str:
        return f"<{self.name or self.op} {self.shape} from {self.source}>"

    def __len__(self) -> int:
        if not self.shape:
            raise GraphError("a tensor of shape () has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def named(self, name: str) -> Tensor:
        """Label this tensor in profiles, messages and the error report.

        Args:
            name: The label.

        Returns:
            The tensor itself.
        """
        self.name = name
        return self

    def narrow(self, format: Format | None = None, *, bits: int = OPERAND_BITS) -> Tensor:
        """Round and saturate.

        Args:
            format: The format to round to, which is kept whatever it costs.
            bits: Without a format, the width over the calibrated or proved range. One under 16 is kept, and
                others grow if samples show that they must.

        Returns:
            A tensor of the same shape.
        """
        return Tensor(ops.Narrow(checked_format(format), bits), [self], self.shape)

    def __add__(self, other: Operand) -> Tensor:
        return elementwise("add", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise("multiply", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Tensor:
        return self * -1

    def __sub__(self, other: Operand) -> Tensor:
        return self + -as_tensor(other)

    def __rsub__(self, other: Operand) -> Tensor:
        return -self + other

    def __abs__(self) -> Tensor:
        return elementwise("absolute", self)

    def __lt__(self, other: Operand) -> Tensor:
        return _comparison(elementwise("less", self, other))

    def __gt__(self, other: Operand) -> Tensor:
        return _comparison(elementwise("less", other, self))

    def __le__(self, other: Operand) -> Tensor:
        return _comparison(1 - (self > other))

    def __ge__(self, other: Operand) -> Tensor:
        return _comparison(1 - (self < other))

    def __eq__(self, other: Any) -> Any:
        return abs(self - other) <= 0 if _is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return abs(self - other) > 0 if _is_operand(other) else NotImplemented

    # Sets and dictionaries go by identity, and never reach `==`. A search of a list would.
    __hash__ = object.__hash__

    def __truediv__(self, other: Operand) -> Tensor:
        from accel.graph.functions import divide

        return divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return as_tensor(other) / self

    def __pow__(self, power: float) -> Tensor:
        if not (isinstance(power, int | float | np.number) and power >= 1 and power % 1 == 0):
            raise GraphError(f"`**` takes a positive integer, not {power!r}; use accel.sqrt, exp or table")
        return self if power == 1 else self * self ** (power - 1)

    def __matmul__(self, other: Operand) -> Tensor:
        from accel.graph.reductions import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return as_tensor(other) @ self

    def axes(self, axes: Axes) -> list[int]:
        """Check and normalise axis numbers.

        Args:
            axes: One axis, several, or None for all. Negative ones count from the end.

        Returns:
            Distinct, non-negative numbers.

        Raises:
            GraphError: If one is out of range or repeated.
        """
        given = range(self.ndim) if axes is None else [axes] if isinstance(axes, int | np.integer) else axes
        found = [int(axis) % self.ndim for axis in given if -self.ndim <= axis < self.ndim]
        if len(set(found)) != len(given):
            raise GraphError(f"{axes} does not name distinct axes of a tensor of shape {self.shape}")
        return found

    def reindex(self, axes: Sequence[tuple[int, int | None, int]], origin: Shape | None = None) -> Tensor:
        """The most general view, from which slices, transposes and windows are made. Nothing is checked.

        Args:
            axes: For each new axis: its length, the source axis that it moves along or None, and its step.
            origin: The source index of its first element.

        Returns:
            A view.
        """
        steps = tuple(
            tuple(int(step) if axis == source and length > 1 else 0 for axis in range(self.ndim))
            for length, source, step in axes
        )
        shape = [length for length, _, _ in axes]
        return node(ops.Reindex(tuple(map(int, origin or (0,) * self.ndim)), steps), [self], shape)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The same elements, in row-major order, in another shape.

        Args:
            *shape: The extents. One may be -1.

        Returns:
            A view.

        Raises:
            GraphError: If the sizes differ.
        """
        try:
            new = np.broadcast_to(0, self.shape).reshape(*shape).shape  # type: ignore[arg-type]
        except ValueError:
            raise GraphError(f"a tensor of shape {self.shape} cannot take the shape {shape}") from None
        return self if new == self.shape else node(ops.Reshape(), [self], new)

    def ravel(self) -> Tensor:
        """Flatten the tensor.

        Returns:
            A view with one axis.
        """
        return self.reshape(-1)

    flatten = ravel

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        """Reorder the axes.

        Args:
            *axes: Their new order. Without one they are reversed.

        Returns:
            A view.

        Raises:
            GraphError: If that is not an order of all the axes.
        """
        order = self.axes(np.ravel(axes).tolist() or range(self.ndim - 1, -1, -1))
        if len(order) != self.ndim:
            raise GraphError(f"{axes} is not an order of all {self.ndim} axes")
        if order == sorted(order):
            return self
        return self.reindex([(self.shape[axis], axis, 1) for axis in order])

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return self.transpose()

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        """Repeat the tensor by NumPy's rules, without a copy.

        Args:
            shape: The new shape.

        Returns:
            A view.

        Raises:
            GraphError: If the tensor does not broadcast to it.
        """
        if broadcast_shape(self.shape, tuple(shape)) != tuple(shape):
            raise GraphError(f"a tensor of shape {self.shape} does not broadcast to {tuple(shape)}")
        if self.shape == tuple(shape):
            return self
        sources = range(self.ndim - len(shape), self.ndim)
        moving = [axis if axis >= 0 and self.shape[axis] > 1 else None for axis in sources]
        return self.reindex([(length, axis, 1) for length, axis in zip(shape, moving)])

    def __getitem__(self, key: Any) -> Tensor:
        """Integers, slices, `None` and `...` give views. One tensor among them gathers along its axis."""
        items = list(key) if isinstance(key, tuple) else [key]
        missing = self.ndim - sum(item is not None and item is not ... for item in items)
        if missing < 0:
            raise GraphError(f"too many indices for a tensor of shape {self.shape}")
        gap = next((place for place, item in enumerate(items) if item is ...), len(items))
        items[gap : gap + 1] = [slice(None)] * missing
        axes: list[tuple[int, int | None, int]] = []
        origin: list[int] = []
        gathers = []
        for item in items:
            if item is None:
                axes.append((1, None, 0))
                continue
            if isinstance(item, Tensor | np.ndarray | list):
                if isinstance(item, Tensor) and item.is_comparison:
                    raise GraphError("a tensor's shape is fixed, so no mask selects from it; use accel.where")
                gathers.append((len(axes), item))
                item = slice(None)
            extent = self.shape[len(origin)]
            if isinstance(item, slice):
                span = range(extent)[item]
                axes.append((len(span), len(origin), span.step))
                origin.append(span.start)
            elif isinstance(item, int | np.integer) and -extent <= item < extent:
                origin.append(int(item) % extent)
            else:
                raise GraphError(f"{item!r} is no index into an axis of length {extent}")
        if len(gathers) > 1:
            raise GraphError("only one axis can be indexed with a tensor; flatten the axes first")
        view = self.reindex(axes, tuple(origin))
        return view.take(gathers[0][1], gathers[0][0]) if gathers else view

    def take(self, index: Operand, axis: int = 0) -> Tensor:
        """Gather along an axis.

        Args:
            index: The positions. They are rounded down, count from the end if negative, and are clamped.
            axis: The axis to gather along.

        Returns:
            A tensor in which the axes of `index` replace that axis.
        """
        (axis,) = self.axes(axis)
        if not isinstance(index, Tensor):
            index = as_tensor(np.arange(self.shape[axis])[np.asarray(index)])
        return node(ops.Take(axis), [self, index], self.shape[:axis] + index.shape + self.shape[axis + 1 :])

    def _fold(self, maximum: bool, axis: Axes, keepdims: bool) -> Tensor:
        folded = self.axes(axis)
        kept = [axis for axis in range(self.ndim) if axis not in folded]
        result = self
        if folded:
            result = node(ops.Fold(maximum), [self.transpose(*kept, *folded)], [self.shape[i] for i in kept])
        if keepdims:
            return result.reshape([self.shape[axis] if axis in kept else 1 for axis in range(self.ndim)])
        return result

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Add elements up, exactly.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The sums.
        """
        return self._fold(False, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Find the greatest elements.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The maxima.
        """
        return self._fold(True, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Find the least elements.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The minima.
        """
        return -(-self).max(axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Average elements. A floor or a comparison of the result is exact.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The means.
        """
        total = self.sum(axis, keepdims=keepdims)
        return total / (self.size // total.size)

    def var(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Find the variance, as `np.var` does.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The mean squared distances from the mean.
        """
        return ((self - self.mean(axis, keepdims=True)) ** 2).mean(axis, keepdims=keepdims)

    def std(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Find the standard deviation, as `np.std` does.

        Args:
            axis: The axis or axes to reduce. None stands for all.
            keepdims: Keep those axes, with length 1.

        Returns:
            The roots of the variances.
        """
        from accel.graph.functions import sqrt

        return sqrt(self.var(axis, keepdims=keepdims))

    def argmax(self, axis: int | None = None) -> Tensor:
        """Find where the maximum is. Ties take the lowest index.

        Args:
            axis: The axis to search along, or None for the flattened tensor.

        Returns:
            The indices, without that axis.
        """
        if axis is None:
            return self.reshape(-1).argmax(0)
        (axis,) = self.axes(axis)
        moved = self.transpose(*(other for other in range(self.ndim) if other != axis), axis)
        return node(ops.Argmax(), [moved], moved.shape[:-1])


def _is_operand(value: object) -> bool:
    return isinstance(value, Tensor | int | float | np.ndarray | np.generic | list | tuple)


def _comparison(result: Tensor) -> Tensor:
    result.is_comparison = True
    return result


def checked_format(format: Format | None) -> Format | None:
    if not isinstance(format, Format | None):
        raise GraphError(f"{format!r} is no format; write Format(bits, fraction), or `bits=` for a width")
    return format


def constant(values: ArrayLike, format: Format | None = None) -> Tensor:
    """A tensor whose values are known. Numbers and arrays become these by themselves.

    Args:
        values: An array or a number.
        format: Without one it gets 16 bits as a factor, and its sum's precision as a term.

    Returns:
        The tensor.

    Raises:
        GraphError: If a value is NaN.
    """
    real = np.array(values, dtype=np.float64)
    if np.isnan(real).any():
        raise GraphError("a constant holds NaN or None")
    tensor = Tensor(ops.Constant(real), [], real.shape)
    return tensor.narrow(format) if format else tensor


def as_tensor(value: Operand) -> Tensor:
    return value if isinstance(value, Tensor) else constant(value)


def node(op: ops.Op, args: Sequence[Tensor], shape: Iterable[int]) -> Tensor:
    """A new tensor. An operation on constants alone is done now, in floating point."""
    tensor = Tensor(op, args, shape)
    constants = [arg.op.values for arg in args if isinstance(arg.op, ops.Constant)]
    if len(constants) < len(args):
        return tensor
    with np.errstate(all="ignore"):
        return constant(op.real(tensor.shape, *constants))


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise GraphError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def elementwise(function: str | ops.Op, *operands: Operand) -> Tensor:
    args = [as_tensor(operand) for operand in operands]
    op = ops.Map(function) if isinstance(function, str) else function
    return node(op, args, broadcast_shape(*(arg.shape for arg in args)))


def ordered(roots: Iterable[Tensor], known: Container[Tensor] = ()) -> list[Tensor]:
    """The tensors that `roots` need, operands first, without those `known` or behind them."""
    found = operands_first(roots, lambda tensor: () if tensor in known else tensor.args)
    return [tensor for tensor in found if tensor not in known]
