"""Compiling programs for many engines and predicting their cycles, on several cores or machines."""

from __future__ import annotations

import math
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from accel.compiler.image import compile_program
from accel.engine.config import DEFAULT_PRESET, PRESETS, EngineConfig
from accel.engine.extensions import Addition
from accel.errors import InputError
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.serialise import decode, encode
from accel.timing import MemoryModel, predict

LARGEST_WHOLE = 2_500_000
CROPPED = 400_000
"""A program of more than the first, in rough cycles of the default engine, is cropped to about the second."""

CROP_UNIT = 64
"""Cropped axes stay multiples of this, so that they fill any array."""

Trial = list[np.ndarray] | str
"""For each program its kernels' cycles, or else why the engine cannot run one."""


Engine = tuple[EngineConfig, MemoryModel | None]
Each = Callable[[Any, Sequence[Engine]], Iterable[tuple[int, Trial]]]
"""A device's `each`."""


def cropped(program: Program) -> tuple[Program, np.ndarray]:
    """A program that does only the first part of each large kernel, and the share that is left of each."""
    listed = [kernel for kernel, _ in kernels(program.steps)]
    rough = PRESETS[DEFAULT_PRESET]
    sizes = [
        kernel.macs / rough.multipliers
        + (kernel.operations - kernel.macs + math.prod(kernel.shape)) / rough.lanes
        for kernel in listed
    ]
    if sum(sizes) <= LARGEST_WHOLE:
        return program, np.ones(len(listed))
    shares = dict.fromkeys(listed, 1.0)

    def crop(step: Step) -> Step:
        if isinstance(step, Loop):
            return Loop(step.count, tuple(map(crop, step.body)))
        shape = list(step.shape)
        while shares[step] > CROPPED / sum(sizes) and max(shape, default=0) > CROP_UNIT:
            axis = shape.index(max(shape))
            shape[axis] = math.ceil(shape[axis] / 2 / CROP_UNIT) * CROP_UNIT
            shares[step] = math.prod(shape) / math.prod(step.shape)
        return Kernel(step.name, tuple(shape), step.stores)

    return replace(program, steps=tuple(map(crop, program.steps))), np.array(list(shares.values()))


def _try(programs: Sequence[Program], config: EngineConfig, memory: MemoryModel | None) -> Trial:
    try:
        return [predict(compile_program(program, config), memory).causes.sum(1) for program in programs]
    except InputError as error:
        return str(error)


_inherited: dict[str, Any] = {}
"""In a worker, what may hold a user's functions and so cannot be sent: it comes with the fork."""


def _start_worker(programs: Sequence[Program], additions: tuple[Addition, ...]) -> None:
    # Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _inherited.update(programs=programs, additions=additions)


def _try_in_worker(config: EngineConfig, memory: MemoryModel | None) -> Trial:
    return _try(_inherited["programs"], config.replace(additions=_inherited["additions"]), memory)


def _trying(encoded: Sequence[Any], device: object) -> AbstractContextManager[Callable[[Engine], Trial]]:
    programs = [decode(*each) for each in encoded]
    return nullcontext(lambda engine: _try(programs, *engine))


class Trials:
    """Predicts the same programs on many engines: on a cluster, in `workers` processes or in this one.

    `additions` are the user's own, which those of the engines that are extended share.
    """

    def __init__(
        self, programs: Sequence[Program], additions: tuple[Addition, ...], workers: int | Each = 0
    ) -> None:
        self.programs, self._pool, self._spread = programs, None, None
        if callable(workers):
            self._spread = partial(workers, partial(_trying, [encode(program) for program in programs]))
        # A program can hold a user's functions, so only a forked process can have it. That is safe on Linux.
        elif workers and sys.platform == "linux":
            self._pool = ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _start_worker, (programs, additions)
            )

    def run(self, engines: Iterable[Engine]) -> Iterator[Trial]:
        """Processes start at once, so the caller can do other things before it reads the results."""
        if self._spread:
            return (trial for _, trial in sorted(self._spread(list(engines)), key=lambda each: each[0]))
        if self._pool is None:
            return (_try(self.programs, *each) for each in engines)
        futures = [
            self._pool.submit(_try_in_worker, config.replace(additions=()), memory)
            for config, memory in engines
        ]
        return (future.result() for future in futures)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
