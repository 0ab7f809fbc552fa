"""The host's side of a simulated engine."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from accel.engine.config import MEMORY_BURSTS, MEMORY_LATENCY, EngineConfig
from accel.engine.registers import Activity
from accel.errors import InputError
from accel.hdl import verilog
from accel.sim import verilator
from accel.sim.process import PUBLIC, BenchProcess
from accel.timing.port import MemoryModel

LOG_ENTRIES = 1 << 20
CREDIT = 1 << 16
"""What a word costs the memory, which earns its bandwidth times this in each cycle."""
LATENCIES = range(2, 10_001)
LEAST_BANDWIDTH = 0.01


def memory_model(latency: int | None = None, bandwidth: float | None = None) -> MemoryModel:
    """A simulated memory that answers after `latency` cycles, and moves `bandwidth` port words in each."""
    latency, bandwidth = MEMORY_LATENCY if latency is None else latency, 1 if bandwidth is None else bandwidth
    if latency not in LATENCIES:
        raise InputError(
            f"the memory's latency is from {LATENCIES[0]} to {LATENCIES[-1]:,} cycles, not {latency}"
        )
    if not LEAST_BANDWIDTH <= bandwidth <= 1:
        raise InputError(
            f"the memory's bandwidth is from {LEAST_BANDWIDTH} to 1 words a cycle, not {bandwidth}"
        )
    return MemoryModel(latency=int(latency), words_per_cycle=bandwidth)


def sources(config: EngineConfig, bench: dict[str, str]) -> dict[str, str]:
    """The engine's Verilog, and the files of the `bench` around it."""
    return {"engine.v": verilog.convert(config), **bench}


def _build(config: EngineConfig, waves: bool) -> Path:
    settings = {
        "PORT_BITS": config.port_bits,
        "MEMORY_BYTES": config.memory_bytes,
        "CREDIT": CREDIT,
        "BURSTS": MEMORY_BURSTS,
        "ACTIVITIES": len(Activity),
        "LOG_ENTRIES": LOG_ENTRIES,
    }
    files = {name: Path(__file__).with_name(name).read_text() for name in ("bench.sv", "memory.cpp")}
    defines = "".join(f"`define {name} {value}\n" for name, value in settings.items())
    files["bench.sv"] = defines + files["bench.sv"]
    return verilator.build("bench", sources, (config, files), PUBLIC, waves=waves)


class Simulator(BenchProcess):
    """The engine in a Verilator process under cocotb. `memory` is shared with it."""

    bus_address = 0

    def __init__(
        self, config: EngineConfig, waves: Path | None = None, model: MemoryModel | None = None
    ) -> None:
        self.config, self._waves, self.model = config, waves, model or MemoryModel()
        log_bytes = 4 * (1 + LOG_ENTRIES * len(Activity))
        super().__init__(self._executable(), config.memory_bytes + log_bytes, waves)

    def _executable(self) -> Path:
        return _build(self.config, self._waves is not None)

    def _arguments(self) -> list[str]:
        return [f"+latency={self.model.latency}", f"+earning={round(self.model.words_per_cycle * CREDIT)}"]

    def wait(self, cycles: int) -> bool:
        """The compiler estimates `cycles` for the default memory."""
        return super().wait(cycles * self.model.slowdown)

    def kernel_log(self) -> np.ndarray:
        """For each kernel that ended in the last run, the cycles by activity until then."""
        log = np.frombuffer(self.memory, "<u4", offset=self.config.memory_bytes)
        return log[1 : 1 + log[0] * len(Activity)].reshape(-1, len(Activity)).astype(np.int64)
