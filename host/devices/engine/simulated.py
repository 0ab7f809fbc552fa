"""The link to the engine's RTL in simulation."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.engine.config import EngineConfig, load_engine
from accel.errors import InputError
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.link import Link
from accel.host.devices.engine.polled import parse_link, whole_number
from accel.sim.simulator import Simulator, memory_model
from accel.timing.port import MemoryModel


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


def memory_named(argument: str) -> MemoryModel:
    """The memory of the backend `rtl:latency=CYCLES,bandwidth=WORDS`."""
    rest, settings = parse_link("rtl", f"rtl,{argument}" if argument else "rtl", ("latency", "bandwidth"))
    if rest != "rtl":
        raise InputError(f"rtl: takes settings as in rtl:latency=40,bandwidth=0.5, not '{argument}'")
    latency = whole_number("rtl", "latency", settings["latency"]) if "latency" in settings else None
    try:
        bandwidth = float(settings.get("bandwidth", 1))
    except ValueError:
        raise InputError(f"rtl: bandwidth must be a number, not '{settings['bandwidth']}'") from None
    return memory_model(latency, bandwidth)


def simulated_engine(
    engine: str | Path | EngineConfig | None = None,
    waves: Path | None = None,
    memory: MemoryModel | None = None,
) -> EngineDevice:
    """The `rtl` backend. With `waves`, an FST trace is written there when the device is closed."""
    config = load_engine(engine)
    return EngineDevice(SimulatedLink(Simulator(config, waves, memory)), config)
