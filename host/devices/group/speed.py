"""Measuring a device, on matrix products that grow until one takes long enough to time."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from accel.graph.variables import input
from accel.host.devices.base import Device
from accel.ir.format import Format
from accel.partition.planning import Speed
from accel.quantisation.graph import Graph

_SIZES = (32, 64, 256, 1024, 4096)
_LONG_ENOUGH = 5e-4
"""Seconds of one product, beside which a launch is short."""

_LONGEST = 0.05
"""Seconds after which a measurement is neither repeated nor made larger."""


def _shortest(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < _LONGEST:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def _product(device: Device, size: int) -> tuple[float, float]:
    """The seconds of one product, and those that sending an operand and fetching the result add."""
    format, values = Format(16, 12), np.ones((size, size), np.int16)
    x = input("x", values.shape, format)
    with device.load(Graph({"y": (x @ x.T).narrow(format)}).compile()) as session:

        def exchange(repeat: int) -> None:
            session.upload("x", values)
            session.run(repeat)
            session.download("y")

        exchange(1)
        once, repeat = _shortest(lambda: exchange(1)), 2
        while (many := _shortest(lambda: exchange(repeat))) < 2 * once:  # noqa: B023
            repeat *= 4
        product = (many - once) / (repeat - 1)
        return product, max(once - product, 0)


def measure(device: Device) -> Speed:
    before, latency = _product(device, _SIZES[0])
    for size in _SIZES[1:]:
        product, exchange = _product(device, size)
        latency = min(latency, exchange)
        # Until the time grows with the size, it is overhead.
        if product > _LONGEST or product > max(_LONG_ENOUGH, 3 * before):
            break
        before = product
    # An operand and a result of 16 bits have moved. Noise may hide their time, so it is given a floor.
    moved_bytes, transfer = 2 * 2 * size**2, max(exchange - latency, exchange / 8)
    return Speed(size**3 / product, latency, transfer / moved_bytes)
