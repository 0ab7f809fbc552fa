"""`accel explore`: the best engines for some targets under a board's budget."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.host.cli import common
from accel.host.cli.hardware.report import BOARD_HELP, BoardEngine, Clock, Jobs, chosen_board, worker_count

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.hdl.boards.board import Board
    from accel.host.targets import Target

SHOWN = 12
"""The terminal lists this many designs of the front, the fastest first."""


def _confirmed(config: EngineConfig, board: Board, targets: dict[str, Target]) -> dict[str, Any]:
    """The choice in RTL, whose memory is the simulated one, and in Yosys."""
    from accel.compiler.image import compile_program
    from accel.hdl.synthesis import RESOURCES, synthesise
    from accel.host.crosscheck import first_difference, run_once
    from accel.host.devices import open_device
    from accel.host.devices.engine.simulated import simulated_engine
    from accel.timing import predict

    runs = {}
    with simulated_engine(config) as device:
        for name, target in targets.items():
            before = device.cycles
            outcomes = {
                "numpy": run_once(open_device("numpy"), target)[0],
                "rtl": run_once(device, target, whole=True)[0],
            }
            runs[name] = {
                "predicted": predict(compile_program(target.program, config)).cycles,
                "simulated": device.cycles - before,
                "identical": first_difference(outcomes) is None,
            }
    common.note("Synthesising with Yosys, which takes a minute or two ...")
    blocks = synthesise(config, board.family).values()
    resources = {name: sum(block[name] for block in blocks) for name in RESOURCES}
    return {"targets": runs, "resources": resources, "exceeds": board.exceeded(config, resources)}


def _summary(result: dict[str, Any]) -> list[str]:
    from accel.reports.output.text import describe, duration, printable
    from accel.reports.search.advice import NAMES

    board, choice = result["board"], result["choice"]
    front = [design for design in result["designs"] if design["pareto"]]
    rows = [
        [
            describe(design["engine"]) + (" *" if design == choice else ""),
            design["cycles"],
            *(design["resources"][name] for name in board["limits"]),
        ]
        for design in front[:SHOWN]
    ]
    rows.append(["budget", "", *board["limits"].values()])
    lines = [
        f"{len(front)} of {len(result['designs'])} designs for {printable(board['name'])} "
        "are on the Pareto front. The fastest, predicted:",
        common.table(["design", "cycles", *(NAMES[name] for name in board["limits"])], rows),
        f"* the choice: {choice['cycles']:,} cycles, {duration(choice['seconds'])}",
    ]
    if confirmed := result.get("confirmed"):
        for name, run in confirmed["targets"].items():
            verdict = "identical to NumPy" if run["identical"] else "DIFFERENT from NumPy"
            lines.append(
                f"{printable(name)} on the simulated memory: {run['simulated']:,} cycles in RTL, "
                f"{run['predicted']:,} predicted; {verdict}"
            )
        lines.append(
            "Yosys: " + ", ".join(f"{used:,} {NAMES[name]}" for name, used in confirmed["resources"].items())
        )
        lines += [f"the choice EXCEEDS the board's {NAMES[name]}" for name in confirmed["exceeds"]]
    return lines


def explore(
    names: Annotated[
        list[str], typer.Argument(metavar="TARGET...", help="One or more, as for `accel report`.")
    ],
    board: Annotated[str, typer.Option(help=BOARD_HELP)] = "de2i150",
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "-o", "--output", help="A .toml file for the choice, or .html, .json or .csv. May be repeated."
        ),
    ] = None,
    designs: Annotated[int, typer.Option(min=1, max=10_000, help="How many designs to try.")] = 200,
    confirm: Annotated[bool, typer.Option("--confirm", help="Simulate and synthesise the choice.")] = False,
    engine: BoardEngine = None,
    clock_mhz: Clock = None,
    input_file: common.InputFile = None,
    seed: common.Seed = 0,
    jobs: Jobs = None,
    scheduler: common.Scheduler = None,
    as_json: common.Json = False,
) -> None:
    """Search array shapes, lanes, buffers and ports for the engine that runs targets fastest on a board."""
    import json

    from accel.host.cli.progress import showing_progress
    from accel.host.devices import open_device
    from accel.host.targets import load_target
    from accel.reports.arguments import paired
    from accel.reports.output.files import check_outputs, write_outputs
    from accel.reports.output.page import exploration_page
    from accel.reports.output.text import to_csv
    from accel.reports.search import explore as search

    paths, chosen = outputs or [], chosen_board(board, clock_mhz)
    start = paired(engine, chosen)[0]
    targets = {name: load_target(name, seed=seed, input_file=input_file).for_engine(start) for name in names}
    read: list[str | Path] = [
        *filter(None, [engine]),
        board,
        *(path for target in targets.values() for path in target.files),
    ]
    check_outputs(paths, (".toml", ".html", ".json", ".csv"), read)
    if confirm:
        from accel.sim.verilator import verilator

        # A missing simulator is better found before the search than after it.
        verilator()
    programs = {name: target.program for name, target in targets.items()}
    cluster = open_device("numpy", scheduler=scheduler) if scheduler else nullcontext()
    with cluster as workers, showing_progress() as progress:
        result = search.explore(
            programs,
            chosen,
            designs=designs,
            engine=engine,
            seed=seed,
            workers=workers.each if workers else worker_count(jobs),
            progress=progress,
        )
    choice, failed = start.replace(**result["choice"]["engine"]), False
    if as_json or paths:
        result |= common.provenance(choice, seed)
    if confirm:
        result["confirmed"] = confirmed = _confirmed(choice, chosen, targets)
        result["basis"] |= {"confirmed.targets": "simulated", "confirmed.resources": "measured"}
        failed = bool(confirmed["exceeds"]) or not all(
            run["identical"] for run in confirmed["targets"].values()
        )
    formats = {
        ".toml": choice.to_toml,
        ".html": lambda: exploration_page(result),
        ".json": lambda: json.dumps(result, indent=1),
        ".csv": lambda: to_csv([design | {"basis": "predicted"} for design in result["designs"]]),
    }
    write_outputs(paths, formats)
    written = [f"wrote {path}" for path in paths] or [
        "add -o choice.toml to keep the choice as an --engine file"
    ]
    common.finish(result, as_json, *_summary(result), *written)
    raise typer.Exit(int(failed))
