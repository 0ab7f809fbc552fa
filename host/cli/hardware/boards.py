"""`accel build` and `accel emulate`: a board's bitstream or project, and its stand-in."""

from __future__ import annotations

import dataclasses
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import DeviceError, InputError
from accel.host.cli import common
from accel.host.cli.hardware import export
from accel.host.cli.hardware.report import BoardEngine

if TYPE_CHECKING:
    from accel.hdl.boards.board import Board


def _board(name: str, engine: str | None, clock: float | None = None, baud: int | None = None) -> Board:
    from accel.engine.config import load_engine
    from accel.hdl.boards.catalogue import load_board

    changes = {"engine": load_engine(engine) if engine else None, "clock_mhz": clock, "baud": baud}
    given: dict[str, Any] = {key: value for key, value in changes.items() if value is not None}
    board = dataclasses.replace(load_board(name), **given)
    board.engine_to_build()
    return board


def build(
    board: Annotated[str, typer.Option(help="ulx3s, icepi_zero, de2i150, or a board's .py or TOML file.")],
    output: export.Folder,
    engine: BoardEngine = None,
    clock: Annotated[float | None, typer.Option(help="In MHz. Default: the board's own.")] = None,
    baud: Annotated[int | None, typer.Option(help="The serial link's rate. Default: 3000000.")] = None,
    program: Annotated[bool, typer.Option("--program", help="Load the board with openFPGALoader.")] = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Make a board's bitstream with open tools, or the Quartus project for the DE2i-150."""
    from accel.hdl.boards import bitstream
    from accel.hdl.export.quartus import BOARD

    inputs = [board, *([engine] if engine else [])]
    if board.lower().replace("-", "") == BOARD:
        if program or baud is not None:
            raise InputError(
                f"{BOARD} is programmed by Quartus and linked by PCIe; drop --program and --baud"
            )
        return _project(output, engine, clock, inputs, as_json)
    chosen = _board(board, engine, clock, baud)
    export.check_folder(output, bitstream.PRODUCTS, inputs)
    if program:
        bitstream.loader()
    result = bitstream.build(chosen, seed=seed, note=common.note)
    paths = export.write_folder(output, dict(result.files), inputs)
    if program:
        bitstream.program(chosen, paths[0])
    common.finish(
        {
            "bitstream": paths[0],
            "clock_mhz": chosen.clock_mhz,
            "fmax_mhz": result.fmax_mhz,
            "resources": result.resources,
            "baud": chosen.baud,
            "programmed": program,
            "files": paths,
            **common.provenance(chosen.engine_to_build(), seed),
        },
        as_json,
        common.table(["resource", "used"], result.resources.items()),
        f"timing is met at {chosen.clock_mhz:g} MHz; the design reaches {result.fmax_mhz:.1f}",
        f"wrote {paths[0]}" + (", and loaded it" if program else ""),
    )


def _project(output: Path, engine: str | None, clock: float | None, inputs: list[str], as_json: bool) -> None:
    from accel.engine.config import load_engine
    from accel.hdl.export import quartus

    config, clock = load_engine(engine or quartus.BOARD), quartus.CLOCK_MHZ if clock is None else clock
    paths = export.write_folder(output, quartus.project_files(config, clock), inputs)
    unknown = dict.fromkeys(("bitstream", "fmax_mhz", "resources"))
    common.finish(
        {**unknown, "clock_mhz": clock, "project": paths[0], "files": paths, **common.provenance(config)},
        as_json,
        *(f"wrote {path}" for path in paths),
        "this is a project, not a bitstream: accel_system.tcl begins with the Quartus commands to run",
    )


def emulate(
    board: Annotated[str | None, typer.Option(help="Simulate this ECP5 board behind a terminal.")] = None,
    mmap: Annotated[Path | None, typer.Option(help="Simulate the core behind this new file.")] = None,
    engine: BoardEngine = None,
    as_json: common.Json = False,
) -> None:
    """Stand in for hardware until interrupted, and print the backend that reaches it."""
    from accel.engine.config import load_engine
    from accel.sim.board.pins import SimulatedBoard, with_fastest_link
    from accel.sim.board.window import SimulatedWindow

    def announce(backend: str) -> None:
        common.finish({"backend": backend}, as_json, backend)
        print(end="", flush=True)
        common.note("Give that as --backend. Ctrl-C switches the simulation off.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if board and not mmap:
            with SimulatedBoard(with_fastest_link(_board(board, engine))) as simulated:
                announce(f"serial:{simulated.port}")
                raise DeviceError(f"the board has stopped: {simulated.wait()}")
        elif mmap and not board:
            with SimulatedWindow(load_engine(engine), mmap):
                announce(f"mmap:{mmap},address=0")
                threading.Event().wait()
        else:
            raise InputError("give one of --board and --mmap")
