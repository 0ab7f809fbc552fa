"""What an ONNX tensor becomes. Work is put off where a later node can fold it into weights or a view."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from accel.graph.functions import maximum, minimum
from accel.graph.tensor import Tensor, constant
from accel.ir.format import OPERAND_BITS, Format
from accel.ir.view import Shape

Factor: TypeAlias = np.ndarray | float


@dataclass(frozen=True, kw_only=True)
class Computed:
    """A tensor that depends on the inputs. It is stored in `bits` bits, as part of the layer `name`."""

    name: str = ""
    bits: int = OPERAND_BITS
    dtype: np.dtype | None = None


@dataclass(frozen=True)
class Activation(Computed):
    """The value `(tensor * scale + offset).transpose(order)`.

    `tensor` keeps the axes in the order that its convolution gave them. `scale` is positive, and differs
    between channels only on the way to a convolution. `offset` is the zero point of a quantised tensor.
    """

    tensor: Tensor
    scale: Factor = 1.0
    offset: float = 0.0
    order: Shape | None = None
    rounded: bool = False

    @property
    def shape(self) -> Shape:
        return self.laid_out().shape

    def laid_out(self) -> Tensor:
        """`tensor` with its axes in the model's order."""
        return self.tensor.transpose(*self.order) if self.order else self.tensor

    def held(self) -> Tensor:
        """The value, with its axes in the order of `tensor`."""
        scaled = self.tensor if np.all(self.scale == 1) else self.tensor * self.scale
        return scaled + self.offset if self.offset else scaled

    def real(self) -> Tensor:
        return self.held().transpose(*self.order) if self.order else self.held()

    def stored(self) -> Activation:
        """Rounded to `bits` bits, which ends the layer."""
        if self.rounded:
            return self
        return replace(self, tensor=self.tensor.narrow(bits=self.bits).named(self.name), rounded=True)

    def having(self, tensor: Tensor, scale: Factor = 1.0) -> Activation:
        """A result with its axes in the same order. It continues this layer, unless that has ended."""
        return Activation(tensor, scale, order=self.order, name="" if self.rounded else self.name)

    def viewed(self, view: Callable[[Tensor], Tensor]) -> Activation:
        """Some or all of the same elements, rearranged."""
        return replace(self, tensor=view(self.laid_out()), order=None)

    def aligned(self, other: Tensor) -> Tensor:
        """A tensor that broadcasts against the value, made to broadcast against `tensor`."""
        if not self.order:
            return other
        padded = other.reshape((1,) * (len(self.order) - other.ndim) + other.shape)
        return padded.transpose(*np.argsort(self.order).tolist())

    def clipped(self, low: float, high: float) -> Activation:
        limits = ((limit - self.offset) / self.scale for limit in (low, high))
        return replace(self.having(_clip(self.tensor, *limits), self.scale), offset=self.offset)


@dataclass(frozen=True)
class Linear(Computed):
    """`clip(layer(weights, bias), low, high)`, with one filter for each place along `axis`.

    If the model's weights are quantised, each filter's are whole multiples of its `step`.
    """

    layer: Callable[..., Tensor]
    shape: Shape
    axis: int
    weights: np.ndarray
    bias: np.ndarray
    weight_bits: int
    step: np.ndarray | None = None
    low: Factor = -np.inf
    high: Factor = np.inf

    def _along(self, vector: Factor) -> Factor:
        return (
            np.reshape(vector, (-1, *[1] * (len(self.shape) - self.axis - 1))) if np.ndim(vector) else vector
        )

    def _for_weights(self, vector: Factor) -> np.ndarray:
        return np.reshape(vector, (-1, *[1] * (self.weights.ndim - 1)))

    def per_filter(self, values: np.ndarray) -> np.ndarray | None:
        """A constant as one value for each filter, if it has that form and can still be folded in."""
        shape = (1,) * (len(self.shape) - values.ndim) + values.shape
        others = shape[: self.axis] + shape[self.axis + 1 :]
        if (
            len(shape) > len(self.shape)
            or max(others, default=1) > 1
            or values.size not in (1, len(self.bias))
        ):
            return None
        return np.broadcast_to(values.ravel().astype(np.float64), self.bias.shape)

    @property
    def is_clipped(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def scaled(self, factor: Factor) -> Self:
        """Multiplied by a factor, which is positive if there are limits."""
        low, high = (self.low * factor, self.high * factor) if self.is_clipped else (self.low, self.high)
        return replace(
            self,
            weights=self.weights * self._for_weights(factor),
            bias=self.bias * factor,
            step=None if self.step is None else self.step * factor,
            low=low,
            high=high,
        )

    def clipped(self, low: float, high: float) -> Self:
        return replace(self, low=np.clip(self.low, low, high), high=np.clip(self.high, low, high))

    @cached_property
    def potential(self) -> Tensor:
        """The result before its limits."""
        if self.step is None or not self.step.all():
            return self.layer(self.weights, self.bias, bits=self.weight_bits)
        # The steps share one format. A filter whose step that cannot hold closely takes one that it can.
        grid = 2.0 ** -Format.holding(float(np.abs(self.step).max())).fraction
        places = np.abs(self.step) / grid
        step = np.where(places >= 256, self.step, np.ceil(places) * grid)
        integers = np.round(self.weights / self._for_weights(step))
        return self.layer(integers, self.bias / step, per_channel=False) * self._along(step)

    def activation(self, gain: Factor = 1.0) -> Activation:
        """The layer, built so that its tensor holds `gain` times the value."""
        built = self if np.all(gain == 1) else self.scaled(gain)
        tensor = _clip(built.potential, self._along(built.low), self._along(built.high))
        return Activation(tensor, self._along(1 / gain), name=self.name, bits=self.bits, dtype=self.dtype)


Value: TypeAlias = Activation | Linear | np.ndarray


def activation(value: Value) -> Activation:
    if isinstance(value, np.ndarray):
        return Activation(constant(value), rounded=True, dtype=value.dtype)
    return value.activation() if isinstance(value, Linear) else value


def _clip(x: Tensor, low: Factor, high: Factor) -> Tensor:
    """Exporters write the largest float where they mean no limit."""
    x = x if np.all(low < -(2.0**60)) else maximum(x, low)
    return x if np.all(high > 2.0**60) else minimum(x, high)
