"""The system around the engine: the host prepares inputs, a link carries them, and the engine runs."""

from __future__ import annotations

import math
from typing import Any

from accel.compiler.memory import stored_bytes
from accel.engine.config import EngineConfig
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.ir.program import Program, kernels
from accel.timing import MemoryModel


def memory_model(board: Board, config: EngineConfig) -> MemoryModel:
    """The board's memory in the engine's cycles and port words."""
    words = board.memory_mhz * board.memory_width / (board.clock_mhz * config.port_bits)
    latency = math.ceil(board.memory_latency_ns * board.clock_mhz / 1000)
    return MemoryModel(latency=max(latency, 2), words_per_cycle=min(words, 1.0))


def total_operations(program: Program) -> int:
    return sum(kernel.operations * times for kernel, times in kernels(program.steps))


def system_times(
    program: Program,
    board: Board,
    cycles: int,
    *,
    host_seconds: float | None = None,
    prepare_seconds: float | None = None,
) -> dict[str, Any]:
    """Seconds for one run, which takes `cycles` on the board's memory. States stay on the board.

    The host prepares inputs with or without the engine, and `host_seconds` is its time for the rest. With
    runs overlapped, the slowest of host, link and engine sets the pace. An engine that takes no time leaves
    the other two, which bounds the speed-up.
    """
    inputs, outputs = ([port.buffer for port in program.named(role).values()] for role in ("input", "output"))
    options = {"host": host_seconds, "prepare": prepare_seconds}
    given = {name: seconds for name, seconds in options.items() if seconds is not None}
    for name, seconds in given.items():
        if not (0 < seconds < math.inf or (seconds == 0 and name == "prepare")):
            raise InputError(f"{name}_seconds must be a positive number, not {seconds}")
    if prepare_seconds is None:
        prepare_seconds = sum(buffer.size for buffer in inputs) / (board.host_megasamples * 1e6)
    if host_seconds is None:
        host_seconds = total_operations(program) / (board.host_megaops * 1e6)
    sent, received = (sum(map(stored_bytes, buffers)) for buffers in (inputs, outputs))
    stages = {
        "host": prepare_seconds,
        "link": (sent + received) / (board.link_megabytes * 1e6) + board.link_latency_us * 1e-6,
        "engine": cycles / (board.clock_mhz * 1e6),
    }
    alone, in_turn, overlapped = prepare_seconds + host_seconds, sum(stages.values()), max(stages.values())
    return {
        "cycles": cycles,
        "given": given,
        "bytes_sent": sent,
        "bytes_received": received,
        "stages": stages,
        "limit": max(stages, key=stages.__getitem__),
        "seconds": in_turn,
        "seconds_overlapped": overlapped,
        "seconds_host_alone": alone,
        "speedup": alone / in_turn,
        "speedup_overlapped": alone / overlapped,
        "speedup_bound": alone / max(stages["host"], stages["link"]),
    }
