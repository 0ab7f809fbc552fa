"""Running a target on all of its samples."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from accel.host.devices import Device, Session
from accel.host.devices.batches import run_in_batches
from accel.host.targets.target import Target
from accel.ir.axes import with_views
from accel.ir.program import Kernel, Loop, Program, Step, kernels
from accel.ir.view import View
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


def batched(program: Program, count: int) -> Program:
    """A program that runs `count` samples side by side, each to the same bits as alone."""
    buffers = {
        old: old if old.role == "constant" else replace(old, size=old.size * count) for old in program.buffers
    }

    def view(old: View) -> View:
        step = 0 if old.buffer.role == "constant" else old.buffer.size
        return View(buffers[old.buffer], old.offset, (step, *old.strides), old.dynamic and view(old.dynamic))

    def step(old: Step) -> Step:
        if isinstance(old, Kernel):
            return with_views(old, (count, *old.shape), view)
        return Loop(old.count, tuple(map(step, old.body)))

    ports = {
        name: replace(port, buffer=buffers[port.buffer], shape=(count, *port.shape))
        for name, port in program.ports.items()
    }
    return Program(ports, tuple(map(step, program.steps)))


def _at_once(program: Program, device: Device, runs: int) -> int:
    """On a processor, a small network spends its time starting kernels unless samples share them."""
    views = [view for kernel, _ in kernels(program.steps) for view in kernel.reads + kernel.writes]
    sequential = program.named("state") or any(view.dynamic for view in views)
    if sequential or not device.prefers_batches:
        return 1
    each = sum(buffer.nbytes for buffer in program.buffers if buffer.role != "constant")
    return 1 << int(math.log2(max(min(WORKING_SET // max(each, 1), MOST_AT_ONCE, runs // 8), 1)))


def run_target(target: Target, device: Device) -> Results:
    """Run each sample in turn, the states carrying on."""
    program, batch = target.program, target.samples
    ports = program.named("output")
    integers = {name: np.empty((batch.runs, *port.shape), port.format.dtype) for name, port in ports.items()}
    saturated, seconds = 0, 0.0
    if program.steps:
        count = _at_once(program, device, batch.runs)
        with device.load(batched(program, count) if count > 1 else program) as session:
            for name in target.inputs.keys() & program.named("state").keys():
                session.write(name, target.inputs[name])
            inputs = {name: batch.arrays[name] for name in program.named("input") if name in batch.arrays}
            start = time.perf_counter()
            saturated = _run_all(session, inputs, integers, batch.runs, count)
            seconds = time.perf_counter() - start
    outputs = {
        name: np.zeros((batch.runs, *shape), np.float32) for name, shape in target.empty_outputs.items()
    }
    for name, port in ports.items():
        exact = port.format.bits <= 24 and abs(port.format.fraction) < 100
        outputs[name] = np.ldexp(
            integers[name].astype(np.float32 if exact else np.float64), -port.format.fraction
        )
    joined = [{name: batch.joined(array) for name, array in each.items()} for each in (outputs, integers)]
    return Results(joined[0], digest(joined[1]), saturated, seconds)


def _run_all(
    session: Session, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray], runs: int, count: int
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
