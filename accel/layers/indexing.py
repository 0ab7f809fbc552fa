"""Gathers and scatters, with indices that may be computed.

Each turns its indices into positions in the flattened tensor, so that one `take` or one `scatter_add` does
the work. Indices count from the end if they are negative, and are clamped. A front end whose models forbid
an index that is out of range makes `overshoot` an output, under `accel.ir.program.INDEX_FAULT`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, floor, maximum, minimum, relu, where
from accel.graph.shapes import concatenate, scatter_add
from accel.graph.tensor import Operand, Tensor, as_tensor
from accel.ir.validate import LARGEST_TENSOR
from accel.ir.view import dense_strides

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]


def overshoot(index: Tensor, extents: int | Sequence[int]) -> Tensor:
    """How far the worst index lies outside its axis, or 0. Several `extents` go along the last axis."""
    whole, lengths = floor(index), np.asarray(extents)
    return relu(maximum(whole - (lengths - 1), -lengths - whole).max()).reshape(1)


def matches(a: Operand, b: Operand) -> Tensor:
    """1 where two whole numbers are equal. Unlike `==`, it holds no comparison that has to be judged."""
    return relu(1 - abs(as_tensor(a) - b))


def along(x: Tensor, axis: int, key: int | slice | None) -> Tensor:
    """`x[key]`, on the given axis."""
    return x[(slice(None),) * axis + (key,)]


def product(x: Tensor, axis: int) -> Tensor:
    """The product along an axis, which keeps a length of 1. Each round multiplies one half by the other."""
    while (length := x.shape[axis]) > 1:
        half = length // 2
        pairs = along(x, axis, slice(half)) * along(x, axis, slice(half, 2 * half))
        x = concatenate([pairs, along(x, axis, slice(-1, None))], axis) if length % 2 else pairs
    return x


def _from_start(index: Tensor, extents: int | Sequence[int]) -> Tensor:
    lengths = np.asarray(extents)
    limited = clip(floor(index), -lengths, lengths - 1)
    return clip(limited + clip(-limited, 0, 1) * lengths, 0, lengths - 1)


def element_positions(shape: Sequence[int], index: Tensor, axis: int) -> Tensor:
    """The flat position of each element of `index`, with its own value as the coordinate along `axis`."""
    others = [each for each in range(len(shape)) if each != axis]
    if index.ndim != len(shape) or any(index.shape[each] > shape[each] for each in others):
        raise GraphError(f"indices of shape {index.shape} do not fit a tensor of shape {tuple(shape)}")
    strides, coordinates = dense_strides(tuple(shape)), np.indices(index.shape, sparse=True)
    rows = sum(coordinates[each] * strides[each] for each in others)
    return _from_start(index, shape[axis]) * strides[axis] + rows


def slice_positions(shape: Sequence[int], index: Tensor, batch_axes: int = 0) -> Tensor:
    """The flat position among the first axes of `shape` that each row of `index` gives coordinates for."""
    if not 0 <= batch_axes < index.ndim or batch_axes + index.shape[-1] > len(shape):
        raise GraphError(f"indices of shape {index.shape} do not fit a tensor of shape {tuple(shape)}")
    batch, indexed = tuple(shape[:batch_axes]), tuple(shape[batch_axes:][: index.shape[-1]])
    if index.shape[:batch_axes] != batch:
        raise GraphError(f"indices of shape {index.shape} do not start with the batch {batch}")
    starts = np.arange(math.prod(batch)).reshape(batch + (1,) * (index.ndim - 1 - batch_axes))
    return (_from_start(index, indexed) * dense_strides(indexed)).sum(-1) + starts * math.prod(indexed)


def take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """As in NumPy, but without broadcasting: the result has the shape of `index`."""
    return x.ravel().take(element_positions(x.shape, index, axis))


def gather_slices(x: Tensor, index: Tensor, batch_axes: int = 0) -> Tensor:
    """The slices of `x` whose coordinates lie along the last axis of `index`."""
    positions = slice_positions(x.shape, index, batch_axes)
    return x.reshape(-1, *x.shape[batch_axes + index.shape[-1] :]).take(positions)


def scatter(x: Tensor, positions: Tensor, rows: Tensor, reduction: Reduction = "none") -> Tensor:
    """The matrix `x` with `rows[i]` combined into `x[positions[i]]`. Without a reduction the last wins."""
    if reduction == "add":
        return x + scatter_add(len(x), positions, rows)
    if reduction == "none" and isinstance(positions.op, ops.Constant):
        last = np.zeros(len(x))
        np.maximum.at(last, positions.op.values.astype(np.intp), np.arange(1, len(rows) + 1))
        return _replaced(x, as_tensor(last), rows)
    if len(rows) * (len(x) if reduction == "none" else x.size) > LARGEST_TENSOR:
        raise GraphError(f"matching {len(rows):,} updates with {len(x):,} places takes too much memory")
    hits = matches(np.arange(len(x))[:, None], positions)
    if reduction == "none":
        return _replaced(x, (hits * np.arange(1, len(rows) + 1)).max(1), rows)
    if reduction == "mul":
        return x * product(where(hits[..., None], rows, 1), 1)[:, 0]
    offered = where(hits[..., None], rows, x[:, None])
    return maximum(x, offered.max(1)) if reduction == "max" else minimum(x, offered.min(1))


def _replaced(x: Tensor, last: Tensor, rows: Tensor) -> Tensor:
    """`last` numbers the row that each place takes from 1, and is 0 where the place keeps its own."""
    return where(minimum(last, 1)[:, None], rows.take(relu(last - 1)), x)
