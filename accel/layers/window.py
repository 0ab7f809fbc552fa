"""The geometry that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from accel.errors import GraphError
from accel.graph.shapes import Border, pad, windows
from accel.graph.tensor import Tensor
from accel.ir.view import Shape

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]] | Literal["same", "same_lower"]
"""One width; a width or a (before, after) pair for each axis; or enough to give `ceil(extent / stride)`
positions, with an odd element after (`same`) or before (`same_lower`)."""


@dataclass(frozen=True)
class Window:
    """A window that slides over the last axes of a tensor, whose lengths are `extents`."""

    extents: Shape
    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...] = ()

    @classmethod
    def over(
        cls, x: Tensor, size: Sequence[int], stride: PerAxis, dilation: PerAxis, padding: Padding
    ) -> Self:
        if not isinstance(size, Sequence | np.ndarray):
            raise GraphError(f"a window has a size for each of its axes, as in ({size}, {size})")
        count = len(size)
        if not 1 <= count <= x.ndim:
            raise GraphError(f"a window of size {tuple(size)} cannot slide over shape {x.shape}")
        window = cls(
            x.shape[-count:],
            per_axis("size", size, count),
            per_axis("stride", stride, count),
            per_axis("dilation", dilation, count),
        )
        return replace(window, padding=window._widths(padding))

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * spacing + 1 for size, spacing in zip(self.size, self.dilation))

    def _widths(self, padding: Padding) -> tuple[tuple[int, int], ...]:
        if isinstance(padding, str):
            if padding not in ("same", "same_lower"):
                raise GraphError(f"padding is widths, 'same' or 'same_lower', not '{padding}'")
            totals = [
                max(span - 1 - (extent - 1) % step, 0)
                for extent, span, step in zip(self.extents, self.spans, self.stride)
            ]
            befores = [(total + (padding == "same_lower")) // 2 for total in totals]
            return tuple((before, total - before) for before, total in zip(befores, totals))
        widths = [padding] * len(self.size) if isinstance(padding, int | np.integer) else padding
        if len(widths) != len(self.size):
            raise GraphError(
                f"the padding {padding} does not have an entry for each of {len(self.size)} axes"
            )
        pairs = (np.broadcast_to(width, 2) for width in widths)
        return tuple((int(before), int(after)) for before, after in pairs)

    def overhanging(self) -> Self:
        """With padding for a last, partial window, if that starts inside the tensor."""
        padding = []
        for extent, span, step, (before, after) in zip(self.extents, self.spans, self.stride, self.padding):
            last = -((span - before - extent - after) // step) * step
            if last < before + extent:
                after = last + span - before - extent
            padding.append((before, max(after, 0)))
        return replace(self, padding=tuple(padding))

    def slide(self, x: Tensor, border: Border = "constant", value: float = 0.0) -> Tensor:
        """A view of shape (..., *positions, *size)."""
        padded = pad(x, self.padding, border, value)
        return windows(padded, self.size, stride=self.stride, dilation=self.dilation)


def per_axis(what: str, value: PerAxis, count: int) -> Shape:
    values = [value] * count if isinstance(value, int | np.integer) else list(value)
    if len(values) != count or min(values) < 1:
        raise GraphError(f"the {what} must be positive, once or for each of {count} axes, unlike {value}")
    return tuple(map(int, values))
