"""`accel demo`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from accel.errors import UnavailableError
from accel.host.cli import common
from accel.host.cli.progress import showing_progress
from accel.host.workloads.isa.command import Depth, layer_table, save_pictures

if TYPE_CHECKING:
    from accel.host.files.video import Clip
    from accel.host.workloads.isa.model import IsaModel

_FOLDER = Path("accel-demo")


def _trained(clips: list[Clip], backend: str, engine: str, seed: int) -> tuple[IsaModel, dict[str, Any]]:
    """The model that one backend learns, and the record of that run."""
    from accel.host.devices import open_device
    from accel.host.workloads.isa.driver import train

    common.note("on rtl (the first run builds the simulator)" if backend == "rtl" else f"on {backend}")
    started = time.perf_counter()
    with open_device(backend, engine=engine) as device, showing_progress() as progress:
        model = train(clips, recipe="small", backend=device, seed=seed, progress=progress)
        cycles = getattr(device, "cycles", None)
    seconds = time.perf_counter() - started
    record = {"digest": model.digest, "seconds": seconds, "cycles": cycles}
    return model, common.ran_on(device, seed) | record


def demo(
    video: Annotated[Path | None, typer.Argument(help="Your own video. Default: a built-in sample.")] = None,
    output: Annotated[Path, typer.Option("-o", "--output", help="The results' folder.")] = _FOLDER,
    depth: Depth = None,
    modality: common.Modality = None,
    value_range: common.ValueRange = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Train recipe `small` on NumPy, OpenCL and the simulated engine, and show that they agree."""
    from accel.host.files.video import find_clips
    from accel.host.workloads.isa import sample_clip

    inputs = video or sample_clip.camera_clips().values()
    clips = find_clips(inputs, depth, modality=modality, value_range=value_range)
    source = str(video or sample_clip.DESCRIPTION)
    common.note(f"training on {source}")
    model, reference = _trained(clips, "numpy", engine, seed)
    runs, missing = [reference], {}
    for backend in ("opencl", "rtl"):
        try:
            runs.append(_trained(clips, backend, engine, seed)[1])
        except UnavailableError as error:
            missing[backend] = str(error)

    path = output / "model.accel"
    model.save(path)
    files = [path, *save_pictures(model, path)]
    identical = all(run["digest"] == model.digest for run in runs)
    if not identical:
        verdict = "THE BACKENDS DISAGREE; `accel check isa-step` finds where"
    elif len(runs) > 1:
        verdict = f"all {len(runs)} learned the same bits"
    else:
        verdict = "there was nothing to compare with"
    rows = [
        (run["backend"], run["digest"][:16], f"{run['seconds']:.1f}", run["cycles"] or "") for run in runs
    ]
    result = {"input": source, "identical": identical, "runs": runs, "unavailable": missing, "files": files}
    result |= {key: run[key] for run in runs for key in ("engine", "design_hash", "seed") if key in run}
    common.finish(
        result | {"layers": [layer.report for layer in model.layers]},
        as_json,
        f"Stacked ISA, recipe small, on {source}\n",
        layer_table(model) + "\n",
        common.table(("backend", "digest", "seconds", "cycles"), rows) + "\n",
        *(f"{backend} did not run: {reason}" for backend, reason in missing.items()),
        verdict,
        *(f"{what}: {file}" for what, file in zip(("model", "filters", "loss curve"), files)),
    )
    raise typer.Exit(0 if identical else 1)
