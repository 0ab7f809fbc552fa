"""Recognising a normalisation that is spelled out, so that it gets a power of two for each row.

Layer, RMS and L2 normalisation all divide a tensor by the root of its own sum of squares. Rounded one
operation at a time, a quiet row would lose its precision to the loudest.
"""

from __future__ import annotations

import numpy as np

from accel.graph import ops
from accel.graph.computation import Computation
from accel.graph.tensor import Tensor
from accel.layers.normalisation import normalise
from accel.quantisation.structure import is_map, is_open_narrow, is_stated, values_of, with_constant

DEEPEST = 10
"""Two tensors count as the same if they are made alike for this many operations back."""

LARGEST_GUARD = 2e-12


def recognised(computation: Computation) -> Computation:
    return computation.rewritten(_normalisation)


def _normalisation(old: Tensor, new: Tensor) -> Tensor:
    for top, radicand in _quotients_by_root(new):
        energy, epsilon = _with_number(radicand, "add") or (radicand, 0.0)
        total, weight = _without_factor(energy)
        if epsilon >= 0 and weight > 0 and (axes := _summed_squares(total, top)):
            return normalise(top, axes, epsilon, weight)
    return new


def _bare(x: Tensor) -> Tensor:
    while is_open_narrow(x):
        x = x.args[0]
    return x


def _quotients_by_root(x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each way to read the tensor as `top / sqrt(radicand)`."""
    if is_stated(x):
        return []
    if is_map(x, "divide"):
        root = _without_guard(_before_broadcast(_bare(x.args[1]), x.args[0]))
        return [(x.args[0], _bare(root.args[0]))] if is_map(root, "sqrt") and not is_stated(root) else []
    found = []
    for top, factor in (x.args, x.args[::-1]) if is_map(x, "multiply") else ():
        if is_map(factor := _bare(factor), "rsqrt") and not is_stated(factor):
            found.append((top, _bare(factor.args[0])))
        elif is_map(factor, "divide"):
            found += [(top, under) for one, under in _quotients_by_root(factor) if _number(one) == 1]
    return found


def _before_broadcast(x: Tensor, other: Tensor) -> Tensor:
    """The tensor that `x` repeats, if it only does what an operation with `other` would do anyway."""
    if isinstance(x.op, ops.Reindex) and x.shape == other.shape and x.args[0].ndim == x.ndim:
        source = x.args[0]
        if all(n in (1, full) for n, full in zip(source.shape, x.shape)) and vars(x.op) == vars(
            source.broadcast_to(x.shape).op
        ):
            return _bare(source)
    return x


def _without_guard(x: Tensor) -> Tensor:
    """PyTorch keeps a length above 1e-12 only so that a row of zeros stays zero, as it does here too."""
    parts = _with_number(x, "maximum")
    return parts[0] if parts and 0 <= parts[1] <= LARGEST_GUARD else x


def _number(x: Tensor) -> float | None:
    values = values_of(x)
    return values.item() if values is not None and values.size == 1 else None


def _with_number(x: Tensor, function: str) -> tuple[Tensor, float] | None:
    parts = with_constant(x, function)
    return (_bare(parts[0]), parts[1].item()) if parts and parts[1].size == 1 else None


def _without_factor(x: Tensor) -> tuple[Tensor, float]:
    if is_map(x, "divide") and (divisor := _number(x.args[1])):
        return _bare(x.args[0]), 1 / divisor
    return _with_number(x, "multiply") or (x, 1.0)


def _summed_squares(total: Tensor, top: Tensor) -> list[int] | None:
    """The axes, if `total` is the sum of `top`'s squares over them and broadcasts back along them."""
    shape = (1,) * (top.ndim - total.ndim) + total.shape
    while isinstance(total.op, ops.Reshape):
        total = total.args[0]
    if len(shape) != top.ndim or not isinstance(total.op, ops.Fold) or total.op.maximum:
        return None
    squares = total.args[0].args[0] if isinstance(total.args[0].op, ops.Reindex) else total.args[0]
    axes = [axis for axis, extent in enumerate(shape) if extent != top.shape[axis]]
    if not (is_map(_bare(squares), "multiply") and all(_same(arg, top) for arg in _bare(squares).args)):
        return None
    if not axes or squares.shape != top.shape or any(shape[axis] > 1 for axis in axes):
        return None
    # Summing a small pattern shows whether the fold, with its transpose, runs over just these axes.
    pattern = np.arange(top.size, dtype=np.float64).reshape(top.shape) ** 2 % 1009
    moved = pattern if squares is total.args[0] else total.args[0].op.real(total.args[0].shape, pattern)
    is_right = np.array_equal(total.op.real(total.shape, moved).ravel(), pattern.sum(tuple(axes)).ravel())
    return axes if is_right else None


def _same(a: Tensor, b: Tensor, depth: int = DEEPEST) -> bool:
    a, b = _bare(a), _bare(b)
    if a is b:
        return True
    if not depth or a.shape != b.shape or type(a.op) is not type(b.op) or len(a.args) != len(b.args):
        return False
    if isinstance(a.op, ops.Constant):
        return np.array_equal(a.op.values, b.op.values)  # type: ignore[attr-defined]
    is_plain = isinstance(a.op, ops.Map | ops.Fold | ops.Reindex | ops.Reshape) and vars(a.op) == vars(b.op)
    is_alike = is_plain or (is_map(a, "divide") and is_map(b, "divide") and not is_stated(a))
    return is_alike and all(_same(x, y, depth - 1) for x, y in zip(a.args, b.args))
