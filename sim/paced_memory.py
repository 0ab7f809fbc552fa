"""cocotbext-axi's memory, held back to a latency and a bandwidth."""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any

import cocotb
from cocotbext.axi import AxiBus, AxiRam

from accel.timing.port import MemoryModel

ADDRESSES = 1 << 32
OWN_DELAY = 1
"""Cycles from letting a channel go until its word moves."""


def paced_memory(dut: Any, prefix: str, model: MemoryModel) -> AxiRam:
    """Its pages exist only once they are written."""
    pacing: list[AxiRam] = []
    # Started before the memory's own coroutines, so that at each edge it decides before they act.
    cocotb.start_soon(_pace(dut, prefix, model, pacing))
    pacing.append(memory := AxiRam(AxiBus.from_prefix(dut, prefix), dut.clk, dut.rst, size=ADDRESSES))
    for channel in (memory.read_if.ar_channel, memory.write_if.aw_channel, memory.write_if.b_channel):
        channel.queue_occupancy_limit = model.bursts
    return memory


async def _pace(dut: Any, prefix: str, model: MemoryModel, pacing: list[AxiRam]) -> None:
    def moved(channel: str) -> bool:
        return bool(dut[f"{prefix}_{channel}valid"].value and dut[f"{prefix}_{channel}ready"].value)

    (memory,) = pacing
    reads: deque[int] = deque()
    answers: deque[int] = deque()
    credit = 1.0
    for cycle in itertools.count():
        await dut.clk.rising_edge
        due = cycle + model.latency - OWN_DELAY
        if moved("ar"):
            reads.append(due)
        if moved("r") and dut[f"{prefix}_rlast"].value:
            reads.popleft()
        if moved("w") and dut[f"{prefix}_wlast"].value:
            answers.append(due)
        if moved("b"):
            answers.popleft()
        credit = min(credit, 1) - moved("r") - moved("w") + model.words_per_cycle
        memory.read_if.r_channel.pause = credit < 1 or not reads or cycle < reads[0]
        memory.write_if.w_channel.pause = credit < 1
        memory.write_if.b_channel.pause = not answers or cycle < answers[0]
