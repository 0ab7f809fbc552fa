"""A Dask cluster whose client, scheduler and workers each have a network namespace of their own.

Each worker is held to one core. It writes the features of sample clips with more and more workers. Then,
during one such run and during training, a worker is killed and another joins. All digests must agree.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.host.actions.export.folder import export_features
from accel.host.files.video.screening import Progress, silent
from accel.host.workloads.isa.recipes import load_recipe
from benchmarks import namespaces
from benchmarks.timing import duration, print_table, timed

SERVING = """
import asyncio, logging, distributed
logging.disable(logging.CRITICAL)

async def serve(kind, *arguments, **options):
    async with kind(*arguments, host=ADDRESS, dashboard=False, **options) as server:
        await server.finished()
"""
SCHEDULER = "asyncio.run(serve(distributed.Scheduler, port=8786))"
WORKER = "asyncio.run(serve(distributed.Worker, {scheduler!r}, nthreads=1, memory_limit=None))"

Work = Callable[[accel.Device, Progress], str]
"""Does something on a device, and returns the digest of the result."""


@dataclass(frozen=True)
class Run:
    work: str
    workers: str
    seconds: float
    digest: str
    late_worker_used: bool | None = None


class Site:
    """A scheduler and its workers."""

    def __init__(self, network: namespaces.Network) -> None:
        self._network, self._cores = network, sorted(os.sched_getaffinity(0))
        head = network.machine(SERVING, SCHEDULER)
        head.start()
        self.scheduler = f"tcp://{head.address}:8786"

    def worker(self, place: int) -> namespaces.Machine:
        """One that loads its libraries now, and joins when it is started."""
        prepare = f"{SERVING}\nimport accel.host.actions.export.records"
        core = self._cores[place % len(self._cores)]
        return self._network.machine(prepare, WORKER.format(scheduler=self.scheduler), core)


def features(model: accel.IsaModel, clips: Path, device: accel.Device, progress: Progress) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return export_features(device, model, accel.find_clips(clips), Path(folder), progress=progress).digest


def training(clips: Path, device: accel.Device, progress: Progress) -> str:
    small = load_recipe("small")
    recipe = replace(small, layers=tuple(replace(layer, steps=60) for layer in small.layers), patches=4000)
    return accel.train(clips, recipe=recipe, backend=device, progress=progress).digest


def disturbed(
    work: Work, cluster: accel.Device, stage: str, victims: list[namespaces.Machine], late: namespaces.Machine
) -> tuple[float, str, bool]:
    """At the first report of a stage, the victims are killed and the late worker starts."""
    reports = 0

    def progress(name: str, done: int, total: int, remark: str) -> None:
        nonlocal reports
        reports += name == stage and done > 0
        if name == stage and done > 0 and reports == 1:
            for victim in victims:
                victim.kill()
            late.start()

    digest, seconds = timed(partial(work, cluster, progress))
    return seconds, digest, any(f"//{late.address}:" in member.address for member in cluster.used)


def runs(site: Site, count: int, clips: Path, backend: str | None) -> Iterator[Run]:
    *workers, second_late, first_late = [site.worker(place) for place in (*range(count), 0, 0)]
    first_clip = min(clips.iterdir())
    with accel.open_device(backend) as device:
        # Speed does not depend on how long the filters were trained.
        full = load_recipe("full")
        recipe = replace(full, layers=tuple(replace(layer, steps=2) for layer in full.layers), patches=4000)
        describe = partial(features, accel.train(first_clip, recipe=recipe, backend=device), clips)
        train = partial(training, first_clip)
        for name, work in (("features", describe), ("training", train)):
            digest, seconds = timed(partial(work, device, silent))
            yield Run(name, "no cluster", seconds, digest)

    workers[0].start()
    with accel.open_device(backend, scheduler=site.scheduler) as cluster:
        for number, worker in enumerate(workers, 1):
            if number > 1:
                worker.start()
            while len(cluster.current_members()) < number:
                cluster.client.wait_for_workers(number, timeout=120)
            digest, seconds = timed(partial(describe, cluster, silent))
            yield Run("features", str(number), seconds, digest)
        outcome = disturbed(describe, cluster, "features", workers[:1], first_late)
        yield Run("features", f"{count}: one is killed, and one joins", *outcome)
        outcome = disturbed(train, cluster, "image layer 1", [first_late, *workers[1:]], second_late)
        yield Run("training", f"{count}: all are killed, and one joins", *outcome)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--backend")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if reason := namespaces.why_not():
        sys.exit(reason)
    namespaces.isolate()
    with tempfile.TemporaryDirectory() as clips, namespaces.Network() as network:
        site, frames = Site(network), accel.camera_clips(frames=200)["china"]
        for number in range(options.clips):
            np.save(Path(clips) / f"{number:03}.npy", np.roll(frames, number, axis=2))
        found = list(runs(site, options.workers, Path(clips), options.backend))
    if options.json:
        print(json.dumps([asdict(run) for run in found]))
    else:
        used = {None: "", True: "yes", False: "no"}
        rows = [
            (x.work, x.workers, duration(x.seconds), x.digest[:12], used[x.late_worker_used]) for x in found
        ]
        print_table(("work", "workers", "time", "digest", "late worker used"), rows)
    if len({(run.work, run.digest) for run in found}) != len({run.work for run in found}):
        sys.exit("the result depends on the workers")


if __name__ == "__main__":
    main()
