"""`accel build` and `accel emulate`: a board's bitstream or project, and its stand-in."""

from __future__ import annotations

import dataclasses
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from accel.errors import DeviceError, InputError
from accel.host.cli import common
from accel.host.cli.hardware import export
from accel.host.cli.hardware.report import BoardEngine

if TYPE_CHECKING:
    from accel.hdl.boards.bitstream import Result
    from accel.hdl.boards.board import Board
    from accel.hdl.boards.litex.project import LitexBoard


BuiltBoard = Annotated[
    str, typer.Option(help="A board's name, litex:NAME for one of litex-boards, or a .py or TOML file.")
]
Riscv = Annotated[bool, typer.Option("--riscv", help="Give a LiteX board a processor for your own programs.")]


def _board(
    name: str, engine: str | None, riscv: bool, clock: float | None = None, baud: int | None = None
) -> Board | LitexBoard:
    from accel.engine.config import load_engine
    from accel.hdl.boards.catalogue import litex_board, load_board
    from accel.hdl.boards.litex.project import LitexBoard
    from accel.host.devices.engine.polled import parse_link

    changes = {"engine": load_engine(engine) if engine else None, "clock_mhz": clock, "baud": baud}
    given: dict[str, Any] = {key: value for key, value in changes.items() if value is not None}
    if name.lower().startswith("litex:"):
        target, options = parse_link("litex", name.partition(":")[2], None, "NAME")
        given |= {"ip": options.pop("ip")} if "ip" in options else {}
        if known := litex_board(target):
            given.setdefault("clock_mhz", known.clock_mhz)
            given.setdefault("engine", known.engine)
    else:
        board = dataclasses.replace(load_board(name), **given)
        if not board.litex:
            if riscv:
                raise InputError(f"--riscv is for LiteX boards, and {board.name} is not one")
            return board
        target, options = board.litex, {}
        given |= {"clock_mhz": board.clock_mhz} | ({"engine": board.engine} if board.engine else {})
    if baud is not None:
        raise InputError(f"{name} is linked by Ethernet; drop --baud")
    return LitexBoard(target=target, options=options, riscv=riscv, **given)


def build(
    board: BuiltBoard,
    output: export.Folder,
    engine: BoardEngine = None,
    clock: Annotated[float | None, typer.Option(help="In MHz. Default: the board's own.")] = None,
    baud: Annotated[int | None, typer.Option(help="The serial link's rate. Default: 3000000.")] = None,
    riscv: Riscv = False,
    program: Annotated[bool, typer.Option("--program", help="Load the board with openFPGALoader.")] = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Make a board's bitstream with open tools, or else the project for its vendor's."""
    from accel.hdl.boards.litex.project import LitexBoard
    from accel.hdl.export.quartus import BOARD

    inputs = [board, *([engine] if engine else [])]
    chosen = _board(board, engine, riscv, clock, baud)
    export.check_folder(output, [], inputs)
    if isinstance(chosen, LitexBoard):
        built = _litex(chosen, output, inputs, program, seed)
    elif chosen.vivado or board.lower().replace("-", "") == BOARD:
        if program or baud is not None:
            tool = "PYNQ and shares its memory" if chosen.vivado else "Quartus and linked by PCIe"
            raise InputError(f"{chosen.name} is programmed by {tool}; drop --program and --baud")
        built = _vendor_project(chosen, output, inputs)
    else:
        built = _serial(chosen, output, inputs, program, seed)
    common.finish(built.keys, as_json, *built.lines)


class _Built(NamedTuple):
    """What `build` says, as JSON and on a terminal."""

    keys: dict[str, Any]
    lines: list[Any]


def _serial(board: Board, output: Path, inputs: list[str], program: bool, seed: int) -> _Built:
    from accel.hdl.boards import bitstream

    config = board.engine_to_build()
    export.check_folder(output, bitstream.PRODUCTS, inputs)
    if program:
        bitstream.loader(board.loader)
    result = bitstream.build(board, seed=seed, note=common.note)
    paths = export.write_folder(output, dict(result.files), inputs)
    if program:
        bitstream.program(board.loader, paths[0])
    return _routed(
        result, paths, board.clock_mhz, program, baud=board.baud, **common.provenance(config, seed)
    )


def _litex(board: LitexBoard, output: Path, inputs: list[str], program: bool, seed: int) -> _Built:
    from accel.hdl.boards import bitstream
    from accel.hdl.boards.catalogue import litex_board
    from accel.hdl.boards.litex import project
    from accel.hdl.boards.top import TOP

    export.check_folder(output, bitstream.PRODUCTS, inputs)
    loader = known.loader if (known := litex_board(board.target)) else ""
    if program and not loader:
        raise InputError(
            f"accel does not know how to load {board.target}; drop --program, and load it yourself"
        )
    if program:
        bitstream.loader(loader)
    common.note("Generating the system with LiteX, and compiling its BIOS ...")
    made = project.generate(board)
    keys = {"device": made.device, "backend": f"litex:{board.ip}" if made.ethernet else None}
    keys |= common.provenance(board.engine, seed)
    if not made.is_routable:
        if program:
            raise InputError(f"{board.target} is built and loaded by its vendor's tools; drop --program")
        paths = export.write_folder(output, dict(made.files), inputs)
        script = next(path for path in paths if path.stem == f"build_{TOP}")
        return _unrouted([script], paths, made.clock_mhz, f"run {script.name} in its folder", **keys)
    result = project.route(made, seed=seed, note=common.note)
    paths = export.write_folder(output, {**result.files, **made.files}, inputs)
    if program:
        bitstream.program(loader, paths[0])
    return _routed(result, paths, made.clock_mhz, program, **keys)


def _vendor_project(board: Board, output: Path, inputs: list[str]) -> _Built:
    from accel.engine.config import load_engine
    from accel.hdl.export import quartus, vivado

    config = board.engine or load_engine("zynq7020")
    if board.vivado:
        config = config.replace(max_burst=board.suited(config).max_burst)
        files = vivado.project_files(board.vivado, config, board.clock_mhz)
        advice = "run vivado -mode batch -source accel_build.tcl"
    else:
        files = quartus.project_files(config, board.clock_mhz)
        advice = "accel_system.tcl begins with the Quartus commands to run"
    paths = export.write_folder(output, files, inputs)
    return _unrouted(paths, paths, board.clock_mhz, advice, **common.provenance(config))


def _routed(result: Result, paths: list[Path], clock_mhz: float, programmed: bool, **keys: Any) -> _Built:
    keys |= {"bitstream": paths[0], "clock_mhz": clock_mhz, "fmax_mhz": result.fmax_mhz}
    keys |= {"resources": result.resources, "programmed": programmed, "files": paths}
    lines = [
        common.table(["resource", "used"], result.resources.items()),
        f"timing is met at {clock_mhz:g} MHz; the design reaches {result.fmax_mhz:.1f}",
        f"wrote {paths[0]}" + (", and loaded it" if programmed else ""),
    ]
    return _Built(keys, lines)


def _unrouted(shown: list[Path], paths: list[Path], clock_mhz: float, advice: str, **keys: Any) -> _Built:
    """The first of the paths that are `shown` is the project's own file."""
    keys |= dict.fromkeys(("bitstream", "fmax_mhz", "resources"))
    keys |= {"clock_mhz": clock_mhz, "project": shown[0], "files": paths}
    return _Built(
        keys, [*(f"wrote {path}" for path in shown), f"this is a project, not a bitstream: {advice}"]
    )


def emulate(
    board: Annotated[str | None, typer.Option(help="Simulate this board, as `build` names it.")] = None,
    mmap: Annotated[Path | None, typer.Option(help="Simulate the core behind this new file.")] = None,
    engine: BoardEngine = None,
    riscv: Riscv = False,
    as_json: common.Json = False,
) -> None:
    """Stand in for hardware until interrupted, and print the backend that reaches it."""
    from accel.engine.config import load_engine
    from accel.hdl.boards.litex.project import LitexBoard
    from accel.sim.board.litex.board import SimulatedLitex
    from accel.sim.board.pins import SimulatedBoard, with_fastest_link
    from accel.sim.board.window import SimulatedWindow

    def announce(backend: str, **terminals: str) -> None:
        common.finish({"backend": backend, **terminals}, as_json, backend)
        print(end="", flush=True)
        for name, terminal in terminals.items():
            common.note(f"Its {name} is {terminal}.")
        common.note("Give the backend as --backend. Ctrl-C switches the simulation off.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if board and not mmap:
            chosen = _board(board, engine, riscv)
            simulated: SimulatedLitex | SimulatedBoard
            if isinstance(chosen, LitexBoard):
                simulated = SimulatedLitex(chosen)
                announce(simulated.backend, console=simulated.port)
            else:
                simulated = SimulatedBoard(with_fastest_link(chosen))
                announce(f"serial:{simulated.port}")
            with simulated:
                raise DeviceError(f"the board has stopped: {simulated.wait()}")
        elif mmap and not board and not riscv:
            with SimulatedWindow(load_engine(engine), mmap):
                announce(f"mmap:{mmap},address=0")
                threading.Event().wait()
        else:
            raise InputError("give one of --board and --mmap; --riscv goes with --board")
