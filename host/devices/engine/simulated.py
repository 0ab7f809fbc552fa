"""The link to the engine's RTL in simulation."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.engine.config import EngineConfig, load_engine
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.link import Link
from accel.sim.simulator import Simulator


class SimulatedLink(Link):
    name = "rtl"

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.bus_address = simulator, simulator.bus_address

    def read_register(self, offset: int) -> int:
        return self.simulator.read(offset)

    def write_register(self, offset: int, value: int) -> None:
        self.simulator.write(offset, value)

    def read_memory(self, address: int, size: int) -> bytes:
        return self.simulator.memory[address : address + size]

    def write_memory(self, address: int, data: bytes) -> None:
        self.simulator.memory[address : address + len(data)] = data

    def wait(self, cycles: int) -> bool:
        return self.simulator.wait(cycles)

    def kernel_log(self) -> np.ndarray:
        return self.simulator.kernel_log()

    def close(self) -> None:
        self.simulator.close()


def simulated_engine(
    engine: str | Path | EngineConfig | None = None, waves: Path | None = None
) -> EngineDevice:
    """The `rtl` backend. With `waves`, an FST trace is written there when the device is closed."""
    config = load_engine(engine)
    return EngineDevice(SimulatedLink(Simulator(config, waves)), config)
