"""What a cocotb test has at hand: a clock, ports as Python's values, streams, AXI, and the driver."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.errors import InputError
from accel.sim.server import PERIOD_NS
from accel.sim.simulator import memory_model

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.ir.program import Program

SETTINGS_VARIABLE = "ACCEL_BENCH"
RESET_CYCLES = 4
PATIENCE = 10_000
"""The cycles for which a stream may stand still."""


class Bench:
    """A component under `run_cocotb`. `await Bench.start(dut)` makes one.

    A port is named by its path in the signature, as in "i.payload". Its value is an int, a list for an array,
    or a dictionary for a structure or an interface. `random` is a seeded NumPy generator, `settings` has
    those given to `run_cocotb`, and `dut` is cocotb's own handle.
    """

    def __init__(self, dut: Any) -> None:
        given = json.loads(os.environ[SETTINGS_VARIABLE])
        self.dut, self._ports, self.settings = dut, given["ports"], given["settings"]
        self.random = np.random.default_rng(given["seed"])

    @classmethod
    async def start(cls, dut: Any) -> Bench:
        """Start the clock and reset the component."""
        from cocotb.clock import Clock

        bench = cls(dut)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        Clock(dut.clk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
        for level in (1, 0):
            dut.rst.value = level
            await bench.cycles(RESET_CYCLES)
        return bench

    async def cycles(self, count: int = 1) -> None:
        """Wait for rising edges of the clock. Ports then read as the last edge sampled them."""
        for _ in range(count):
            await self.dut.clk.rising_edge

    def _port(self, path: str) -> Any:
        port = self._ports
        for part in path.split("."):
            names = (
                dict(enumerate(port)) if isinstance(port, list) else port if isinstance(port, dict) else {}
            )
            key = int(part) if part.isdecimal() else part
            if key not in names:
                raise InputError(
                    f"the component has no port '{path}'; there it has {', '.join(map(str, names))}"
                )
            port = names[key]
        return port

    def __getitem__(self, path: str) -> Any:
        return self._read(self._port(path))

    def __setitem__(self, path: str, value: Any) -> None:
        self._write(self._port(path), value)

    def _read(self, port: Any) -> Any:
        if isinstance(port, dict):
            return {name: self._read(each) for name, each in port.items()}
        if isinstance(port, list):
            return [self._read(each) for each in port]
        sign, _, name = port.partition(":")
        handle = self.dut[name]
        value, bits = int(handle.value), len(handle)
        return value - (value >> (bits - 1) << bits) if sign == "s" else value

    def _write(self, port: Any, value: Any) -> None:
        if isinstance(port, dict):
            for name, each in value.items() if port else ():
                self._write(port[name], each)
        elif isinstance(port, list):
            for each, element in zip(port, value, strict=True):
                self._write(each, element)
        else:
            sign, _, name = port.partition(":")
            handle = self.dut[name]
            least = -(1 << (len(handle) - 1)) if sign == "s" else 0
            if not 0 <= int(value) - least < 1 << len(handle):
                raise InputError(f"{name} has {len(handle)} bits, from {least}, and cannot hold {value}")
            handle.value = int(value) % (1 << len(handle))

    async def send(self, stream: str, payloads: Iterable[Any], stalls: float = 0) -> None:
        """Offer payloads to a stream of `amaranth.lib.stream`, with a gap in that share of the cycles."""
        for payload in payloads:
            self[f"{stream}.valid"] = 0
            while self.random.random() < stalls:
                await self.cycles()
            self[stream] = {"valid": 1, "payload": payload}
            await self._until(lambda: self[f"{stream}.ready"], f"'{stream}' takes nothing")
        self[f"{stream}.valid"] = 0

    async def receive(self, stream: str, count: int, stalls: float = 0) -> list[Any]:
        """Take payloads from a stream, not being ready in that share of the cycles.

        It fails if the stream changes or withdraws a payload that has not been taken.
        """
        payloads: list[Any] = []
        waiting: list[Any] = []

        def choose() -> None:
            self[f"{stream}.ready"] = self.random.random() >= stalls

        def moves() -> bool:
            now = self[stream]
            offered = [now["payload"]] if now["valid"] else []
            assert waiting in ([], offered), f"'{stream}' offered {waiting}, and then {offered} in its place"
            waiting[:] = [] if now["ready"] else offered
            choose()
            return bool(offered and now["ready"])

        choose()
        while len(payloads) < count:
            await self._until(moves, f"'{stream}' gives {len(payloads)} payloads of {count}, and no more")
            payloads.append(self[f"{stream}.payload"])
        self[f"{stream}.ready"] = 0
        return payloads

    async def _until(self, condition: Callable[[], Any], complaint: str) -> None:
        for _ in range(PATIENCE):
            await self.cycles()
            if condition():
                return
        raise TimeoutError(f"{complaint} for {PATIENCE:,} cycles")

    def axi_lite(self, prefix: str = "s_axi") -> Any:
        """cocotbext-axi's `AxiLiteMaster`, on the component's registers."""
        from cocotbext.axi import AxiLiteBus, AxiLiteMaster

        return AxiLiteMaster(AxiLiteBus.from_prefix(self.dut, prefix), self.dut.clk, self.dut.rst)

    def axi_memory(
        self, prefix: str = "m_axi", *, latency: int | None = None, bandwidth: float | None = None
    ) -> Any:
        """cocotbext-axi's `AxiRam`, which answers after `latency` cycles and moves `bandwidth` words in each.

        The defaults are those of the `rtl` backend's memory.
        """
        from accel.sim.paced_memory import paced_memory

        return paced_memory(self.dut, prefix, memory_model(latency, bandwidth))

    async def run(
        self,
        engine: str | EngineConfig,
        program: Program,
        inputs: Mapping[str, Any],
        *,
        latency: int | None = None,
        bandwidth: float | None = None,
    ) -> tuple[dict[str, np.ndarray], int]:
        """Run a program on the whole engine, which is the component, through the usual driver.

        It attaches both buses, so a test calls it once. Returns the outputs, and the count of cycles.
        """
        from accel.host.testing.link import run_program

        memory = self.axi_memory(latency=latency, bandwidth=bandwidth)
        slowdown = memory_model(latency, bandwidth).slowdown
        return await run_program(self.dut, self.axi_lite(), memory, slowdown, engine, program, inputs)
