"""Rounding to ONNX's element types."""

from __future__ import annotations

import ml_dtypes
import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.quantised import round_to_even
from accel.graph.elements import clip, exponent, ldexp, maximum
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format


def element_type(code: int) -> np.dtype:
    """The type that an attribute names by ONNX's number for it."""
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise GraphError(f"there is no element type {code}")
    return onnx.helper.tensor_dtype_to_np_dtype(code)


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
