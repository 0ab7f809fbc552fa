"""Dense stacked-ISA descriptors, from a volume of 8-bit frames in the host's memory to an array there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import accel
from accel.algorithms.isa.network import DESCRIPTOR
from accel.host.actions.describing import Describer
from accel.host.workloads.isa.patches.volumes import volumes
from accel.host.workloads.isa.recipes import load_recipe
from accel.host.workloads.isa.sample_clip import camera_clips
from benchmarks.comparison import Bench, Row, agreement, ready
from benchmarks.peers.features import WAYS, by_product, in_torch


def compared(bench: Bench, name: str, colour: bool, *sizes: tuple[int, int]) -> Iterator[Row]:
    # Speed does not depend on how long the filters were trained.
    recipe = load_recipe(name)
    layers = tuple(replace(layer, steps=20) for layer in recipe.layers)
    recipe = replace(recipe, layers=layers, patches=4000, colour=colour)
    frames = camera_clips(64)["china"]
    model = accel.train(frames, recipe=recipe, backend=bench.device)
    for size in sizes:
        video = accel.open_clip(accel.open_clip(frames).read(size=size))
        levels = next(volumes(video, "image", recipe)).levels
        with Describer(bench.device, model, "image") as describer:
            row = bench.compare(
                f"features, recipe {name}, {' x '.join(map(str, levels.shape))}",
                "8-bit pixels and filters",
                ready(describer.dense, levels),
                {label: ready(in_torch(model, way), levels) for label, way in WAYS.items()},
            )
            ours = DESCRIPTOR.real(describer.dense(levels)["descriptors"])
        yield replace(row, note=agreement(ours, in_torch(model, by_product)(levels)))


def rows(bench: Bench) -> Iterator[Row]:
    yield from compared(bench, "actions", False, (120, 160))
    yield from compared(bench, "actions", True, (120, 160))
    yield from compared(bench, "full", False, (120, 160), (240, 320))
