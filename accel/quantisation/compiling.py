"""From a graph and its samples to a program that is right on them.

1. Passes that keep the graph's meaning prepare it: `exact`, `patterns` and, for a network, `simplify`.
2. One float64 pass over the samples calibrates it.
3. `search` finds the cheapest `Design` that is close enough to float64, or refuses the graph.
4. `guards` tell the program what the samples held, so that it can refuse data unlike them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from accel.errors import InputError
from accel.graph.computation import Computation, Ranges, Sample, each_sample
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Program
from accel.quantisation import guards
from accel.quantisation import samples as sampling
from accel.quantisation.calibration import Calibration
from accel.quantisation.exact import exact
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
from accel.quantisation.structure import Output, layer_parts, multiply_adds, stated_format

JUDGED_SAMPLES = 16, 200
NOISE_SAMPLES = 2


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
            ports[name] = replace(ports[name], calibrated=guards.stated_range(ranges[tensor]))
    return Quantised(replace(verdict.program, ports=ports), verdict.design)


def quantise(
    computation: Computation,
    samples: Sample | Iterable[Sample],
    bits: int | None = None,
    min_snr: float | None = None,
    numbers: Sequence[int] | None = None,
) -> Quantised:
    """`bits` is the width of a network's layers. Without it, the graph is first tried as it is written.

    `numbers` are what the user knows the samples by, if they were picked from more.
    """
    check_bits(bits)
    floor = FLOOR_DB[bits or OPERAND_BITS] if min_snr is None else min_snr
    if not math.isfinite(floor):
        raise InputError(f"the least SNR is a number of dB, not {min_snr}")
    given = list(each_sample(samples))
    if not given:
        raise InputError("calibration needs at least one sample")
    for sample in given:
        computation.check_sample(sample)
    is_large = work_of(computation.all_tensors) >= SMALL_WORK
    wild: tuple[int, ...] = ()
    if is_large and any(map(multiply_adds, computation.all_tensors)):
        given, wild = sampling.without_wild(computation, given, numbers or range(len(given)))
    sizes = sampling.peaks(computation, given)
    is_blank = not any(size.any() for size in sizes.values())
    for name, tensor in computation.inputs.items():
        if (is_blank or not bits) and not sizes[name].any() and stated_format(tensor) is None:
            raise InputError(f"'{name}' is 0 in every sample; give real values, or a format")
    judged = judged_samples(computation, given, sizes)

    def searching(width: int | None) -> Search:
        return Search(Calibration(_prepared(computation, given, width), given, width), judged, floor)

    search = searching(bits)
    if (
        bits is None
        and search.falls_short
        and is_large
        and any(map(layer_parts, simplified(computation).all_tensors))
    ):
        # A network's own ways to more precision are far cheaper than floating point.
        search = searching(OPERAND_BITS)
    verdict = search.finish()
    program = guards.guarded(verdict, sizes, 10 ** (-floor / 20))
    return Quantised(program, verdict.design, verdict.snr_db, len(judged), wild)


def judged_samples(
    computation: Computation, given: Sequence[Sample], sizes: dict[str, np.ndarray]
) -> Sequence[Sample]:
    """As many as the work allows. `sizes` are the samples' peaks."""
    count = int(np.clip(JUDGING_WORK / (work_of(computation.all_tensors) or 1), *JUDGED_SAMPLES))
    if computation.states:
        return given[:count]
    return [given[i] for i in sampling.representative(sizes, len(given), count)]


def for_stream(computation: Computation, frames: Sequence[Sample]) -> Program:
    """For a graph whose states must fill before its outputs mean anything: only the last frame is judged."""
    calibration = Calibration(_prepared(computation, frames, None), frames, None)
    calibration.ranges = with_headroom(calibration.ranges)
    return Search(calibration, [calibration.statistics.last], FLOOR_DB[OPERAND_BITS]).finish().program


def with_headroom(ranges: Ranges) -> Ranges:
    """On top of the formats' own, since a stream runs on far longer than the frames that calibrate it."""
    return {x: (min(low, 2 * low), max(high, 2 * high)) for x, (low, high) in ranges.items()}


def _prepared(computation: Computation, samples: Sequence[Sample], bits: int | None) -> Computation:
    whole = {
        tensor
        for name, tensor in computation.inputs.items()
        if samples and all(np.array_equal(sample[name], np.rint(sample[name])) for sample in samples)
    }
    computation = recognised(exact(marked(computation), whole))
    return simplified(computation) if bits else computation
