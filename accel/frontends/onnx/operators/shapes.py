"""Operators that move elements and change none. A result without elements is a constant."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Ints, Node, Number, Typed, Value, check_size, integers, operator
from accel.graph import shapes
from accel.graph.tensor import Tensor, broadcast_shape

_MOST_COPIES = 256
_BORDERS: dict[str, shapes.Border] = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "replicate",
    "wrap": "wrap",
}


def _like(x: Tensor) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy works out shapes."""
    return np.broadcast_to(np.float32(0), x.shape)


def _sliced(x: Tensor, key: Sequence[slice]) -> Value:
    like = _like(x)[tuple(key)]
    return x[tuple(key)] if like.size else like


@operator("Identity", integers=True)
def identity(node: Node, x: Value) -> Value:
    return x


@operator("Dropout", outputs=2)
def dropout(
    node: Node,
    x: Value,
    ratio: Number | None = None,
    training_mode: np.ndarray | None = None,
    *,
    seed: int = 0,
    is_test: int = 1,
) -> list[Value | Typed]:
    if training_mode is not None and training_mode.any() and (ratio is None or np.any(ratio)):
        raise GraphError("it is in training mode; export the model for inference")
    return [x, Typed(np.broadcast_to(True, x.shape), np.dtype(np.bool_))]


@operator("Reshape", integers=True)
def reshape(node: Node, x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    extents = integers(shape)
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(extents)])


@operator("Flatten", integers=True)
def flatten(node: Node, x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape([math.prod(x.shape[:axis]), -1])


@operator("Squeeze", integers=True)
def squeeze(node: Node, x: Tensor, axes: Ints | None = None) -> Tensor:
    return x.reshape(np.squeeze(_like(x), None if axes is None else tuple(integers(axes))).shape)


@operator("Unsqueeze", integers=True)
def unsqueeze(node: Node, x: Tensor, axes: Ints) -> Tensor:
    return x.reshape(np.expand_dims(_like(x), tuple(integers(axes))).shape)


@operator("Transpose", integers=True)
def transpose(node: Node, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(*perm or ())


@operator("Slice", integers=True)
def slice_(
    node: Node, x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Value:
    count = len(integers(starts))
    places = range(count) if axes is None else integers(axes)
    strides = [1] * count if steps is None else integers(steps)
    key = [slice(None)] * len(x.shape)
    for axis, start, end, step in zip(places, integers(starts), integers(ends), strides, strict=True):
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return _sliced(x, key)


@operator("Split", outputs=None, integers=True)
def split(
    node: Node, x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Value]:
    extent, count = x.shape[axis], num_outputs or len(node.outputs)
    if count != len(node.outputs):
        raise GraphError(f"num_outputs is {count}, but it has {len(node.outputs)}")
    lengths = [-(-extent // count)] * count if split is None else integers(split)
    if split is not None and sum(lengths) != extent:
        raise GraphError(f"the parts {lengths} do not add up to {extent}")
    before = [slice(None)] * (axis % len(x.shape))
    edges = itertools.accumulate(lengths, initial=0)
    return [_sliced(x, [*before, slice(start, end)]) for start, end in itertools.pairwise(edges)]


@operator("Expand", integers=True)
def expand(node: Node, x: Tensor, shape: np.ndarray) -> Tensor:
    check_size(integers(shape))
    full = broadcast_shape(x.shape, tuple(integers(shape)))
    return x.broadcast_to(full)


@operator("Tile", integers=True)
def tile(node: Node, x: Tensor, repeats: np.ndarray) -> Tensor:
    counts = integers(repeats)
    pairs = [extent for pair in zip(counts, x.shape, strict=True) for extent in pair]
    key = (None, slice(None)) * len(counts)
    return x[key].broadcast_to(pairs).reshape(*np.multiply(counts, x.shape))


@operator("SpaceToDepth", integers=True)
def space_to_depth(node: Node, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    split = (batch, channels, height // blocksize, blocksize, width // blocksize, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(split).transpose(*order).reshape(batch, -1, *split[2::2])


@operator("DepthToSpace", integers=True)
def depth_to_space(node: Node, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, _, height, width = x.shape
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, -1, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, -1, height * blocksize, width * blocksize)


@operator("Concat", integers=True)
def concat(node: Node, *parts: Value, axis: int = 1) -> Tensor:
    return shapes.concatenate([part for part in parts if all(part.shape)], axis)


@operator("Pad", integers=True)
def pad(
    node: Node,
    x: Tensor,
    pads: Ints | None = None,
    value: Number | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    paddings: Sequence[int] = (),
) -> Value:
    amounts = integers(paddings if pads is None else pads)
    places = range(len(x.shape)) if axes is None else integers(axes)
    widths = [(0, 0)] * len(x.shape)
    for axis, before, after in zip(places, amounts[: len(places)], amounts[len(places) :], strict=True):
        widths[axis] = (before, after)
    check_size(n + before + after for n, (before, after) in zip(x.shape, widths))
    copies = math.prod(1 + sum(max(w, 0) // max(n, 1) for w in pair) for n, pair in zip(x.shape, widths))
    if mode in ("reflect", "wrap") and copies > _MOST_COPIES:
        raise GraphError(f"its border repeats the tensor over {_MOST_COPIES} times")
    fill = 0.0 if value is None or not np.size(value) else float(np.asarray(value).item())
    kept = [slice(max(-before, 0), max(n - max(-after, 0), 0)) for n, (before, after) in zip(x.shape, widths)]
    cropped = _sliced(x, kept) if min(amounts) < 0 else x
    if not isinstance(cropped, Tensor):
        return np.full([n + before + after for n, (before, after) in zip(x.shape, widths)], fill)
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    return shapes.pad(cropped, added, _BORDERS[mode], fill)
