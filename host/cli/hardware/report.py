"""`accel report`: a target's cycles, resources and speed-up, predicted without RTL."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common
from accel.host.cli.check import cycle_table

if TYPE_CHECKING:
    from accel.hdl.boards.board import Board
    from accel.host.targets import Target

Clock = Annotated[
    float | None, typer.Option("--clock", help="The engine's clock in MHz. Default: the board's.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=256, help="Processes to use, on Linux. Default: one for each core.")
]
BoardEngine = Annotated[
    str | None, typer.Option(help="A preset, a TOML file or script.py:name. Default: the board's own.")
]
EnergyFile = Annotated[
    Path | None, typer.Option("--energy", help="A TOML file of your own prices of energy.")
]
BatchSize = Annotated[int, typer.Option(min=1, max=4096, help="Run so many samples at once.")]
BOARD_HELP = "A board's name, such as ulx3s, ecpix5 or pynq-z2, or its .py or TOML file."

MEASURED_OPERATIONS = 500_000_000
MEASURED_ELEMENTS = 8_000_000
"""A target within both takes a moment to run, so a page measures its error unasked."""


def chosen_board(name: str | Board | None, clock_mhz: float | None) -> Board:
    from dataclasses import replace

    from accel.hdl.boards.catalogue import load_board

    board = load_board(name)
    return board if clock_mhz is None else replace(board, clock_mhz=clock_mhz)


def worker_count(jobs: int | None) -> int:
    """Processes besides this one. For a single job there are none."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return 0 if (jobs or cores) == 1 else jobs or cores


def in_batches(target: Target, count: int) -> Target:
    """The target with so many samples in a run, on a new first axis."""
    from dataclasses import replace

    import numpy as np

    from accel.ir.batching import batched, is_batchable

    if count == 1:
        return target
    if target.separate_rows:
        raise InputError("the target has a batch of its own, so it takes no --batch")
    if not is_batchable(target.program):
        raise InputError("a program with states or gathers takes no --batch; give its graph a batch axis")
    most = target.program.most_saturations
    return replace(
        target,
        program=replace(batched(target.program, count), most_saturations=most and most * count),
        inputs={name: np.stack([values] * count) for name, values in target.inputs.items()},
        empty_outputs={name: (count, *shape) for name, shape in target.empty_outputs.items()},
        graph=None,
        batch=None,
        precision=None,
        separate_rows=True,
    )


def samples_in_a_run(target: Target) -> int:
    shapes = [port.shape for port in target.program.named("input").values() if port.shape]
    return max((shape[0] for shape in shapes), default=1) if target.separate_rows else 1


def _measured(target: Target, asked: bool | None, for_page: bool) -> dict[str, Any]:
    """What only running the target can tell: its fixed-point error, and its time on this machine."""
    import time

    from accel.host.devices import open_device
    from accel.quantisation.scores import EXACT_DB
    from accel.reports.system import total_operations

    elements = sum(buffer.size for buffer in target.program.buffers)
    small = total_operations(target.program) <= MEASURED_OPERATIONS and elements <= MEASURED_ELEMENTS
    if not (for_page and small if asked is None else asked):
        return {"errors": None, "errors_note": "that takes a run of the target; ask for it with --measure"}
    with open_device("numpy").load(target.program) as session:
        session.saturate = target.seeded
        session(**target.inputs)
        started = time.perf_counter()
        session.run()
        result = {"numpy_seconds": time.perf_counter() - started}
    if target.graph is None:
        return result | {
            "errors": None,
            "errors_note": "the target holds only integers; report on its .onnx file or script",
        }
    if target.guessed:
        return result | {
            "errors": None,
            "errors_note": "its inputs are random numbers; give real ones with --input",
        }
    rows = [
        {
            "name": row.name,
            "format": row.format,
            "snr_db": row.snr_db,
            "exact": row.snr_db >= EXACT_DB,
            "saturated": row.saturated,
        }
        for row in target.errors()
    ]
    return result | {"errors": rows}


def _summary(result: dict[str, Any]) -> list[str]:
    from accel.reports.output.text import brief, describe, duration, joules, number, printable
    from accel.reports.search.advice import NAMES

    board, system, limits = result["board"], result["system"], result["board"]["limits"]
    resources = ", ".join(
        f"{used:,} {NAMES[name]}" + (f" ({used / limits[name]:.0%})" if name in limits else "")
        for name, used in result["resources"].items()
    )
    stages = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in system["stages"].items())
    parts = ", ".join(f"{part} {joules(amount)}" for part, amount in result["energy_parts"].items())
    kinds = [
        [
            *(row[key] for key in ("kind", "layers", "cycles")),
            f"{row['cycles'] / result['cycles']:.1%}",
            f"{row['utilization']:.1%}",
            joules(row["energy"]),
        ]
        for row in result["by_kind"]
    ]
    lines = [
        printable(result["summary"]),
        "",
        cycle_table(result),
        "",
        *(
            [common.table(["kind", "layers", "cycles", "share", "utilisation", "energy"], kinds), ""]
            if len(kinds) > 1
            else []
        ),
        f"{number(result['per_second'])} samples a second, at {joules(result['energy'])} each ({parts})",
        f"{describe(result['engine'])}, in {board['family']} cells: {resources}",
        f"a run on {printable(board['name'])} at {board['clock_mhz']:g} MHz: "
        f"{duration(system['seconds'])} ({stages})",
        f"speed-up over the host alone: {number(system['speedup'])}x, "
        f"{number(system['speedup_overlapped'])}x overlapped, at most {number(system['speedup_bound'])}x",
        "All of these figures are predicted.",
    ]
    if result["errors"]:
        worst = min(result["errors"], key=lambda row: row["snr_db"])
        noise = "none" if worst["exact"] else f"at worst {worst['snr_db']:.1f} dB, in {brief(worst['name'])}"
        saturated = sum(row["saturated"] for row in result["errors"])
        lines.append(f"measured fixed-point error: {noise}; {saturated:,} values saturated")
    return lines


def report(
    name: common.TargetName,
    outputs: Annotated[
        list[Path] | None,
        typer.Option("-o", "--output", help="A .html, .json or .csv file. May be repeated."),
    ] = None,
    engine: BoardEngine = None,
    board: Annotated[
        str | None, typer.Option(help=f"{BOARD_HELP} Default: the engine's own, or de2i150.")
    ] = None,
    clock_mhz: Clock = None,
    host_seconds: Annotated[
        float | None,
        typer.Option(help="The host's time for a run without the engine. Default: from the board."),
    ] = None,
    prepare_seconds: Annotated[
        float | None, typer.Option(help="The host's time to prepare a run's inputs. Default: from the board.")
    ] = None,
    batch: BatchSize = 1,
    energy_file: EnergyFile = None,
    advice: Annotated[
        bool, typer.Option(help="Also predict a batch, 8 bits, and each doubling of a part of the engine.")
    ] = True,
    measure: Annotated[
        bool | None,
        typer.Option(help="Run the target for its fixed-point error. Default: for a small one's page."),
    ] = None,
    input_file: common.InputFile = None,
    seed: common.Seed = 0,
    jobs: Jobs = None,
    as_json: common.Json = False,
) -> None:
    """Predict a target's speed, energy and area, and say what limits them."""
    import json

    from accel.host.targets import load_target
    from accel.reports.arguments import paired
    from accel.reports.output.files import check_outputs, write_outputs
    from accel.reports.output.text import to_csv
    from accel.reports.report import performance_report

    paths, (config, chosen) = outputs or [], paired(engine, board)
    chosen = chosen_board(chosen, clock_mhz)
    target = load_target(name, seed=seed, input_file=input_file).for_engine(config)
    common.note_seeded(target)
    check_outputs(
        paths, (".html", ".json", ".csv"), [*target.files, *filter(None, [engine, board, energy_file])]
    )
    predicted = in_batches(target, batch)
    result = performance_report(
        predicted.program,
        config,
        chosen,
        useful=target.useful,
        precision=predicted.precision,
        advise=advice,
        host_seconds=host_seconds,
        prepare_seconds=prepare_seconds,
        energy_table=energy_file,
        samples=samples_in_a_run(predicted),
        workers=worker_count(jobs),
    )
    measured = _measured(target, measure, any(path.suffix.lower() == ".html" for path in paths))
    result |= measured | {"target": name}
    if as_json or paths:
        # The terminal's summary does not show the design hash, which takes seconds for a new engine.
        result |= common.provenance(config, seed)
    result["basis"] |= {key: "measured" for key in ("errors", "numpy_seconds") if measured.get(key)}

    def page() -> str:
        from accel.reports.output.page import report_page

        return report_page(result)

    rows = [row | {"basis": "predicted"} for row in result["layers"]]
    write_outputs(
        paths, {".html": page, ".json": lambda: json.dumps(result, indent=1), ".csv": lambda: to_csv(rows)}
    )
    common.finish(result, as_json, *_summary(result), *(f"wrote {path}" for path in paths))
