"""The cocotb side of a simulation: it serves the host's requests, and sleeps while the engine runs."""

from __future__ import annotations

import os
import socket
from typing import Any

import cocotb
from cocotb.triggers import First, ReadOnly, RisingEdge, Timer

PERIOD_NS = 10
REGISTER_TIMEOUT_CYCLES = 100


async def _cycles(count: int) -> None:
    await Timer(count * PERIOD_NS, "ns")


async def _reset(bench: Any) -> int:
    for level in (1, 0):
        bench.reset.value = level
        await _cycles(4)
    return 0


async def _access(bench: Any, register: int, value: int | None = None) -> int:
    bench.register.value, bench.written.value, bench.is_write.value = register, value or 0, value is not None
    bench.request.value = request = int(not bench.request.value)
    await First(bench.answer.value_change, Timer(REGISTER_TIMEOUT_CYCLES * PERIOD_NS, "ns"))
    await ReadOnly()
    if bench.answer.value != request:
        raise TimeoutError("the engine's registers do not answer")
    result = int(bench.read.value)
    await _cycles(2)
    return result


async def _wait(bench: Any, cycles: int) -> int:
    if not bench.interrupt.value:
        await First(RisingEdge(bench.interrupt), Timer(cycles * PERIOD_NS, "ns"))
        await _cycles(2)
    return int(bench.interrupt.value)


@cocotb.test()
async def serve(bench: Any) -> None:
    """Each request is a line of a word and numbers, and gets a number back."""
    handlers: dict[str, Any] = {"reset": _reset, "access": _access, "wait": _wait}
    await _reset(bench)
    with socket.socket(fileno=int(os.environ["ACCEL_HOST_SOCKET"])) as host, host.makefile("r") as requests:
        for line in requests:
            name, *numbers = line.split()
            host.sendall(b"%d\n" % await handlers[name](bench, *map(int, numbers)))
