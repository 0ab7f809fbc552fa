"""A computation together with all that its samples showed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from accel.graph.computation import Computation, Ranges, Sample
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS
from accel.quantisation.channels import Channels
from accel.quantisation.grids import SPIKE, Grids
from accel.quantisation.statistics import Statistics
from accel.quantisation.structure import Structure, behind_views, layer_parts
from accel.quantisation.weights import MomentObserver, Moments, RoundedWeights


class Calibration:
    """`bits` is the width that a network's layers start from, or None to take the graph as it is written.

    Given `ranges`, formats come from those alone, and otherwise from what can be proved.
    """

    def __init__(
        self,
        computation: Computation,
        samples: Sequence[Sample],
        bits: int | None,
        ranges: Ranges | None = None,
    ) -> None:
        self.computation, self.samples, self.bits = computation, samples, bits
        self.structure = Structure(computation)
        self.channels = Channels(self.structure) if bits else None
        is_narrow = bits is not None and bits < OPERAND_BITS
        observer = MomentObserver(filter(layer_parts, self.structure.tensors) if is_narrow else ())
        self.statistics = Statistics(
            computation, samples, self.channels.axes if self.channels else {}, observer
        )
        self.ranges = self.statistics.ranges if ranges is None else ranges
        self.is_measured = ranges is None
        self.moments: dict[Tensor, Moments] = observer.moments
        self.rounded_weights: dict[Tensor, RoundedWeights] = {}
        """Each layer's last adaptive rounding, which serves again while its operand's steps stay the same."""

    def room(self, tensor: Tensor) -> tuple[float, float]:
        """The range that a tensor's one format is made for. Formats above 8 bits hold twice that."""
        low, high = self.ranges[tensor]
        source = behind_views(tensor)[0]
        spread = self.statistics.spreads.get(source)
        if not (self.is_measured and spread and spread.samples > 1):
            return low, high
        if spread.is_spiky:
            low, high = low * SPIKE / 2, high * SPIKE / 2
        return low, max(high, self.grids.waking_peak(source) / 2) if self.channels else high

    @cached_property
    def grids(self) -> Grids:
        assert self.channels is not None
        return Grids(self.structure, self.channels, self.statistics)
