"""What a speed benchmark is given, and what it gives back."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

import accel
from benchmarks.timing import medians

Call = Callable[[], object]
SetUp = Callable[[], Call]
"""Does what a user does once, such as importing a model and compiling it, and returns what they repeat."""

Resource = TypeVar("Resource")

OTHERS = "every other workload"


class Missing(Exception):
    """Something that the rest of a benchmark needs is not there."""


@dataclass(frozen=True)
class Row:
    """Times are in seconds, and a first one includes the set-up.

    The summary joins the rows of one `goal`, whose ratios should reach `least`. It omits those with none.
    """

    work: str
    precision: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    first: float | None = None
    peer_first: float | None = None
    goal: str | None = OTHERS
    least: float = 0.5
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds


def ready(function: Callable[..., object], *arguments: object, **options: object) -> SetUp:
    """For a function that needs no set-up, or does it in its first call."""
    return lambda: partial(function, *arguments, **options)


def agreement(ours: np.ndarray, theirs: np.ndarray) -> str:
    """A note on how close two results are."""
    return f"agrees to {20 * np.log10(theirs.std() / np.sqrt(np.mean((ours - theirs) ** 2))):.0f} dB"


class Bench(ExitStack):
    """The device under test, the cores that a peer may use, and a folder that is removed afterwards."""

    def __init__(self, backend: str | None, scratch: Path) -> None:
        super().__init__()
        self.backend, self.scratch = backend, scratch
        self.device = self.enter_context(accel.open_device(backend))
        self.on_gpu = self.device.is_gpu
        self.cores = len(os.sched_getaffinity(0))
        self._kept = self.enter_context(ExitStack())

    def data(self, name: str) -> Path:
        """A file or folder under ACCEL_DATA."""
        path = Path(os.environ.get("ACCEL_DATA", "ACCEL_DATA")) / name
        if not path.exists():
            raise Missing(f"there is no {path}")
        return path.absolute()

    def keep(self, resource: AbstractContextManager[Resource]) -> Resource:
        """Hold a session or the like open until the end of the next comparison."""
        return self._kept.enter_context(resource)

    def compare(
        self,
        work: str,
        precision: str,
        ours: SetUp,
        peers: Mapping[str, SetUp],
        *,
        per: int = 1,
        seconds: float = 0.3,
        **fields: object,
    ) -> Row:
        """Ours beside the fastest peer, each timed for `seconds`. A call does the work `per` times."""
        calls, firsts = [], []
        with self._kept:
            for set_up in (ours, *peers.values()):
                start = time.perf_counter()
                calls.append(set_up())
                calls[-1]()
                firsts.append(time.perf_counter() - start)
            own, *others = (each / per for each in medians(*calls, seconds=seconds))
        best, first, peer = min(zip(others, firsts[1:], peers), default=(None, None, ""))
        return Row(work, precision, own, peer, best, firsts[0], first, **fields)


def resident(bench: Bench, program: accel.Program, inputs: Mapping[str, np.ndarray], runs: int) -> Call:
    """A call that runs a program several times, on inputs that stay on the device."""
    session = bench.keep(bench.device.load(program))
    session(inputs)
    return partial(session.run, runs)
