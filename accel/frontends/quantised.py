"""A model's own quantisation as operations of the graph, for every front end."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import floor, maximum
from accel.graph.tensor import Tensor, constant, elementwise
from accel.ir.format import OPERAND_BITS, Format, signed_bits


def format_of(dtype: np.dtype) -> Format | None:
    """The format that holds an integer type exactly, up to 32 bits."""
    if dtype == np.bool_:
        return Format(1, signed=False)
    if "int" not in dtype.name:
        return None
    limits = ml_dtypes.iinfo(dtype)
    return Format(min(limits.bits, 32), signed=limits.min < 0)


def truncated(x: Tensor) -> Tensor:
    """Rounded towards zero."""
    return floor(maximum(x, 0)) - floor(maximum(-x, 0))


def to_integer(x: Tensor, format: Format, *, wrap: bool) -> Tensor:
    """Towards zero. Out of range, integers `wrap`; floats, for which runtimes define nothing, saturate."""
    if not wrap:
        return truncated(x).narrow(format)
    period = 2.0**format.bits
    return x if format.bits > OPERAND_BITS else (x - period * floor((x - format.low) / period)).narrow(format)


def constant_values(x: Tensor) -> np.ndarray | None:
    return x.op.values if isinstance(x.op, ops.Constant) else None


def round_to_even(x: Tensor) -> Tensor:
    """The nearest integer. An odd one that a half was rounded up to steps back."""
    nearest = floor(x + 0.5)
    odd = nearest - 2 * floor(nearest * 0.5)
    return nearest - odd * (nearest - x >= 0.5)


def is_power_of_two(step: np.ndarray) -> bool:
    return bool((np.frexp(step)[0] == 0.5).all())


def quantise(x: Tensor, step: ArrayLike, zero: ArrayLike, format: Format, *, to_even: bool = True) -> Tensor:
    """The integers `round(x / step) + zero`, limited to `format`. Halves go `to_even`, or upwards."""
    step, zero = np.asarray(step, np.float64), np.asarray(zero, np.float64)
    if not (step > 0).all():
        raise GraphError("its scale is not positive")
    steps = x * (1 / step)
    # Exact halves are common only where the step is a power of two. Elsewhere they round up, which is free.
    if not (to_even and is_power_of_two(step)):
        return elementwise(ops.Quantise(format), steps + zero)
    if np.ptp(zero % 2) == 0:
        return elementwise(ops.Quantise(format, int(zero.flat[0] % 2)), steps + zero)
    return elementwise(ops.Quantise(format), round_to_even(steps) + zero)


def dequantise(integers: Tensor, step: ArrayLike, zero: ArrayLike) -> Tensor:
    return (integers - np.asarray(zero, np.float64) if np.any(zero) else integers) * step


def stated_weights(values: np.ndarray, step: np.ndarray | None, filter_axis: int) -> Tensor:
    """Weights that keep the model's own integers, if they are whole multiples of one step for each filter."""
    if step is not None:
        by_filter = np.moveaxis(np.broadcast_to(step, values.shape), filter_axis, 0).reshape(
            values.shape[filter_axis], -1
        )
        if (by_filter == by_filter[:, :1]).all() and (by_filter > 0).all():
            along = [-1 if axis == filter_axis % values.ndim else 1 for axis in range(values.ndim)]
            step = by_filter[:, 0].astype(np.float64).reshape(along)
            integers = np.rint(values / step)
            bits = signed_bits(int(integers.min()), int(integers.max()))
            if bits <= OPERAND_BITS:
                return constant(integers, Format(bits)) * step
    return constant(values)
