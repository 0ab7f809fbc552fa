"""Casts, and models that bring their own quantisation, which is followed step for step."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.onnx.operators.arithmetic import times
from accel.frontends.onnx.registry import Node, is_integer, operator
from accel.frontends.onnx.types import format_of, round_to_even, to_float, to_integer
from accel.frontends.onnx.values import Activation, Linear, Value, activation
from accel.graph.functions import clip
from accel.ir.format import Format
from accel.ir.view import Shape


def _spread(values: np.ndarray | None, shape: Shape, axis: int, block_size: int) -> np.ndarray:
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
    step, centre = (_spread(values, x.shape, axis, block_size) for values in (scale, zero))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype
    values = np.asarray((x.astype(np.float64) - centre) * step).astype(dtype)
    return values, np.broadcast_to(step, x.shape) if is_integer(x.dtype) else None


@operator("DequantizeLinear", integers=True)
def dequantise(
    node: Node,
    x: Activation,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    step, centre = (_spread(values, x.shape, axis, block_size) for values in (scale, zero))
    shift = x.offset - centre
    steps = replace(x, offset=0.0, dtype=np.dtype(np.float32))
    if shift.any():
        steps = replace(steps, tensor=x.tensor + x.aligned(activation(np.asarray(shift)).tensor))
    return replace(activation(times(steps, step)), dtype=steps.dtype)


@operator("QuantizeLinear")
def quantise(
    node: Node,
    x: Value,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Activation:
    """`precision` is that of a division in floating point, for which fixed point stands in."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(output_dtype or onnx.TensorProto.UINT8)
    dtype = dtype if zero is None else zero.dtype
    step, centre = (_spread(values, x.shape, axis, block_size) for values in (scale, zero))
    if not (step > 0).all():
        raise GraphError("its scale is not positive")
    steps, format = activation(times(x, np.asarray(1 / step))), format_of(dtype)
    if format is None:
        return Activation(to_float(steps.real() + centre, dtype, saturate), dtype=dtype)
    exact = steps.real() if centre.ndim else steps.held()
    limited = clip(exact, format.low - centre, format.high - centre)
    # Exact halves are common only where the step is a power of two. Elsewhere they round up, which is free.
    halves = not isinstance(x, Linear) and all(math.frexp(each)[0] == 0.5 for each in step.flat)
    whole = round_to_even(limited) if halves else limited.narrow(Format(format.bits + 2))
    whole.named(node.name if steps.rounded else steps.name or node.name)
    if centre.ndim:
        return Activation(whole + centre, rounded=True, dtype=dtype)
    return Activation(whole, offset=float(centre), order=steps.order, rounded=True, dtype=dtype)


@operator("Cast", integers=True)
def cast(node: Node, x: Value, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Value:
    """`round_mode` belongs to a type of exponents alone, which is refused."""
    kind = onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
    if dtype.kind in "Oc":
        raise GraphError(f"it casts to {onnx.TensorProto.DataType.Name(kind)}, which is not a real number")
    format = format_of(dtype)
    if format is None and dtype.itemsize > 1 and not (isinstance(x, Activation) and x.offset):
        return replace(x if isinstance(x, Linear) else activation(x), dtype=dtype)
    source = activation(x).stored()
    if dtype == np.bool_:
        result = abs(source.held()) > 0
    elif format:
        result = to_integer(source.held(), format, wrap=is_integer(source.dtype))
    else:
        result = to_float(source.held(), dtype, saturate)
    return replace(source.having(result), rounded=format is not None, dtype=dtype)


@operator("CastLike", integers=True)
def cast_like(node: Node, x: Value, like: np.ndarray, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(node, x, to=onnx.helper.np_dtype_to_tensor_dtype(like.dtype), saturate=saturate)
