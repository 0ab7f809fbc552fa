"""Guessing a design's cost without compiling for it, so that trials go to the promising ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from accel.compiler.tiling.folding import sliding_axes
from accel.engine.config import EngineConfig
from accel.ir.program import Kernel, Program, kernels
from accel.reports.layers import array_sides

UNHIDDEN = 0.3
"""The share of the less busy parts' work that does not overlap that of the busiest."""

TREES = 24


class Demand:
    """What some programs ask of the array, the lanes and the port, kernel by kernel.

    `local_bytes` is the most that one kernel's temporaries take.
    """

    def __init__(self, programs: Sequence[Program]) -> None:
        listed = [each for program in programs for each in kernels(program.steps)]
        works = [_work(kernel, times) for kernel, times in listed]
        self._work = _Work(*np.array(works, float).T)
        self.local_bytes = int(self._work.temporary_bytes.max())
        sums = [total for kernel, _ in listed if (total := kernel.reduction) and total.multiplied]
        self.operand_bits = max((x.bits for total in sums for x in total.multiplied or ()), default=0)
        self.sum_bits = max((total.bits for total in sums), default=0)

    def cycles(self, config: EngineConfig) -> float:
        """From the sizes of the parts alone. Of the memories, only the local one counts here."""
        work = self._work
        on_chip = np.minimum(config.local_bytes / np.maximum(work.temporary_bytes, 1), 1) ** 2
        moved = work.moved_bytes - on_chip * work.temporary_bytes
        parts = np.array(
            [work.macs / self._rate(config), work.elements / config.lanes, moved / config.port_bytes]
        )
        return float(((1 - UNHIDDEN) * parts.max(0) + UNHIDDEN * parts.sum(0)) @ work.times)

    def _rate(self, config: EngineConfig) -> np.ndarray:
        """Each kernel's multiply-adds a cycle, with its filters folded into idle rows or on the columns."""
        work = self._work

        def filled(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            tiles = np.ceil(rows / config.rows) * np.ceil(columns / config.columns)
            return rows * columns / tiles

        folds = np.maximum(config.rows // work.few, 1)
        folded = filled(work.few, work.many) * folds / (1 + (folds - 1) * work.slide)
        return np.maximum(folded, filled(work.many, work.few) * (work.few > 1))


class _Work(NamedTuple):
    """Of one turn of a kernel, or as arrays, of each kernel."""

    times: Any
    macs: Any
    elements: Any
    """What passes through the lanes."""
    moved_bytes: Any
    temporary_bytes: Any
    few: Any
    many: Any
    """The outputs that can fill the array's two sides."""
    slide: Any
    """The share of a window that is new in the next output row."""


def _work(kernel: Kernel, times: int) -> _Work:
    sizes = {each: min(each.size, kernel.operations) * each.dtype.itemsize for each in kernel.buffers}
    temporary = sum(size for buffer, size in sizes.items() if buffer.role == "temporary")
    elements = math.prod(kernel.shape) if kernel.macs else kernel.operations
    few, many = sorted(array_sides(kernel))
    slides = [
        abs(image.strides[axis] // image.strides[window]) / kernel.extents[window]
        for _, image, axis, window in (sliding_axes(kernel) if kernel.macs else ())
    ]
    return _Work(
        times, kernel.macs, elements, sum(sizes.values()), temporary, few, many, min(slides, default=1)
    )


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
