"""`accel features`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import typer

from accel.host.cli.common import (
    DEFAULT_ENGINE,
    Backend,
    Engine,
    Json,
    Modality,
    Scheduler,
    ValueRange,
    finish,
    note,
    ran_on,
)
from accel.host.cli.progress import showing_progress
from accel.host.workloads.isa.command import Clips, Depth, SkipBad, note_skipped


def features(
    model: Annotated[Path, typer.Argument(help="A model from `accel train` or `accel actions fit`.")],
    inputs: Clips,
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for one .npy file a clip.")],
    depth: Depth = None,
    skip_bad: SkipBad = False,
    modality: Modality = None,
    value_range: ValueRange = None,
    backend: Backend = None,
    engine: Engine = DEFAULT_ENGINE,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Write each clip's dense descriptors. Run it again to go on where it stopped."""
    from accel.host.actions.export.folder import export_features
    from accel.host.devices import open_device
    from accel.host.files.video import find_clips
    from accel.host.workloads.isa.model import IsaModel

    def announce(size: int) -> None:
        note(f"writing about {size / 1e6:,.1f} MB to {output}")

    started = time.perf_counter()
    loaded, clips = (
        IsaModel.load(model),
        find_clips(inputs, depth, modality=modality, value_range=value_range),
    )
    with (
        open_device(backend, engine=engine, scheduler=scheduler) as device,
        showing_progress() as progress,
    ):
        export = export_features(
            device, loaded, clips, output, skip_bad=skip_bad, progress=progress, announce=announce
        )
    seconds, frames = time.perf_counter() - started, sum(written.frames for written in export.files)
    note_skipped(export.skipped)
    result = {
        "digest": export.digest,
        "frames": frames,
        "seconds": seconds,
        "clips": len(export.files),
        "reused": export.reused,
        "skipped": export.skipped,
        "files": [output / written.file for written in export.files],
        **ran_on(device),
    }
    finish(
        result,
        as_json,
        f"{len(export.files)} files in {output} ({export.reused} were there already)",
        f"{frames:,} frames in {seconds:.1f} s, on {device.name}",
        f"digest {export.digest}",
    )
