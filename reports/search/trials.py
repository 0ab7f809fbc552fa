"""Compiling programs for many engines and predicting their cycles, on several cores or machines."""

from __future__ import annotations

import math
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from accel.compiler.image import compile_program
from accel.engine.config import DEFAULT_PRESET, PRESETS, EngineConfig
from accel.engine.extensions import Addition
from accel.errors import InputError
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.serialise import decode, encode
from accel.reports.energy import EnergyTable
from accel.reports.energy.engine import engine_bill
from accel.timing import MemoryModel, predict

LARGEST_WHOLE = 2_500_000
CROPPED = 400_000
"""A program of more than the first, in `rough_cycles`, is cropped to about the second."""

CROP_UNIT = 64
"""Cropped axes stay multiples of this, so that they fill any array."""


class Job(NamedTuple):
    """An engine, its memory if that is not the simulated one, and which form of the programs it runs."""

    form: str
    config: EngineConfig
    memory: MemoryModel | None = None


class Outcome(NamedTuple):
    """A program's cycles and dynamic energy, by kernel."""

    cycles: np.ndarray
    joules: np.ndarray


Trial = list[Outcome] | str
"""An outcome for each program, or else why the engine cannot run one."""

Forms = Mapping[str, Sequence[Program]]
"""By name, the same programs in several forms, such as precisions."""

Each = Callable[[Any, Sequence[Job]], Iterable[tuple[int, Trial]]]
"""A device's `each`."""


def rough_cycles(program: Program) -> float:
    """On the default engine, with each loop's body counted once, as it is compiled and played once."""
    rough = PRESETS[DEFAULT_PRESET]
    return sum(
        kernel.macs / rough.multipliers
        + (kernel.operations - kernel.macs + math.prod(kernel.shape)) / rough.lanes
        for kernel, _ in kernels(program.steps)
    )


def cropped(program: Program, allowance: float = 0) -> tuple[Program, np.ndarray]:
    """A program that does only the first part of each large kernel, and the share that is left of each.

    A program stays whole within `allowance` rough cycles, even if that is over `LARGEST_WHOLE`.
    """
    size, shares = rough_cycles(program), {kernel: 1.0 for kernel, _ in kernels(program.steps)}
    if size <= max(LARGEST_WHOLE, allowance):
        return program, np.ones(len(shares))

    def crop(step: Step) -> Step:
        if isinstance(step, Loop):
            return Loop(step.count, tuple(map(crop, step.body)))
        shape = list(step.shape)
        while shares[step] > CROPPED / size and max(shape, default=0) > CROP_UNIT:
            axis = shape.index(max(shape))
            shape[axis] = math.ceil(shape[axis] / 2 / CROP_UNIT) * CROP_UNIT
            shares[step] = math.prod(shape) / math.prod(step.shape)
        return Kernel(step.name, tuple(shape), step.stores)

    return replace(program, steps=tuple(map(crop, program.steps))), np.array(list(shares.values()))


def _try(forms: Forms, table: EnergyTable | None, job: Job) -> Trial:
    outcomes = []
    for program in forms[job.form]:
        try:
            image = compile_program(program, job.config)
        except InputError as error:
            return str(error)
        prediction = predict(image, job.memory)
        cycles = prediction.causes.sum(1)
        joules = engine_bill(image, prediction.events, table).by_layer if table else np.zeros(len(cycles))
        outcomes.append(Outcome(cycles, joules))
    return outcomes


_inherited: dict[str, Any] = {}
"""In a worker, what may hold a user's functions and so cannot be sent: it comes with the fork."""


def _start_worker(attempt: Callable[[Job], Trial], additions: tuple[Addition, ...]) -> None:
    # Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _inherited.update(attempt=attempt, additions=additions)


def _with_additions(job: Job, additions: tuple[Addition, ...]) -> Job:
    return job._replace(config=job.config.replace(additions=additions))


def _try_in_worker(job: Job) -> Trial:
    return _inherited["attempt"](_with_additions(job, _inherited["additions"]))


def _trying(
    encoded: Mapping[str, Sequence[Any]], table: EnergyTable | None, device: object
) -> AbstractContextManager[Callable[[Job], Trial]]:
    forms = {name: [decode(*each) for each in programs] for name, programs in encoded.items()}
    return nullcontext(partial(_try, forms, table))


class Trials:
    """Predicts the same programs on many engines: on a cluster, in `workers` processes or in this one.

    `additions` are the user's own, which those of the engines that are extended share. Without a `table`,
    energy is left at 0.
    """

    def __init__(
        self,
        forms: Forms,
        additions: tuple[Addition, ...],
        workers: int | Each = 0,
        table: EnergyTable | None = None,
    ) -> None:
        self._attempt, self._pool, self._spread = partial(_try, forms, table), None, None
        if callable(workers):
            encoded = {name: list(map(encode, programs)) for name, programs in forms.items()}
            self._spread = partial(workers, partial(_trying, encoded, table))
        # A program can hold a user's functions, so only a forked process can have it. That is safe on Linux.
        elif workers and sys.platform == "linux":
            self._pool = ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _start_worker, (self._attempt, additions)
            )

    def run(self, jobs: Iterable[Job]) -> Iterator[Trial]:
        """Processes start at once, so the caller can do other things before it reads the results."""
        if self._spread:
            return (trial for _, trial in sorted(self._spread(list(jobs)), key=lambda each: each[0]))
        if self._pool is None:
            return map(self._attempt, jobs)
        futures = [self._pool.submit(_try_in_worker, _with_additions(job, ())) for job in jobs]
        return (future.result() for future in futures)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
