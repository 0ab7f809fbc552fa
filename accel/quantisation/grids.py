"""The step and the zero point to which each channel of a tensor is rounded.

A few samples understate a channel's range, and may never wake one that is behind a rectifier. So a range is
widened by a margin that grows as the values get fewer, and an activation's range is that of its function
over its argument's widened range. A channel then gets further room where that costs little. The constants
were tuned on MobileNets, calibrated on 16 photographs and tested on others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format
from accel.quantisation.channels import Channels, labels_after
from accel.quantisation.statistics import Spread, Statistics
from accel.quantisation.structure import (
    Structure,
    behind_views,
    compact,
    function_between,
    is_map,
    is_padding,
    layer_parts,
    lined_up,
    through,
)
from accel.quantisation.weights import Layout

ENOUGH_VALUES = 200_000
"""The extremes of this many values need no margin at 8 bits. Those of fewer grow with their logarithm."""

LARGEST_MARGIN = 3.0
FEWEST_VALUES = 8
"""Channels with fewer values than this are not told apart."""

HEADROOM = 3.0
"""A further margin at 16 bits, which have precision to spare."""

WAKING = 3.0
"""An activation keeps a quarter of the range that it would have with this many times the margin."""

LARGEST_GAIN = 2.0**18
"""No channel's step is finer than the coarsest by more than this."""

FREE_NOISE = 1.4
"""A channel's span may grow until its rounding disturbs a layer this much beside the average."""

USUAL_SHARE = {8: 0.125, 16: 0.5}
"""By width: where no weights tell how much a channel matters, it has this share of the median span."""

MOST_SURPRISE = 16.0
"""A fickle channel's span grows towards its tensor's largest surprise, by at most this factor."""

STEADY = 2.5
"""In a spiky tensor at 16 bits, a channel that is more fickle than this gets room for a spike."""

SPIKE = 5.0
"""The room for a spike, in peaks of the whole tensor. Unseen ones have been four times as high."""

POINTS = 33
"""At which a function is tried, over its argument's range."""

ROUNDING_ROOM = 1 + 2.0**-10
"""So that a value at its limit, such as ReLU6's, does not count as saturated."""

TINY = 1e-300

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Grid:
    """The values `(n - zero) * step`, for the integers `n` of `format`."""

    step: np.ndarray
    zero: np.ndarray
    format: Format
    is_rigid: bool = False
    """Whether channels that have equal steps must keep them so."""


class Grids:
    def __init__(self, structure: Structure, channels: Channels, statistics: Statistics) -> None:
        self._structure, self._channels, self._spreads = structure, channels, statistics.spreads
        self._known: dict[tuple[Tensor, int], Grid] = {}
        self._waking_peaks: dict[Tensor, float] = {}

    def of(self, tensor: Tensor, bits: int) -> Grid:
        if (tensor, bits) not in self._known:
            self._known[tensor, bits] = self._chosen(tensor, bits)
        return self._known[tensor, bits]

    def whole(self, tensor: Tensor, bits: int, views: Sequence[Tensor] = ()) -> Grid:
        """One step for all channels, or for those that are left after some views, and no zero point."""
        spread = self._spreads[tensor]
        lows, highs = spread.low, spread.high
        for view in views:
            lows, highs = through(view, lows), through(view, highs)
        low, high = float(lows.min()), float(highs.max())
        format = Format(bits, signed=bits == OPERAND_BITS or low < 0)
        kept = min(x.size for x in (tensor, *views))
        margin = _margin(spread.count * spread.low.size * kept // tensor.size, bits)
        return Grid(np.asarray((max(-low, high) or 1.0) * margin / format.high), np.zeros(()), format)

    def waking_peak(self, tensor: Tensor) -> float:
        """The greatest value to expect of an activation, whose channels the samples may all have left asleep.

        It is minus infinity for any other tensor.
        """
        if tensor not in self._structure.argument:
            return -math.inf
        if tensor not in self._waking_peaks:
            own, source = self._spreads[tensor], behind_views(self._structure.argument[tensor])[0]
            # Any channel may go as far, on either side, as the argument's furthest did.
            reach = float(self._spreads[source].peak.max()) * _margin(own.count, 8)
            ends = np.full(own.low.shape, reach)
            values = function_between(
                self._structure.argument[tensor], tensor, np.linspace(-ends, ends, POINTS)
            )
            # A function that grows faster than its argument, as an exponential does, would leave no bits.
            self._waking_peaks[tensor] = min(float(np.nanmax(values, initial=0)), reach)
        return self._waking_peaks[tensor]

    def _chosen(self, tensor: Tensor, bits: int) -> Grid:
        if tensor not in self._channels.may_scale or self._spreads[tensor].count < FEWEST_VALUES:
            return self._by_parts(tensor, bits)
        low, high = self._with_room(tensor, *self._reach(tensor, bits), bits)
        if bits == OPERAND_BITS:
            unseen = np.maximum(self._spike(tensor), self._with_open_gate(tensor))
            peaks = np.maximum(np.maximum(-low, high), unseen)
            return Grid(compact(peaks / Format(bits).high), np.zeros(()), Format(bits))
        format = Format(bits, signed=False)
        if any(is_padding(view) for _, views in self._structure.uses(tensor) for view in views):
            # A border has one value for all channels.
            zeros = np.arange(format.high, dtype=np.float64)
            waste = [np.square(_step(low, high, zero, format) / (high - low)).sum() for zero in zeros]
            zero = zeros[np.argmin(waste)]
        else:
            zero = np.clip(np.ceil(-low / (high - low) * format.high), 0, format.high - 1)
        return Grid(compact(_step(low, high, zero, format)), compact(zero), format)

    def _by_parts(self, tensor: Tensor, bits: int) -> Grid:
        """One step for all the channels that a reader sees, if readers divide the channels between them."""
        whole, axes = self.whole(tensor, bits), self._channels.axes[tensor]
        if bits == OPERAND_BITS:
            return whole
        uses = [views for _, views in self._structure.uses(tensor)]
        parts = [np.unique(labels_after(views, tensor, axes)).astype(np.intp) for views in uses]
        is_divided = len(parts) > 1 and np.bincount(np.concatenate(parts)).max() == 1
        if not is_divided or min(map(len, parts)) * self._spreads[tensor].count < FEWEST_VALUES:
            return whole
        steps = np.full(self._spreads[tensor].low.shape, whole.step)
        for part, views in zip(parts, uses):
            own = self.whole(tensor, bits, views)
            steps.flat[part] = own.step * own.format.high / whole.format.high
        return Grid(compact(steps), whole.zero, whole.format, is_rigid=True)

    def _with_room(self, tensor: Tensor, low: np.ndarray, high: np.ndarray, bits: int) -> Interval:
        """The channels' ranges, grown to take in 0 and what the samples may have missed."""
        low, high = np.minimum(low, 0), np.maximum(high, 0)
        own = high - low
        widest = float(own.max()) or 1.0
        spans = np.clip(self._free_span(tensor, own, bits), np.maximum(own, widest / LARGEST_GAIN), widest)
        spans = np.maximum(spans, self._surprise(tensor, spans, bits))
        # A channel grows on both sides of 0 alike, but no lower than the tensor goes.
        below = np.where(own > 0, -low / np.maximum(own, TINY), -low.min() / widest)
        low = np.minimum(low, np.maximum(-below * spans, low.min()))
        return low * ROUNDING_ROOM, (low + spans) * ROUNDING_ROOM

    def _surprise(self, tensor: Tensor, spans: np.ndarray, bits: int) -> np.ndarray:
        """Where one sample woke some channel far beyond all the others, the next may do that to any."""
        spread = self._spreads[tensor]
        if bits == OPERAND_BITS and spread.is_spiky:
            return np.zeros(())  # `_spike` gives more.
        growth = np.minimum(spread.fickleness**2 / 2, MOST_SURPRISE)
        return np.minimum(spread.surprise * (HEADROOM if bits == OPERAND_BITS else 1), spans * growth)

    def _spike(self, tensor: Tensor) -> np.ndarray:
        """In a spiky tensor, the peak that each channel must hold at 16 bits."""
        spread = self._spreads[tensor]
        # One value from each sample, as after a global pooling, is too few to call a channel steady.
        may_spike = (spread.fickleness > STEADY) | (spread.count == spread.samples)
        return np.where(may_spike & spread.is_spiky, SPIKE * spread.peak.max(), 0.0)

    def _with_open_gate(self, tensor: Tensor) -> np.ndarray:
        """For a map times a gate for each channel: each one's reach, should a gate that stayed shut open."""
        if not (is_map(tensor, "multiply") and all(arg in self._spreads for arg in tensor.args)):
            return np.zeros(())
        gate, gated = sorted(tensor.args, key=lambda arg: arg.size)
        if gate.size == gated.size or self._spreads[gated].peak.shape != self._spreads[tensor].peak.shape:
            return np.zeros(())
        return self._reach(gated, OPERAND_BITS)[1] * self._spreads[gate].peak.max()

    def _free_span(self, tensor: Tensor, spans: np.ndarray, bits: int) -> np.ndarray:
        """The range that each channel can have at little cost, since its rounding would still matter less
        to the layers that read it than a usual channel's does."""
        free = np.full(spans.shape, np.inf)
        for user, views in self._structure.uses(tensor):
            if layer_parts(user):
                free = np.minimum(free, self._free_in_layer(tensor, user, views, spans) * FREE_NOISE)
            else:
                free = np.minimum(free, np.median(spans) * USUAL_SHARE[bits])
        return free

    def _free_in_layer(
        self, tensor: Tensor, layer: Tensor, views: list[Tensor], spans: np.ndarray
    ) -> np.ndarray:
        layout = Layout(layer)
        labels = lined_up(labels_after(views, tensor, self._channels.axes[tensor]), layout.operand.ndim)
        channel = layout.matrices(labels).astype(np.intp)
        squares = np.square(layout.matrices(layout.weights))
        # Each filter's noise, if every channel is rounded to the same share of its span.
        noise = (squares * np.square(spans.ravel()[channel])).mean(2, keepdims=True)
        effect = (squares / np.maximum(noise, TINY)).mean(1)
        by_channel = np.bincount(channel.ravel(), effect.ravel(), spans.size) / np.maximum(
            np.bincount(channel.ravel(), None, spans.size), 1
        )
        return (np.maximum(by_channel, TINY) ** -0.5).reshape(spans.shape)

    def _reach(self, tensor: Tensor, bits: int) -> Interval:
        """The least and the greatest value that each channel is expected to take."""
        own = self._spreads[tensor]
        margin = _margin(own.count, bits)
        source, views = behind_views(self._structure.argument.get(tensor, tensor))
        if source is tensor or any(map(is_padding, views)) or self._spreads[source].count != own.count:
            low, high = _widened(own, margin)
            return np.where(own.low.min() >= 0, 0, low), high
        reaches = []
        for factor in (1, WAKING):
            ends = _widened(self._spreads[source], margin * factor)
            for view in views:
                ends = through(view, ends[0]), through(view, ends[1])
            first, last, _ = np.broadcast_arrays(*ends, own.low)
            values = function_between(
                self._structure.argument[tensor], tensor, np.linspace(first, last, POINTS)
            )
            reaches.append(Spread.of(values, [axis + 1 for axis in self._channels.axes[tensor]]))
        near, far = reaches
        low = np.minimum(np.minimum(near.low, far.low / 4)[0], own.low)
        return low, np.maximum(np.maximum(near.high, far.high / 4)[0], own.high)


def _margin(count: int, bits: int) -> float:
    margin = min(max(math.log(ENOUGH_VALUES) / math.log(count + 1), 1), LARGEST_MARGIN)
    return margin * HEADROOM if bits == OPERAND_BITS else margin


def _widened(spread: Spread, margin: float) -> Interval:
    mean = spread.mean
    return mean + (spread.low - mean) * margin, mean + (spread.high - mean) * margin


def _step(low: np.ndarray, high: np.ndarray, zero: np.ndarray | float, format: Format) -> np.ndarray:
    # What lies within half a step under 0 needs no zero point.
    return np.maximum(high / (format.high - zero), -low / (zero + 0.5))
