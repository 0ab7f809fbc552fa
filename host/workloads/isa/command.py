"""`accel train`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from accel.host.cli.common import (
    DEFAULT_ENGINE,
    Backend,
    Engine,
    Json,
    Modality,
    Output,
    Scheduler,
    Seed,
    ValueRange,
    finish,
    note,
    ran_on,
    table,
)
from accel.host.cli.progress import showing_progress

if TYPE_CHECKING:
    from accel.host.workloads.isa.model import IsaModel

Clips = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Videos, folders of videos or of frames, .npy, .npz or .mat."),
]
Depth = Annotated[
    list[Path] | None, typer.Option(help="The depth that goes with the input. Folders pair by name.")
]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="Leave out clips that cannot be used, and list them.")
]


def note_skipped(skipped: list[str]) -> None:
    for message in skipped:
        note(f"left out {message}")


def layer_table(model: IsaModel) -> str:
    rows = [
        (
            f"{x.modality} {x.number}",
            f"{x.objective_start:.4f}",
            f"{x.objective:.4f}",
            f"{x.orthogonality_error:.1e}",
        )
        for x in model.layers
    ]
    return table(("layer", "objective at start", "at end", "orthogonality error"), rows)


def save_pictures(model: IsaModel, output: Path) -> list[Path]:
    """Draw the filters and the loss beside a model. They replace only pictures that an earlier run drew."""
    from accel.files import unused_name
    from accel.host.files.drawings import is_drawn_here
    from accel.host.workloads.isa.pictures import save_curves, save_filters

    written = []
    for name, save in (("filters", save_filters), ("loss", save_curves)):
        with unused_name(output.with_name(f"{output.stem}.{name}.png"), is_drawn_here) as path:
            save(model, path)
        written.append(path)
    return written


def train(
    inputs: Clips,
    output: Output,
    recipe: Annotated[
        str, typer.Option(help="full, small, actor, profile, scene, actions or a TOML file.")
    ] = "full",
    depth: Depth = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")] = False,
    skip_bad: SkipBad = False,
    pictures: Annotated[bool, typer.Option(help="Save the filters and the loss curve.")] = True,
    modality: Modality = None,
    value_range: ValueRange = None,
    backend: Backend = None,
    engine: Engine = DEFAULT_ENGINE,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Learn stacked convolutional ISA features from video."""
    from accel.host.devices import open_device
    from accel.host.files.video import find_clips
    from accel.host.workloads.isa import driver

    started = time.perf_counter()
    with (
        open_device(backend, engine=engine, scheduler=scheduler) as device,
        showing_progress() as progress,
    ):
        model = driver.train(
            find_clips(inputs, depth, modality=modality, value_range=value_range),
            output,
            recipe=recipe,
            backend=device,
            seed=seed,
            resume=resume,
            skip_bad=skip_bad,
            progress=progress,
        )
        cycles = getattr(device, "cycles", None)
    files = [output, *(save_pictures(model, output) if pictures else [])]
    seconds, clips = time.perf_counter() - started, model.source["clips"]
    note_skipped(model.source["skipped"])
    result = {
        "digest": model.digest,
        "clips": clips,
        "seconds": seconds,
        "layers": [layer.report for layer in model.layers],
        **ran_on(device, seed),
        "cycles": cycles,
        "skipped": model.source["skipped"],
        "files": files,
    }
    effort = f"{seconds:.1f} s" + (f" and {cycles:,} cycles" if cycles else "")
    finish(
        result,
        as_json,
        layer_table(model),
        f"trained on {clips} clip{'s' * (clips > 1)} in {effort}, on {device.name}",
        f"digest {model.digest}",
        f"wrote {', '.join(map(str, files))}",
    )
