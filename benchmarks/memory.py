"""The peak memory of each command on pictures and video, at the largest frame that it takes.

python -m benchmarks.memory [--backend B] [NAME...]

Pictures are colour PNG files of 16 bits, the worst case. Each command runs once, in a process of its own.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from accel import flow, imaging
from accel.host.files.pictures import write_picture
from accel.host.files.video.pixels import LARGEST_FRAME
from accel.host.files.video.writing import video_writer

SIDE = math.isqrt(LARGEST_FRAME)
FLOW_SIZE = (2304, 4096)
TILE = 256
LONG_CLIP = 48
"""Frames: more than an encoder looks ahead."""

FILTERS = ("gradient", "mean", "gaussian", "laplacian", "dilate", "diffuse")
COMMANDS = {
    **{name: f"image {name} a.png a.png -o out.tif" for name in ("add", "blend", "stereo")},
    **{name: f"image {name} a.png -o out.tif" for name in (*FILTERS, "corners")},
    "erode": "image erode a.png --size 31 --shape ellipse -o out.tif",
    "jacobi": "image diffuse a.png --solver jacobi --iterations 2 -o out.tif",
    "hog": "image hog a.png -o out.npy",
    "detect": "image detect a.png --template sign.png -o out.tif",
    "signs": "signs a.png --weights {data}/speedsign -o out.tif",
    "flow": "flow short.mp4 -o flow",
    "flow-videos": "flow long.mp4 -o flow.mp4 --confidence confidence.mp4",
    "quotient": "flow short.mp4 --method quotient -o quotient --picture quotient.mp4",
}


def write_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)
    tile = imaging.scenes.texture(random, (TILE, TILE), bits=16, channels=3)
    write_picture(folder / "a.png", np.tile(tile, (SIDE // TILE, SIDE // TILE, 1)))
    write_picture(folder / "sign.png", imaging.scenes.emblem(48))
    for name, frames in (("short.mp4", 3), ("long.mp4", LONG_CLIP)):
        with video_writer(folder / name, FLOW_SIZE, 25) as append:
            for frame in flow.moving_texture(random, (frames, TILE, TILE)):
                append(np.tile(frame, np.floor_divide(FLOW_SIZE, TILE)))


def peak_and_seconds(arguments: list[str], folder: Path) -> tuple[float, float]:
    """The process's largest resident set, in GiB."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    line, start = [sys.executable, "-m", "accel", *arguments], time.perf_counter()
    process = subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return usage.ru_maxrss / 2**20, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(COMMANDS)}")
    parser.add_argument("--backend")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # Linux starts a child's peak at its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as other:
            other.submit(write_inputs, Path(scratch)).result()
        print("| command | peak, GiB | seconds |\n|---|---|---|")
        for name in options.names or COMMANDS:
            data = Path(os.environ.get("ACCEL_DATA", "")).resolve()
            arguments = [word.format(data=data) for word in COMMANDS[name].split()]
            arguments += ["--backend", options.backend] if options.backend else []
            peak, seconds = peak_and_seconds(arguments, Path(scratch))
            print(f"| {name} | {peak:.2f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
