"""Warping a picture or a volume by a grid of coordinates."""

from __future__ import annotations

from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, check_size, integers, operator
from accel.frontends.quantised import round_to_even
from accel.graph.elements import clip
from accel.graph.reductions import einsum
from accel.graph.tensor import Tensor
from accel.layers import sampling


@operator("GridSample")
def grid_sample(
    node: Node,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    """The grid runs from -1 to 1 over the picture, and lists the last axis first."""
    if x.ndim < 3 or grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), x.ndim - 2):
        raise GraphError(f"a grid of shape {grid.shape} does not fit its input {x.shape}")
    # The grid's ends are the centres of the outer elements, or their outer edges.
    margin, coordinates = 0.0 if align_corners else 0.5, []
    for axis, extent in enumerate(x.shape[2:]):
        middle = (extent - 1) / 2
        coordinate = grid[..., -1 - axis] * (middle + margin) + middle
        if padding_mode == "reflection":
            coordinate = sampling.reflected(coordinate, -margin, extent - 1 + margin)
        coordinates.append(coordinate if padding_mode == "zeros" else clip(coordinate, 0, extent - 1))
    if mode == "nearest":
        return sampling.lookup(x, [round_to_even(each) for each in coordinates])
    return sampling.sample(x, coordinates)


@operator("AffineGrid")
def affine_grid(node: Node, theta: Tensor, size: np.ndarray, *, align_corners: int = 0) -> Tensor:
    batch, _, *extents = integers(size)
    if theta.shape != (batch, len(extents), len(extents) + 1):
        raise GraphError(f"matrices of shape {theta.shape} do not fit the size {integers(size)}")
    check_size([batch, *extents, len(extents) + 1])
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in extents]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(extents)], -1)
    moved = einsum("pc,bfc->bpf", points.reshape(-1, len(extents) + 1), theta)
    return moved.reshape(batch, *extents, -1)
