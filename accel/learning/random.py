"""Random numbers that are a function of a seed, a counter and each element's place.

Nothing is carried from one number to the next, so every backend and every tiling gives the same bits. The
function has the rounds of Philox (Salmon and others, 2011) on two 15-bit words, which fit the engine's
multipliers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import apply, floor, where
from accel.graph.functions import stop_gradient
from accel.graph.tensor import Operand, Tensor, as_tensor, constant, node
from accel.ir.format import Format
from accel.ir.primitives import AND

_WORD = 1 << 15
_MULTIPLIER = 0x6A65
_ROUNDS = 7
_LARGEST = _WORD * _WORD


def _low(x: Tensor) -> Tensor:
    return apply(AND, x, _WORD - 1)


def _high(x: Tensor) -> Tensor:
    return floor(x * (1 / _WORD))


def _mixed(left: Tensor, right: Tensor, keys: Sequence[Operand]) -> tuple[Tensor, Tensor]:
    """One round for each key."""
    for key in keys:
        product = left * _MULTIPLIER
        high = _high(product)
        exclusive_or = high + right - 2 * apply(AND, high, right)
        left, right = _low(exclusive_or + key), _low(product)
    return left, right


def uniform(shape: Sequence[int], counter: Operand, seed: int | Sequence[int] = 0) -> Tensor:
    """Draw numbers from 0 up to 1, in steps of `2**-15`.

    Args:
        shape: That of the result.
        counter: A whole number under `2**30`, such as a state that counts steps. Each gives other numbers.
        seed: Tells apart the draws that share a counter.

    Returns:
        The same values on every backend, and in `Graph.evaluate`.

    Raises:
        GraphError: If the counter is not a scalar, or the shape has over `2**30` elements.

    Example:
        >>> step = accel.input("step", (), accel.Format(32))
        >>> noise = accel.Graph({"noise": accel.learn.uniform((100, 100), step)})
        >>> round(float(noise.evaluate({"step": 7})["noise"].mean()), 1)
        0.5
    """
    count, size = as_tensor(counter), math.prod(shape)
    if count.size != 1 or size > _LARGEST:
        raise GraphError(f"a draw takes one counter and at most {_LARGEST:,} values, not {count} and {shape}")
    keys = np.random.default_rng(seed).integers(0, _WORD, (2, _ROUNDS)).tolist()

    def formula(count: Tensor) -> Tensor:
        words = _mixed(_low(count), _low(_high(count)), keys[0])
        high, low = np.divmod(np.arange(size).reshape(shape), _WORD)
        # The counter's two words join the keys by turns.
        drawn, _ = _mixed(constant(low), constant(high), [words[i % 2] + x for i, x in enumerate(keys[1])])
        return drawn * (1 / _WORD)

    def meaning(count: np.ndarray) -> np.ndarray:
        folded = formula(constant(count)).op
        assert isinstance(folded, ops.Constant)
        return folded.values

    return node(ops.Selection("uniform", meaning, formula), [floor(count.reshape(()))], shape)


def dropout(x: Tensor, rate: float, noise: Tensor) -> Tensor:
    """Set a random share of the elements to zero, and scale the others so that the mean stays.

    Args:
        x: The values.
        rate: The share, from 0 up to 1.
        noise: From `uniform`. It broadcasts against `x`, so whole channels can be dropped.

    Returns:
        A tensor of the same shape.

    Raises:
        GraphError: If the rate is outside its limits.
    """
    if not 0 <= rate < 1:
        raise GraphError(f"dropout's rate is from 0 up to 1, not {rate}")
    return where(noise < round(rate * _WORD) / _WORD, 0, x * (1 / (1 - rate)))


def round_stochastically(x: Tensor, format: Format, noise: Tensor) -> Tensor:
    """Round up or down at random, so that the result is right on average. A gradient passes unchanged.

    Args:
        x: The values.
        format: What to round and saturate to.
        noise: From `uniform`, in the shape of `x`.

    Returns:
        A tensor in that format.
    """
    step = 2.0**-format.fraction
    rounded = floor(x * (1 / step) + noise) * step
    return (x + stop_gradient(rounded - x)).narrow(format)
