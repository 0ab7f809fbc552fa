"""From a graph and its samples to a program that is right on them.

1. Passes that keep the graph's meaning prepare it: `exact`, `patterns` and, for a network, `simplify`.
2. One float64 pass over the samples calibrates it.
3. `search` finds the cheapest `Design` that is close enough to float64, or refuses the graph.
4. The program is told what the samples held, so that it can refuse data unlike them.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from accel.errors import InputError, InputWarning
from accel.graph.computation import Computation, Ranges, Sample, each_sample
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS
from accel.ir.port import Calibrated
from accel.ir.program import Program, kernels
from accel.quantisation import samples as sampling
from accel.quantisation.calibration import Calibration
from accel.quantisation.exact import exact
from accel.quantisation.judge import Verdict
from accel.quantisation.patterns import recognised
from accel.quantisation.result import Quantised
from accel.quantisation.search import (
    FLOOR_DB,
    JUDGING_WORK,
    SMALL_WORK,
    Search,
    design_of,
    work_of,
)
from accel.quantisation.simplify import simplified
from accel.quantisation.structure import Output, is_stated, layer_parts, multiply_adds

JUDGED_SAMPLES = 16, 200
NOISE_SAMPLES = 2

SATURATION_GROWTH = 8
SATURATED_SHARE = 1e-3
"""A run may saturate that many times what the worst sample did, and this share of all its values."""


def marked(computation: Computation) -> Computation:
    """With an `Output` operation before each output."""
    outputs = {name: Tensor(Output(), [x], x.shape) for name, x in computation.outputs.items()}
    for name, tensor in outputs.items():
        tensor.source = name
    return Computation(outputs, computation.updates)


def check_bits(bits: int | None) -> None:
    if bits is not None and bits not in FLOOR_DB:
        raise InputError(f"bits must be 8 or 16, not {bits}")


def unjudged(computation: Computation, samples: Sequence[Sample], bits: int | None = None) -> Quantised:
    """The first design that the search would try."""
    check_bits(bits)
    design = design_of(Calibration(_prepared(computation, samples, bits), samples, bits), {})
    return Quantised(design.program(), design)


def by_own_scales(computation: Computation, ranges: Ranges, bits: int | None) -> Quantised:
    """For a graph whose inputs have these `stated_ranges`. Its other formats hold all that can be proved.

    Noise over those ranges only tests that the program follows the graph's rounding. It sets no range.
    """
    random = np.random.default_rng(0)
    noise = [
        {name: random.uniform(*ranges[x], x.shape) for name, x in computation.inputs.items()}
        for _ in range(NOISE_SAMPLES)
    ]
    search = Search(
        Calibration(_prepared(computation, [], bits), noise, bits, ranges), noise, FLOOR_DB[OPERAND_BITS]
    )
    verdict = search.finish()
    ports = dict(verdict.program.ports)
    for name, tensor in computation.inputs.items():
        if name in ports:
            ports[name] = replace(ports[name], calibrated=_stated_range(ranges[tensor]))
    return Quantised(replace(verdict.program, ports=ports), verdict.design)


def _stated_range(ends: tuple[float, float]) -> Calibrated:
    return Calibrated(*ends, max(-ends[0], ends[1]), 10 ** (-FLOOR_DB[8] / 20))


def quantise(
    computation: Computation,
    samples: Sample | Iterable[Sample],
    bits: int | None = None,
    min_snr: float | None = None,
) -> Quantised:
    """`bits` is the width of a network's layers. Without it, the graph is first tried as it is written."""
    check_bits(bits)
    floor = FLOOR_DB[bits or OPERAND_BITS] if min_snr is None else min_snr
    if not math.isfinite(floor):
        raise InputError(f"the least SNR is a number of dB, not {min_snr}")
    given = list(each_sample(samples))
    if not given:
        raise InputError("calibration needs at least one sample")
    for sample in given:
        computation.check_sample(sample)
    work = work_of(computation.all_tensors) or 1
    given, wild = _without_wild(computation, given, work)
    sizes = sampling.peaks(computation, given)
    is_blank = not any(size.any() for size in sizes.values())
    for name, tensor in computation.inputs.items():
        if (is_blank or not bits) and not sizes[name].any() and getattr(tensor.op, "format", None) is None:
            raise InputError(f"'{name}' is 0 in every sample; give real values, or a format")
    count = int(np.clip(JUDGING_WORK / work, *JUDGED_SAMPLES))
    judged = (
        given[:count]
        if computation.states
        else [given[i] for i in sampling.representative(sizes, len(given), count)]
    )

    def searching(width: int | None) -> Search:
        return Search(Calibration(_prepared(computation, given, width), given, width), judged, floor)

    search = searching(bits)
    is_large = work >= SMALL_WORK
    if (
        bits is None
        and search.falls_short
        and is_large
        and any(map(layer_parts, simplified(computation).all_tensors))
    ):
        # A network's own ways to more precision are far cheaper than floating point.
        search = searching(OPERAND_BITS)
    verdict = search.finish()
    program = _guarded(verdict, sizes, 10 ** (-floor / 20))
    return Quantised(program, verdict.design, verdict.snr_db, len(judged), tuple(wild))


def for_stream(computation: Computation, frames: Sequence[Sample]) -> Program:
    """For a graph whose states must fill before its outputs mean anything: only the last frame is judged."""
    calibration = Calibration(_prepared(computation, frames, None), frames, None)
    calibration.ranges = with_headroom(calibration.ranges)
    return Search(calibration, [calibration.statistics.last], FLOOR_DB[OPERAND_BITS]).finish().program


def with_headroom(ranges: Ranges) -> Ranges:
    """On top of the formats' own, since a stream runs on far longer than the frames that calibrate it."""
    return {x: (min(low, 2 * low), max(high, 2 * high)) for x, (low, high) in ranges.items()}


def _without_wild(
    computation: Computation, samples: list[Sample], work: int
) -> tuple[list[Sample], list[int]]:
    """In a large network, holding one wild value would cost every run many times the cycles."""
    is_network = work >= SMALL_WORK and any(map(multiply_adds, computation.all_tensors))
    open_inputs = {name for name, tensor in computation.inputs.items() if not is_stated(tensor)}
    sizes = {name: each for name, each in sampling.peaks(computation, samples).items() if name in open_inputs}
    wild = (
        sampling.wild_samples(sizes)
        if is_network and all(np.isfinite(x).all() for x in sizes.values())
        else []
    )
    if wild:
        places = ", ".join(map(str, wild))
        warnings.warn(
            f"calibration leaves out sample {places}: its values are over {sampling.WILD:g} times those of "
            "any other, and will be clipped if it is run",
            InputWarning,
            stacklevel=4,
        )
    return [sample for place, sample in enumerate(samples) if place not in wild], wild


def _prepared(computation: Computation, samples: Sequence[Sample], bits: int | None) -> Computation:
    whole = {
        tensor
        for name, tensor in computation.inputs.items()
        if samples and all(np.array_equal(sample[name], np.rint(sample[name])) for sample in samples)
    }
    computation = recognised(exact(marked(computation), whole))
    return simplified(computation) if bits else computation


def _guarded(verdict: Verdict, sizes: dict[str, np.ndarray], tolerance: float) -> Program:
    """The program, with what it needs to refuse data unlike the samples."""
    calibration, program = verdict.design.calibration, verdict.program
    ports = dict(program.ports)
    for name, tensor in calibration.computation.inputs.items():
        if getattr(tensor.op, "format", None) is None and name in ports:
            faintest = float(sizes[name][sizes[name] > 0].min()) if sizes[name].any() else 0.0
            seen = Calibrated(
                *calibration.ranges[tensor], faintest, min(tolerance, 10 ** (-FLOOR_DB[8] / 20))
            )
            ports[name] = replace(ports[name], calibrated=seen)
        elif name in ports and calibration.bits:
            # A network's integer input is no choice of the user's, who may still give it the wrong units.
            ends = ports[name].real([ports[name].format.low, ports[name].format.high])
            ports[name] = replace(ports[name], calibrated=_stated_range((float(ends[0]), float(ends[1]))))
    has_open_formats = any(port.calibrated for port in ports.values()) or calibration.bits is not None
    if program.named("state") or not has_open_formats:
        return replace(program, ports=ports)
    values = sum(math.prod(kernel.shape) * times for kernel, times in kernels(program.steps))
    return Program(
        ports, program.steps, int(SATURATION_GROWTH * verdict.saturated + SATURATED_SHARE * values)
    )
