"""Errors of optical flow beside OpenCV's, on a generated texture and on the sequences in ACCEL_DATA."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import accel
from accel import flow
from accel.host.workloads.flow.estimator import flow_at
from accel.host.workloads.textures import angular_error, moving_texture, texture_flow
from benchmarks.peers.flow import opencv_flows
from benchmarks.timing import print_table

INNER = np.s_[12:-12, 12:-12]


def expanding_texture(device: accel.Device, size: int) -> Iterator[tuple[object, ...]]:
    motion = (1.3, -0.6), 4 / size
    clip = moving_texture(np.random.default_rng(0), (8, size, size), *motion)
    found = {name: peer(clip[3], clip[4]) for name, peer in opencv_flows().items()}
    for name, vectors in ({"accel, least-squares": flow_at(clip, 3, device).vectors} | found).items():
        yield name, float(angular_error(vectors, texture_flow((size, size), *motion))[INNER].mean())


def standard_sequences(device: accel.Device, folder: Path) -> Iterator[tuple[object, ...]]:
    models = {
        "defaults": flow.FlowModel(),
        "`--window 2`": flow.FlowModel(frames=2),
        "`--method quotient`": flow.FlowModel("quotient"),
    }
    errors = collections.defaultdict(list)
    for name, key in (("yosemite", "flow"), ("translating_tree", "flow_fitted")):
        sequence = np.load(folder / f"{name}.npz")
        clip, frame = sequence["frames"], int(sequence["ref_index"])
        valid = sequence.get("valid", np.ones(clip.shape[1:], bool))
        found = {label: flow_at(clip, frame, device, model).vectors for label, model in models.items()}
        found |= {label: peer(clip[frame], clip[frame + 1]) for label, peer in opencv_flows().items()}
        for label, vectors in found.items():
            errors[label].append(float(angular_error(vectors, sequence[key])[INNER][valid[INNER]].mean()))
    for label, row in errors.items():
        yield label, *row


if __name__ == "__main__":
    with accel.open_device() as device:
        print_table(["mean angular error, degrees", "expanding texture"], expanding_texture(device, 512))
        print()
        rows = standard_sequences(device, Path(os.environ["ACCEL_DATA"]) / "flow")
        print_table(["mean angular error, degrees", "Yosemite without sky", "translating tree"], rows)
