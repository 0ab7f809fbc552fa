"""Operators that move elements and change none, and those that compute shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from accel.errors import GraphError
from accel.frontends.tflite.registry import Node, operator
from accel.graph import shapes
from accel.graph.tensor import Tensor


def _listed(setting: np.ndarray | None) -> list[int]:
    return [] if setting is None else setting.tolist()


def _like(x: Tensor) -> np.ndarray:
    """An array of the same shape that takes no memory, on which NumPy works out shapes."""
    return np.broadcast_to(np.int8(0), x.shape)


@operator("RESHAPE", options="Reshape", moves=True)
def reshape(node: Node) -> Tensor:
    """Older converters write the shape as a setting."""
    is_input = node.has(1) and node.held(1).ndim == 1
    return node.moved(0).reshape(node.integers(1) if is_input else _listed(node.options.newShape))


@operator("SQUEEZE", options="Squeeze", moves=True)
def squeeze(node: Node) -> Tensor:
    x = node.moved(0)
    return x.reshape(_like(x).squeeze(tuple(_listed(node.options.squeezeDims)) or None).shape)


@operator("EXPAND_DIMS", moves=True)
def expand_dims(node: Node) -> Tensor:
    x = node.moved(0)
    return x.reshape(np.expand_dims(_like(x), node.integer(1)).shape)


@operator("TRANSPOSE", moves=True)
def transpose(node: Node) -> Tensor:
    return node.moved(0).transpose(node.integers(1))


@operator("BROADCAST_TO", moves=True)
def broadcast_to(node: Node) -> Tensor:
    return node.moved(0).broadcast_to(node.check_size(node.integers(1)))


@operator("TILE", moves=True)
def tile(node: Node) -> Tensor:
    x, counts = node.moved(0), node.integers(1)
    shape = node.check_size([count * extent for count, extent in zip(counts, x.shape, strict=True)])
    pairs = [extent for pair in zip(counts, x.shape) for extent in pair]
    return x[(None, slice(None)) * x.ndim].broadcast_to(pairs).reshape(shape)


@operator("REVERSE_V2", moves=True)
def reverse(node: Node) -> Tensor:
    x = node.moved(0)
    axes = x.axes(node.integers(1))
    return x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]


@operator("SLICE", moves=True)
def slice_(node: Node) -> Tensor:
    """A length of -1 reaches the end."""
    spans = zip(node.integers(1), node.integers(2), strict=True)
    return node.moved(0)[tuple(slice(start, None if n == -1 else start + n) for start, n in spans)]


@operator("STRIDED_SLICE", options="StridedSlice", moves=True)
def strided_slice(node: Node) -> Tensor:
    """Python's indexing. Each mask has a bit for each entry of the key."""
    options = node.options
    key: list[Any] = []
    for place, (start, end, step) in enumerate(zip(*map(node.integers, (1, 2, 3)), strict=True)):
        bit, end = 1 << place, start + end if options.offset else end
        if options.ellipsisMask & bit:
            key.append(...)
        elif options.newAxisMask & bit:
            key.append(None)
        elif options.shrinkAxisMask & bit:
            key.append(0 if options.beginMask & bit else start)
        else:
            key.append(
                slice(
                    None if options.beginMask & bit else start, None if options.endMask & bit else end, step
                )
            )
    return node.moved(0)[tuple(key)]


def _parts(x: Tensor, axis: int, lengths: Sequence[int]) -> list[Tensor]:
    (axis,) = x.axes(axis)
    if sum(lengths) != x.shape[axis]:
        raise GraphError(f"the parts {lengths} do not add up to {x.shape[axis]}")
    edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x[(*[slice(None)] * axis, slice(start, end))] for start, end in edges]


@operator("SPLIT", moves=True)
def split(node: Node) -> list[Tensor]:
    """The axis comes first."""
    x, axis, count = node.moved(1), node.integer(0), len(node.operation.outputs)
    return _parts(x, axis, [x.shape[axis] // count] * count)


@operator("SPLIT_V", moves=True)
def split_unevenly(node: Node) -> list[Tensor]:
    """A length of -1 takes the rest."""
    x, lengths, axis = node.moved(0), node.integers(1), node.integer(2)
    rest = x.shape[axis] - sum(length for length in lengths if length != -1)
    return _parts(x, axis, [rest if length == -1 else length for length in lengths])


@operator("UNPACK", options="Unpack", moves=True)
def unpack(node: Node) -> list[Tensor]:
    x = node.moved(0)
    (axis,) = x.axes(node.options.axis)
    parts = _parts(x, axis, [1] * len(node.operation.outputs))
    return [part.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]


@operator("CONCATENATION", options="Concatenation", moves=True)
def concatenate(node: Node) -> Tensor:
    filled = [place for place in range(node.count) if node.held(place).size]
    return shapes.concatenate([node.moved(place) for place in filled], node.options.axis)


@operator("PACK", options="Pack", moves=True)
def pack(node: Node) -> Tensor:
    return shapes.stack([node.moved(place) for place in range(node.count)], node.options.axis)


def _widths(node: Node, position: int) -> list[tuple[int, int]]:
    amounts = node.integers(position)
    return list(zip(amounts[::2], amounts[1::2], strict=True))


def _padded(node: Node, widths: list[tuple[int, int]], fill: float | None = None) -> Tensor:
    """Without a `fill`, the border is the real number 0."""
    x, scale = node.moved(0), node.operation.outputs[0].quantisation
    node.check_size([extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True)])
    zero = scale.zero.item() if scale else 0.0
    return shapes.pad(x, widths, value=zero if fill is None else fill)


@operator("PAD", "PADV2", moves=True)
def pad(node: Node) -> Tensor:
    return _padded(node, _widths(node, 1), float(node.constant(2).item()) if node.has(2) else None)


@operator("MIRROR_PAD", options="MirrorPad", moves=True)
def mirror_pad(node: Node) -> Tensor:
    x, widths = node.moved(0), _widths(node, 1)
    if any(max(pair) > extent for pair, extent in zip(widths, x.shape, strict=True)):
        raise GraphError(f"the border {widths} is wider than shape {x.shape}")
    return shapes.pad(
        x, widths, "reflect" if node.options.mode == schema.MirrorPadMode.REFLECT else "symmetric"
    )


@operator("SPACE_TO_DEPTH", options="SpaceToDepth", moves=True)
def space_to_depth(node: Node) -> Tensor:
    x, size = node.moved(0), node.options.blockSize
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height // size, size, width // size, size, x.shape[3])
    return blocks.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height // size, width // size, -1)


@operator("DEPTH_TO_SPACE", options="DepthToSpace", moves=True)
def depth_to_space(node: Node) -> Tensor:
    x, size = node.moved(0), node.options.blockSize
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height, width, size, size, -1)
    return blocks.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height * size, width * size, -1)


@operator("SPACE_TO_BATCH_ND", moves=True)
def space_to_batch(node: Node) -> Tensor:
    """With `BATCH_TO_SPACE_ND`, this is how converters often write a dilated convolution."""
    block, widths = node.integers(1), _widths(node, 2)
    x, count = _padded(node, [(0, 0), *widths, (0, 0)]), len(block)
    extents = [extent // size for extent, size in zip(x.shape[1:-1], block, strict=True)]
    blocks = x.reshape(len(x), *itertools.chain(*zip(extents, block)), x.shape[-1])
    order = *range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)
    return blocks.transpose(order).reshape(-1, *extents, x.shape[-1])


@operator("BATCH_TO_SPACE_ND", moves=True)
def batch_to_space(node: Node) -> Tensor:
    x, block, crops = node.moved(0), node.integers(1), _widths(node, 2)
    count = len(block)
    woven = itertools.chain(*((count + 1 + axis, axis) for axis in range(count)))
    blocks = x.reshape(*block, -1, *x.shape[1:]).transpose(count, *woven, -1)
    extents = [extent * size for extent, size in zip(x.shape[1:-1], block, strict=True)]
    kept = [slice(before, extent - after) for extent, (before, after) in zip(extents, crops, strict=True)]
    return blocks.reshape(-1, *extents, x.shape[-1])[(slice(None), *kept)]


@operator("SHAPE")
def shape(node: Node) -> np.ndarray:
    return np.array(node.held(0).shape)


@operator("RANK")
def rank(node: Node) -> np.ndarray:
    return np.array(node.held(0).ndim)


@operator("BROADCAST_ARGS")
def broadcast_shapes(node: Node) -> np.ndarray:
    return np.array(np.broadcast_shapes(tuple(node.integers(0)), tuple(node.integers(1))))


@operator("FILL", moves=True)
def fill(node: Node) -> Tensor:
    return node.moved(1).broadcast_to(node.check_size(node.integers(0)))


@operator("ZEROS_LIKE")
def zeros_like(node: Node) -> np.ndarray:
    return np.zeros(node.held(0).shape)


@operator("RANGE")
def range_(node: Node) -> np.ndarray:
    start, end, step = (float(node.constant(place).item()) for place in range(3))
    (count,) = node.check_size([math.ceil((end - start) / step)])
    return start + step * np.arange(count)
