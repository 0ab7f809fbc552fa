"""Turn the graph of one cell into that of a whole layer, by giving its tensors two more axes.

The cell's tensors are visited in order. One that depends on nothing that the cell reads is shared by all
cells, and stays as it is. Any other is rebuilt with the cells' y and x as its last axes. While a value is
still a plain window into an image, a `Field`, operations on single elements and sums over the window are
done on that image instead, so that overlapping cells share them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from accel.algorithms.cortex.fields import Field
from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, floor
from accel.graph.tensor import Tensor, node, ordered

Binding = Callable[..., Tensor | Field]
"""What a cell reads, for all cells, given the same for the operands of its placeholder."""

ELEMENTWISE = (ops.Map, ops.Custom, ops.Narrow, ops.Ldexp, ops.Table, ops.Function)
SUPPORTED = (
    *ELEMENTWISE,
    ops.Reindex,
    ops.Reshape,
    ops.Assemble,
    ops.Contract,
    ops.Fold,
    ops.Argmax,
    ops.Take,
)


def check_supported(result: Tensor, placeholders: Mapping[Tensor, object]) -> None:
    varying = set(placeholders)
    for tensor in ordered([result]):
        if tensor not in varying and varying.intersection(tensor.args):
            if not isinstance(tensor.op, SUPPORTED):
                raise GraphError(
                    f"{tensor.source}: a cell cannot use put, scatter_add or repeat; "
                    "use accel.where, a sum, or a Python loop"
                )
            varying.add(tensor)


def vectorise(result: Tensor, bindings: Mapping[Tensor, Binding], grid: tuple[int, int]) -> Tensor:
    """`result` for every cell. Each new tensor keeps the source line of the one that it stands for."""
    layer = _Layer(grid)
    for tensor in ordered([result]):
        if tensor in bindings:
            value = bindings[tensor](*map(layer.whole, tensor.args))
        elif any(arg in layer.values for arg in tensor.args):
            value = layer.computed(tensor)
        else:
            layer.made.add(tensor)
            continue
        layer.keep(tensor, value, read=tensor in bindings)
    return layer.whole(result)


class _Layer:
    """`values` has each rebuilt tensor, `fields` those that are windows, and `made` all that are visited."""

    def __init__(self, grid: tuple[int, int]) -> None:
        self.grid = grid
        self.values: dict[Tensor, Tensor] = {}
        self.fields: dict[Tensor, Field] = {}
        self.made: set[Tensor] = set()

    def keep(self, tensor: Tensor, value: Tensor | Field, *, read: bool) -> None:
        if isinstance(value, Field):
            self.fields[tensor] = value
            value = value.windows()
        self.values[tensor] = value
        for new in ordered([value], self.made):
            self.made.add(new)
            if not read:
                new.source = tensor.source
        if tensor.name:
            value.named(tensor.name)

    def aligned(self, tensor: Tensor) -> Tensor:
        """With the cells' axes, of length 1 if all cells share the tensor."""
        return self.values[tensor] if tensor in self.values else tensor[..., None, None]

    def whole(self, tensor: Tensor) -> Tensor:
        return self.aligned(tensor).broadcast_to(tensor.shape + self.grid)

    def computed(self, tensor: Tensor) -> Tensor | Field:
        """Work that overlapping cells would repeat is done once, on the layer that they read."""
        op = tensor.op
        varying = dict.fromkeys(arg for arg in tensor.args if arg in self.values or arg.ndim)
        if not all(arg in self.fields for arg in varying):
            return self.lifted(tensor)
        field = self.fields[next(iter(varying))]
        if isinstance(op, ops.Fold) and tensor.ndim <= field.image.ndim - 2:
            return field.folded(tensor.ndim, op.maximum)
        is_elementwise = isinstance(op, ELEMENTWISE) and not isinstance(op, ops.RowFunction)
        if is_elementwise and all(self.fields[arg].rows is field.rows for arg in varying):
            images = [self.fields[arg].image if arg in varying else arg for arg in tensor.args]
            return replace(field, image=node(op, images, field.image.shape))
        return self.lifted(tensor)

    def lifted(self, tensor: Tensor) -> Tensor:
        """The same operation, done by each cell on its own values."""
        op, shape = tensor.op, tensor.shape + self.grid
        args = [self.aligned(arg) for arg in tensor.args]
        if isinstance(op, ops.Reindex):
            still = (0,) * len(op.origin)
            down, across = (int(length > 1) for length in self.grid)
            steps = (*((*step, 0, 0) for step in op.steps), (*still, down, 0), (*still, 0, across))
            op = ops.Reindex((*op.origin, 0, 0), steps)
        elif isinstance(op, ops.Assemble):
            op = replace(op, origins=tuple((*origin, 0, 0) for origin in op.origins))
            args = [self.whole(arg) for arg in tensor.args]
        elif isinstance(op, ops.Contract | ops.Fold | ops.Argmax):
            args = [_moved(arg, arg.ndim - 2, tensor.ndim) for arg in args]
        elif isinstance(op, ops.Take):
            return self.taken(tensor.args[0], tensor.args[1], op.axis)
        return node(op, args, shape)

    def taken(self, source: Tensor, index: Tensor, axis: int) -> Tensor:
        if index not in self.values:
            return self.values[source].take(index, axis)
        position = self.values[index]
        if source in self.values:
            # Each cell picks from its own values, so the cell's number becomes part of the index.
            cells = math.prod(self.grid)
            position = floor(position) + (position < 0) * source.shape[axis]
            position = clip(position, 0, source.shape[axis] - 1) * cells
            position = position + np.arange(cells).reshape(self.grid)
            merged = (*source.shape[:axis], -1, *source.shape[axis + 1 :])
            source = _moved(self.values[source], source.ndim, axis + 1).reshape(merged)
        found = source.take(position, axis)
        return _moved(found, axis + index.ndim, found.ndim - 2)


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    """Move two neighbouring axes."""
    others = [axis for axis in range(x.ndim) if axis not in (source, source + 1)]
    return x.transpose(*others[:target], source, source + 1, *others[target:])
