"""Timing a command in fresh processes, beside a job of `benchmarks/peers/commands.py`."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.comparison import Bench, Row
from benchmarks.timing import empty_caches, timed

GOAL = "whole commands, warm"
OUTPUT = "result"
"""A name in the folder that each process starts in, which is empty."""

ENOUGH_SECONDS = 1.5


def _seconds(line: Sequence[object], environment: dict[str, str]) -> float:
    words, root = [sys.executable, "-m", *map(str, line)], str(Path(__file__).parents[2])
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | environment | {"PYTHONPATH": root}}
        result, seconds = timed(partial(subprocess.run, words, capture_output=True, text=True, **options))
    if result.returncode:
        raise RuntimeError(result.stderr)
    return seconds


def warm_seconds(line: Sequence[object], environment: dict[str, str]) -> float:
    times = [_seconds(line, environment)]
    while len(times) < 5 and sum(times) < ENOUGH_SECONDS:
        times.append(_seconds(line, environment))
    return statistics.median(times)


def compared(
    bench: Bench, work: str, ours: Sequence[object], peer: str = "", theirs: Sequence[object] = ()
) -> Row:
    line = ["accel", *ours, *(["--backend", bench.backend] if bench.backend else [])]
    caches = empty_caches(Path(tempfile.mkdtemp(dir=bench.scratch)))
    cold, warm = _seconds(line, caches), warm_seconds(line, caches)
    other = warm_seconds(["benchmarks.peers.commands", *theirs], {}) if peer else None
    return Row(work, "the default", warm, peer, other, cold, goal=GOAL)
