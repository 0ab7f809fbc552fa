"""Casts, and models that bring their own quantisation, which is followed step for step."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends import quantised
from accel.frontends.onnx.registry import QUANTISED_CONSTANTS, Node, Typed, is_integer, operator
from accel.frontends.onnx.types import element_type, to_float
from accel.frontends.quantised import format_of, to_integer
from accel.graph.tensor import Tensor
from accel.ir.view import Shape


def spread(values: np.ndarray | None, shape: Shape, axis: int, block_size: int = 0) -> np.ndarray:
    """A scale or zero point for the whole tensor, each place along an axis, or each block, to broadcast."""
    real = np.zeros(()) if values is None else values.astype(np.float64)
    if real.size == 1:
        return real.reshape(())
    if block_size:
        return real.take(np.arange(shape[axis]) // block_size, axis)
    return real.reshape(shape[axis], *[1] * (len(shape) - axis % len(shape) - 1))


def dequantised_constant(
    x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> tuple[np.ndarray, np.ndarray | None]:
    """A constant's real values and, if they are whole numbers of steps, the step of each."""
    step, centre = (spread(values, x.shape, axis, block_size) for values in (scale, zero))
    dtype = element_type(output_dtype) if output_dtype else scale.dtype
    values = np.asarray((x.astype(np.float64) - centre) * step).astype(dtype)
    return values, np.broadcast_to(step, x.shape) if is_integer(x.dtype) else None


QUANTISED_CONSTANTS["DequantizeLinear"] = dequantised_constant
QUANTISED_CONSTANTS["com.microsoft.DequantizeLinear"] = dequantised_constant


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear", integers=True)
def dequantise(
    node: Node,
    x: Tensor,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Typed:
    step, centre = (spread(values, x.shape, axis, block_size) for values in (scale, zero))
    return Typed(quantised.dequantise(x, step, centre), np.dtype(np.float32))


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantise(
    node: Node,
    x: Tensor,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Typed:
    """`precision` is that of a division in floating point, for which fixed point stands in."""
    dtype = element_type(output_dtype or onnx.TensorProto.UINT8)
    dtype = dtype if zero is None else zero.dtype
    step, centre = (spread(values, x.shape, axis, block_size) for values in (scale, zero))
    if format := format_of(dtype):
        return Typed(quantised.quantise(x, step, centre, format), dtype)
    return Typed(to_float(x / step + centre, dtype, saturate), dtype)


@operator("Cast", integers=True)
def cast(node: Node, x: Tensor, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Typed:
    """`round_mode` belongs to a type of exponents alone, which is refused."""
    kind = onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to
    dtype = element_type(kind)
    if dtype.kind in "Oc":
        raise GraphError(f"it casts to {onnx.TensorProto.DataType.Name(kind)}, which is not a real number")
    if dtype == np.bool_:
        return Typed(x if node.types[0] == dtype else abs(x) > 0, dtype)
    if format := format_of(dtype):
        return Typed(
            x if node.types[0] == np.bool_ else to_integer(x, format, wrap=is_integer(node.types[0])), dtype
        )
    return Typed(to_float(x, dtype, saturate), dtype)


@operator("CastLike", integers=True)
def cast_like(node: Node, x: Tensor, like: np.ndarray, *, saturate: int = 1, round_mode: str = "up") -> Typed:
    return cast(node, x, to=onnx.helper.np_dtype_to_tensor_dtype(like.dtype), saturate=saturate)
