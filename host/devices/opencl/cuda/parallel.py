"""Building many OpenCL programs on several cores."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import pyopencl as cl

from accel.host.devices.opencl.building import built, context_for

MOST_WORKERS = 12
"""NVIDIA's driver starts them one after another, so more would come too late."""
BYTES_PER_WORKER = 4 << 30
"""Of the device's memory. A worker takes about an eighth of that while it lives."""

Binary = tuple[int, bytes]
"""A source's number, and what the driver makes of it."""


class Builders:
    """This process and any workers, which serve one call of `binaries`. Closing ends them."""

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self._workers: list[subprocess.Popen[str]] = []
        self._sources: Sequence[str] = ()
        self._has_sources = threading.Event()
        self._waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Binary] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:
            worker.kill()
        self._has_sources.set()

    def start(self, workers: int) -> None:
        """Have so many workers, or as many as the machine has room for. They take a second to get ready."""
        device, pipe = self.device, subprocess.PIPE
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(workers, cores - 1, device.global_mem_size // BYTES_PER_WORKER + 1, MOST_WORKERS)
        script, number = Path(__file__).with_name("worker.py"), device.platform.get_devices().index(device)
        command = [sys.executable, "-P", str(script), device.platform.name, str(number)]
        with suppress(OSError):
            while len(self._workers) < workers:
                worker = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
                )
                self._workers.append(worker)
                threading.Thread(target=self._feed, args=(worker,), daemon=True).start()

    def binaries(self, sources: Sequence[str]) -> Iterator[Binary]:
        """Each source's binary, as they finish. This process builds whatever a worker fails at."""
        self._sources = sources
        for number in sorted(range(len(sources)), key=lambda number: -len(sources[number])):
            self._waiting.put(number)
        self._has_sources.set()
        for _ in sources:
            number, binary = self._next()
            yield number, binary or bytes(built(context_for(self.device), sources[number]).binaries[0])

    def _next(self) -> Binary:
        """A worker's answer, or else a source that is still to be built, which has an empty binary."""
        with suppress(queue.Empty):
            return self._answers.get_nowait()
        with suppress(queue.Empty):
            return self._waiting.get_nowait(), b""
        return self._answers.get()

    def _feed(self, worker: subprocess.Popen[str]) -> None:
        """Keep a worker busy until nothing waits, or it fails."""
        assert worker.stdin and worker.stdout
        with suppress(OSError, ValueError, queue.Empty), worker:
            json.loads(worker.stdout.readline())
            self._has_sources.wait()
            while True:
                number, binary = self._waiting.get_nowait(), b""
                try:
                    print(json.dumps(self._sources[number]), file=worker.stdin, flush=True)
                    binary = json.loads(worker.stdout.readline()).encode("latin-1")
                finally:
                    self._answers.put((number, binary))
