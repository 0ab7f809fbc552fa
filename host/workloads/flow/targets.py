"""The flow model and each of its stages, on a generated clip."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel import flow as stages
from accel.graph.ring import history
from accel.graph.shapes import stack
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.host.devices.reference import NumpyDevice
from accel.host.targets.target import Target, check_sizes
from accel.host.workloads.flow.estimator import centred, step_graph
from accel.host.workloads.textures import moving_texture
from accel.ir.format import Format
from accel.quantisation.graph import Graph

SIGNAL = Format(16, 15)
"""What passes from one stage to the next."""

QUOTIENT_DEPTH, LEAST_SQUARES_DEPTH = 500, 50
"""About how many values the largest tensor has for each pixel."""

Stage = Callable[[Tensor], Tensor]


def flow(
    random: np.random.Generator,
    size: int = 64,
    method: str = "least-squares",
    frames: int = 0,
    levels: int = 0,
) -> Target:
    """The whole model. At 0, `frames` and `levels` take the model's defaults."""
    model = stages.FlowModel(method, frames or None, levels or None)
    before, after = model.reach
    clip = _clip(
        random, "flow", before + after, size, QUOTIENT_DEPTH if method == "quotient" else LEAST_SQUARES_DEPTH
    )
    graph = step_graph(model, clip.shape, before - 1)
    return Target(graph.compile(), {"frames": centred(clip)}, graph)


def flow_temporal(random: np.random.Generator, size: int = 64, frames: int = 23) -> Target:
    """One new frame enters a full ring."""
    stages.FlowModel(frames=frames)
    clip = _signal(random, "flow-temporal", frames, size)
    recent, updates = history("frames", input("frame", clip.shape[1:], SIGNAL), frames)
    graph = Graph({"y": stages.temporal_channels(recent, stages.causal_filters(frames))}, updates)
    ring = np.roll(np.concatenate([clip, clip]), 1, axis=0)
    return Target(graph.compile(), {"frame": clip[-1], "frames.ring": ring}, graph)


def flow_spatial(random: np.random.Generator, size: int = 64, taps: int = 15, order: int = 4) -> Target:
    return _last_of(_signal(random, "flow-spatial", 3, size), _spatial(order, taps))


def flow_steering(
    random: np.random.Generator, size: int = 64, directions: int = 24, order: int = 4
) -> Target:
    """Every order up to `order`, of three channels."""
    steering = _steering(order, directions, stages.orders_up_to(order))
    return _last_of(_signal(random, "flow-steering", 3, size), _spatial(order), steering)


def flow_products(
    random: np.random.Generator, size: int = 64, directions: int = 24, order: int = 4
) -> Target:
    return _last_of(_signal(random, "flow-products", 8, size), *_up_to_products(order, directions))


def flow_quotient(random: np.random.Generator, size: int = 64, directions: int = 24) -> Target:
    def quotient(products: Tensor) -> Tensor:
        return stages.quotient_velocity(stages.Products(*products), stages.half_turn(directions))[0]

    return _last_of(_signal(random, "flow-quotient", 8, size), *_up_to_products(4, directions), quotient)


def _clip(
    random: np.random.Generator, workload: str, frames: int, size: int, depth: int = QUOTIENT_DEPTH
) -> np.ndarray:
    check_sizes(workload, 16, (depth, size, size))
    return moving_texture(random, (frames, size, size), (0.8, -0.5), 0.5 / size)


def _signal(random: np.random.Generator, workload: str, frames: int, size: int) -> np.ndarray:
    return _clip(random, workload, frames, size) / 256 - 0.5


def _spatial(order: int, taps: int | None = None) -> Stage:
    return lambda channels: stages.spatial_derivatives(channels, stages.orders_up_to(order), size=taps).values


def _steering(order: int, directions: int, wanted: list[tuple[int, int]]) -> Stage:
    angles = stages.half_turn(directions)
    return lambda basis: (
        stages.steer(stages.Responses(basis, stages.orders_up_to(order)), angles, wanted).values
    )


def _up_to_products(order: int, directions: int) -> list[Stage]:
    wanted = stages.taylor_orders(order)
    return [
        lambda frames: stages.temporal_channels(frames, stages.causal_filters(len(frames))),
        _spatial(order),
        _steering(order, directions, wanted),
        lambda steered: stack(stages.direction_products(stages.Responses(steered, wanted))),
    ]


def _last_of(signal: np.ndarray, *chain: Stage) -> Target:
    """The last stage alone, on what the others make of the signal."""
    values, format = signal, SIGNAL
    for stage in chain[:-1]:
        program = _alone(stage, values, format).program
        values, format = NumpyDevice().load(program)(x=values)["y"], program.ports["y"].format
    return _alone(chain[-1], values, format)


def _alone(stage: Stage, values: np.ndarray, format: Format) -> Target:
    graph = Graph({"y": stage(input("x", values.shape, format))})
    return Target(graph.compile(), {"x": values}, graph)
