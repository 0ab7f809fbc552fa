"""Operators that move elements and change none. A result without elements is a constant."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Ints, Node, Number, check_size, integers, operator
from accel.frontends.onnx.values import Activation, Value, activation
from accel.graph import shapes
from accel.graph.tensor import Tensor, broadcast_shape
from accel.ir.format import OPERAND_BITS

_MOST_COPIES = 256
_BORDERS: dict[str, shapes.Border] = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "replicate",
    "wrap": "wrap",
}


def _like(x: Activation) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy works out shapes."""
    return np.broadcast_to(np.float32(0), x.shape)


def _reshaped(x: Activation, shape: Sequence[int]) -> Activation:
    return x.viewed(lambda tensor: tensor.reshape(shape))


def _sliced(x: Activation, key: Sequence[slice]) -> Value:
    like = _like(x)[tuple(key)]
    return x.stored().viewed(lambda tensor: tensor[tuple(key)]) if like.size else like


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
) -> list[Value]:
    if training_mode is not None and training_mode.any() and (ratio is None or np.any(ratio)):
        raise GraphError("it is in training mode; export the model for inference")
    return [x, np.broadcast_to(True, x.shape)]


@operator("Reshape", integers=True)
def reshape(node: Node, x: Activation, shape: Ints, *, allowzero: int = 0) -> Activation:
    extents = integers(shape)
    return _reshaped(x, [n if n or allowzero else x.shape[axis] for axis, n in enumerate(extents)])


@operator("Flatten", integers=True)
def flatten(node: Node, x: Activation, *, axis: int = 1) -> Activation:
    return _reshaped(x, [math.prod(x.shape[:axis]), -1])


@operator("Squeeze", integers=True)
def squeeze(node: Node, x: Activation, axes: Ints | None = None) -> Activation:
    return _reshaped(x, np.squeeze(_like(x), None if axes is None else tuple(integers(axes))).shape)


@operator("Unsqueeze", integers=True)
def unsqueeze(node: Node, x: Activation, axes: Ints) -> Activation:
    return _reshaped(x, np.expand_dims(_like(x), tuple(integers(axes))).shape)


@operator("Transpose", integers=True)
def transpose(node: Node, x: Activation, *, perm: Sequence[int] | None = None) -> Activation:
    """Only noted, so that the tensors between a channels-last model's layers stay channels-first."""
    before = x.order or tuple(range(len(x.shape)))
    order = tuple(before[axis] for axis in perm or reversed(range(len(before))))
    if sorted(order) != sorted(before):
        raise GraphError(f"{perm} is not an order of {len(before)} axes")
    return replace(x, order=None if list(order) == sorted(order) else order)


@operator("Slice", integers=True)
def slice_(
    node: Node, x: Activation, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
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
    node: Node, x: Activation, split: Ints | None = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Value]:
    extent, count = x.shape[axis], num_outputs or len(node.outputs)
    if count != len(node.outputs):
        raise GraphError(f"num_outputs is {count}, but it has {len(node.outputs)}")
    lengths = [-(-extent // count)] * count if split is None else integers(split)
    if split is not None and sum(lengths) != extent:
        raise GraphError(f"the parts {lengths} do not add up to {extent}")
    x, before = x.stored(), [slice(None)] * (axis % len(x.shape))
    edges = itertools.accumulate(lengths, initial=0)
    return [_sliced(x, [*before, slice(start, end)]) for start, end in itertools.pairwise(edges)]


@operator("Gather", integers=True)
def gather(node: Node, x: Activation, indices: np.ndarray, *, axis: int = 0) -> Activation:
    key = (slice(None),) * (axis % len(x.shape)) + (indices if indices.ndim else int(indices),)
    return x.stored().viewed(lambda tensor: tensor[key])


@operator("Expand", integers=True)
def expand(node: Node, x: Activation, shape: np.ndarray) -> Activation:
    full = broadcast_shape(x.shape, tuple(integers(shape)))
    return x.stored().viewed(lambda tensor: tensor.broadcast_to(full))


@operator("Tile", integers=True)
def tile(node: Node, x: Activation, repeats: np.ndarray) -> Activation:
    counts = integers(repeats)
    pairs = [extent for pair in zip(counts, x.shape, strict=True) for extent in pair]
    key = (None, slice(None)) * len(counts)
    return x.stored().viewed(
        lambda tensor: tensor[key].broadcast_to(pairs).reshape(*np.multiply(counts, x.shape))
    )


@operator("SpaceToDepth", integers=True)
def space_to_depth(
    node: Node, x: Activation, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Activation:
    batch, channels, height, width = x.shape
    split = (batch, channels, height // blocksize, blocksize, width // blocksize, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.stored().viewed(
        lambda tensor: tensor.reshape(split).transpose(*order).reshape(batch, -1, *split[2::2])
    )


@operator("DepthToSpace", integers=True)
def depth_to_space(
    node: Node, x: Activation, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Activation:
    batch, _, height, width = x.shape

    def shuffled(tensor: Tensor) -> Tensor:
        if mode == "DCR":
            blocks = tensor.reshape(batch, blocksize, blocksize, -1, height, width).transpose(
                0, 3, 4, 1, 5, 2
            )
        else:
            blocks = tensor.reshape(batch, -1, blocksize, blocksize, height, width).transpose(
                0, 1, 4, 2, 5, 3
            )
        return blocks.reshape(batch, -1, height * blocksize, width * blocksize)

    return x.stored().viewed(shuffled)


@operator("Concat", integers=True)
def concat(node: Node, *parts: Value, axis: int = 1) -> Activation:
    pieces = [activation(part).stored() for part in parts if all(part.shape)]
    leader = max(pieces, key=lambda piece: piece.scale)
    order = leader.order if all(piece.order == leader.order for piece in pieces) else None
    tensors = []
    for piece in pieces:
        relative = replace(piece, scale=piece.scale / leader.scale, offset=piece.offset - leader.offset)
        tensor = relative.held() if order else relative.real()
        tensors.append(
            tensor
            if relative.scale == 1
            else tensor.narrow(bits=node.bits if node.feeds_product else OPERAND_BITS)
        )
    # What no product reads may be wide, so that coordinates leave room for probabilities beside them.
    bits = 8 if node.feeds_product else 2 * OPERAND_BITS
    joined = shapes.concatenate(tensors, order[axis] if order else axis, bits=bits)
    return replace(leader, tensor=joined, order=order, name=node.name)


@operator("Pad", integers=True)
def pad(
    node: Node,
    x: Activation,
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
    cropped = _sliced(x, kept) if min(amounts) < 0 else x.stored()
    if not isinstance(cropped, Activation):
        return np.full([n + before + after for n, (before, after) in zip(x.shape, widths)], fill)
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    steps = float((fill - x.offset) / x.scale)
    if mode == "constant" and math.isfinite(steps) and not steps.is_integer():
        # The tensor's own format may be too coarse for the value, so that is added on the border instead.
        border = np.pad(np.zeros(cropped.shape), added, constant_values=fill)
        return Activation(shapes.pad(cropped.real(), added) + border)
    return cropped.viewed(lambda tensor: shapes.pad(tensor, added, _BORDERS[mode], steps))
