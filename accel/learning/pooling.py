"""A ReLU and a max pooling commute. With the pooling first, the ReLU's gradient has far fewer elements."""

from __future__ import annotations

import math

from accel.graph import ops
from accel.graph.elements import maximum
from accel.graph.rewriting import on, rewrite
from accel.graph.tensor import Tensor
from accel.quantisation.structure import behind_views, is_constant, is_map


def pooling_first(result: Tensor) -> Tensor:
    """The same values, with each ReLU that a maximum reads moved after it."""

    def rule(old: Tensor, new: Tensor) -> Tensor:
        if not (isinstance(new.op, ops.Fold) and new.op.maximum):
            return new
        source, views = behind_views(new.args[0])
        is_relu = is_map(source, "maximum") and is_constant(source.args[1]) and not source.args[1].ndim
        # A border that can win would be raised by the ReLU too.
        if not is_relu or any(getattr(view.op, "fill", -math.inf) > -math.inf for view in views):
            return new
        pooled, floor = source.args
        for step in (*views, new):
            pooled = on(step, [pooled])
        return maximum(pooled, floor)

    return rewrite([result], rule)[result]
