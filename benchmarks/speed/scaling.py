"""More workers, and more video. The peer is accel itself: with one worker, or with a tenth of the video.

Workers are processes of a local cluster, each held to one core. They write the dense features of the KTH
clips into a new folder, and a time includes checking and decoding. The longer video is one KTH clip played 40
times and not 4, in H.264. It runs as a command, whose time is divided by ten.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import psutil

import accel
from accel.host.actions.export.folder import export_features
from accel.host.workloads.isa.recipes import load_recipe
from benchmarks.comparison import Bench, Call, Missing, Row
from benchmarks.timing import timed

PRECISION = "8-bit pixels and filters"


def _hold_to_core(process: int, core: int) -> None:
    for thread in psutil.Process(process).threads():
        os.sched_setaffinity(thread.id, {core})


def _features(bench: Bench, model: accel.IsaModel, members: list[accel.Device]) -> Row:
    digests, seconds = set(), {}
    for count in (2, 1, 2, 1, 2):
        clips, folder = accel.find_clips(bench.data("kth")), bench.scratch / "features"
        export, taken = timed(
            partial(export_features, accel.DeviceGroup(members[:count]), model, clips, folder)
        )
        digests.add(export.digest)
        seconds[count] = min(taken, seconds.get(count, taken))
        shutil.rmtree(folder)
    if len(digests) != 1:
        raise RuntimeError("the result depends on the number of workers")
    work = f"features of {len(clips)} clips, two workers"
    return Row(work, PRECISION, seconds[2], "one worker", seconds[1], goal="two workers", least=1.7)


def _steps(bench: Bench, members: list[accel.Device]) -> Row:
    target = accel.load_target("isa-step:batch=102400")

    def stepping(count: int) -> Call:
        session = bench.keep(accel.DeviceGroup(members[:count]).load(target.program))
        session(**target.inputs)
        return session.run

    work = "ISA step, batch 102,400, sharded over two workers"
    return bench.compare(
        work, "16 bits", partial(stepping, 2), {"one worker": partial(stepping, 1)}, seconds=2, goal=None
    )


def workers(bench: Bench, model: accel.IsaModel) -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise Missing("two workers need two cores")
    with accel.open_device(bench.backend, scheduler=f"local:{len(cores)}") as cluster:
        processes = cluster.client.run(os.getpid)
        for member, core in zip(cluster.members, cores):
            _hold_to_core(processes[member.address], core)
        yield _features(bench, model, cluster.members)
        yield _steps(bench, cluster.members)


def _played(source: Path, times: int, path: Path) -> Path:
    frames = accel.open_clip(source).read()
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"preset": "ultrafast"})
        stream.height, stream.width = frames.shape[1:]
        for frame in list(frames) * times:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    return path


def _command(*arguments: object) -> tuple[float, int]:
    """Its seconds, and its largest resident size in MiB."""
    started, largest = time.perf_counter(), 0
    line = [sys.executable, "-m", "accel", *map(str, arguments)]
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            largest = max(largest, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            raise RuntimeError(process.stderr.read())
    return time.perf_counter() - started, largest >> 20


def longer(bench: Bench, model: Path) -> Iterator[Row]:
    source = sorted(bench.data("kth").glob("*.avi"))[0]
    videos = [_played(source, times, bench.scratch / f"{times}.mp4") for times in (4, 40)]
    backend = ["--backend", bench.backend] if bench.backend else []
    for words in (["features", model], ["train", "--recipe", "small", "--no-pictures"]):
        # The first run of each compiles, which takes more memory than the work.
        outputs = (bench.scratch / f"{words[0]}{number}.accel" for number in range(4))
        *_, short, long = (_command(*words, x, "-o", y, *backend) for x, y in zip(videos * 2, outputs))
        work = f"`{words[0]}`, {accel.open_clip(videos[1]).frame_count:,} frames"
        note = f"{long[1]} MiB, and {short[1]} for a tenth"
        goal = "ten times the video"
        yield Row(work, PRECISION, long[0] / 10, "a tenth", short[0], goal=goal, least=10 / 11, note=note)


def rows(bench: Bench) -> Iterator[Row]:
    if bench.on_gpu:
        return
    # Speed does not depend on how long the filters were trained.
    full = load_recipe("full")
    recipe = replace(full, layers=tuple(replace(layer, steps=20) for layer in full.layers), patches=4000)
    path = bench.scratch / "model.accel"
    model = accel.train(sorted(bench.data("kth").glob("*.avi"))[0], path, recipe=recipe, backend=bench.device)
    yield from workers(bench, model)
    yield from longer(bench, path)
