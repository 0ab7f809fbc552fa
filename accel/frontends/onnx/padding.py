"""A count of rows that only a run decides, such as a detector's boxes, in tensors of fixed shape.

Such a tensor has as many rows as there can be, the real ones first. The rest are padding. That gives the
model's own results only while each row is treated on its own, so the padded axis is followed through every
operation, and one that mixes the rows is refused.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, minimum, where
from accel.graph.tensor import Tensor
from accel.quantisation.structure import is_elementwise

MIXES_ROWS = "it needs the number of boxes, which only a run decides; cut the model before it with --outputs"


@dataclass(frozen=True, eq=False)
class Rows:
    axis: int
    count: Tensor


class Padding:
    """`rows` has every tensor with a padded axis."""

    def __init__(self) -> None:
        self.rows: dict[Tensor, Rows] = {}

    def start(self, tensor: Tensor, count: Tensor) -> None:
        """Only the first `count` rows of the tensor are real."""
        self.rows[tensor] = Rows(0, count)

    def follow(self, tensor: Tensor) -> None:
        """Find a new tensor's padded axis, if its operands have one."""
        padded = {place: self.rows[arg] for place, arg in enumerate(tensor.args) if arg in self.rows}
        if not padded:
            return
        axes = {_axis_after(tensor, place, rows.axis) for place, rows in padded.items()}
        counts = {rows.count for rows in padded.values()}
        if len(axes) > 1 or len(counts) > 1 or (axis := axes.pop()) is None:
            raise GraphError(MIXES_ROWS)
        self.rows[tensor] = Rows(axis, counts.pop())

    def finished(self, tensor: Tensor, fill: float) -> tuple[Tensor, Tensor]:
        """The tensor with `fill` in its padding, and the number of its real rows."""
        rows = self.rows[tensor]
        places = np.indices(tensor.shape, sparse=True)[rows.axis]
        count = minimum(rows.count, places.size)
        return where(clip(count - places, 0, 1), tensor, fill), count.reshape(1)


def _axis_after(tensor: Tensor, place: int, axis: int) -> int | None:
    """Where an operand's axis is in the result, if each of its rows stays a row of its own."""
    op, source = tensor.op, tensor.args[place].shape
    if is_elementwise(tensor):
        return axis + tensor.ndim - len(source)
    if isinstance(op, ops.Reindex):
        moving = [new for new, steps in enumerate(op.steps) if steps[axis]]
        is_first_rows = len(moving) == 1 and op.steps[moving[0]][axis] == 1 and op.origin[axis] == 0
        return moving[0] if is_first_rows else None
    if isinstance(op, ops.Reshape):
        starts = [(math.prod(tensor.shape[:new]), extent) for new, extent in enumerate(tensor.shape)]
        own = math.prod(source[:axis]), source[axis]
        return starts.index(own) if own in starts else None
    if isinstance(op, ops.Take) and place == 1:
        return op.axis + axis
    if isinstance(op, ops.Take) and axis != op.axis:
        return axis if axis < op.axis else axis + tensor.ndim - len(source)
    if isinstance(op, ops.Assemble):
        return axis if tensor.shape[axis] == source[axis] else None
    if isinstance(op, ops.RowFunction):
        return None if axis in op.axes or tensor.ndim != len(source) else axis
    return axis if isinstance(op, ops.Fold | ops.Contract | ops.Argmax) and axis < tensor.ndim else None
