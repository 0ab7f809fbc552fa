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
from accel.host.workloads.isa.rows import RowMapper

Describe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a volume's levels to its descriptors' integers, and their (time, y, x) from 0 to 1."""


@dataclass(frozen=True)
class Thresholds:
    """A descriptor counts if its motion and its norm exceed these shares of the largest in its volume."""

    motion: float = 0.07
    norm: float = 0.3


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
        if not self.thresholds:
            return {"descriptors": descriptors, "norm": norm}
        moving = network.above_share(network.motion(pixels, self.recipe), self.thresholds.motion)
        return {"descriptors": descriptors, "kept": moving * network.above_share(norm, self.thresholds.norm)}

    def dense(self, levels: np.ndarray) -> dict[str, np.ndarray]:
        """The graph's integers at every (time, y, x) position of a volume."""
        if self._loaded is None or self._loaded[0] != levels.shape:
            self.close()
            self._loaded = levels.shape, RowMapper(self.device, self.graph, levels.shape, LEVELS, 1)
        return {name: values[0] for name, values in self._loaded[1](levels[None]).items()}

    def __call__(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The descriptors that pass the thresholds, and their places."""
        result = self.dense(levels)
        kept = result["kept"] > 0
        return result["descriptors"][kept], (np.argwhere(kept) + 0.5) / kept.shape

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].close()
        self._loaded = None
