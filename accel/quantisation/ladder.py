"""A network at several precisions, from 8 bits in every layer to 16, each judged against float64."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from accel.errors import GraphError
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Program
from accel.quantisation import guards
from accel.quantisation import samples as sampling
from accel.quantisation.blame import blame
from accel.quantisation.calibration import Calibration
from accel.quantisation.compiling import judged_samples
from accel.quantisation.design import BALANCED, Design, Levels
from accel.quantisation.judge import Judge, Verdict
from accel.quantisation.result import Quantised
from accel.quantisation.search import BLAMED_SAMPLES, FLOOR_DB, PARTS_SLACK_DB, cost_of_raising, design_of
from accel.quantisation.structure import layer_parts

GIVEN = "as given"
BYTE = 8
ERRORS_LEFT = (1 / 2, 1 / 4, 1 / 16)
"""Each rung widens operations until only this share of the 8-bit network's squared error should be left."""


@dataclass(frozen=True)
class Precision:
    """A network at one choice of precision for each layer.

    Args:
        program: The integer program.
        snr_db: Its worst result against float64 on the samples, as `min_snr` judges it. None if unknown.
        widened: By name, the layers that have more precision than the rest, and what they have.
    """

    program: Program
    snr_db: float | None = None
    widened: dict[str, str] | None = None


def has_open_precision(given: Quantised | None) -> bool:
    """Whether this is a network whose layers' formats come from samples, and not from the model."""
    if given is None:
        return False
    calibration = given.design.calibration
    has_layers = any(map(layer_parts, calibration.structure.tensors))
    return bool(calibration.bits and calibration.is_measured and has_layers)


def in_bytes(given: Quantised | None) -> Program | None:
    """A 16-bit network at 8 bits, good for counting cycles: one sample gives its formats."""
    if given is None or not has_open_precision(given) or given.design.calibration.bits == BYTE:
        return None
    calibration = given.design.calibration
    try:
        program = design_of(Calibration(calibration.computation, calibration.samples[:1], BYTE), {}).program()
    except (GraphError, OverflowError):
        return None
    return program if Quantised(program, given.design).eight_bit_share > given.eight_bit_share else None


def precisions(given: Quantised | None) -> dict[str, Precision]:
    """Compile a network at other precisions, for `explore` to choose among.

    From 8 bits everywhere, the operations that remove the most error for their cost go to 16 bits first.

    Args:
        given: A target's `precision`.

    Returns:
        By a label such as "8 bits", the network as it was given and its other forms. It is empty unless the
        target is a float network that was calibrated on real samples.
    """
    if given is None or not given.judged or not has_open_precision(given):
        return {}
    own = given.design.calibration
    sizes = sampling.peaks(own.computation, own.samples)
    tolerance = 10 ** (-FLOOR_DB[BYTE] / 20)
    judge = Judge(own, judged_samples(own.computation, own.samples, sizes), tolerance, PARTS_SLACK_DB[BYTE])
    found = {GIVEN: Precision(given.program, judge.measure(given.design).score, given.widened)}
    seen = {_choices(given.design)}
    for label, verdict in _rungs(given.design, judge):
        if _choices(verdict.design) not in seen:
            seen.add(_choices(verdict.design))
            program = guards.guarded(verdict, sizes, 10 ** (-FLOOR_DB[_bits(verdict.design)] / 20))
            found[label] = Precision(program, verdict.score, Quantised(program, verdict.design).widened)
    return found


def _bits(design: Design) -> int:
    return design.calibration.bits or OPERAND_BITS


def _choices(design: Design) -> tuple[int, frozenset[tuple[Tensor, int]]]:
    return _bits(design), frozenset(design.levels.items())


def _rungs(given: Design, judge: Judge) -> Iterator[tuple[str, Verdict]]:
    """What needed more than 16 bits in the given design keeps that on every rung."""
    own = given.calibration
    kept = {tensor: level for tensor, level in given.levels.items() if level > BALANCED}

    def measured(calibration: Calibration, levels: Levels) -> Verdict | None:
        try:
            return judge.measure(design_of(calibration, {**levels, **kept}))
        except (GraphError, OverflowError):
            return None

    narrow = own if own.bits == BYTE else Calibration(own.computation, own.samples, BYTE)
    if lowest := measured(narrow, {}):
        yield "8 bits", lowest
        for levels in _widenings(lowest, judge):
            if verdict := measured(narrow, levels):
                yield f"8 bits, {len(levels)} at 16", verdict
    if own is narrow and (highest := measured(Calibration(own.computation, own.samples, OPERAND_BITS), {})):
        yield "16 bits", highest


def _widenings(lowest: Verdict, judge: Judge) -> Iterator[Levels]:
    design, shares = lowest.design, blame(judge.checks, lowest, math.inf, BLAMED_SAMPLES[0])
    levels = {x: level for x in shares if design.level(x) == BYTE and (level := design.next_level(x))}
    order = sorted(levels, key=lambda x: -shares[x] / cost_of_raising(x, BYTE, levels[x]))
    left, raised = sum(shares[x] for x in order), dict[Tensor, int]()
    goals = [left * share for share in ERRORS_LEFT]
    for tensor in order:
        raised[tensor] = levels[tensor]
        left -= shares[tensor]
        if goals and left <= goals[0]:
            goals = [goal for goal in goals if goal < left]
            yield dict(raised)
