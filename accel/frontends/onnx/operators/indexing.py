"""The gather and scatter families, and choosing the best candidates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, Number, Typed, Value, check_size, integers, operator
from accel.frontends.quantised import truncated
from accel.graph import ops
from accel.graph.elements import clip, minimum, relu, where
from accel.graph.reductions import cumsum
from accel.graph.shapes import pad, scatter_add, stack
from accel.graph.tensor import Tensor, as_tensor
from accel.layers import indexing, selection
from accel.layers.indexing import Reduction

INDEX = np.dtype(np.int64)


def checked(node: Node, index: Tensor, extents: int | Sequence[int]) -> Tensor:
    """The index. One that is out of range is refused now if it is constant, and otherwise in each run."""
    excess = indexing.overshoot(index, extents)
    if not isinstance(excess.op, ops.Constant):
        node.notes.overshoots.append(excess)
    elif excess.op.values.any():
        raise GraphError(f"an index is out of range for a length of {extents}")
    return index


def _like_data(node: Node, result: Value) -> Typed:
    return Typed(result, np.dtype(node.types[0]))


@operator("Gather", integers=True)
def gather(node: Node, x: Tensor, indices: Value, *, axis: int = 0) -> Typed:
    (axis,) = x.axes(axis)
    if not all(indices.shape):
        return _like_data(node, np.zeros(x.shape[:axis] + indices.shape + x.shape[axis + 1 :]))
    index = checked(node, as_tensor(indices), x.shape[axis])
    if isinstance(indices, np.ndarray) and indices.size == 1:
        picked = indexing.along(x, axis, int(indices.item()))
        return _like_data(node, picked.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :]))
    return _like_data(node, x.take(index, axis))


@operator("GatherElements", integers=True)
def gather_elements(node: Node, x: Tensor, indices: Tensor, *, axis: int = 0) -> Typed:
    (axis,) = x.axes(axis)
    return _like_data(node, indexing.take_along_axis(x, checked(node, indices, x.shape[axis]), axis))


@operator("GatherND", integers=True)
def gather_slices(node: Node, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Typed:
    result = indexing.gather_slices(x, indices, batch_dims)
    checked(node, indices, x.shape[batch_dims:][: indices.shape[-1]])
    return _like_data(node, result)


@operator("ScatterElements", "Scatter", integers=True)
def scatter_elements(
    node: Node, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Typed:
    (axis,) = x.axes(axis)
    if updates.shape != indices.shape:
        raise GraphError(f"its updates have shape {updates.shape}, and its indices {indices.shape}")
    positions = indexing.element_positions(x.shape, checked(node, indices, x.shape[axis]), axis)
    result = indexing.scatter(x.reshape(-1, 1), positions.ravel(), updates.reshape(-1, 1), reduction)
    return _like_data(node, result.reshape(x.shape))


@operator("ScatterND", integers=True)
def scatter_slices(
    node: Node, x: Tensor, indices: Value, updates: Value, *, reduction: Reduction = "none"
) -> Typed:
    if not all(indices.shape):
        return _like_data(node, x)
    positions, depth = indexing.slice_positions(x.shape, as_tensor(indices)), indices.shape[-1]
    if updates.shape != positions.shape + x.shape[depth:]:
        raise GraphError(f"its updates have shape {updates.shape}, not {positions.shape + x.shape[depth:]}")
    checked(node, as_tensor(indices), x.shape[:depth])
    width = math.prod(x.shape[depth:])
    rows = as_tensor(updates).reshape(-1, width)
    result = indexing.scatter(x.reshape(-1, width), positions.ravel(), rows, reduction)
    return _like_data(node, result.reshape(x.shape))


@operator("OneHot", integers=True)
def one_hot(node: Node, indices: Tensor, depth: np.ndarray, values: np.ndarray, *, axis: int = -1) -> Typed:
    """An index that is out of range turns nothing on, as the standard says."""
    if values.shape != (2,):
        raise GraphError(f"its values have shape {values.shape}, but must be two: off and on")
    (count,), (off, on) = integers(depth), values.astype(np.float64)
    check_size([*indices.shape, count])
    (axis,) = indices[None].axes(axis)
    index = indexing.along(truncated(indices), axis, None)
    places = np.arange(count).reshape(-1, *[1] * (indices.ndim - axis))
    hits = indexing.matches(index, places) + indexing.matches(index, places - count)
    return Typed(where(hits, on, off), values.dtype)


@operator("ReverseSequence", integers=True)
def reverse_sequence(
    node: Node, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Typed:
    batch, time = x.axes([batch_axis, time_axis])
    ends = lengths.reshape([extent if axis == batch else 1 for axis, extent in enumerate(x.shape)])
    steps = np.indices(x.shape, sparse=True)[time]
    index = checked(node, where(clip(ends - steps, 0, 1), ends - 1 - steps, steps), x.shape[time])
    return _like_data(node, indexing.take_along_axis(x, index.broadcast_to(x.shape), time))


@operator("TopK", outputs=2, integers=True)
def top_k(
    node: Node, x: Tensor, k: np.ndarray | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value | Typed]:
    """The results are always sorted, which the standard allows."""
    (axis,), (count,) = x.axes(axis), integers(np.asarray(k))
    order = [*(other for other in range(x.ndim) if other != axis), axis]
    best = selection.top_k((x if largest else -x).transpose(order), count)
    best = best.transpose(np.argsort(order).tolist())
    return [indexing.take_along_axis(x, best, axis), Typed(best, INDEX)]


@operator("NonMaxSuppression")
def non_maximum_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Number | None = None,
    iou_threshold: Number | None = None,
    score_threshold: Number | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Typed:
    """Rows of (image, class, box), as many as there can be. `Notes.padding` is told how many are real."""
    limit, overlap, least = (
        None if each is None else np.asarray(each).item()
        for each in (max_output_boxes_per_class, iou_threshold, score_threshold)
    )
    if boxes.ndim != 3 or boxes.shape[2] != 4 or not 0 <= (overlap or 0) <= 1:
        raise GraphError("it takes boxes of shape (batch, boxes, 4), and an IoU threshold from 0 to 1")
    if not limit or limit < 0:
        return Typed(np.zeros((0, 3), INDEX), INDEX)
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        starts, sizes = first - second * 0.5, relu(second)
    else:
        starts, sizes = minimum(first, second), abs(second - first)
    most = int(min(limit, boxes.shape[1]))
    chosen = selection.non_maximum_suppression(starts, sizes, scores, most, overlap or 0.0, least)
    is_kept = minimum(chosen + 1, 1).ravel()
    rows = stack([*np.indices(chosen.shape)[:2], relu(chosen)], -1).reshape(-1, 3)
    if chosen.size > most:
        # Each class leaves its own gap, so the kept rows close up.
        rows = scatter_add(chosen.size, relu(cumsum(is_kept) - 1), rows * is_kept[:, None])
    # An axis of length 1 could not be followed through views.
    rows = pad(rows, [(0, int(len(rows) == 1)), (0, 0)])
    node.notes.padding.start(rows, is_kept.sum())
    return Typed(rows, INDEX)
