"""What calibration learns about each tensor from one pass over the samples in float64."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import InputError
from accel.graph import ops
from accel.graph.computation import Computation, Ranges, Sample, each_sample
from accel.graph.real import Observer
from accel.graph.tensor import Tensor
from accel.quantisation.structure import Output, is_constant, is_view

SURPRISING = 3.0
"""A channel's peak is a surprise if it is this many times the peak in every other sample."""

SPIKY_SHARE = 0.05
"""A tensor is spiky if its largest surprise is this share of its peak."""


@dataclass
class Spread:
    """The least, the greatest and the sum of `count` finite values, for each channel of a tensor."""

    low: np.ndarray
    high: np.ndarray
    total: np.ndarray
    count: int
    highs: np.ndarray
    """The sum over the samples of the greatest value in each."""
    samples: int = 1
    runner_up: np.ndarray | None = None
    """The greatest magnitude in all samples but the one that has the greatest."""

    @classmethod
    def of(cls, values: np.ndarray, kept: Iterable[int]) -> Spread:
        others = tuple(sorted(set(range(values.ndim)).difference(kept)))
        total = values.sum(others, keepdims=True)
        if not np.isfinite(total).all():
            finite = np.isfinite(values)
            values = np.where(finite, values, values[finite].flat[0] if finite.any() else 0.0)
            total = values.sum(others, keepdims=True)
        low, high = values.min(others, keepdims=True), values.max(others, keepdims=True)
        return cls(low, high, total, math.prod(values.shape[axis] for axis in others), high)

    def joined(self, other: Spread) -> Spread:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        lesser = np.minimum(self.peak, other.peak)
        runner_up = lesser if self.runner_up is None else np.maximum(self.runner_up, lesser)
        return Spread(
            low,
            high,
            self.total + other.total,
            self.count + other.count,
            self.highs + other.highs,
            self.samples + other.samples,
            runner_up,
        )

    @property
    def peak(self) -> np.ndarray:
        return np.maximum(-self.low, self.high)

    @property
    def surprise(self) -> float:
        """The largest peak that one sample gave a channel, far beyond what all the others gave it."""
        runner_up = 0 if self.runner_up is None else self.runner_up
        return float(self.peak[self.peak > SURPRISING * runner_up].max(initial=0))

    @property
    def is_spiky(self) -> bool:
        """Whether channels here fire rarely and hard, so that the next sample may go far beyond these."""
        return self.samples > 1 and self.surprise > SPIKY_SHARE * self.peak.max()

    @property
    def fickleness(self) -> np.ndarray:
        """Each channel's greatest value over that of its usual sample. Infinite for one that never woke."""
        if -self.low.min() > self.high.max() / 4 and self.runner_up is not None:
            # No rectifier lies before these, so they do not sleep.
            return self.peak / np.maximum(self.runner_up, self.peak / SURPRISING**2 + 1e-300)
        usual = self.highs / self.samples
        is_awake = (usual > 0) & (self.high > -self.low / 2)
        return np.divide(self.high, usual, out=np.full(usual.shape, np.inf), where=is_awake)

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count


class Statistics:
    """Samples run in turn, the states carrying on. `channels` has the axes to keep apart in each tensor."""

    def __init__(
        self,
        computation: Computation,
        samples: Sample | Iterable[Sample],
        channels: Mapping[Tensor, Iterable[int]] | None = None,
        also: Observer | None = None,
    ) -> None:
        self._channels, self._also = channels or {}, also
        self.spreads: dict[Tensor, Spread] = {}
        self.fractional: set[Tensor] = set()
        """The inputs and loop variables that held anything but whole numbers."""
        self.last: Sample = {}
        """The last sample, with the states as they were before it."""
        states: dict[str, ArrayLike] = {}
        for sample in each_sample(samples):
            self.last = {**states, **sample}
            result = computation.evaluate(self.last, observe=self._observe)
            states = {name: result[name] for name in computation.states if name in result}
        self.ranges: Ranges = {}
        for tensor in computation.all_tensors:
            if spread := self.spreads.get(tensor):
                self.ranges[tensor] = float(spread.low.min()), float(spread.high.max())
            elif tensor.args and tensor.args[0] in self.ranges and not isinstance(tensor.op, ops.Repeat):
                fill = getattr(tensor.op, "fill", None)
                ends = [
                    *self.ranges[tensor.args[0]],
                    *([fill] if fill is not None and math.isfinite(fill) else []),
                ]
                self.ranges[tensor] = min(ends), max(ends)

    def _observe(self, tensor: Tensor, values: np.ndarray) -> None:
        if self._also:
            self._also(tensor, values)
        if (
            is_view(tensor)
            or isinstance(tensor.op, Output)
            or (is_constant(tensor) and tensor in self.spreads)
        ):
            return
        if isinstance(tensor.op, ops.Input) and not np.isfinite(values).all():
            raise InputError(
                f"a sample of '{tensor.op.name}' holds NaN or infinity, which fixed point cannot hold"
            )
        if isinstance(tensor.op, ops.Input | ops.Carry) and not np.array_equal(values, np.rint(values)):
            self.fractional.add(tensor)
        spread = Spread.of(values, self._channels.get(tensor, ()))
        self.spreads[tensor] = self.spreads[tensor].joined(spread) if tensor in self.spreads else spread
