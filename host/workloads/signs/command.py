"""`accel signs`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from accel.errors import InputError
from accel.host.cli import common


def signs(
    source: Annotated[
        Path, typer.Argument(metavar="IMAGE", help="A picture, a video or a folder of frames.")
    ],
    weights: Annotated[Path, typer.Option(help="The folder of weight01.bin to bias04.bin.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A picture or a video, with the boxes drawn in.")
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="BACKENDS", help="Compare every layer of the first frame, as in numpy,opencl,rtl."
        ),
    ] = None,
    profile: Annotated[Path | None, typer.Option(help="Write each layer's cost to this CSV file.")] = None,
    bits: Annotated[int, typer.Option(min=2, max=16, help="The width of the weights.")] = 16,
    modality: common.Modality = None,
    value_range: common.ValueRange = None,
    backend: common.Backend = None,
    engine: common.Engine = common.DEFAULT_ENGINE,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Find speed signs from 30 to 100 km/h."""
    import time
    from contextlib import ExitStack
    from dataclasses import asdict

    from accel.algorithms.signs.network import FIELD
    from accel.files import refuse_overwriting, replacing
    from accel.host.crosscheck import describe
    from accel.host.devices import open_device
    from accel.host.devices.names import compared_backends
    from accel.host.files.pictures import PICTURES, check_suffix
    from accel.host.files.video import open_clip
    from accel.host.files.video.discovery import files_of
    from accel.host.files.video.writing import VIDEOS
    from accel.host.workloads.signs.driver import Detector, annotating, layer_difference
    from accel.host.workloads.signs.weights import read_weights

    layers, clip = read_weights(weights), open_clip(source, modality=modality, value_range=value_range)
    size = (clip.header.height, clip.header.width)
    if min(size) < FIELD:
        raise InputError(
            f"{source}: is {size[1]} x {size[0]}, smaller than a sign's {FIELD} x {FIELD} pixels"
        )
    for path, suffixes in ((output, PICTURES + VIDEOS), (profile, (".csv",))):
        if path:
            refuse_overwriting(path, files_of([clip]))
            check_suffix(path, *suffixes)
    with ExitStack() as stack:
        device = stack.enter_context(open_device(backend, engine=engine))
        names = [] if check is None else compared_backends(check, "--check")
        compared = {name: stack.enter_context(open_device(name, engine=engine)) for name in names}
        difference = layer_difference(layers, next(clip.frames()), compared, bits) if compared else None
        detector = stack.enter_context(Detector(layers, size, device, bits))
        draw = stack.enter_context(annotating(output, clip)) if output else None
        start, found = time.perf_counter(), []
        for image in clip.frames():
            found.append(detector(image))
            if draw:
                draw(found[-1])
        seconds = time.perf_counter() - start
        if profile:
            stack.enter_context(replacing(profile)).write_text(detector.profile_csv())

    rows = [
        ({"frame": frame} if len(found) > 1 else {}) | asdict(detection)
        for frame, detections in enumerate(found)
        for detection in detections
    ]
    result: dict[str, Any] = {
        "detections": rows,
        "frames": len(found),
        "seconds": seconds,
        **common.engine_provenance(compared.values(), seed),
        **common.ran_on(device, seed),
    }
    lines = [f"{len(rows)} detection(s) in {len(found)} frame(s), on {device.name} in {seconds:.3g} s"]
    if rows:
        lines.insert(0, common.table(list(rows[0]), ([str(cell) for cell in row.values()] for row in rows)))
    if compared:
        result |= {"identical": difference is None} | ({"first_difference": difference} if difference else {})
        lines.append(
            describe(difference) if difference else f"every layer is identical on {', '.join(compared)}"
        )
    common.finish(result, as_json, *lines)
    raise typer.Exit(1 if difference else 0)
