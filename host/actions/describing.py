"""A trained stack on a device: from volumes to local descriptors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from accel.algorithms.isa import network
from accel.algorithms.isa.network import LEVELS
from accel.graph.tensor import Tensor
from accel.host.devices import Device
from accel.host.devices.session import Closing
from accel.host.workloads.isa.model import IsaModel
from accel.host.workloads.isa.patches.volumes import chunk_advance, chunk_length
from accel.host.workloads.isa.rows import RowMapper
from accel.ir.format import Format

Describe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a volume's levels to its descriptors' integers, and their (time, y, x) from 0 to 1."""


@dataclass(frozen=True)
class Thresholds:
    """A descriptor counts if its motion and its norm exceed these shares of the largest in its volume."""

    motion: float = 0.07
    norm: float = 0.3


def _above(values: np.ndarray, share: float) -> np.ndarray:
    format = Format.holding(share)
    return values > format.real(format.quantize(share)) * float(values.max())


class Describer(Closing):
    """One modality's stack, loaded for the shape of the volumes that it is given."""

    def __init__(
        self, device: Device, model: IsaModel, modality: str, thresholds: Thresholds | None = None
    ) -> None:
        self.device, self.thresholds = device, thresholds
        self.recipe, self.layers = model.recipe.of(modality), model.stack(modality)
        self._loaded: tuple[tuple[int, ...], RowMapper] | None = None

    def graph(self, pixels: Tensor) -> dict[str, Tensor]:
        descriptors, norm = network.descriptors(pixels, self.layers, self.recipe)
        motion = {"motion": network.motion(pixels, self.recipe)} if self.thresholds else {}
        return {"descriptors": descriptors, "norm": norm, **motion}

    def dense(self, levels: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's integers at every (time, y, x) position of a volume, which has at least one."""
        (reach, *_), (stride, *_) = self.recipe.reach, self.recipe.stride
        positions = max(len(levels) - reach, 0) // stride + 1
        pages = levels[None]
        if not self.recipe.has_fixed_length:
            # In pages of one length, any volume is served by one program.
            starts = np.arange(0, positions * stride, chunk_advance(self.recipe))
            pages = levels.take(starts[:, None] + np.arange(chunk_length(self.recipe)), axis=0, mode="clip")
        if self._loaded is None or self._loaded[0] != pages.shape[1:]:
            self.close()
            self._loaded = pages.shape[1:], RowMapper(self.device, self.graph, pages.shape[1:], LEVELS, 1)
        found = self._loaded[1](pages)
        return {name: values.reshape(-1, *values.shape[2:])[:positions] for name, values in found.items()}

    def __call__(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors that pass the thresholds, and their places."""
        assert self.thresholds
        result = self.dense(levels)
        kept = _above(result["motion"], self.thresholds.motion) & _above(result["norm"], self.thresholds.norm)
        return result["descriptors"][kept], (np.argwhere(kept) + 0.5) / kept.shape

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].close()
        self._loaded = None
