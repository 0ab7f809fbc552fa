"""Which axes of each tensor are its channels, and which tensors may have a scale for each.

A layer's filters are its result's channels, and they carry on through whatever keeps them apart. A scale
for each channel is free where the next layer's weights can undo it.
"""

from __future__ import annotations

import math

import numpy as np

from accel.graph import ops
from accel.graph.tensor import Tensor
from accel.quantisation.structure import (
    Output,
    Structure,
    is_elementwise,
    is_view,
    layer_parts,
    through,
    varying_axes,
)

Axes = frozenset[int]


def labels_after(views: list[Tensor], source: Tensor, axes: Axes) -> np.ndarray:
    """The number of the source's channel that each element of the last view comes from."""
    shape = [extent if axis in axes else 1 for axis, extent in enumerate(source.shape)]
    labels = np.arange(math.prod(shape), dtype=np.float64).reshape(shape)
    for view in views:
        labels = through(view, labels)
    return labels


def _after(views: list[Tensor], source: Tensor, axes: Axes) -> Axes:
    """The axes of the last view along which the source's `axes` move."""
    if not axes:
        return axes
    return frozenset(varying_axes(labels_after(views, source, axes), (views[-1] if views else source).ndim))


class Channels:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self.axes: dict[Tensor, Axes] = {}
        self.may_scale: set[Tensor] = set()
        """The tensors whose readers all take a scale for each channel without a pass of their own."""
        for tensor in structure.tensors:
            self.axes[tensor] = self._inherited(tensor)
            if tensor in structure.computed and not is_view(tensor):
                self._fit_to_readers(tensor)

    def _inherited(self, tensor: Tensor) -> Axes:
        if layer := layer_parts(tensor):
            return frozenset(axis for axis in range(tensor.ndim) if layer[1].shape[axis] > 1)
        if is_view(tensor):
            return _after([tensor], tensor.args[0], self.axes[tensor.args[0]])
        if isinstance(tensor.op, ops.Fold):
            return frozenset(axis for axis in self.axes[tensor.args[0]] if axis < tensor.ndim)
        if is_elementwise(tensor) or isinstance(tensor.op, ops.Assemble):
            for arg in sorted(tensor.args, key=lambda arg: -arg.size):
                if self.axes[arg]:
                    return frozenset(axis + tensor.ndim - arg.ndim for axis in self.axes[arg])
        return frozenset()

    def _fit_to_readers(self, tensor: Tensor) -> None:
        uses = self._structure.uses(tensor)
        layers = [(parts[1], views) for user, views in uses if (parts := layer_parts(user))]

        def is_undone(axes: Axes) -> bool:
            return all(_after(views, tensor, axes) <= varying_axes(w, w.ndim) for w, views in layers)

        if layers and not (self.axes[tensor] and is_undone(self.axes[tensor])):
            long = [axis for axis, extent in enumerate(tensor.shape) if extent > 1]
            self.axes[tensor] = frozenset(axis for axis in long if is_undone(frozenset([axis])))
        needs_real = any(
            isinstance(user.op, ops.RowFunction | ops.Argmax | Output | ops.Repeat)
            or (isinstance(user.op, ops.Contract) and not layer_parts(user))
            for user, _ in uses
        )
        if not needs_real and tensor in self._structure.feeds_product:
            self.may_scale.add(tensor)
