"""Optimisers: from parameters and their gradients to a graph's updates. None needs a format from the user."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError, InputError
from accel.graph import ops
from accel.graph.elements import clip, exponent, floor, maximum, table, where
from accel.graph.functions import divide, sqrt
from accel.graph.tensor import Operand, Tensor, as_tensor, elementwise
from accel.graph.variables import state
from accel.ir.format import Format

Updates = dict[Tensor, Tensor]

SHARE = Format(16, 14)
"""Of the learning rate, as a schedule gives it."""

_LEAST_REACH, _ROOM = 64.0, 8
"""A parameter can grow to this, or to so many times its largest first value."""

_MANTISSA = Format(16, 14)
_MOMENT = Format(32, 27)
_POWER = Format(8)
_HIGHEST_POWER = 60
_PROGRESS = Format(32, 30)


def parameter(name: str, initial: ArrayLike) -> Tensor:
    """A state for an optimiser to train. It has 32 bits, so small steps add up, and products read 16 of them.

    Args:
        name: What sessions call it.
        initial: Its first values. It can reach 64, or 8 times the largest of them.

    Returns:
        The state.

    Raises:
        GraphError: If a value is not finite.
    """
    values = np.asarray(initial, np.float64)
    if not np.isfinite(values).all():
        raise GraphError(f"the parameter '{name}' starts from values that are not finite")
    return state(name, values, Format.holding(max(_ROOM * np.abs(values).max(), _LEAST_REACH), 32))


def _declared(weights: Tensor) -> tuple[str, Format]:
    if not (isinstance(weights.op, ops.State) and weights.op.format):
        raise GraphError(f"an optimiser trains tensors from accel.learn.parameter, unlike {weights!r}")
    return weights.op.name, weights.op.format


def _first_scale(weights: Tensor) -> float:
    assert isinstance(weights.op, ops.State)
    return math.sqrt(np.mean(weights.op.initial**2)) or 1.0


def _check(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value}")


def _shifted(x: Tensor, power: Tensor, format: Format) -> Tensor:
    return elementwise(ops.Ldexp(format, fits=True), x, power)


class Optimiser(ABC):
    """What `fit` asks of an optimiser. Subclass it for a rule of your own."""

    @abstractmethod
    def updates(
        self, parameters: Sequence[Tensor], gradients: Sequence[Tensor], share: Operand = 1
    ) -> Updates:
        """Take one step.

        Args:
            parameters: From `parameter`.
            gradients: One for each, from `accel.grad`.
            share: What a schedule leaves of the learning rate, from 0 to 1.

        Returns:
            The next value of each parameter, and of the optimiser's own states, for `Graph`.

        Raises:
            GraphError: If a tensor is not a parameter.
        """


@dataclass(frozen=True)
class SGD(Optimiser):
    """Gradient descent with momentum, as PyTorch defines it.

    Args:
        rate: The learning rate.
        momentum: The share of each step's velocity that the next keeps.
        weight_decay: This multiple of each parameter is added to its gradient.

    Raises:
        InputError: A setting is outside its limits.
    """

    rate: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        _check("the rate", self.rate, 1e-12, 1e3)
        _check("momentum", self.momentum, 0, 0.999)
        _check("weight decay", self.weight_decay, 0, 1)

    def updates(
        self, parameters: Sequence[Tensor], gradients: Sequence[Tensor], share: Operand = 1
    ) -> Updates:
        found: Updates = {}
        for weights, gradient in zip(parameters, gradients, strict=True):
            name, format = _declared(weights)
            # The velocity includes the rate, so that its scale is the parameter's and not the gradient's.
            finer = Format(32, format.fraction + 4)
            step = (gradient * self.rate).narrow(finer)
            if self.weight_decay:
                step = (step + weights * (self.weight_decay * self.rate)).narrow(finer)
            if self.momentum:
                velocity = state(f"{name}/velocity", np.zeros(weights.shape), finer)
                step = found[velocity] = (velocity * self.momentum + step).narrow(finer)
            found[weights] = (weights - step * share).narrow(format).named(f"{name} (update)")
        return found


@dataclass(frozen=True)
class Adam(Optimiser):
    """Adam (Kingma and Ba, 2015). Each element's moments have a power of two of their own.

    Args:
        rate: The learning rate.
        betas: The shares of the gradient's mean, and of its mean square, that each step keeps.
        epsilon: Gradients whose root mean square is under about this give smaller steps.
        weight_decay: Each step also takes `rate` times this share off each parameter, as AdamW does.
        relative: Multiply each parameter's steps by the root mean square of its first values, unless
            they are all zero. That suits imported networks, whose layers differ widely in scale.

    Raises:
        InputError: A setting is outside its limits.
    """

    rate: float = 0.001
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    relative: bool = False

    def __post_init__(self) -> None:
        _check("the rate", self.rate, 1e-12, 1e3)
        _check("the first beta", self.betas[0], 0, 0.99)
        _check("the second beta", self.betas[1], max(self.betas[0], 0.5), 0.9999)
        _check("epsilon", self.epsilon, 1e-15, 1)
        _check("weight decay", self.weight_decay, 0, 1)

    def updates(
        self, parameters: Sequence[Tensor], gradients: Sequence[Tensor], share: Operand = 1
    ) -> Updates:
        found: Updates = {}
        if not parameters:
            return found
        # `1 - beta**steps`, by which the moments fall short while they fill.
        filled = state(f"{_declared(parameters[0])[0]}/filled", np.zeros(2), _PROGRESS)
        now = found[filled] = (filled + (1 - filled) * (1 - np.array(self.betas))).narrow(_PROGRESS)
        first, second = self.betas
        correction = divide(sqrt(now[1], Format(16, 14)), now[0], Format(24, 16))
        # Under the rate, this is what turns the moments as they are stored into a step.
        factor = (correction * as_tensor(share)).narrow(Format(24, 16)) * (
            (1 - first) / math.sqrt(1 - second)
        )
        most = max(1.0, (1 - first) / math.sqrt(1 - second))
        factor = factor.narrow(Format.holding(1.01 * most))
        for weights, gradient in zip(parameters, gradients, strict=True):
            name, format = _declared(weights)
            rate = self.rate * (_first_scale(weights) if self.relative else 1)
            step = (self._direction(name, gradient, found) * factor).narrow(Format(32, 20)) * rate
            if self.weight_decay:
                step += (weights * (self.weight_decay * self.rate)).narrow(format) * share
            found[weights] = (weights - step).narrow(format).named(f"{name} (update)")
        return found

    def _direction(self, name: str, gradient: Tensor, found: Updates) -> Tensor:
        """The decaying sum of the gradients over the root of that of their squares. `found` gains the states.

        The sums are `total * 2**power` and `squares * 4**power`. Each step picks the power that brings the
        larger of the old root and the new gradient between 1 and 2, so one table gives the root.
        """
        first, second = self.betas
        lowest = round(math.log2(self.epsilon))
        zeros = np.zeros(gradient.shape)
        power = state(f"{name}/power", zeros + lowest, _POWER)
        total = state(f"{name}/total", zeros, Format(32, 20))
        squares = state(f"{name}/squares", zeros, _MOMENT)

        size = abs(gradient)
        kept = power + floor(exponent(squares) * 0.5)
        new_power = clip(maximum(kept, where(size > 0, exponent(size), lowest)), lowest, _HIGHEST_POWER)
        change = clip(power - new_power, -31, 1)
        scaled = _shifted(gradient, -new_power, _MANTISSA)
        old_total, old_squares = (
            _shifted(total, change, Format(32, 20)),
            _shifted(squares, change * 2, _MOMENT),
        )
        found[power] = new_power
        found[total] = (old_total * first + scaled).narrow(Format(32, 20))
        found[squares] = (old_squares - old_squares * (1 - second) + scaled * scaled).narrow(_MOMENT)
        inverse_root = table(found[squares], lambda value: value**-0.5, (0.5, 8.0), _MANTISSA)
        return (found[total] * inverse_root).narrow(Format(32, 20))
