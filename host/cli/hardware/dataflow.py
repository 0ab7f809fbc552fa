"""`accel dataflow`: a program as pipelines of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.host.cli import common
from accel.host.cli.hardware.export import Folder, check_folder, write_folder

if TYPE_CHECKING:
    import numpy as np

    from accel.host.targets import Target


def dataflow(
    name: common.TargetName,
    output: Folder,
    board: Annotated[str, typer.Option(help="What it must fit: a name such as ultra96, or a board file.")],
    interval: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="CYCLES", help="Make the smallest design that is so fast, not the fastest."
        ),
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Simulate the design and synthesise it.")
    ] = False,
    input_file: common.InputFile = None,
    min_snr: common.MinSnr = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Write a target as a stage of hardware for each kernel, with a testbench and a diagram."""
    from accel.dataflow.ports import TOP
    from accel.hdl.boards.catalogue import load_board
    from accel.hdl.dataflow.api import design_dataflow
    from accel.hdl.dataflow.files import Vectors, design_files
    from accel.hdl.synthesis import count_cells
    from accel.host.targets import load_target
    from accel.host.targets.results import for_results
    from accel.sim.dataflow import confirmation

    chosen = load_board(board)
    check_folder(output, [], [])
    target = for_results(load_target(name, seed=seed, input_file=input_file, min_snr=min_snr), runs=False)
    design = design_dataflow(target.program, chosen, interval=interval)
    vectors = Vectors.of(target.program, vector_samples(target))
    files = design_files(design, vectors)
    paths = write_folder(output, files, [board, *target.files])
    result: dict[str, Any] = {
        "interval_cycles": design.interval_cycles,
        "latency_cycles": design.latency_cycles,
        "resources": design.resources,
    }
    if confirm:
        verilog, predicted = str(files[f"{TOP}.v"]), dict(result)
        result |= confirmation.confirm(design, verilog, vectors)._asdict()
        common.note("Synthesising with Yosys ...")
        result |= {"resources": count_cells(verilog, TOP, chosen.family), "predicted": predicted}
    result |= {
        "exceeds": [resource for resource, share in chosen.shares(result["resources"]).items() if share > 1],
        "per_second": chosen.clock_mhz * 1e6 / result["interval_cycles"],
        "stages": design.stages,
        "board": chosen.name,
        "top": TOP,
        "files": paths,
        "seed": seed,
    }
    common.finish(result, as_json, *_lines(result, chosen.limits, chosen.clock_mhz), f"wrote {output}")
    raise typer.Exit(0 if result.get("identical", True) and not result["exceeds"] else 1)


def vector_samples(target: Target) -> list[dict[str, np.ndarray]]:
    """The target's input as integers, and the same backwards, so that runs that mix would show."""
    import numpy as np

    ports = target.program.named("input")
    first = {
        name: ports[name].saturated(ports[name].steps(values))[0]
        for name, values in target.inputs.items()
        if name in ports
    }
    return [first, {name: np.flip(integers) for name, integers in first.items()}]


def _lines(result: dict[str, Any], limits: dict[str, int], clock_mhz: float) -> list[str]:
    counted = ("luts", "ffs", "dsps", "block_rams")
    rows = [
        [
            stage["name"],
            stage["lanes"],
            stage["cycles"],
            *(stage["resources"].get(name, 0) for name in counted),
        ]
        for stage in result["stages"]
    ]
    is_confirmed = "identical" in result
    rows.append(
        ["by Yosys" if is_confirmed else "total", "", "", *(result["resources"][name] for name in counted)]
    )
    rows.append([result["board"], "", "", *(limits.get(name, "") for name in counted)])
    lines = [
        common.table(["stage", "lanes", "cycles", *counted], rows),
        f"{'simulated' if is_confirmed else 'predicted'}: a run every {result['interval_cycles']:,} cycles "
        f"({result['per_second']:,.1f} a second at {clock_mhz:g} MHz), "
        f"with a latency of {result['latency_cycles']:,}",
    ]
    if is_confirmed:
        lines.append("identical to NumPy" if result["identical"] else "DIFFERENT from NumPy")
    if result["exceeds"]:
        lines.append(f"it has too many {' and '.join(result['exceeds'])}; ask for a longer --interval")
    return lines
