"""Each stage of the flow model as a graph of its own, with the same work for a peer if one does it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

import accel
from accel import flow
from accel.algorithms.imaging.taps import gaussian_taps
from accel.graph.ring import history

SIGNAL = accel.Format(16, 15)
ORDERS = flow.orders_up_to(4)

Peers = dict[str, Callable[[], object]]
Case = tuple[str, accel.Graph, Peers]

RANDOM = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return RANDOM.random(shape, np.float32)


def temporal(size: int, frames: int) -> Case:
    recent, updates = history("frames", accel.input("x", (size, size), SIGNAL), frames)
    filters = flow.causal_filters(frames)
    graph = accel.Graph({"y": flow.temporal_channels(recent, filters)}, updates)
    peer = partial(np.matmul, filters.astype(np.float32), noise(frames, size * size), noise(3, size * size))
    return f"temporal, {frames} frames", graph, {"NumPy float32": peer}


def spatial(size: int, taps: int) -> Case:
    responses = flow.spatial_derivatives(accel.input("x", (3, size, size), SIGNAL), ORDERS, size=taps)
    channels, results = noise(3, size, size), noise(len(ORDERS), 3, size, size)
    bank = [gaussian_taps(taps / 8.67, taps, order).astype(np.float32) for order in range(5)]

    def peer() -> None:
        for (i, j), planes in zip(ORDERS, results):
            for channel, plane in zip(channels, planes):
                cv2.sepFilter2D(channel, -1, bank[i], bank[j], plane)

    peers = {"OpenCV sepFilter2D": peer}
    return f"spatial, order 4, {taps} taps", accel.Graph({"y": responses.values}), peers


def steering(size: int, degrees: int) -> Case:
    angles = flow.half_turn(360 // degrees)
    basis = flow.Responses(accel.input("x", (len(ORDERS), 3, size, size), SIGNAL), ORDERS)
    rows, pixels = len(ORDERS) * len(angles), 3 * size * size
    peer = partial(
        np.matmul, noise(rows, len(ORDERS)), noise(len(ORDERS), pixels), np.empty((rows, pixels), "f4")
    )
    graph = accel.Graph({"y": flow.steer(basis, angles).values})
    return f"steering, every {degrees} degrees", graph, {"NumPy float32": peer}


def products(size: int, degrees: int) -> Case:
    orders = flow.taylor_orders(4)
    steered = flow.Responses(accel.input("x", (len(orders), 180 // degrees, 3, size, size), SIGNAL), orders)
    return f"products, every {degrees} degrees", accel.Graph(flow.direction_products(steered)._asdict()), {}


def quotient(size: int, degrees: int) -> Case:
    sums = flow.Products(*accel.input("x", (6, 180 // degrees, size, size), accel.Format(32, 24)))
    velocity, confidence = flow.quotient_velocity(sums, flow.half_turn(360 // degrees))
    return f"quotient, every {degrees} degrees", accel.Graph({"y": velocity, "confidence": confidence}), {}


STAGES = [
    *((temporal, frames) for frames in (8, 23)),
    *((spatial, taps) for taps in (7, 9, 15, 31)),
    *((stage, degrees) for stage in (steering, products, quotient) for degrees in (60, 30, 15)),
]
