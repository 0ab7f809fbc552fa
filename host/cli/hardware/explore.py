"""`accel explore`: the best designs for some targets under a board's budget."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common
from accel.host.cli.hardware.report import (
    BOARD_HELP,
    BatchSize,
    BoardEngine,
    Clock,
    EnergyFile,
    Jobs,
    chosen_board,
    in_batches,
    worker_count,
)

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.hdl.boards.board import Board
    from accel.hdl.dataflow.api import DataflowDesign
    from accel.host.targets import Target
    from accel.quantisation.ladder import Precision

SHOWN = 12
"""The terminal lists about this many designs of the front."""


def _confirmed_engine(config: EngineConfig, board: Board, targets: dict[str, Target]) -> dict[str, Any]:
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
    common.note("Synthesising with Yosys, which takes some minutes ...")
    blocks = synthesise(config, board.family).values()
    resources = {name: sum(block[name] for block in blocks) for name in RESOURCES}
    return {"targets": runs, "resources": resources, "exceeds": board.exceeded(config, resources)}


def _confirmed_dataflow(design: DataflowDesign, board: Board, targets: dict[str, Target]) -> dict[str, Any]:
    """Its latency in RTL, where no port stalls, and its cells in Yosys."""
    from accel.dataflow.ports import TOP
    from accel.hdl.dataflow.files import Vectors
    from accel.hdl.synthesis import count_cells
    from accel.host.cli.hardware.dataflow import vector_samples
    from accel.sim.dataflow.confirmation import confirm

    ((name, target),), verilog = targets.items(), design.verilog()
    found = confirm(design, verilog, Vectors.of(target.program, vector_samples(target)))
    run = {
        "predicted": design.latency_cycles,
        "simulated": found.latency_cycles,
        "identical": found.identical,
    }
    common.note("Synthesising with Yosys ...")
    resources = count_cells(verilog, TOP, board.family)
    exceeds = [resource for resource, share in board.shares(resources).items() if share > 1]
    return {"targets": {name: run}, "resources": resources, "exceeds": exceeds}


def _summary(result: dict[str, Any]) -> list[str]:
    from accel.reports.output.text import alternatives, design_name, duration, joules, printable
    from accel.reports.search.advice import NAMES

    board, choice, designs = result["board"], result["choice"], result["designs"] + result["dataflow"]
    front = sorted((design for design in designs if design["pareto"]), key=lambda design: design["cycles"])
    # The best of each kind and precision stands for it, and the fastest of the rest fill the table.
    leaders = [choice, *{(x["hardware"], x["precision"]): x for x in reversed(front)}.values()]
    others = [design for design in front if design not in leaders][: max(SHOWN - len(leaders), 0)]
    has_accuracy = choice["snr_db"] is not None
    rows = [
        [
            design_name(design) + (" *" if design == choice else ""),
            *([design["precision"], f"{design['snr_db']:.1f} dB"] if has_accuracy else []),
            design["cycles"],
            joules(design["energy"]),
            *(design["resources"][name] for name in board["limits"]),
        ]
        for design in front
        if design in leaders or design in others
    ]
    header = ["design", *(["precision", "SNR"] if has_accuracy else []), "cycles", "energy"]
    rows.append(["budget", *[""] * (len(header) - 1), *board["limits"].values()])
    lines = [
        f"{len(front)} of {len(designs)} designs for {printable(board['name'])} "
        "are on the Pareto front. The fastest, predicted:",
        common.table([*header, *(NAMES[name] for name in board["limits"])], rows),
        f"* the choice: {choice['cycles']:,} cycles, {duration(choice['seconds'])}, "
        f"{joules(choice['energy'])}",
        *map(printable, alternatives(result)),
    ]
    if confirmed := result.get("confirmed"):
        for name, run in confirmed["targets"].items():
            verdict = "identical to NumPy" if run["identical"] else "DIFFERENT from NumPy"
            lines.append(
                f"{printable(name)} in simulation: {run['simulated']:,} cycles in RTL, "
                f"{run['predicted']:,} predicted; {verdict}"
            )
        lines.append(
            "Yosys: " + ", ".join(f"{used:,} {NAMES[name]}" for name, used in confirmed["resources"].items())
        )
        lines += [f"the choice EXCEEDS the board's {NAMES[name]}" for name in confirmed["exceeds"]]
    return lines


def _check_suffixes(paths: list[Path], targets: list[Target], hardware: str) -> None:
    suffixes = {path.suffix.lower() for path in paths}
    if ".toml" in suffixes and hardware != "engine":
        raise InputError(
            "a .toml file holds an engine; a choice that may be a dataflow design goes in a .v file"
        )
    if ".accel" in suffixes:
        if len(targets) > 1:
            raise InputError("a .accel file holds one program, so it takes one target")
        targets[0].require_real_formats()


def _precisions(target: Target, engine: EngineConfig, batch: int) -> dict[str, Precision]:
    """A user's multiplier brings an error of its own, which these forms' scores would leave out."""
    from accel.quantisation.ladder import precisions

    forms = {} if engine.multiplier else precisions(target.precision)
    return {
        label: replace(form, program=in_batches(replace(target, program=form.program), batch).program)
        for label, form in forms.items()
    }


def explore(
    names: Annotated[
        list[str], typer.Argument(metavar="TARGET...", help="One or more, as for `accel report`.")
    ],
    board: Annotated[str, typer.Option(help=BOARD_HELP)] = "de2i150",
    outputs: Annotated[
        list[Path] | None,
        typer.Option(
            "-o",
            "--output",
            help="The choice's engine (.toml), Verilog (.v) or program (.accel); "
            "or the front, as .html, .json or .csv. May be repeated.",
        ),
    ] = None,
    designs: Annotated[
        int | None,
        typer.Option(
            min=1, max=10_000, help="How many engines to try. Default: 200, or fewer for large targets."
        ),
    ] = None,
    goal: Annotated[str, typer.Option(help="What the choice has least of: latency or energy.")] = "latency",
    hardware: Annotated[
        str, typer.Option(help="What the choice may be: engine, dataflow or any.")
    ] = "engine",
    min_snr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="The choice's least accuracy. Default: the target's own."),
    ] = None,
    precision: Annotated[
        bool, typer.Option(help="Try other precisions by layer, for a float network with --input.")
    ] = True,
    dataflow: Annotated[bool, typer.Option(help="Try dataflow designs, for a single target.")] = True,
    confirm: Annotated[bool, typer.Option("--confirm", help="Simulate and synthesise the choice.")] = False,
    engine: BoardEngine = None,
    clock_mhz: Clock = None,
    batch: BatchSize = 1,
    energy_file: EnergyFile = None,
    input_file: common.InputFile = None,
    seed: common.Seed = 0,
    jobs: Jobs = None,
    scheduler: common.Scheduler = None,
    as_json: common.Json = False,
) -> None:
    """Search engines, dataflow designs and precisions for the best way to run targets on a board."""
    import json

    from accel.hdl.dataflow.api import design_dataflow
    from accel.hdl.verilog import convert
    from accel.host.cli.progress import showing_progress
    from accel.host.devices import open_device
    from accel.host.targets import load_target
    from accel.host.targets.sources.programs import save_program
    from accel.reports.arguments import paired
    from accel.reports.output.files import check_outputs, write_outputs
    from accel.reports.output.page import exploration_page
    from accel.reports.output.text import to_csv
    from accel.reports.search import explore as search

    paths, chosen = outputs or [], chosen_board(board, clock_mhz)
    start = paired(engine, chosen)[0]
    loaded = {name: load_target(name, seed=seed, input_file=input_file).for_engine(start) for name in names}
    read = [board, engine, energy_file, *(path for target in loaded.values() for path in target.files)]
    check_outputs(paths, (".toml", ".v", ".accel", ".html", ".json", ".csv"), filter(None, read))
    _check_suffixes(paths, list(loaded.values()), hardware)
    if confirm:
        from accel.sim.verilator import verilator

        # A missing simulator is better found before the search than after it.
        verilator()
    targets = {name: in_batches(target, batch) for name, target in loaded.items()}
    forms = _precisions(loaded[names[0]], start, batch) if precision and len(loaded) == 1 else {}
    cluster = open_device("numpy", scheduler=scheduler) if scheduler else nullcontext()
    with cluster as workers, showing_progress() as progress:
        result = search.explore(
            {name: target.program for name, target in targets.items()},
            chosen,
            designs=designs,
            engine=start,
            precisions=forms,
            min_snr=min_snr,
            goal=goal,
            hardware=hardware,
            dataflow=dataflow,
            energy_table=energy_file,
            seed=seed,
            workers=workers.each if workers else worker_count(jobs),
            progress=progress,
        )
    choice, first = result["choice"], targets[names[0]]
    if forms:
        first = targets[names[0]] = replace(first, program=forms[choice["precision"]].program, precision=None)
    config = start.replace(**choice["engine"] or {})
    pipelines = (
        None
        if choice["engine"]
        else design_dataflow(first.program, chosen, interval=choice["asked_interval"])
    )
    if as_json or paths:
        result |= {"seed": seed} if pipelines else common.provenance(config, seed)
    failed = False
    if confirm:
        found = (
            _confirmed_dataflow(pipelines, chosen, targets)
            if pipelines
            else _confirmed_engine(config, chosen, targets)
        )
        result["confirmed"] = found
        result["basis"] |= {"confirmed.targets": "simulated", "confirmed.resources": "measured"}
        failed = bool(found["exceeds"]) or not all(run["identical"] for run in found["targets"].values())
    rows = [design | {"basis": "predicted"} for design in result["designs"] + result["dataflow"]]
    formats = {
        ".toml": config.to_toml,
        ".v": lambda: pipelines.verilog() if pipelines else convert(config),
        ".html": lambda: exploration_page(result),
        ".json": lambda: json.dumps(result, indent=1),
        ".csv": lambda: to_csv(rows),
    }
    write_outputs(paths, formats, {".accel": lambda path: save_program(path, first)})
    written = [f"wrote {path}" for path in paths]
    if not paths:
        written.append(f"add -o choice.{'v' if pipelines else 'toml'} to keep the choice's hardware")
    if first.program is not loaded[names[0]].program and ".accel" not in {x.suffix.lower() for x in paths}:
        written.append("the choice runs another program than the target's: add -o choice.accel to keep it")
    common.finish(result, as_json, *_summary(result), *written)
    raise typer.Exit(int(failed))
