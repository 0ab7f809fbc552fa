"""Convolutions and dense layers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.reductions import einsum
from accel.graph.shapes import Border, pad
from accel.graph.tensor import Operand, Tensor, as_tensor, constant
from accel.ir.format import OPERAND_BITS, Format
from accel.layers.window import Padding, PerAxis, Window, per_axis

SCALE_BITS = 16
"""The width of a filter's scale. Weights are rounded after it, so its own rounding costs nothing."""


def conv(
    x: Tensor,
    weights: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    border: Border = "constant",
    groups: int = 1,
    connections: Sequence[Sequence[int]] | None = None,
    bits: int = OPERAND_BITS,
    per_channel: bool | None = None,
) -> Tensor:
    """Correlate a tensor with filters, in 1 to 3 dimensions.

    Args:
        x: (..., channels, *positions).
        weights: (filters, channels / groups, *size), constant or computed.
        bias: One value, or one for each filter.
        stride: The step between positions, once or for each axis.
        dilation: The step between taps, likewise.
        padding: One width, a width or (before, after) for each axis, "same" or "same_lower".
        border: What the padding holds, as in `pad`.
        groups: Each filter reads only its own share of the channels.
        connections: For each filter, the channels that it reads. `weights` then has a kernel for each.
        bits: The width of constant weights.
        per_channel: Give each filter its own scale. That is the default at 8 bits or fewer.

    Returns:
        The exact sums, (..., filters, *positions).

    Raises:
        GraphError: If the weights do not fit the input.

    Example:
        >>> accel.layers.conv(accel.input("x", (3, 8, 8)), np.ones((4, 3, 3, 3)), padding="same").shape
        (4, 8, 8)
    """
    kernels = as_tensor(weights)
    if connections is not None:
        if groups != 1:
            raise GraphError("a convolution has groups or a connection table, not both")
        kernels = _connected(kernels, connections, x.shape[-kernels.ndim :][0])
    dimensions = kernels.ndim - 2
    if not 1 <= dimensions <= 3 or x.ndim <= dimensions:
        raise GraphError(
            f"weights of shape {kernels.shape} are not (filters, channels, *size) with 1 to 3 axes of size, "
            f"for an input of shape {x.shape}"
        )
    filters, depth, *size = kernels.shape
    batch, channels = x.shape[: -dimensions - 1], x.shape[-dimensions - 1]
    if groups < 1 or filters % groups or depth * groups != channels:
        raise GraphError(
            f"weights of shape {kernels.shape} in {groups} group(s) do not fit {channels} input channels"
        )
    patches = Window.over(x, size, stride, dilation, padding).slide(x, border)
    positions = patches.shape[len(batch) + 1 : -dimensions]
    kernels, scale = _rounded(kernels, bits, per_channel)
    p, k = "zyx"[-dimensions:], "hij"[-dimensions:]
    sums = einsum(
        f"gfc{k},...gc{p}{k}->...gf{p}",
        kernels.reshape(groups, filters // groups, depth, *size),
        patches.reshape(*batch, groups, depth, *positions, *size),
    )
    return _affine(sums.reshape(*batch, filters, *positions), bias, scale, dimensions)


def conv_transpose(
    x: Tensor,
    weights: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    crop: Sequence[tuple[int, int]] | None = None,
    groups: int = 1,
    bits: int = OPERAND_BITS,
    per_channel: bool | None = None,
) -> Tensor:
    """Let each element add a copy of the kernel, `stride` further on.

    Each phase of the stride is a filter of an ordinary convolution, so no zeros are put between the inputs.

    Args:
        x: (..., channels, *positions).
        weights: In the shape that `conv` takes.
        bias: One value, or one for each filter.
        stride: The step between positions, once or for each axis.
        dilation: The step between taps, likewise.
        crop: (before, after) to cut off each axis. Negative values extend it.
        groups: As in `conv`.
        bits: The width of constant weights.
        per_channel: Give each filter its own scale. That is the default at 8 bits or fewer.

    Returns:
        The sums, (..., filters, *positions).

    Raises:
        GraphError: If the weights do not fit the input.
    """
    kernels = as_tensor(weights)
    filters, dimensions = len(kernels), kernels.ndim - 2
    strides, spacings = per_axis("stride", stride, dimensions), per_axis("dilation", dilation, dimensions)
    kept = []
    for axis, step, spacing, (before, after) in zip(
        range(-dimensions, 0), strides, spacings, crop or [(0, 0)] * dimensions, strict=True
    ):
        span = (kernels.shape[axis] - 1) * spacing + 1
        kept.append(slice(max(before, 0), max(-before, 0) + (x.shape[axis] - 1) * step + span - after))
        places = np.arange(min(before, 0), span - min(after, 0))
        places = np.arange(places[0], places[0] + len(places) + -len(places) % step)
        taps = np.where((places % spacing == 0) & (places >= 0) & (places < span), places // spacing, -1)
        # An index of -1 finds the zero that is padded on.
        kernels = pad(kernels, [(0, 1)] + [(0, 0)] * (-axis - 1)).take(
            taps.reshape(-1, step)[::-1].ravel(), axis
        )
    size = [extent // step for extent, step in zip(kernels.shape[2:], strides)]
    split = kernels.reshape(*kernels.shape[:2], *itertools.chain(*zip(size, strides)))
    phases = split.transpose(0, *range(3, split.ndim, 2), 1, *range(2, split.ndim, 2))
    offsets = (
        None if bias is None else as_tensor(bias).reshape(-1, 1).broadcast_to((filters, math.prod(strides)))
    )
    sums = conv(
        x,
        phases.reshape(-1, kernels.shape[1], *size),
        offsets,
        padding=[extent - 1 for extent in size],
        groups=groups,
        bits=bits,
        per_channel=per_channel,
    )
    batch, positions = sums.shape[: -dimensions - 1], sums.shape[-dimensions:]
    lead = len(batch) + 1
    order = itertools.chain(*((lead + dimensions + axis, lead + axis) for axis in range(dimensions)))
    woven = sums.reshape(*batch, filters, *strides, *positions).transpose(*range(lead), *order)
    result = woven.reshape(*batch, filters, *np.multiply(positions, strides))
    whole = all(part == slice(0, extent) for part, extent in zip(kept, result.shape[lead:]))
    return result if whole else result.narrow()[(..., *kept)]


def dense(
    x: Tensor,
    weights: Operand,
    bias: Operand | None = None,
    *,
    bits: int = OPERAND_BITS,
    per_channel: bool | None = None,
) -> Tensor:
    """A fully connected layer.

    Args:
        x: (..., inputs).
        weights: (outputs, inputs), constant or computed.
        bias: One value, or one for each output.
        bits: The width of constant weights.
        per_channel: Give each filter its own scale. That is the default at 8 bits or fewer.

    Returns:
        `x @ weights.T + bias`, exactly.

    Raises:
        GraphError: If the weights do not fit the input.
    """
    matrix = as_tensor(weights)
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[1:]:
        raise GraphError(f"weights of shape {matrix.shape} are not (outputs, inputs) for shape {x.shape}")
    matrix, scale = _rounded(matrix, bits, per_channel)
    return _affine(einsum("fc,...c->...f", matrix, x), bias, scale, 0)


def _connected(kernels: Tensor, connections: Sequence[Sequence[int]], channels: int) -> Tensor:
    """Full weights, zero where there is no connection: one wide product fills an array, and many do not."""
    pairs = [(output, source) for output, sources in enumerate(connections) for source in sources]
    if not isinstance(kernels.op, ops.Constant) or kernels.shape[:1] != (len(pairs),):
        raise GraphError(f"a table of {len(pairs)} connections needs as many constant kernels, not {kernels}")
    if len(set(pairs)) < len(pairs) or any(not 0 <= source < channels for _, source in pairs):
        raise GraphError(f"each filter's connections must be distinct channels from 0 to {channels - 1}")
    full = np.zeros((len(connections), channels, *kernels.shape[1:]))
    full[tuple(np.transpose(pairs))] = kernels.op.values
    return constant(full)


def _rounded(weights: Tensor, bits: int, per_channel: bool | None) -> tuple[Tensor, np.ndarray | None]:
    """Weights of `bits` bits, and the factor by which each filter's sum must be multiplied, if any."""
    if not 2 <= bits <= OPERAND_BITS:
        raise GraphError(f"weights have 2 to {OPERAND_BITS} bits, not {bits}")
    if not isinstance(weights.op, ops.Constant):
        return weights, None
    values = weights.op.values
    peaks = np.abs(values).reshape(len(values), -1).max(axis=1)
    if not (bits <= 8 if per_channel is None else per_channel) or not peaks.any():
        return weights.narrow(bits=bits), None
    format = Format(bits)
    grid = Format.holding(float(peaks.max()) / format.high, SCALE_BITS).fraction
    steps = np.ceil(np.ldexp(np.where(peaks > 0, peaks, peaks.max()) / format.high, grid))
    scale = np.ldexp(steps, -grid)
    return constant(values / scale.reshape(-1, *[1] * (values.ndim - 1)), format), scale


def _affine(sums: Tensor, bias: Operand | None, scale: np.ndarray | None, dimensions: int) -> Tensor:
    """`sums * scale + bias`, for filters along the axis before the last `dimensions`."""
    filters = sums.shape[-dimensions - 1]
    along = (-1, *[1] * dimensions)
    if bias is not None:
        offset = as_tensor(bias)
        if offset.size not in (1, filters):
            raise GraphError(f"a bias of shape {offset.shape} does not fit {filters} filters")
        offset = offset.reshape(along)
        if scale is not None and not isinstance(offset.op, ops.Constant):
            return sums * scale.reshape(along) + offset
        sums = sums + (offset if scale is None else offset / scale.reshape(along))
    return sums if scale is None else sums * scale.reshape(along)
