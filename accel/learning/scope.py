"""Layers that own their parameters. A network is a function of a batch and a `Scope`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError
from accel.graph.elements import where
from accel.graph.functions import stop_gradient
from accel.graph.tensor import Tensor, constant
from accel.graph.variables import state
from accel.ir.format import Format
from accel.layers import attention, linear, normalisation
from accel.learning import random
from accel.learning.optimisers import parameter

_STATISTIC = Format(44, 20)
_MASKED = -1e4


class Scope:
    """Makes a network's layers, and collects what they learn.

    A layer without a name is called after its kind and its turn: `conv1`, `conv2`, `dense1`. Layers of one
    name share their parameters. First values are drawn as PyTorch draws them.

    Args:
        seed: Seeds the first values and the dropout.
        counter: The number of the training step. Without one the network infers: parameters are constants,
            nothing is dropped, and batch normalisation uses its running statistics.
        values: Parameters and statistics by name, in place of their first values.

    Example:
        >>> scope = accel.learn.Scope(counter=accel.input("step", (), accel.Format(32)))
        >>> scope.dense(accel.input("x", (32, 100)), 10).shape, list(scope.parameters)
        ((32, 10), ['dense1.weight', 'dense1.bias'])
    """

    def __init__(
        self, seed: int = 0, counter: Tensor | None = None, values: Mapping[str, ArrayLike] | None = None
    ) -> None:
        self.parameters: dict[str, Tensor] = {}
        """What an optimiser trains, by name."""
        self.statistics: dict[Tensor, Tensor] = {}
        """The next value of each running statistic, for a graph's updates."""
        self._seed, self._counter, self._values = seed, counter, dict(values or {})
        self._random = np.random.default_rng(seed)
        self._turns: Counter[str] = Counter()

    @property
    def training(self) -> bool:
        """Whether the network is being built for a training step."""
        return self._counter is not None

    def parameter(self, name: str, initial: ArrayLike) -> Tensor:
        """Declare a parameter, for a layer of your own.

        Args:
            name: Its name. A second call with it gives the same tensor.
            initial: Its first values.

        Returns:
            A state while training, and otherwise a constant.

        Raises:
            GraphError: If the name already has another shape.
        """
        if name not in self.parameters:
            values = self._first(name, initial)
            self.parameters[name] = parameter(name, values) if self.training else constant(values)
        if (shape := self.parameters[name].shape) != np.shape(initial):
            raise GraphError(f"the parameter '{name}' has shape {shape}, not {np.shape(initial)}")
        return self.parameters[name]

    def noise(self, shape: Sequence[int]) -> Tensor:
        """Draw from 0 up to 1, anew for each call and each training step.

        Args:
            shape: That of the result.

        Returns:
            The numbers.
        """
        self._turns["noise"] += 1
        counter = 0 if self._counter is None else self._counter
        return random.uniform(shape, counter, (self._seed, self._turns["noise"]))

    def dense(self, x: Tensor, outputs: int, *, bias: bool = True, name: str | None = None) -> Tensor:
        """A fully connected layer.

        Args:
            x: (..., inputs).
            outputs: How many it has.
            bias: Whether it adds one.
            name: What its parameters are called after.

        Returns:
            (..., outputs).
        """
        name = self._named("dense", name)
        return linear.dense(x, *self._weights(name, (outputs, x.shape[-1]), bias)).named(name)

    def conv(
        self,
        x: Tensor,
        filters: int,
        size: int | Sequence[int],
        *,
        bias: bool = True,
        name: str | None = None,
        **options: Any,
    ) -> Tensor:
        """A convolution.

        Args:
            x: (batch, channels, *positions).
            filters: How many it has.
            size: Their extent, once or for each axis.
            bias: Whether it adds one.
            name: What its parameters are called after.
            **options: `stride`, `padding`, `dilation`, `groups` and `border`, as for `accel.layers.conv`.

        Returns:
            (batch, filters, *positions).

        Raises:
            GraphError: If the filters do not fit the input.
        """
        if x.ndim < 3:
            raise GraphError(f"a convolution takes (batch, channels, *positions), not shape {x.shape}")
        name = self._named("conv", name)
        extents = [size] * (x.ndim - 2) if isinstance(size, int) else size
        shape = (filters, max(x.shape[1] // options.get("groups", 1), 1), *extents)
        return linear.conv(x, *self._weights(name, shape, bias), **options).named(name)

    def embedding(self, tokens: Tensor, count: int, width: int, *, name: str | None = None) -> Tensor:
        """A learned vector for each token.

        Args:
            tokens: Whole numbers from 0.
            count: How many different ones there are.
            width: The length of a vector.
            name: What its parameter is called after.

        Returns:
            The shape of `tokens`, and one more axis.
        """
        name = self._named("embedding", name)
        return self.parameter(f"{name}.weight", self._random.normal(size=(count, width))).take(tokens)

    def attention(self, x: Tensor, heads: int, *, causal: bool = False, name: str | None = None) -> Tensor:
        """Multi-head self-attention, with its four dense layers.

        Args:
            x: (batch, tokens, width).
            heads: How many share the width.
            causal: Let no token see those after it.
            name: What its parameters are called after.

        Returns:
            A tensor of the same shape.

        Raises:
            GraphError: If the heads do not divide the width.
        """
        name = self._named("attention", name)
        queries, keys, values = (
            attention.split_heads(self.dense(x, x.shape[-1], name=f"{name}.{part}"), heads)
            for part in ("query", "key", "value")
        )
        scores = attention.scores(queries, keys)
        if causal:
            scores = where(np.tri(x.shape[1]), scores, _MASKED)
        attended = attention.attended(normalisation.softmax(scores), values)
        return self.dense(attention.join_heads(attended), x.shape[-1], name=f"{name}.output")

    def layer_norm(self, x: Tensor, *, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
        """Standardise along the last axis, then apply a learned scale and shift.

        Args:
            x: The values.
            epsilon: Is added to the variance.
            name: What its parameters are called after.

        Returns:
            A tensor of the same shape.
        """
        standard = normalisation.standardise(x, -1, epsilon)
        return self._scaled(self._named("layer_norm", name), standard, (x.shape[-1],))

    def batch_norm(
        self, x: Tensor, *, momentum: float = 0.1, epsilon: float = 1e-5, name: str | None = None
    ) -> Tensor:
        """Standardise each channel over the batch, then apply a learned scale and shift.

        Args:
            x: (batch, channels, *positions).
            momentum: Each batch's share in the running statistics, which inference uses.
            epsilon: Is added to the variance.
            name: What its parameters are called after.

        Returns:
            A tensor of the same shape.

        Raises:
            GraphError: If a channel has only one value to train on.
        """
        name, axes = self._named("batch_norm", name), [0, *range(2, x.ndim)]
        shape, count = (x.shape[1], *[1] * (x.ndim - 2)), x.size // x.shape[1]
        mean = self._first(f"{name}.mean", np.zeros(x.shape[1]))
        variance = self._first(f"{name}.variance", np.ones(x.shape[1]))
        if not self.training:
            scale = (variance + epsilon) ** -0.5
            return self._scaled(name, (x - mean.reshape(shape)) * scale.reshape(shape), shape)
        if count < 2:
            raise GraphError(f"batch normalisation needs several values in a channel, unlike shape {x.shape}")
        middle = x.mean(axes)
        centred = x - middle.reshape(shape)
        spread = (centred * centred).sum(axes) / (count - 1)
        for part, first, now in (("mean", mean, middle), ("variance", variance, spread)):
            running = state(f"{name}.{part}", first, _STATISTIC)
            self.statistics[running] = running + (stop_gradient(now) - running).narrow(_STATISTIC) * momentum
        return self._scaled(name, normalisation.normalise(centred, axes, epsilon), shape)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        """While training, set a random share of the elements to zero, and scale up the others.

        Args:
            x: The values.
            rate: The share, from 0 up to 1.

        Returns:
            A tensor of the same shape.

        Raises:
            GraphError: If the rate is outside its limits.
        """
        return random.dropout(x, rate, self.noise(x.shape)) if self.training and rate else x

    def _named(self, kind: str, name: str | None) -> str:
        self._turns[kind] += name is None
        return name or f"{kind}{self._turns[kind]}"

    def _first(self, name: str, initial: ArrayLike) -> np.ndarray:
        values = np.asarray(self._values.get(name, initial), np.float64)
        if values.shape != np.shape(initial):
            raise GraphError(f"'{name}' has shape {np.shape(initial)}, but its values have {values.shape}")
        return values

    def _weights(self, name: str, shape: tuple[int, ...], bias: bool) -> tuple[Tensor, Tensor | None]:
        limit = math.prod(shape[1:]) ** -0.5
        weights = self.parameter(f"{name}.weight", self._random.uniform(-limit, limit, shape))
        if not bias:
            return weights, None
        return weights, self.parameter(f"{name}.bias", self._random.uniform(-limit, limit, shape[0]))

    def _scaled(self, name: str, x: Tensor, shape: tuple[int, ...]) -> Tensor:
        scale = self.parameter(f"{name}.weight", np.ones(shape[0]))
        shift = self.parameter(f"{name}.bias", np.zeros(shape[0]))
        return (x * scale.reshape(shape) + shift.reshape(shape)).named(name)


Network = Callable[[Tensor, Scope], Tensor]
