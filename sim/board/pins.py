"""A board's whole design, simulated at its pins behind a pseudo-terminal."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from accel.hdl.boards.board import Board
from accel.hdl.boards.chip import Sdram
from accel.hdl.synthesis import installed_versions
from accel.sim import verilator
from accel.sim.board.process import BoardProcess

ROUND_TRIP_NS = 5.0
FASTEST_DIVISOR = 2
BENCH = ("cells.sv", "sdram.sv", "bench.sv", "terminal.cpp")


def with_fastest_link(board: Board) -> Board:
    """The board with the fastest serial line that its design allows. A pseudo-terminal has no rate."""
    return dataclasses.replace(board, baud=round(board.clock_mhz * 1e6 / FASTEST_DIVISOR))


def _sources(board: Board, bench: dict[str, str], *depends_on: object) -> dict[str, str]:
    """`depends_on` is what the design is also made from, but reaches by name: its platform and its tools."""
    from accel.hdl.boards.top import TOP, prepare

    settings = {
        "OSCILLATOR_MHZ": board.open_platform().default_clk_frequency / 1e6,
        "PERIOD": 1000 / board.clock_mhz,
        "BAUD": board.baud,
        "ROW_BITS": board.sdram.row_bits,
        "COLUMN_BITS": board.sdram.column_bits,
    }
    design = prepare(board, debug_verilog=True).files
    defines = "".join(f"`define {name} {value}\n" for name, value in settings.items())
    return {"settings.sv": defines, "design.v": design[f"{TOP}.debug.v"], **bench}


def _build(board: Board) -> Path:
    board.engine_to_build()
    bench = {name: Path(__file__).with_name(name).read_text() for name in BENCH}
    versions = installed_versions("amaranth_boards")
    return verilator.build(
        "board", _sources, (board, bench, type(board.open_platform()), versions), ["never"]
    )


class SimulatedBoard(BoardProcess):
    """`port` is the terminal to open as `serial:PORT`. `chip` is the SDRAM fitted, if not the board's own."""

    def __init__(self, board: Board, *, chip: Sdram | None = None, round_trip: float = ROUND_TRIP_NS) -> None:
        limits = dataclasses.asdict(chip or board.sdram) | {"round_trip": round_trip}
        command = [str(_build(board)), *(f"+{name}={value}" for name, value in limits.items())]
        super().__init__(command)
