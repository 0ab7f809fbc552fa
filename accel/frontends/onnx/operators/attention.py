"""Attention, in the standard's form and in onnxruntime's, and the rotary embedding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.operators.indexing import checked
from accel.frontends.onnx.registry import Node, Typed, Value, operator
from accel.graph.elements import where
from accel.graph.functions import tanh
from accel.graph.shapes import concatenate, pad
from accel.graph.tensor import Tensor, as_tensor
from accel.layers import attention
from accel.layers.masks import hidden_rows


def _hiding(scores: Tensor, is_seen: Value, penalty: float = -np.inf) -> Tensor:
    """The scores with a mask, which the softmax takes apart again."""
    return _biased(scores, where(is_seen, 0, penalty))


def _biased(scores: Tensor, bias: Tensor) -> Tensor:
    if np.broadcast_shapes(scores.shape, bias.shape) != scores.shape:
        raise GraphError(f"a mask of shape {bias.shape} does not fit scores of shape {scores.shape}")
    return scores + bias


def _after(past: Value | None, present: Tensor) -> Tensor:
    return present if past is None or not all(past.shape) else concatenate([past, present], 2)


@operator("Attention", outputs=4, integers=True)
def standard_attention(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Typed]:
    """A query that may see no key gives zeros. Fixed point stands in for `softmax_precision`."""
    is_joined = queries.ndim == 3
    if is_joined:
        queries = attention.split_heads(queries, q_num_heads)
        keys, values = (attention.split_heads(x, kv_num_heads) for x in (keys, values))
    all_keys, all_values = _after(past_keys, keys), _after(past_values, values)
    products = attention.scores(queries, all_keys, scale)
    scores = capped = softcap * tanh(products / softcap) if softcap > 0 else products
    rows, columns = scores.shape[2:]
    if mask is not None:
        is_boolean, missing = node.types[3] == np.bool_, columns - mask.shape[-1]
        mask = pad(mask, [(0, missing)])
        scores = _hiding(scores, mask) if is_boolean else _biased(scores, mask)
        scores = _hiding(scores, np.arange(columns) < columns - missing) if missing else scores
    # Queries line up with the last of the keys that there are.
    first = as_tensor(columns - keys.shape[2])
    if lengths is not None:
        ends = lengths.reshape(-1, 1, 1, 1)
        scores, first = _hiding(scores, ends > np.arange(columns)), ends - rows
    ahead = (np.arange(columns) - np.arange(rows)[:, None]) - first
    if is_causal or right_window_size >= 0:
        scores = _hiding(scores, ahead <= (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        scores = _hiding(scores, ahead >= -left_window_size)
    weights = layers.softmax(scores)
    if (is_blind := hidden_rows(scores, [-1])) is not None:
        weights = where(is_blind, 0, weights)
    result = attention.attended(weights, all_values)
    shown = (products, capped, scores, weights)[qk_matmul_output_mode]
    results = attention.join_heads(result) if is_joined else result, all_keys, all_values, shown
    return [Typed(each, np.dtype(node.types[0])) for each in results]


def _padded_attention(
    parts: Sequence[Tensor],
    heads: int,
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    scale: float,
    penalty: float,
    is_causal: int,
) -> Tensor:
    """Of queries, keys and values. `mask` has each sequence's length, or a 1 for each key that is seen."""
    queries, keys, values = (attention.split_heads(x, heads) for x in parts)
    scores = attention.scores(queries, keys, scale or None)
    batch, _, rows, columns = scores.shape
    scores = scores if bias is None else _biased(scores, bias)
    if mask is not None and mask.shape == (batch,):
        scores = _hiding(scores, mask.reshape(batch, 1, 1, 1) > np.arange(columns), penalty)
    elif mask is not None and mask.ndim in (2, 3):
        scores = _hiding(scores, mask.reshape(len(mask), 1, -1, mask.shape[-1]) > 0, penalty)
    elif mask is not None:
        raise GraphError(f"a mask of shape {mask.shape} is not supported")
    if is_causal:
        scores = _hiding(scores, np.tri(rows, columns))
    return attention.join_heads(attention.attended(layers.softmax(scores), values))


def _thirds(values: np.ndarray, sizes: Sequence[int] | None) -> list[np.ndarray]:
    """The parts of the last axis that belong to the queries, the keys and the values."""
    if sizes is not None and (len(sizes) != 3 or sum(sizes) != values.shape[-1]):
        raise GraphError(f"the widths {sizes} do not fit weights of shape {values.shape}")
    return np.split(values, 3 if sizes is None else np.cumsum(sizes[:2]), axis=-1)


@operator("com.microsoft.Attention", integers=True)
def projected_attention(
    node: Node,
    x: Tensor,
    weights: np.ndarray,
    bias: np.ndarray | None = None,
    mask: Tensor | None = None,
    past: np.ndarray | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] | None = None,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
    do_rotary: Literal[0] = 0,
) -> Tensor:
    if past is not None:
        raise GraphError("its input 'past' is not supported")
    biases = _thirds(np.zeros(weights.shape[-1]) if bias is None else bias, qkv_hidden_sizes)
    parts = [layers.dense(x, w.T, b) for w, b in zip(_thirds(weights, qkv_hidden_sizes), biases)]
    return _padded_attention(
        parts,
        num_heads,
        mask,
        attention_bias,
        scale=scale,
        penalty=mask_filter_value,
        is_causal=unidirectional,
    )


@operator("com.microsoft.MultiHeadAttention", integers=True)
def multi_head_attention(
    node: Node,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: np.ndarray | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    parts = [queries, keys, values]
    if bias is not None:
        parts = [x + term for x, term in zip(parts, _thirds(bias, [x.shape[-1] for x in parts]))]
    return _padded_attention(
        parts,
        num_heads,
        mask,
        attention_bias,
        scale=scale,
        penalty=mask_filter_value,
        is_causal=unidirectional,
    )


@operator("RotaryEmbedding", integers=True)
def rotary_embedding(
    node: Node,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = attention.split_heads(x, num_heads) if x.ndim == 3 else x
    if positions is not None:
        checked(node, positions, min(len(cos), len(sin)))
        cos, sin = cos.take(positions), sin.take(positions)
    if heads.ndim != 4 or cos.shape[2:] != ((rotary_embedding_dim or heads.shape[3]) // 2,):
        raise GraphError(f"angles of shape {cos.shape} do not fit its input {x.shape}")
    result = attention.rotated(heads, cos[:, None], sin[:, None], interleaved=bool(interleaved))
    return attention.join_heads(result) if x.ndim == 3 else result
