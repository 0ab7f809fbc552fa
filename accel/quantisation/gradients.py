"""How an operation passes a small change in its result back to its operands, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.graph import ops
from accel.graph.tensor import Tensor
from accel.ir.contraction import contract
from accel.ir.view import Shape
from accel.quantisation.structure import is_elementwise, is_map

NUDGE = 1e-6
"""The relative change by which a function's slope is measured."""


def backward(
    tensor: Tensor, place: int, slope: np.ndarray, result: np.ndarray, args: Sequence[np.ndarray]
) -> np.ndarray | None:
    """The gradient by one operand, given `slope`, that by the result. None if it has none."""
    op, shape = tensor.op, tensor.args[place].shape
    if isinstance(op, ops.RowFunction):
        return None if place else op.gradient(slope, result, *args)
    if is_elementwise(tensor):
        return _summed_to(slope * _derivative(tensor, place, result, args), shape)
    if isinstance(op, ops.Reindex):
        return _unviewed(op, slope, shape)
    if isinstance(op, ops.Assemble):
        return slope[tuple(slice(start, start + n) for start, n in zip(op.origins[place], shape))]
    if isinstance(op, ops.Contract):
        return _through_product(slope, args[1 - place], shape)
    if isinstance(op, ops.Fold):
        spread = (..., *[None] * (len(shape) - tensor.ndim))
        return np.broadcast_to(slope[spread], shape) * (args[0] == result[spread] if op.maximum else 1.0)
    if isinstance(op, ops.Take) and place == 0:
        total = np.zeros(shape)
        key: Any = (*[slice(None)] * op.axis, ops.positions(args[1], shape[op.axis]))
        np.add.at(total, key, slope)
        return total
    if isinstance(op, ops.ScatterAdd) and place == 1:
        return slope[ops.positions(args[0], len(slope))]
    if isinstance(op, ops.Put) and place == 2:
        return slope[ops.positions(args[1], len(slope))]
    return slope.reshape(shape) if place == 0 and slope.size == args[0].size else None


def _derivative(
    tensor: Tensor, place: int, result: np.ndarray, args: Sequence[np.ndarray]
) -> np.ndarray | float:
    if is_map(tensor, "add") or isinstance(tensor.op, ops.Narrow | ops.Quantise):
        return 1.0
    if is_map(tensor, "multiply"):
        return args[1 - place]
    if is_map(tensor, "minimum", "maximum"):
        return result == args[place]
    if is_map(tensor, "where"):
        return 0.0 if place == 0 else (args[0] != 0) == (place == 1)
    nudge = NUDGE * np.abs(args[place]) + 1e-200
    nudged = [arg + nudge if each == place else arg for each, arg in enumerate(args)]
    return np.nan_to_num((tensor.op.real(tensor.shape, *nudged) - result) / nudge, posinf=0.0, neginf=0.0)


def _summed_to(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Undo broadcasting."""
    lead = values.ndim - len(shape)
    axes = tuple(
        axis for axis in range(values.ndim) if axis < lead or shape[axis - lead] < values.shape[axis]
    )
    return values.sum(axes).reshape(shape) if axes else values


def _unviewed(op: ops.Reindex, slope: np.ndarray, shape: Shape) -> np.ndarray:
    """Axes along which a view meets an element again are added one index at a time."""
    total = np.zeros(shape)
    offset, strides = op.move(total.strides)
    view = np.ndarray(slope.shape, total.dtype, total.data, offset, strides)
    repeating, moved = [], set[int]()
    for axis in sorted(range(slope.ndim), key=lambda axis: -slope.shape[axis]):
        sources = {source for source, step in enumerate(op.steps[axis]) if step}
        if not sources:
            slope = slope.sum(axis, keepdims=True)
            view = view[(slice(None),) * axis + (slice(1),)]
        elif sources & moved:
            repeating.append(axis)
        moved |= sources
    view, slope = (np.moveaxis(x, repeating, range(len(repeating))) for x in (view, slope))
    for index in np.ndindex(slope.shape[: len(repeating)]):
        view[index] += slope[index]
    return total


def _through_product(slope: np.ndarray, other: np.ndarray, shape: Shape) -> np.ndarray:
    slope = slope[(..., *[None] * (len(shape) - slope.ndim))]
    summed = [axis for axis in range(len(shape)) if shape[axis] < max(slope.shape[axis], other.shape[axis])]
    order = [*(axis for axis in range(len(shape)) if axis not in summed), *summed]
    kept = len(shape) - len(summed)
    found = contract(slope.transpose(order), other.transpose(order), kept, np.float32)
    return np.broadcast_to(found, [shape[axis] for axis in order[:kept]]).reshape(shape)
