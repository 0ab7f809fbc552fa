"""The engine's driver inside a cocotb test. It blocks, so it takes turns with cocotb in a thread."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from cocotb.task import bridge, resume
from cocotb.triggers import First, Timer

from accel.engine.config import EngineConfig
from accel.host.devices.engine.driver import EngineDevice
from accel.host.devices.engine.link import Link
from accel.ir.program import Program
from accel.sim.server import PERIOD_NS


class BenchLink(Link):
    name = "the bench"

    def __init__(self, dut: Any, registers: Any, memory: Any, slowdown: int) -> None:
        self.dut, self.registers, self.memory, self.slowdown = dut, registers, memory, slowdown

    def read_register(self, offset: int) -> int:
        return resume(self.registers.read_dword)(offset)

    def write_register(self, offset: int, value: int) -> None:
        resume(self.registers.write_dword)(offset, value)

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self.memory.read(address, size))

    def write_memory(self, address: int, data: bytes) -> None:
        self.memory.write(address, data)

    def wait(self, cycles: int) -> bool:
        return resume(self._interrupt)(cycles * self.slowdown)

    async def _interrupt(self, cycles: int) -> bool:
        # The interrupt of the run before falls a cycle after the start is answered.
        await Timer(2 * PERIOD_NS, "ns")
        if not self.dut.interrupt.value:
            await First(self.dut.interrupt.rising_edge, Timer(cycles * PERIOD_NS, "ns"))
        return bool(self.dut.interrupt.value)

    def close(self) -> None:
        """The simulation is the test's."""


async def run_program(
    dut: Any,
    registers: Any,
    memory: Any,
    slowdown: int,
    engine: str | EngineConfig,
    program: Program,
    inputs: Mapping[str, Any],
) -> tuple[dict[str, np.ndarray], int]:
    def run() -> tuple[dict[str, np.ndarray], int]:
        with EngineDevice(BenchLink(dut, registers, memory, slowdown), engine) as device:
            with device.load_whole(program) as session:
                return session(**inputs), device.cycles

    return await bridge(run)()
