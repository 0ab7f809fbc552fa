"""Running a target on all of its samples."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.host.devices import Device, Session
from accel.host.devices.batches import Sliceable, run_in_batches
from accel.host.targets.batch import LazyRuns
from accel.host.targets.pictures.samples import PictureArray
from accel.host.targets.target import Target
from accel.ir.batching import batched, is_batchable
from accel.ir.port import FAINT, Port
from accel.ir.program import Program
from accel.store import digest

WORKING_SET = 4 << 20
"""Bytes of tensors that the samples of one run may take, so that they stay in a processor's cache."""

MOST_AT_ONCE = 64


@dataclass(frozen=True)
class Results:
    """Real outputs with the samples on their first axis, and the digest of the integers behind them."""

    outputs: dict[str, np.ndarray]
    digest: str
    saturated: int
    seconds: float
    files: tuple[Path, ...] = ()
    """If the samples are pictures, each one's file."""


class _CheckedRuns:
    """Runs that are checked against their port as they are made, so that no picture is read twice."""

    def __init__(self, runs: LazyRuns, name: str, port: Port) -> None:
        self._runs, self._name, self._port = runs, name, port
        samples, seen = runs.samples, port.calibrated
        peak = np.abs(samples.preparation.ends).max() if isinstance(samples, PictureArray) else 0.0
        # If black and white are in the units of the calibration, a faint picture is only a dark one.
        if seen and peak >= FAINT * seen.faintest:
            self._port = replace(port, calibrated=replace(seen, faintest=0.0))

    def __getitem__(self, runs: slice) -> np.ndarray:
        inputs = self._runs[runs]
        for run, values in zip(range(len(self._runs))[runs], inputs):
            try:
                self._port.check(self._name, values)
            except InputError as error:
                raise InputError(f"{self._runs.describe(run)}: {error}") from None
        return inputs


def _at_once(program: Program, device: Device, runs: int) -> int:
    """On a processor, a small network spends its time starting kernels unless samples share them."""
    if not (device.prefers_batches and is_batchable(program)):
        return 1
    each = sum(buffer.nbytes for buffer in program.buffers if buffer.role != "constant")
    return 1 << int(math.log2(max(min(WORKING_SET // max(each, 1), MOST_AT_ONCE, runs // 8), 1)))


def run_target(target: Target, device: Device, *, saturate: bool = False) -> Results:
    """Run each of a target's samples in turn, the states carrying on.

    Args:
        target: The program and its samples.
        device: Where to run.
        saturate: Accept inputs and results that saturate far beyond what calibration saw.

    Returns:
        The real `outputs` with the samples on their first axis, the `digest` of their integers, how many
        values `saturated`, the `seconds` that it took and, if the samples are pictures, their `files`.
        For a program without outputs, the digest is that of its final states.

    Raises:
        InputError: If the formats would destroy a sample, far more values saturate than in calibration, or
            the formats were calibrated on random numbers.
    """
    target.require_real_formats()
    program, batch = target.program, target.samples
    ports = program.named("output")
    integers = {name: np.empty((batch.runs, *port.shape), port.format.dtype) for name, port in ports.items()}
    saturated, seconds, states = 0, 0.0, {}
    inputs = {name: batch.arrays[name] for name in program.named("input") if name in batch.arrays}
    is_checked = not (saturate or target.seeded)
    sources: dict[str, Sliceable] = dict(inputs)
    for name, array in inputs.items() if is_checked else ():
        if isinstance(array, LazyRuns):
            sources[name] = _CheckedRuns(array, name, program.ports[name])
        else:
            program.ports[name].check(name, array)
    if program.steps:
        count = _at_once(program, device, batch.runs)
        with device.load(batched(program, count) if count > 1 else program) as session:
            for name in target.inputs.keys() & program.named("state").keys():
                session.write(name, target.inputs[name])
            session.saturate = True
            start = time.perf_counter()
            saturated = _run_all(session, sources, integers, batch.runs, count)
            seconds = time.perf_counter() - start
            if not program.results:
                states = {name: session.download(name) for name in program.named("state")}
    if not target.seeded:
        program.check_indices(integers.__getitem__)
    if is_checked and saturated:
        clipped = sum(
            program.ports[name].saturated(program.ports[name].steps(x))[1]
            for name, array in inputs.items()
            for x in array
        )
        program.check_saturations(saturated - clipped, batch.runs)
    outputs = {
        name: np.zeros((batch.runs, *shape), np.float32) for name, shape in target.empty_outputs.items()
    }
    integers = {name: integers[name] for name in program.results}
    for name, port in program.results.items():
        fits_float32 = port.format.bits <= 24 and abs(port.format.fraction) < 100 and not port.floating
        outputs[name] = (
            np.ldexp(integers[name].astype(np.float32), -port.format.fraction)
            if fits_float32
            else port.real(integers[name])
        )
    joined = [{name: batch.joined(array) for name, array in each.items()} for each in (outputs, integers)]
    return Results(joined[0], digest(joined[1] | states), saturated, seconds, batch.files)


def _run_all(
    session: Session, inputs: Mapping[str, Sliceable], outputs: dict[str, np.ndarray], runs: int, count: int
) -> int:
    """Fill `outputs`, `count` samples at a time, and return the number of values that saturated."""
    run_in_batches(session, session.write, inputs, outputs, runs, count)
    saturated = session.saturations
    if saturated and (repeats := -runs % count):
        # The last run was filled up with the last sample, whose repeats must not be counted.
        last = {name: array[-1:] for name, array in inputs.items()}
        run_in_batches(session, session.write, last, {}, 1, count)
        saturated -= (session.saturations - saturated) // count * repeats
    return saturated
