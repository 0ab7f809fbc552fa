"""Rounding to ONNX's element types."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import is_integer
from accel.frontends.quantised import round_to_even
from accel.graph.elements import clip, exponent, floor, ldexp, maximum
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format


def format_of(dtype: np.dtype) -> Format | None:
    """The format that holds an integer type exactly, up to 32 bits."""
    if dtype == np.bool_:
        return Format(1, signed=False)
    if not is_integer(dtype):
        return None
    limits = ml_dtypes.iinfo(dtype)
    return Format(min(limits.bits, 32), signed=limits.min < 0)


def truncated(x: Tensor) -> Tensor:
    """Rounded towards zero."""
    return floor(maximum(x, 0)) - floor(maximum(-x, 0))


def to_integer(x: Tensor, format: Format, *, wrap: bool) -> Tensor:
    """Towards zero. Out of range, integers `wrap`; for floats ONNX defines nothing, and they saturate."""
    if not wrap:
        return truncated(x).narrow(format)
    period = 2.0**format.bits
    return x if format.bits > OPERAND_BITS else (x - period * floor((x - format.low) / period)).narrow(format)


def to_float(x: Tensor, dtype: np.dtype, saturate: int) -> Tensor:
    """The nearest value of a floating-point type. From half precision up, fixed point stands in for it."""
    limits = ml_dtypes.finfo(dtype)
    if limits.bits >= OPERAND_BITS:
        return x
    if not (saturate and limits.nmant):
        raise GraphError(
            f"fixed point cannot hold the infinities and NaN that this rounding to {dtype} gives"
        )
    limited = clip(x, float(limits.min), float(limits.max))
    power = maximum(exponent(abs(limited)), limits.minexp) - limits.nmant
    return ldexp(round_to_even(ldexp(limited, -power, Format(24, 16))), power)
