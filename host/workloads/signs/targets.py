"""The speed-sign network as a workload."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.algorithms import signs as algorithm
from accel.algorithms.signs.network import REAL_SHARE
from accel.host.targets.target import Target, check_sizes
from accel.host.workloads.signs.weights import read_weights


def signs(
    random: np.random.Generator, weights: Path, height: int = 720, width: int = 1280, bits: int = 16
) -> Target:
    """On blocks of seeded grey with noise, whose edges excite every map."""
    check_sizes("signs", bits, (5, height, width))
    graph = algorithm.network(read_weights(weights.expanduser()), height, width, bits=bits)
    blocks = random.integers(0, 224, (height // 8 + 1, width // 8 + 1))
    image = blocks.repeat(8, 0).repeat(8, 1)[:height, :width] + random.integers(0, 32, (height, width))
    return Target(graph.compile(), {"image": image.astype(np.uint8)}, graph, REAL_SHARE, ranges={})
