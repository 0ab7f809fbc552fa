"""Rewrites of a network that keep its meaning and save work.

Transposes move after the elementwise operations that follow them, so a channels-last model's tensors stay
in the order that its convolutions give, and most transposes cancel. Constant factors, such as those of batch
normalisation, then move into the weights before them.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from accel.graph import ops
from accel.graph.computation import Computation
from accel.graph.rewriting import on
from accel.graph.tensor import Tensor, as_tensor, node
from accel.quantisation.structure import (
    Structure,
    behind_views,
    compact,
    is_constant,
    is_elementwise,
    is_map,
    is_open_narrow,
    is_padding,
    layer_parts,
    lined_up,
    permutation,
    values_of,
    varying_axes,
    with_constant,
)

NO_LIMIT = 2.0**60
"""Exporters write the largest float where they mean no limit."""


def simplified(computation: Computation) -> Computation:
    computation = computation.rewritten(_plain).rewritten(_scaled_later)
    after_product = Structure(computation).after_product

    def transposed_later(old: Tensor, new: Tensor) -> Tensor:
        # Padding an input copies it anyway, and that copy puts it in the first layer's order.
        return new if is_padding(old) and old not in after_product else _transposed_later(new)

    computation = computation.rewritten(transposed_later).rewritten(_without_implied_limits)
    shared = {tensor for tensor, readers in computation.readers.items() if len(readers) > 1}
    shared.update(computation.roots)

    def fold(old: Tensor, new: Tensor) -> Tensor:
        parts = with_constant(new, "multiply")
        folded = _scaled(*parts, shared) if parts and parts[0].shape == new.shape else None
        result = new if folded is None else folded
        if old in shared:
            shared.add(result)
        return result

    return computation.rewritten(fold)


def _plain(old: Tensor, new: Tensor) -> Tensor:
    """Without what a network's own precision makes needless."""
    if is_open_narrow(new) and is_constant(new.args[0]):
        return new.args[0]
    if is_map(new, "divide") and (divisor := values_of(new.args[1])) is not None:
        return new.args[0] * (1 / divisor)
    for function, sign in (("minimum", 1), ("maximum", -1)):
        parts = with_constant(new, function)
        if parts and (sign * parts[1] > NO_LIMIT).all():
            return parts[0].broadcast_to(new.shape)
    return new


def _scaled_later(old: Tensor, new: Tensor) -> Tensor:
    """A number that scales a slice, such as attention's queries, scales their product instead.

    The slice is then rounded once, where its tensor is made.
    """
    if not isinstance(new.op, ops.Contract) or layer_parts(new):
        return new
    operands, factor = list(new.args), 1.0
    for place, arg in enumerate(new.args):
        source, views = behind_views(arg)
        parts = with_constant(source, "multiply")
        if not parts or parts[1].size > 1 or parts[0].shape != source.shape or any(map(is_padding, views)):
            continue
        if behind_views(parts[0])[0].size > source.size:
            operands[place] = functools.reduce(lambda x, view: on(view, [x]), views, parts[0])
            factor *= parts[1].item()
    return new if factor == 1 else on(new, operands) * factor


def _transposed_later(new: Tensor) -> Tensor:
    orders = [permutation(arg) if arg.ndim == new.ndim else None for arg in new.args]
    if (outer := permutation(new)) and orders[0]:
        return new.args[0].args[0].transpose([orders[0][axis] for axis in outer])
    if isinstance(new.op, ops.Assemble) and orders[0] and all(order == orders[0] for order in orders):
        back = np.argsort(orders[0]).tolist()
        op = replace(new.op, origins=tuple(tuple(origin[i] for i in back) for origin in new.op.origins))
        return node(op, [arg.args[0] for arg in new.args], [new.shape[i] for i in back]).transpose(orders[0])
    full = [order for order, arg in zip(orders, new.args) if order and arg.shape == new.shape]
    if not (is_elementwise(new) and full):
        return new
    order = full[0]
    back = np.argsort(order).tolist()

    def moved_back(arg: Tensor, own: list[int] | None) -> Tensor:
        if own == order:
            return arg.args[0]
        return arg.reshape((1,) * (new.ndim - arg.ndim) + arg.shape).transpose(back) if arg.ndim else arg

    result = node(new.op, [moved_back(*pair) for pair in zip(new.args, orders)], [new.shape[i] for i in back])
    result.name = new.name
    return result.transpose(order)


def _without_implied_limits(old: Tensor, new: Tensor) -> Tensor:
    """A quantised model's own limits often make the rectifier before them needless."""
    if not isinstance(new.op, ops.Quantise):
        return new
    return on(
        new,
        [_unlimited(new.args[0], np.array(new.op.format.low + 0.49), np.array(new.op.format.high - 0.49))],
    )


def _unlimited(x: Tensor, low: np.ndarray, high: np.ndarray) -> Tensor:
    """`x` for a reader to whom all values up to `low` are alike, and all from `high` on."""
    parts = with_constant(x, "add", "multiply", "minimum", "maximum")
    if not parts or parts[0].shape != x.shape:
        return x
    inner, values = parts
    if is_map(x, "minimum", "maximum"):
        is_implied = (values <= low if is_map(x, "maximum") else values >= high).all()
        return _unlimited(inner, low, high) if is_implied else x
    if is_map(x, "multiply") and not (values > 0).all():
        return x
    ends = (low - values, high - values) if is_map(x, "add") else (low / values, high / values)
    return on(x, [_unlimited(inner, *ends) if arg is inner else arg for arg in x.args])


def _scaled(x: Tensor, factor: np.ndarray, shared: set[Tensor]) -> Tensor | None:
    """`x * factor`, if `x` is a layer's sum that nothing else reads, and its weights can take the factor."""
    if x in shared or not np.isfinite(factor).all():
        return None
    factor = compact(factor)
    if (parts := with_constant(x, "add")) and parts[0].shape == x.shape:
        inner = _scaled(parts[0], factor, shared)
        return None if inner is None else on(x, [inner, as_tensor(parts[1] * factor)])
    if isinstance(x.op, ops.Reshape):
        inner = _scaled(x.args[0], np.broadcast_to(factor, x.shape).reshape(x.args[0].shape), shared)
        return None if inner is None else on(x, [inner])
    if layer := layer_parts(x):
        weights = layer[1]
        if varying_axes(factor, x.ndim) <= varying_axes(weights, weights.ndim):
            per_filter = lined_up(factor, x.ndim)[(..., *[None] * (weights.ndim - x.ndim))]
            return on(x, [arg if arg is layer[0] else as_tensor(weights * per_filter) for arg in x.args])
    return None
