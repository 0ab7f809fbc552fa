"""Dataflow designs for one program, in the terms in which engines are ranked."""

from __future__ import annotations

import math

from accel.dataflow.network.nodes import width_of
from accel.errors import InputError
from accel.hdl.boards.board import Board
from accel.ir.program import Program
from accel.quantisation.ladder import Precision
from accel.reports.energy import EnergyTable
from accel.reports.search.designs import Design, size_on

SLOWER = (4, 16)
"""Besides the fastest design, the smallest with so many times its interval are tried."""

BLOCK_RAM_BITS, LUT_BITS = 18 << 10, 64
"""The most that either can hold, in any family."""


def dataflow_designs(
    label: str, form: Precision, board: Board, table: EnergyTable, *, with_slower: bool
) -> list[Design]:
    """Raises `InputError` with the reason if none fits."""
    _check_constants(form.program, board)
    designs = [_design(label, form, board, table, None)]
    for factor in SLOWER if with_slower else ():
        try:
            slower = _design(label, form, board, table, factor * (designs[0].interval or 1))
        except InputError:
            break
        if slower.size < designs[-1].size:
            designs.append(slower)
    return designs


def _check_constants(program: Program, board: Board) -> None:
    """Planning takes long for a large network, whose weights alone show that it is in vain."""
    constants = [buffer for buffer in program.buffers if buffer.role == "constant"]
    needed, limits = sum(each.size * width_of(each.low, each.high) for each in constants), board.limits
    in_blocks = min(limits.get("block_rams", math.inf) * BLOCK_RAM_BITS, limits.get("memory_bits", math.inf))
    room = in_blocks + limits.get("luts", math.inf) * LUT_BITS
    if needed > room:
        raise InputError(f"its constants take {needed:,} bits, and {board.name} can hold {room:,} at most")


def _design(label: str, form: Precision, board: Board, table: EnergyTable, interval: int | None) -> Design:
    from accel.hdl.dataflow.api import design_dataflow
    from accel.reports.energy.dataflow import dataflow_bill

    design = design_dataflow(form.program, board, interval=interval)
    # Inputs and outputs pass through the board's memory, as they do for an engine.
    moved = sum(port.buffer.nbytes for port in form.program.ports.values() if port.buffer.role != "state")
    bits_a_cycle = min(board.port_bits, board.memory_width * board.memory_mhz / board.clock_mhz)
    moving = math.ceil(8 * moved / bits_a_cycle)
    latency = max(design.latency_cycles, moving)
    return Design(
        precision=label,
        snr_db=form.snr_db,
        resources=design.resources,
        size=size_on(board, design.resources),
        by_target=[latency],
        energy=dataflow_bill(design.plan, table).joules(latency / (board.clock_mhz * 1e6)),
        interval=max(design.interval_cycles, moving),
        asked_interval=interval,
    )
