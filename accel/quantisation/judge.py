"""Measuring a design against float64 on the samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accel.errors import PrecisionError
from accel.graph import ops, real
from accel.graph.computation import Sample
from accel.graph.tensor import Tensor, ordered
from accel.ir.program import Program
from accel.quantisation.calibration import Calibration
from accel.quantisation.checks import Check, Checks, Comparison
from accel.quantisation.design import Design
from accel.quantisation.running import Probed, Run
from accel.quantisation.scores import EXACT_DB, Scores, scores, size_of, typical_sizes
from accel.quantisation.structure import Output, is_map, is_open_narrow, is_view

NOISE_PEAK_DB = 8.0
"""By how much the largest of some errors that are noise exceeds their mean."""

INPUT_NOISE = 0.03

LEAST_PROBABILITY = 0.1
"""The yardstick of a network's probability is at least this, since nobody reads a tiny one's digits."""


@dataclass(frozen=True)
class Finding:
    """One check's result. `worst` is the least of its scores, and `part` says where that is."""

    check: Check
    whole: float
    worst: float
    part: str
    weights: Sequence[np.ndarray | float]
    by_sample: np.ndarray


@dataclass(frozen=True)
class Verdict:
    design: Design
    program: Program
    findings: list[Finding]
    given: list[dict[str, np.ndarray]]
    saturated: float
    """The most values in one run."""

    @property
    def worst(self) -> Finding:
        return min(self.findings, key=lambda finding: finding.worst)

    @property
    def score(self) -> float:
        return self.worst.worst

    @property
    def noise_db(self) -> float:
        """The worst whole tensor's: a classifier's scores where it has them, and else the outputs."""
        return min(x.whole for x in [x for x in self.findings if x.check.kind == "operand"] or self.findings)

    @property
    def snr_db(self) -> float:
        """That of the worst output or, where those are exact, of whatever else is worst."""
        outputs = min(
            (x.whole for x in self.findings if x.check.kind in ("output", "state")), default=EXACT_DB
        )
        return outputs if outputs < EXACT_DB else min(finding.whole for finding in self.findings)


class Judge:
    """`tolerance` is the relative error at the floor, against which a check's slack is set.

    After a product, errors are noise, whose worst channel and sample may lie `slack` dB under the whole.
    With no slack, the worst element is judged too.
    """

    def __init__(
        self, calibration: Calibration, samples: Sequence[Sample], tolerance: float, slack: float
    ) -> None:
        self._structure, self._samples, self._tolerance = calibration.structure, samples, tolerance
        self._slack = slack
        self.checks = Checks(calibration.structure)
        self._noise: dict[Check, np.ndarray] = {}
        self._references: dict[int, dict[Tensor, np.ndarray]] = {}
        self._is_reference_fixed = not (self.checks.followed or calibration.computation.states)

    def measure(self, design: Design) -> Verdict:
        probed = Probed(design, {tensor: design.values[tensor] for tensor in self.checks.probed})
        kept: dict[Check, list[Comparison]] = {check: [] for check in self.checks.all}
        given, saturated = [], 0.0
        for place, run in enumerate(probed.runs(self._samples)):
            reference = self._references.get(place) or self.checks.reference(run)
            if self._is_reference_fixed:
                self._references[place] = reference
            for check in self.checks.all:
                comparison = self.checks.compare(check, run, reference)
                if not np.isfinite(comparison.exact).all():
                    self._refuse_infinite(check, run, place)
                kept[check].append(_summary(comparison) if self._is_interior(check) else comparison)
            given.append(run.given)
            saturated = max(saturated, run.saturated)
        findings = [self._finding(check, comparisons, given[0]) for check, comparisons in kept.items()]
        program = design.program() if self.checks.probed else probed.program
        return Verdict(design, program, findings, given, saturated)

    def _is_interior(self, check: Check) -> bool:
        """Between a network's layers a tensor is judged as a whole, since later layers mix its channels."""
        return check.owner in self._structure.after_product and check.owner in self._structure.before_product

    def _finding(self, check: Check, comparisons: list[Comparison], sample: Sample) -> Finding:
        exact, error = (np.stack([getattr(x, part) for x in comparisons]) for part in ("exact", "error"))
        is_mixed = any(term in self._structure.after_product for term, _ in check.terms)
        least: np.ndarray | float = comparisons[0].slack / self._tolerance
        if check.kind == "output":
            least = LEAST_PROBABILITY * self._is_probability(check.owner)
        most = 1.0 if check.kind == "floor" else math.inf
        if check.kind == "floor":
            least = 1.0
        found: Scores = scores(exact, error, is_mixed=is_mixed, least=least, most=most)
        slack = self._slack if is_mixed else 0.0
        if slack and not self._is_interior(check) and min(found.channel, found.sample) + slack < found.whole:
            least = np.maximum(least, self._under_noise(check, sample, exact))
            found = scores(exact, error, is_mixed=is_mixed, least=least, most=most)
        parts = {
            "": found.whole,
            " in one channel": found.channel + slack,
            " in one sample": found.sample + slack,
        }
        if not self._slack:
            parts[" in one element"] = found.element + (NOISE_PEAK_DB if is_mixed else 0.0)
        weights = list(found.weights)
        if is_mixed and found.whole <= min(parts.values()) + 3:
            weights = [size_of(error) / (size_of(exact) or 1.0) ** 2] * len(exact)
        if not is_mixed and comparisons[0].missed_ties is not None:
            missed = np.stack([x.missed_ties for x in comparisons if x.missed_ties is not None])
            parts[" where float64 has a tie"] = -EXACT_DB if missed.any() else EXACT_DB
            weights = list(found.weights + missed * found.weights.max() * 1e3)
        part = min(parts, key=parts.__getitem__)
        return Finding(check, found.whole, parts[part], part, weights, found.by_sample)

    def _under_noise(self, check: Check, sample: Sample, exact: np.ndarray) -> np.ndarray:
        """How far a little noise on the inputs moves each channel: the yardstick where terms cancel."""
        if check not in self._noise:
            computation, random = self._structure.computation, np.random.default_rng(0)
            noisy = dict(sample)
            for name, tensor in (computation.inputs | computation.states).items():
                is_index = any(is_map(user, "floor", "less") for user, _ in self._structure.uses(tensor))
                if name in sample and not is_index:
                    noisy[name] = np.asarray(sample[name]) * random.normal(1, INPUT_NOISE, tensor.shape)
            terms = [term for term, _ in check.terms]
            before, after = (real.evaluate(terms, computation.check_sample(each)) for each in (sample, noisy))
            moved = np.nan_to_num(
                np.abs(sum(sign * (a - b) for (_, sign), a, b in zip(check.terms, after, before)))
            )
            self._noise[check] = np.minimum(typical_sizes(moved[None], True), np.median(np.abs(exact)))
        return self._noise[check]

    def _is_probability(self, output: Tensor) -> np.ndarray:
        """1 for each element that a network's sigmoid or softmax gives."""
        marks: dict[Tensor, np.ndarray] = {}
        for tensor in ordered([output], self._structure.before_product):
            args = [marks.get(arg, np.zeros(())) for arg in tensor.args]
            moves = is_view(tensor) or is_open_narrow(tensor) or isinstance(tensor.op, ops.Assemble | Output)
            if is_map(tensor, "sigmoid", "softmax") and tensor in self._structure.after_product:
                marks[tensor] = np.ones(())
            elif is_map(tensor, "multiply"):
                marks[tensor] = np.minimum(*args)
            elif isinstance(tensor.op, ops.Fold | ops.Take):
                marks[tensor] = np.asarray(args[0].min())
            elif moves and any(arg in marks for arg in tensor.args):
                full = (np.broadcast_to(mark, arg.shape) for mark, arg in zip(args, tensor.args))
                marks[tensor] = np.clip(tensor.op.real(tensor.shape, *full), 0, 1)
        return marks.get(output, np.zeros(()))

    def _refuse_infinite(self, check: Check, run: Run, place: int) -> None:
        faults: list[Tensor] = []

        def observe(tensor: Tensor, values: np.ndarray) -> None:
            is_new = not (is_view(tensor) or isinstance(tensor.op, ops.Constant))
            if is_new and not np.isfinite(values).all():
                faults.append(tensor)

        self.checks.reference(run, observe)
        first = next(iter(faults), check.owner)
        raise PrecisionError(
            f"{check.name} is NaN or infinite even in float64, which fixed point cannot hold. That starts "
            f"with {first.op.label} at {first.name or first.source}; keep its operand within its domain"
        )


def _summary(comparison: Comparison) -> Comparison:
    return Comparison(
        np.asarray(size_of(comparison.exact)), np.asarray(size_of(comparison.error)), comparison.slack
    )
