"""Operators that take or give indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from accel.errors import GraphError
from accel.frontends.quantised import constant_values
from accel.frontends.tflite.registry import Node, operator
from accel.graph.elements import where
from accel.graph.tensor import Tensor
from accel.layers import indexing
from accel.layers.selection import top_k


def _checked(node: Node, position: int, extents: int | Sequence[int]) -> Tensor:
    """Constant indices are checked now, and computed ones at each run."""
    index = node.unscaled(position)
    overshoot = indexing.overshoot(index, extents)
    if (known := constant_values(overshoot)) is None:
        node.overshoots.append(overshoot)
    elif known.any():
        raise GraphError("an index is out of range")
    return index


def _gathered(node: Node, source: int, indices: int, axis: int) -> Tensor:
    x = node.moved(source)
    (axis,) = x.axes(axis)
    index = _checked(node, indices, x.shape[axis])
    node.check_size([index.size, x.size // x.shape[axis]])
    if (known := constant_values(index)) is not None:
        return x[(*[slice(None)] * axis, known.astype(np.int64) if known.ndim else int(known))]
    return x.take(index, axis)


@operator("GATHER", options="Gather", moves=True)
def gather(node: Node) -> Tensor:
    if node.options.batchDims:
        raise GraphError("axes of a batch are not supported")
    return _gathered(node, 0, 1, node.options.axis)


@operator("EMBEDDING_LOOKUP", moves=True)
def embedding_lookup(node: Node) -> Tensor:
    return _gathered(node, 1, 0, 0)


@operator("GATHER_ND", moves=True)
def gather_slices(node: Node) -> Tensor:
    x, (*points, depth) = node.moved(0), node.held(1).shape
    node.check_size([*points, *x.shape[depth:]])
    return indexing.gather_slices(x, _checked(node, 1, x.shape[:depth]))


@operator("ONE_HOT", options="OneHot")
def one_hot(node: Node) -> Tensor:
    """The inputs are the indices, the number of classes, and the values for on and off."""
    index, classes = node.unscaled(0), node.integer(1)
    node.check_size([index.size, classes])
    axis = node.options.axis % (index.ndim + 1)
    places = np.arange(classes).reshape(-1, *[1] * (index.ndim - axis))
    return where(indexing.matches(indexing.along(index, axis, None), places), node.real(2), node.real(3))


@operator("TOPK_V2", moves=True)
def best(node: Node) -> list[Tensor]:
    x = node.moved(0)
    places = top_k(x, node.integer(1))
    return [indexing.take_along_axis(x, places, x.ndim - 1), places]
