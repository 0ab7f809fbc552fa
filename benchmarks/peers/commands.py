"""Short scripts that do the commands' jobs: `python -m benchmarks.peers.commands JOB INPUT... OUTPUT`.

Each imports only what it needs, since its start-up is timed.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def _frames(video: Path) -> Iterator[np.ndarray]:
    import cv2

    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def signs(model: Path, source: Path) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    for frame in _frames(source):
        (maps,) = session.run(None, {"image": frame[None, None].astype(np.float32)})
        print(np.argwhere(maps[0, 0] >= 0))


def quantise(model: Path, samples: Path, output: Path) -> None:
    from benchmarks.peers.runtime import quantised

    quantised(model, np.load(samples), output.parent)


def network(model: Path, samples: Path, output: Path) -> None:
    import onnxruntime

    session, x = onnxruntime.InferenceSession(model), np.load(samples)
    batches = np.array_split(x, -(-len(x) // 32))
    np.save(
        output, np.concatenate([session.run(None, {session.get_inputs()[0].name: x})[0] for x in batches])
    )


def tflite(model: Path, samples: Path, output: Path) -> None:
    from benchmarks.peers.litert import interpreter

    run = interpreter(model, len(os.sched_getaffinity(0)))
    np.save(output, np.concatenate([run(x[None]) for x in np.load(samples)]))


def gaussian(picture: Path, output: Path) -> None:
    import cv2

    cv2.imwrite(output, cv2.GaussianBlur(cv2.imread(picture, cv2.IMREAD_UNCHANGED), (0, 0), 2))


def flow(video: Path, output: Path) -> None:
    import cv2

    from benchmarks.peers.flow import opencv_flows

    output.mkdir()
    estimate = opencv_flows()["OpenCV DIS medium"]
    for number, pair in enumerate(itertools.pairwise(_frames(video))):
        cv2.writeOpticalFlow(str(output / f"{number}.flo"), estimate(*pair))


def features(model: Path, folder: Path, output: Path) -> None:
    from accel import IsaModel
    from accel.host.workloads.isa.patches.volumes import chunk_length
    from benchmarks.peers.features import WAYS, in_torch

    output.mkdir()
    loaded = IsaModel.load(model)
    describe, length = (
        in_torch(loaded, WAYS["PyTorch float32, conv3d, channels last"]),
        chunk_length(loaded.recipe),
    )
    reach, stride = loaded.recipe.reach[0], loaded.recipe.stride[0]
    for video in folder.glob("*.avi"):
        levels = np.stack(list(_frames(video)))[..., None]
        starts = range(0, len(levels) - reach + 1, length - reach + stride)
        parts = [describe(levels[start : start + length]).astype(np.float16) for start in starts]
        np.save(output / video.stem, np.concatenate(parts))


def train(name: Path, folder: Path, output: Path) -> None:
    from accel.algorithms.isa.recipe import RECIPES
    from benchmarks.peers.training import train_stack

    recipe, random, videos = RECIPES[name.name], np.random.default_rng(0), list(folder.glob("*.avi"))
    blocks, count = [], -(-recipe.patches // len(videos))
    for video in videos:
        windows = np.lib.stride_tricks.sliding_window_view(np.stack(list(_frames(video))), recipe.reach)
        blocks.append(windows[tuple(random.integers(0, extent, count) for extent in windows.shape[:3])])
    np.savez(output, *train_stack(random.permutation(np.concatenate(blocks)), recipe))


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
