"""The parts of multi-head attention, on tensors of shape (batch, heads, tokens, width)."""

from __future__ import annotations

from accel.errors import GraphError
from accel.graph.reductions import einsum
from accel.graph.shapes import concatenate, stack
from accel.graph.tensor import Tensor


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From (batch, tokens, heads * width)."""
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        raise GraphError(f"a tensor of shape {x.shape} is not (batch, tokens, width) for {heads} heads")
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def join_heads(x: Tensor) -> Tensor:
    """Undo `split_heads`."""
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


def _by_group(subscripts: str, x: Tensor, shared: Tensor) -> Tensor:
    """A product in which each head of `shared` serves a group of neighbouring heads of `x`."""
    if not x.ndim == shared.ndim == 4 or x.shape[1] % shared.shape[1]:
        raise GraphError(f"the heads of shape {x.shape} do not fit those of shape {shared.shape}")
    result = einsum(subscripts, x.reshape(len(x), shared.shape[1], -1, *x.shape[2:]), shared)
    return result.reshape(len(result), -1, *result.shape[3:])


def scores(queries: Tensor, keys: Tensor, scale: float | None = None) -> Tensor:
    """(batch, heads, queries, keys). The default scale is one over the root of the width."""
    products = _by_group("bhgqc,bhkc->bhgqk", queries, keys)
    return products * (queries.shape[3] ** -0.5 if scale is None else scale)


def attended(weights: Tensor, values: Tensor) -> Tensor:
    """Each query's weighted sum of the values."""
    return _by_group("bhgqk,bhkc->bhgqc", weights, values)


def rotated(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    """The rotary embedding: turn one pair of channels for each angle, and leave any others as they are."""
    pairs = cos.shape[-1]
    turned = x[..., : 2 * pairs]
    a, b = (
        (turned[..., ::2], turned[..., 1::2]) if interleaved else (turned[..., :pairs], turned[..., pairs:])
    )
    parts = [a * cos - b * sin, a * sin + b * cos]
    result = stack(parts, -1 if interleaved else -2).reshape(turned.shape)
    return result if turned.shape == x.shape else concatenate([result, x[..., 2 * pairs :]], -1)
