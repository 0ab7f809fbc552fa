"""Evaluate a graph in floating point: its real meaning, against which fixed point is judged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from accel.graph import ops
from accel.graph.tensor import Tensor, ordered

Observer = Callable[[Tensor, np.ndarray], np.ndarray | None]
"""Sees each tensor's value. If it returns an array, evaluation goes on with that one."""


def evaluate(
    roots: Sequence[Tensor], known: Mapping[Tensor, Any], observe: Observer | None = None
) -> list[np.ndarray]:
    """The values of `roots`, given those of inputs and states."""
    # NaN and infinity are values like any other here. Compiling refuses them where they reach an output.
    with np.errstate(all="ignore"):
        observed = {tensor: _observed(observe, tensor, value) for tensor, value in known.items()}
        return _evaluate(ordered(roots, known), roots, observed, observe)


def _observed(observe: Observer | None, tensor: Tensor, value: np.ndarray) -> np.ndarray:
    replacement = observe(tensor, value) if observe else None
    return value if replacement is None else replacement


def _evaluate(
    order: Sequence[Tensor], roots: Sequence[Tensor], values: dict[Tensor, Any], observe: Observer | None
) -> list[np.ndarray]:
    last_reader = {arg: tensor for tensor in order for arg in tensor.args}
    wanted = set(roots)
    for tensor in order:
        args = [values[arg] for arg in tensor.args]
        if isinstance(tensor.op, ops.Repeat):
            values[tensor] = repeat(tensor.op, tensor.args, args, observe)
        else:
            value = np.asarray(tensor.op.real(tensor.shape, *args), np.float64)
            values[tensor] = _observed(observe, tensor, value)
        for arg in tensor.args:
            if last_reader[arg] is tensor and arg not in wanted:
                values.pop(arg, None)
    return [values[root] for root in roots]


def repeat(
    loop: ops.Repeat, operands: Sequence[Tensor], values: list[Any], observe: Observer | None
) -> list[np.ndarray]:
    """The last values of a loop's variables."""
    variables = len(loop.carries)
    current, outside = values[:variables], dict(zip(operands[variables:], values[variables:]))
    body = ordered(loop.results, {*outside, *loop.carries})
    for step in range(loop.count + 1):
        current = [_observed(observe, carry, value) for carry, value in zip(loop.carries, current)]
        if step < loop.count:
            current = _evaluate(body, loop.results, outside | dict(zip(loop.carries, current)), observe)
    return current
