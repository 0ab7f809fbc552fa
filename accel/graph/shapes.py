"""Rearranging tensors: windows, borders, joins and indexed writes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.tensor import Axes, Operand, Tensor, as_tensor, node
from accel.ir.format import OPERAND_BITS

Border = Literal["constant", "replicate", "reflect", "symmetric", "wrap"]


def windows(
    x: Tensor,
    size: int | Sequence[int],
    *,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    axes: Axes = None,
) -> Tensor:
    """Sliding windows, without a copy.

    Args:
        x: The tensor to slide over.
        size: The window's length along each sliding axis.
        stride: The step between windows, once or for each axis.
        dilation: The step within a window, likewise.
        axes: The sliding axes. By default they are the last ones.

    Returns:
        A view in which the sliding axes count positions, and the window's own axes are appended.

    Raises:
        GraphError: If a window does not fit.

    Example:
        >>> accel.windows(accel.input("x", (8, 8)), (3, 3), stride=2).shape
        (3, 3, 3, 3)
    """
    size = np.atleast_1d(size).tolist()
    sliding = x.axes(range(-len(size), 0) if axes is None else axes)
    strides, dilations = (np.broadcast_to(value, len(size)).tolist() for value in (stride, dilation))
    if len(sliding) != len(size) or min(*size, *strides, *dilations) < 1:
        raise GraphError(f"windows need a positive size, stride and dilation for each of the axes {sliding}")
    positions: list[tuple[int, int | None, int]] = [(n, axis, 1) for axis, n in enumerate(x.shape)]
    for axis, length, step, spacing in zip(sliding, size, strides, dilations):
        reach = (length - 1) * spacing + 1
        if reach > x.shape[axis]:
            raise GraphError(f"a window that spans {reach} does not fit axis {axis} of shape {x.shape}")
        positions[axis] = ((x.shape[axis] - reach) // step + 1, axis, step)
    return x.reindex(positions + list(zip(size, sliding, dilations)))


def pad(
    x: Tensor, widths: Sequence[tuple[int, int]], mode: Border = "constant", value: float = 0.0
) -> Tensor:
    """Add a border.

    Args:
        x: The tensor.
        widths: (before, after) for each of the last axes.
        mode: constant, replicate, wrap, reflect (without the edge) or symmetric (with it).
        value: That of a constant border. Minus infinity stands for the least that the tensor can hold.

    Returns:
        The larger tensor.

    Raises:
        GraphError: If a width is negative, or there is no such mode.
    """
    pairs = np.asarray(widths)
    if pairs.size and (pairs.shape[1:] != (2,) or len(pairs) > x.ndim or pairs.min() < 0):
        raise GraphError(f"{widths} is no list of (before, after) for the last axes of shape {x.shape}")
    widths = [(0, 0)] * (x.ndim - len(widths)) + list(widths)
    shape = tuple(before + extent + after for extent, (before, after) in zip(x.shape, widths))
    if shape == x.shape:
        return x
    if mode == "constant":
        return node(ops.Assemble((tuple(int(before) for before, _ in widths),), value), [x], shape)
    if mode not in ("replicate", "reflect", "symmetric", "wrap"):
        raise GraphError(f"there is no border '{mode}'; use constant, replicate, reflect, symmetric or wrap")
    pieces, origins = [], []
    for runs in itertools.product(*(_runs(extent, pair, mode) for extent, pair in zip(x.shape, widths))):
        axes = [(length, axis, step) for axis, (_, _, length, step) in enumerate(runs)]
        pieces.append(x.reindex(axes, tuple(source for _, source, _, _ in runs)))
        origins.append(tuple(place for place, _, _, _ in runs))
    return node(ops.Assemble(tuple(origins)), pieces, shape)


def _runs(extent: int, width: tuple[int, int], mode: str) -> list[tuple[int, int, int, int]]:
    """A padded axis as evenly spaced runs of (place, first source index, length, step)."""
    sources = np.pad(np.arange(extent), width, "edge" if mode == "replicate" else mode)  # type: ignore[call-overload]
    runs = [(width[0], 0, extent, 1)]
    for place, end in ((0, width[0]), (width[0] + extent, len(sources))):
        while place < end:
            steps = np.diff(sources[place:end])
            length = 1 + int(np.cumprod(steps == steps[:1]).sum())
            runs.append((place, int(sources[place]), length, int(steps[:1].sum())))
            place += length
    return runs


def concatenate(tensors: Sequence[Operand], axis: int = 0, *, bits: int = OPERAND_BITS) -> Tensor:
    """Join tensors along an axis that they have.

    Args:
        tensors: The pieces, alike in all other axes.
        axis: The axis to join along.
        bits: The result is as wide as the widest piece, or this wide if that is more.

    Returns:
        The joined tensor.

    Raises:
        GraphError: If there is no piece, or their shapes differ.
    """
    pieces = [as_tensor(tensor) for tensor in tensors]
    if not pieces:
        raise GraphError("there is nothing to concatenate")
    (axis,) = pieces[0].axes(axis)
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    if any(piece.shape[:axis] != before or piece.shape[axis:][1:] != after for piece in pieces):
        raise GraphError(f"the shapes {[piece.shape for piece in pieces]} differ outside axis {axis}")
    if len(pieces) == 1:
        return pieces[0]
    *starts, total = itertools.accumulate((piece.shape[axis] for piece in pieces), initial=0)
    origins = tuple((0,) * axis + (start,) + (0,) * len(after) for start in starts)
    return node(ops.Assemble(origins, bits=bits), pieces, (*before, total, *after))


def stack(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    """Join tensors along a new axis.

    Args:
        tensors: The pieces, all of one shape.
        axis: Where the new axis goes.

    Returns:
        The joined tensor.

    Raises:
        GraphError: If their shapes differ.
    """
    pieces = [as_tensor(tensor) for tensor in tensors]
    if len({piece.shape for piece in pieces}) != 1:
        raise GraphError(f"a stack takes tensors of one shape, not {[piece.shape for piece in pieces]}")
    shape, (axis,) = pieces[0].shape, pieces[0][None].axes(axis)
    return concatenate([piece.reshape((*shape[:axis], 1, *shape[axis:])) for piece in pieces], axis)


def put(x: Tensor, index: Operand, row: Operand) -> Tensor:
    """Replace one row. A state keeps its format, and changes in place if only puts change it.

    Args:
        x: The tensor.
        index: One position along the first axis, as in `Tensor.take`.
        row: The new values, which broadcast to a row.

    Returns:
        `x` with `x[index]` replaced.

    Raises:
        GraphError: If there are several indices.
    """
    position = as_tensor(index)
    if position.size != 1:
        raise GraphError(f"put takes one index, not a tensor of shape {position.shape}")
    return node(ops.Put(), [x, position.reshape(()), as_tensor(row).broadcast_to(x.shape[1:])], x.shape)


def scatter_add(length: int, index: Tensor, rows: Operand) -> Tensor:
    """Add rows up by index, as a histogram does.

    Args:
        length: The number of rows of the result.
        index: Where each row goes, as in `Tensor.take`.
        rows: What to add. Its first axes are those of `index`.

    Returns:
        Zeros, with `rows[i]` added at `index[i]`.
    """
    values = as_tensor(rows)
    row = values.shape[index.ndim :]
    return node(ops.ScatterAdd(), [index, values.broadcast_to(index.shape + row)], (length, *row))
