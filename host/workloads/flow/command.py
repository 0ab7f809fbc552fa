"""`accel flow`."""

from __future__ import annotations

import dataclasses
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from accel.host.cli.common import (
    DEFAULT_ENGINE,
    Backend,
    Engine,
    Json,
    Modality,
    Seed,
    ValueRange,
    finish,
    ran_on,
)
from accel.host.cli.progress import showing_progress


def flow(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="A video, a folder of frames, an array file, or pictures."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", help="A .flo file, a folder for .flo files, a picture or a video.")
    ],
    frame: Annotated[
        int | None, Option(min=0, help="Only the motion from this frame, counted from 0, to the next.")
    ] = None,
    picture: Annotated[Path | None, Option(help="Also write a colour-wheel picture or video.")] = None,
    confidence: Annotated[
        Path | None, Option(help="Also write the confidence, as a picture or video.")
    ] = None,
    full_speed: Annotated[float | None, Option(help="Pixels a frame that get the full colour.")] = None,
    method: Annotated[str, Option(help="The last stage: least-squares or quotient.")] = "least-squares",
    window: Annotated[
        int | None, Option(help="Frames that an estimate looks at. Default: 8, or 23 for the quotient.")
    ] = None,
    levels: Annotated[int | None, Option(help="Least squares: the most pyramid levels.")] = None,
    order: Annotated[int, Option(help="Quotient: the highest spatial derivative.")] = 4,
    directions: Annotated[int, Option(help="Quotient: directions around the circle.")] = 24,
    taps: Annotated[int | None, Option(help="Quotient: the size of the spatial filters.")] = None,
    modality: Modality = None,
    value_range: ValueRange = None,
    backend: Backend = None,
    engine: Engine = DEFAULT_ENGINE,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Estimate optical flow with the Multichannel Gradient Model."""
    from accel.algorithms.flow.model import FlowModel
    from accel.host.devices import open_device
    from accel.host.workloads.flow.job import FlowJob

    start = time.perf_counter()
    model = FlowModel(method.strip().lower(), window, levels, order, directions, taps)
    job = FlowJob(inputs, output, picture, confidence, frame, full_speed, modality, value_range)
    with open_device(backend, engine=engine) as device, showing_progress() as show:
        summary = job.run(device, model, lambda done, total: show("flow", done, total, ""))
    seconds = time.perf_counter() - start
    finish(
        {**dataclasses.asdict(summary), "seconds": seconds, **ran_on(device, seed), "output": output},
        as_json,
        f"wrote {output}: {summary.frames} frame(s) in {seconds:.1f} s on {device.name}",
        f"mean speed {summary.mean_speed:.2f} pixels a frame, confidence {summary.mean_confidence:.2f}",
    )
