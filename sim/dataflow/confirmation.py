"""Measuring a design in RTL, and comparing its results with NumPy's."""

from __future__ import annotations

from contextlib import closing
from typing import NamedTuple

import numpy as np

from accel.hdl.dataflow.api import DataflowDesign
from accel.hdl.dataflow.files import Vectors
from accel.sim.dataflow.simulator import LOGGED_RUNS, DesignSimulator

FEWEST_RUNS = 3


class Confirmation(NamedTuple):
    identical: bool
    interval_cycles: int
    latency_cycles: int


def confirm(design: DataflowDesign, verilog: str, vectors: Vectors) -> Confirmation:
    """The vectors give the results and the latency. The interval is timed once the pipelines are full."""
    with closing(DesignSimulator(design.plan, verilog)) as simulator:
        runs = simulator.run(vectors.arrays, vectors.runs)
        found = runs.outputs | {state.name: simulator.read_state(state) for state in design.ports.states}
        is_same = all(
            np.array_equal(each.ravel(), vectors.arrays[name].ravel()) for name, each in found.items()
        )
        is_same &= simulator.saturations() == vectors.saturations % (1 << 32)
        count = min(FEWEST_RUNS + 2 * design.latency_cycles // design.interval_cycles, LOGGED_RUNS)
        ends = simulator.run(vectors.arrays, vectors.runs, runs=count).ends[count // 2 :]
    return Confirmation(bool(is_same), round(np.diff(ends).mean()), int(runs.ends[0]))
