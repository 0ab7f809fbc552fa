"""Optical flow, for one frame of generated video. The whole model goes from the host's memory to there.

Its stages work on data that is on the device already. No other library has the quotient.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

import accel
from accel.algorithms.flow.model import FlowModel
from accel.host.workloads.flow.estimator import flow_stream
from accel.host.workloads.textures import moving_texture
from benchmarks.comparison import Bench, Call, Row, ready
from benchmarks.flow_stages import STAGES
from benchmarks.peers.flow import opencv_flows


def stream(bench: Bench, clip: np.ndarray, method: str) -> Call:
    """The clip plays forwards and backwards, without end."""
    frames = itertools.cycle([*clip, *clip[-2:0:-1]])
    return partial(next, bench.keep(closing(flow_stream(frames, bench.device, FlowModel(method)))))


def stage(bench: Bench, graph: accel.Graph) -> Call:
    return bench.keep(bench.device.load(graph.compile())).run


def rows(bench: Bench) -> Iterator[Row]:
    for height, width in (120, 160), (512, 512), (720, 1280):
        clip = moving_texture(np.random.default_rng(0), (12, height, width))
        peers = {name: ready(peer, *clip[:2]) for name, peer in opencv_flows().items()}
        ours = partial(stream, bench, clip, "least-squares")
        yield bench.compare(f"flow, least squares, {width} x {height}", "16 bits", ours, peers)
        if height == width:
            ours = partial(stream, bench, clip, "quotient")
            yield bench.compare(f"flow, quotient, {width} x {height}", "16 bits", ours, {})
    for (make, setting), size in itertools.product(STAGES, (128, 512)):
        name, graph, calls = make(size, setting)
        ours, peers = partial(stage, bench, graph), {label: ready(call) for label, call in calls.items()}
        yield bench.compare(
            f"{name}, {size} x {size}", "16 bits", ours, peers, seconds=0.1, goal="stages of flow"
        )
