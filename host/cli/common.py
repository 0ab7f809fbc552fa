"""The options that commands share, and how they print."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.version import __version__

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.host.devices import Device
    from accel.host.targets import Target

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Backend = Annotated[
    str | None,
    typer.Option(
        help="numpy, cpu, opencl[:N], rtl, dataflow[:BOARD], serial:PORT, litex:HOST or mmap:PATH, "
        "or several joined by +. Default: a GPU, else cpu, else opencl, else numpy."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on a Dask cluster, or with local:N in N processes here."),
]
Engine = Annotated[
    str,
    typer.Option(
        help="tiny, de2i150, ulx3s, icepi_zero, large, edge, zynq7020, a TOML file or script.py:name."
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="Seeds everything that is random.")]
Output = Annotated[Path, typer.Option("-o", "--output", help="Where to write the result.")]
OptionalOutput = Annotated[Path | None, typer.Option("-o", "--output", help="Where to write the result.")]
TargetName = Annotated[
    str,
    typer.Argument(
        metavar="TARGET",
        help="A .accel, .onnx or .tflite file, script.py:name, or a workload such as matmul:m=64.",
    ),
]
InputFile = Annotated[
    Path | None,
    typer.Option("--input", help="An array file, a picture or a folder of them. Default: seeded data."),
]
Modality = Annotated[
    str | None, typer.Option(help="grey, colour or depth, where the input files do not say which they are.")
]
ValueRange = Annotated[
    str | None,
    typer.Option(
        "--range",
        metavar="[BLACK:]WHITE",
        help="The stored numbers for black and white, where the files do not say: 4095, or -1:1.",
    ),
]

MinSnr = Annotated[
    float | None,
    typer.Option(
        metavar="DB",
        help="Refuse a program that is less than this above its error. Default: 40, or 20 at 8 bits.",
    ),
]

DEFAULT_ENGINE = "de2i150"


def note_seeded(target: Target) -> None:
    if target.seeded:
        note("The inputs are seeded random numbers, which say nothing of accuracy. --input gives real ones.")


def note(message: str) -> None:
    """Tell the user something on standard error, which `--json` leaves free."""
    print(message, file=sys.stderr, flush=True)


def provenance(config: EngineConfig, seed: int | None = None) -> dict[str, Any]:
    """What a result about the engine must record, so that it can be made again."""
    from dataclasses import asdict

    from accel.hdl.verilog import design_hash

    return {"engine": asdict(config), "design_hash": design_hash(config), "seed": seed}


def engine_provenance(devices: Iterable[Device], seed: int | None = None) -> dict[str, Any]:
    """The `provenance` of the first engine among devices and their members, or nothing if none is one."""
    for device in devices:
        if config := getattr(device, "config", None):
            return provenance(config, seed)
        if found := engine_provenance(getattr(device, "members", ()), seed):
            return found
    return {}


def ran_on(device: Device, seed: int | None = None) -> dict[str, Any]:
    """The keys that say where a result was computed: `backend`, and for an engine its `provenance`."""
    return {"backend": device.name} | engine_provenance([device], seed)


def finish(result: Mapping[str, Any], as_json: bool, *lines: str) -> None:
    """Print a command's result: as JSON with the version added, or as `lines`."""
    print(json.dumps({**result, "version": __version__}, default=str) if as_json else "\n".join(lines))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain columns: the first flush left, the others flush right."""
    cells = [
        list(header),
        *([f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells
    )
