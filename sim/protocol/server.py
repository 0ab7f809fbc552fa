"""The cocotb side of the protocol bench. cocotb drives the clock, so the models sample before each edge."""

from __future__ import annotations

import itertools
import json
import logging
import mmap
import os
import random
import socket
import warnings
from collections.abc import Iterator
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import First, RisingEdge, Timer, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from accel.engine.config import EngineConfig
from accel.engine.registers import REGISTERS
from accel.sim.protocol.monitor import DRIVEN, Monitor, Violation
from accel.sim.protocol.simulator import BUS_ADDRESS, CHANNELS, PORTS
from accel.sim.server import PERIOD_NS

REGISTER_TIMEOUT_CYCLES = 5000


class Memory:
    """The memory that the host shares. cocotbext-axi answers an exception with an error on the bus."""

    def __init__(self, content: mmap.mmap, size: int) -> None:
        self.content, self.size = content, size
        self.refused = {"read": range(0), "write": range(0)}

    def _place(self, access: str, address: int, length: int) -> slice:
        start = address - BUS_ADDRESS
        if start in self.refused[access] or not 0 <= start <= self.size - length:
            raise LookupError(address)
        return slice(start, start + length)

    async def read(self, address: int, length: int) -> bytes:
        return self.content[self._place("read", address, length)]

    async def write(self, address: int, data: bytes) -> None:
        self.content[self._place("write", address, len(data))] = data


class Bench:
    """Its public coroutines are the host's requests."""

    def __init__(self, engine: Any, config: EngineConfig, memory: Memory) -> None:
        self.engine, self.memory, self.monitor = engine, memory, Monitor(config)
        self.ports = {name: getattr(engine, name) for name in PORTS}
        clocking = {"clock": engine.aclk, "reset": engine.aresetn, "reset_active_level": False}
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(engine, "s_axi"), **clocking)
        ram = AxiSlave(AxiBus.from_prefix(engine, "m_axi"), target=memory, **clocking)
        self.channels = {}
        for name in CHANNELS:
            model, letters = ram if name.startswith("m_") else self.host, name.rpartition("_")[2]
            side = model.read_if if letters.endswith("r") else model.write_if
            self.channels[name] = getattr(side, f"{letters}_channel")
        self.pauses: dict[str, Iterator[bool]] = {}
        self.settings = {"base": 0, "size": 0}

    def _signal(self, name: str) -> int:
        return int(self.ports[name].value)

    async def _watch(self) -> None:
        edge, resetting = RisingEdge(self.engine.aclk), False
        while True:
            await edge
            # The reset is synchronous, so it shows from its second edge on.
            was_resetting, resetting = resetting, not self._signal("aresetn")
            try:
                if was_resetting:
                    self.monitor.in_reset(self._signal)
                elif not resetting:
                    self.monitor.cycle(self._signal)
            except Violation as violation:
                # The host reads the log as soon as its socket closes, before cocotb has reported.
                print(repr(violation), flush=True)
                raise
            for name, pauses in self.pauses.items():
                self.channels[name].pause = next(pauses)

    def _pauses(self, name: str, style: str, chance: random.Random) -> Iterator[bool]:
        """A `wary` receiver is ready only once it has seen `valid`, and takes an address only with data."""
        share = chance.choice([0.1, 0.5, 0.8])
        awaited = ["m_axi_awvalid", "m_axi_wvalid"] if name == "m_axi_aw" else [f"{name}valid"]
        while True:
            if style == "wary" and name in DRIVEN:
                yield not all(map(self._signal, awaited))
            elif style == "long":
                yield from [False] * chance.randrange(1, 100) + [True] * chance.randrange(100)
            else:
                yield chance.random() < share

    async def stall(self, seed: int, wary: int) -> int:
        chance = random.Random(seed)
        for name, channel in self.channels.items():
            style = "wary" if wary else chance.choice(["scattered", "scattered", "long"])
            self.pauses[name] = self._pauses(name, style, chance)
            if name.startswith("m_"):
                # Write data that is taken early could not be seen waiting.
                channel.queue_occupancy_limit = 1 if wary else chance.choice([1, 2, 64])
        return 0

    async def hold(self, channel: int, held: int) -> int:
        self.pauses[CHANNELS[channel]] = itertools.repeat(bool(held))
        return 0

    async def refuse(self, writes: int, start: int, stop: int) -> int:
        self.memory.refused["write" if writes else "read"] = range(start, stop)
        return 0

    async def stalls(self, channel: int) -> int:
        return self.monitor.stalls[CHANNELS[channel]]

    async def reset(self) -> int:
        for level in (0, 1):
            self.engine.aresetn.value = level
            await Timer(4 * PERIOD_NS, "ns")
        return 0

    async def access(self, register: int, value: int | None = None) -> int:
        limit = REGISTER_TIMEOUT_CYCLES * PERIOD_NS
        if value is None:
            return await with_timeout(self.host.read_dword(register), limit, "ns")
        self.settings |= {name: value for name in self.settings if REGISTERS[name].offset == register}
        self.monitor.window = range(self.settings["base"], self.settings["base"] + self.settings["size"])
        await with_timeout(self.host.write_dword(register, value), limit, "ns")
        await Timer(2 * PERIOD_NS, "ns")
        return 0

    async def wait(self, cycles: int) -> int:
        if not self._signal("interrupt"):
            await First(RisingEdge(self.engine.interrupt), Timer(cycles * PERIOD_NS, "ns"))
        return self._signal("interrupt")


@cocotb.test()
async def serve(engine: Any) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    logging.getLogger(f"cocotb.{engine._name}").setLevel(logging.ERROR)
    config = EngineConfig(**json.loads(os.environ["ACCEL_ENGINE"]))
    bench = Bench(
        engine, config, Memory(mmap.mmap(int(os.environ["ACCEL_MEMORY_FILE"]), 0), config.memory_bytes)
    )
    engine.aresetn.value = 0
    Clock(engine.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    cocotb.start_soon(bench._watch())
    await bench.reset()
    with socket.socket(fileno=int(os.environ["ACCEL_HOST_SOCKET"])) as host, host.makefile("r") as requests:
        for line in requests:
            name, *numbers = line.split()
            host.sendall(b"%d\n" % await getattr(bench, name)(*map(int, numbers)))
