"""What a program is told about its samples, so that it can refuse data unlike them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from accel.ir.port import Calibrated
from accel.ir.program import Program, kernels
from accel.quantisation.judge import Verdict
from accel.quantisation.search import FLOOR_DB
from accel.quantisation.structure import stated_format

LOOSEST_TOLERANCE = 10 ** (-FLOOR_DB[8] / 20)
"""The most that clipping or rounding may change an input by, relative to its size."""

SATURATION_GROWTH = 8
SATURATED_SHARE = 1e-3
"""A run may saturate that many times what the worst sample did, and this share of all its values."""


def stated_range(ends: tuple[float, float]) -> Calibrated:
    """For an input whose range the model states."""
    return Calibrated(*ends, max(-ends[0], ends[1]), LOOSEST_TOLERANCE)


def guarded(verdict: Verdict, peaks: dict[str, np.ndarray], tolerance: float) -> Program:
    """The verdict's program, with its inputs' ranges and a limit on saturation."""
    calibration, program = verdict.design.calibration, verdict.program
    ports = dict(program.ports)
    for name, tensor in calibration.computation.inputs.items():
        if name not in ports:
            continue
        port, sizes = ports[name], peaks[name]
        if stated_format(tensor) is None:
            faintest = float(sizes[sizes > 0].min()) if sizes.any() else 0.0
            seen = Calibrated(*calibration.ranges[tensor], faintest, min(tolerance, LOOSEST_TOLERANCE))
            ports[name] = replace(port, calibrated=seen)
        elif calibration.bits:
            # A network's integer input is no choice of the user's, who may still give it the wrong units.
            low, high = port.real([port.format.low, port.format.high])
            ports[name] = replace(port, calibrated=stated_range((float(low), float(high))))
    has_open_formats = any(port.calibrated for port in ports.values()) or calibration.bits is not None
    # A state's format is the user's, who may mean it to saturate, and a run has one count for all tensors.
    if program.named("state") or not has_open_formats:
        return replace(program, ports=ports)
    values = sum(math.prod(kernel.shape) * times for kernel, times in kernels(program.steps))
    most = int(SATURATION_GROWTH * verdict.saturated + SATURATED_SHARE * values)
    return Program(ports, program.steps, most)
