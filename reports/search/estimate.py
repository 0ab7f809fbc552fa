"""Guessing a design's cost without compiling for it, so that trials go to the promising ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from accel.engine.config import EngineConfig
from accel.ir.program import Program, kernels
from accel.reports.layers import array_sides

UNHIDDEN = 0.3
"""The share of the less busy parts' work that does not overlap that of the busiest."""

TREES = 24


class Demand:
    """What some programs ask of the array, the lanes and the port, kernel by kernel."""

    def __init__(self, programs: Sequence[Program]) -> None:
        rows = []
        self.operand_bits = self.sum_bits = 0
        for kernel, times in (each for program in programs for each in kernels(program.steps)):
            total, outputs = kernel.reduction, math.prod(kernel.shape)
            moved = sum(min(each.size, kernel.operations) * each.dtype.itemsize for each in kernel.buffers)
            on_lanes = outputs if kernel.macs else kernel.operations
            rows.append([*array_sides(kernel), kernel.macs * times, on_lanes * times, moved * times])
            if total and total.multiplied:
                self.operand_bits = max(self.operand_bits, *(factor.bits for factor in total.multiplied))
                self.sum_bits = max(self.sum_bits, total.bits)
        self._left, self._right, self._macs, self._elements, self._bytes = np.array(rows, float).T

    def cycles(self, config: EngineConfig) -> float:
        """From the sizes of the parts alone. Buffers count for nothing here."""

        def filled(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            tiles = np.ceil(rows / config.rows) * np.ceil(columns / config.columns)
            return rows * columns / tiles

        rate = np.maximum(filled(self._left, self._right), filled(self._right, self._left))
        parts = np.array([self._macs / rate, self._elements / config.lanes, self._bytes / config.port_bytes])
        return float(((1 - UNHIDDEN) * parts.max(0) + UNHIDDEN * parts.sum(0)).sum())


def hoped_costs(
    tried: Sequence[tuple[Demand, EngineConfig]],
    costs: Sequence[float],
    untried: Sequence[tuple[Demand, EngineConfig]],
) -> np.ndarray:
    """Logarithms of costs: a random forest's guess less its doubt, so that the unknown gets its turn.

    The forest learns only by how much each design that was tried differs from `Demand.cycles`.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    def features(designs: Sequence[tuple[Demand, EngineConfig]]) -> np.ndarray:
        """The first is the estimate."""
        rows = [
            [demand.cycles(config), *(value for value in vars(config).values() if type(value) is int)]
            for demand, config in designs
        ]
        return np.log1p(rows)

    known, unknown = features(tried), features(untried)
    excess = np.log(np.maximum(costs, np.finfo(float).tiny)) - known[:, 0]
    forest = ExtraTreesRegressor(TREES, random_state=0).fit(known, excess)
    guesses = np.array([tree.predict(unknown) for tree in forest.estimators_])
    return unknown[:, 0] + guesses.mean(0) - guesses.std(0)
