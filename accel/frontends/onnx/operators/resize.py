"""Resizing, one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.registry import Ints, Node, integers, is_integer, operator
from accel.graph.elements import where
from accel.graph.tensor import Tensor
from accel.layers.resizing import interpolated, picked

Transformation: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

LONGEST_AXIS = 1 << 24


def _sources(kind: Transformation, old: int, new: int, scale: float, region: Sequence[float]) -> np.ndarray:
    """Where along the old axis each element of the new one lies."""
    place, exact = np.arange(new, dtype=np.float64), old * scale
    if kind == "asymmetric":
        return place / scale
    if kind == "tf_half_pixel_for_nn":
        return (place + 0.5) / scale
    if kind in ("align_corners", "tf_crop_and_resize"):
        start, end = region if kind == "tf_crop_and_resize" else (0.0, 1.0)
        if new == 1:
            return place + (start + end) / 2 * (old - 1) * (kind == "tf_crop_and_resize")
        return start * (old - 1) + place * (end - start) * (old - 1) / (new - 1)
    if kind == "pytorch_half_pixel" and new == 1:
        return place
    shift = old / 2 * (1 - new / exact) if kind == "half_pixel_symmetric" else 0.0
    return shift + (place + 0.5) / scale - 0.5


def _nearest(sources: np.ndarray, rounding: Rounding) -> np.ndarray:
    if rounding in ("floor", "round_prefer_ceil"):
        return np.floor(sources + 0.5 * (rounding != "floor"))
    return np.ceil(sources - 0.5 * (rounding != "ceil"))


@operator("Resize", integers=True)
def resize(
    node: Node,
    x: Tensor,
    roi: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    sizes: Ints | None = None,
    *,
    antialias: Literal[0] = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    """`cubic_coeff_a` and `exclude_outside` change only the cubic and antialiased modes."""
    kind = coordinate_transformation_mode
    if node.opset < 11:
        roi, scales, kind = None, roi if scales is None else scales, "asymmetric"
    if mode == "linear" and is_integer(node.types[0]):
        raise GraphError(f"it cannot interpolate {node.types[0]} values; cast them to float first")
    tensor = x
    places = tensor.axes(axes)
    olds = np.array([tensor.shape[axis] for axis in places])
    if any(each is not None and np.ndim(each) != 1 for each in (scales, sizes)):
        raise GraphError("its scales or sizes are not a list of numbers")
    if sizes is not None and len(sizes):
        news = np.array(integers(sizes))
        factors = news / olds
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
            news = np.floor(olds * factors + 0.5)
    elif scales is not None and len(scales):
        factors = np.asarray(scales, np.float64)
        news = np.floor(olds.astype(np.float32) * factors.astype(np.float32))
    else:
        raise GraphError("it has neither scales nor sizes")
    if not 1 <= news.min() <= news.max() <= LONGEST_AXIS:
        raise GraphError(f"it cannot give axes of lengths {news.tolist()}")
    regions = np.reshape(roi, (2, -1)).T if roi is not None and roi.size else [(0.0, 1.0)] * len(places)
    for axis, old, new, factor, region in zip(places, olds, news, factors, regions, strict=True):
        # Float32, as runtimes have it, decides the sources that lie half-way.
        sources = _sources(kind, int(old), int(new), factor, region).astype(np.float32).astype(np.float64)
        along = (-1, *[1] * (tensor.ndim - axis - 1))
        if mode == "nearest":
            rounding = nearest_mode if node.opset >= 11 else "floor" if factor >= 1 else "ceil"
            tensor = picked(tensor, axis, _nearest(sources, rounding))
        else:
            tensor = interpolated(tensor, axis, sources)
        outside = (sources < 0) | (sources > old - 1)
        if kind == "tf_crop_and_resize" and outside.any():
            tensor = where(outside.reshape(along), extrapolation_value, tensor)
    return tensor


@operator("Upsample", integers=True)
def upsample(
    node: Node,
    x: Tensor,
    scales: np.ndarray | Sequence[float],
    *,
    mode: Literal["nearest", "linear"] = "nearest",
) -> Tensor:
    return resize(
        node,
        x,
        None,
        np.asarray(scales),
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
