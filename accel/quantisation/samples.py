"""Which samples calibrate a graph, and which of them it is judged on."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from accel.errors import InputWarning
from accel.graph.computation import Computation, Sample
from accel.quantisation.structure import is_stated

WILD = 16.0
"""A sample is wild if its peak is this many times that of the samples that are not."""

MOST_WILD = 0.03
"""The share of samples that may be wild, and one at least. More than that are part of the data."""

FEWEST_FOR_WILD = 10


def peaks(computation: Computation, samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    """For each input, the greatest magnitude in each sample."""
    return {
        name: np.array([np.abs(np.asarray(sample[name], np.float64)).max() for sample in samples])
        for name in computation.inputs
    }


def without_wild(
    computation: Computation, samples: Sequence[Sample], numbers: Sequence[int]
) -> tuple[list[Sample], tuple[int, ...]]:
    """The samples that are not wild, and the `numbers` of those that are, of which it warns.

    In a large network, holding one wild value would cost every run many times the cycles.
    """
    sizes = {
        name: each
        for name, each in peaks(computation, samples).items()
        if not is_stated(computation.inputs[name])
    }
    places = _wild_places(sizes) if all(np.isfinite(each).all() for each in sizes.values()) else []
    wild = tuple(numbers[place] for place in places)
    if wild:
        warnings.warn(
            f"calibration leaves out sample {', '.join(map(str, wild))}: its values are over {WILD:g} times "
            "those of any other, and will be clipped if it is run",
            InputWarning,
            stacklevel=4,
        )
    return [sample for place, sample in enumerate(samples) if place not in places], wild


def _wild_places(sizes: dict[str, np.ndarray]) -> list[int]:
    """The places of the few samples whose peaks stand far above all the others'."""
    found: set[int] = set()
    for each in sizes.values():
        if len(each) >= FEWEST_FOR_WILD:
            order = np.argsort(-each)
            for count in range(max(int(MOST_WILD * len(each)), 1), 0, -1):
                if each[order[count - 1]] > WILD * each[order[count]] > 0:
                    found.update(order[:count].tolist())
                    break
    return sorted(found)


def representative(sizes: dict[str, np.ndarray], total: int, most: int, loudest: int = 1) -> list[int]:
    """The places of about `most` samples: evenly spaced ones, and the loudest and the faintest."""
    places = set(np.linspace(0, total - 1, min(most, total)).round().astype(int).tolist())
    for each in sizes.values():
        places.update((*np.argsort(-each)[:loudest].tolist(), int(np.where(each > 0, each, np.inf).argmin())))
    return sorted(places)
