"""Counts with their prices, and the sums that reports give."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from accel.reports.energy.table import EnergyTable

PARTS = ("arithmetic", "memories", "port", "static")
PICO = 1e-12


class Bill:
    """The energy of one run. `by_layer` has each layer's joules, without the static ones."""

    def __init__(self, table: EnergyTable, layers: int) -> None:
        self.table, self.by_layer = table, np.zeros(layers)
        self._counts, self._joules = Counter[tuple[str, str]](), dict[tuple[str, str], float]()

    def charge(
        self, part: str, name: str, layer: int, count: int, picojoules: float, ratio: float = 1
    ) -> None:
        """`ratio` scales a price even if the table gives it by name."""
        if count:
            joules = count * self.table.prices.get(name, picojoules) * ratio * PICO
            self._counts[part, name] += count
            self._joules[part, name] = self._joules.get((part, name), 0) + joules
            self.by_layer[layer] += joules

    def joules(self, seconds: float) -> float:
        return float(self.by_layer.sum()) + self.table.static_watts * seconds

    def figures(self, seconds: float, samples: int = 1) -> dict[str, Any]:
        """A report's keys, for a run of so many seconds and samples. Items count a whole run."""
        parts = dict.fromkeys(PARTS, 0.0) | {"static": self.table.static_watts * seconds / samples}
        items = []
        for (part, name), joules in sorted(self._joules.items(), key=lambda item: -item[1]):
            parts[part] += joules / samples
            count = self._counts[part, name]
            items.append(
                {
                    "name": name,
                    "part": part,
                    "count": count,
                    "picojoules": joules / count / PICO,
                    "joules": joules,
                }
            )
        return {
            "energy": self.joules(seconds) / samples,
            "watts": self.joules(seconds) / seconds,
            "energy_parts": parts,
            "energy_items": items,
            "energy_table": vars(self.table) | {"prices": dict(self.table.prices)},
        }
