"""Which operations a design's errors come from.

An operation's own error is what the program makes of it, less what float64 makes of the program's operands.
That takes in every cause: rounding, clipping, tables and constants. The gradient of the failing results then
says how much of it reaches them. Each result is given a random sign, so that one backward pass serves all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from accel.graph import ops, real
from accel.graph.gradients.rules import backward, has_gradient
from accel.graph.rewriting import with_bodies
from accel.graph.tensor import Tensor, ordered
from accel.graph.variables import input
from accel.quantisation.checks import Checks, program_value, rounded_as_stated
from accel.quantisation.judge import Finding, Verdict
from accel.quantisation.running import Probed, Run
from accel.quantisation.structure import Output, is_constant, is_operation, is_stated, is_view


def blame(checks: Checks, verdict: Verdict, goal: float, count: int) -> dict[Tensor, float]:
    """Each operation's share of the error in the results that miss `goal`, on `count` of the samples."""
    design, computation = verdict.design, checks.computation
    failing = [finding for finding in verdict.findings if finding.worst < goal]
    # The worst samples show a fault that only some have, and evenly spaced ones show what all have.
    worst = np.argsort(-verdict.worst.by_sample)[: (count + 1) // 2].tolist()
    spaced = np.linspace(0, len(verdict.given) - 1, count).round().astype(int).tolist()
    places = list(dict.fromkeys(worst + spaced))[:count]
    watched = [
        x
        for x in computation.tensors
        if x in design.values and not isinstance(x.op, ops.Repeat | ops.State | Output)
    ]
    probed = Probed(design, {tensor: design.values[tensor] for tensor in watched})
    shares: Counter[Tensor] = Counter()
    random = np.random.default_rng(0)
    for place, run in zip(places, probed.runs([verdict.given[place] for place in places])):
        with np.errstate(all="ignore"):
            shares.update(_Sample(checks, run).shares(failing, place, random))
    total = sum(shares.values()) or 1.0
    return {tensor: shares[tensor] / total for tensor in computation.all_tensors if shares[tensor]}


class _Sample:
    def __init__(self, checks: Checks, run: Run) -> None:
        self._checks, self._run = checks, run
        self._exact: dict[Tensor, np.ndarray] = {}
        self._reference = checks.reference(run, self._exact.__setitem__)
        self._found = run.values
        self._slopes: dict[Tensor, np.ndarray] = {}

    def shares(self, failing: Sequence[Finding], place: int, random: np.random.Generator) -> Counter[Tensor]:
        own_checks: dict[Tensor, np.ndarray] = {}
        for finding in failing:
            shape = np.broadcast_shapes(*(term.shape for term, _ in finding.check.terms))
            signs = random.choice([-1.0, 1.0], shape) * finding.weights[place]
            for term, sign in finding.check.terms:
                if finding.check.kind == "stated":
                    own_checks[term] = signs
                elif not is_constant(term):
                    extra = tuple(range(len(shape) - term.ndim))
                    part = (sign * signs).sum(extra)
                    self._add(
                        term, part.sum(tuple(i for i, n in enumerate(term.shape) if n == 1), keepdims=True)
                    )
        shares: Counter[Tensor] = Counter()
        for tensor in reversed(self._checks.computation.tensors):
            slope = (own_checks if tensor in self._checks.followed else self._slopes).pop(tensor, None)
            if slope is None or isinstance(tensor.op, ops.State | ops.Constant):
                continue
            if not is_view(tensor):
                effect = np.nan_to_num(slope * self._own_error(tensor), nan=0.0, posinf=1e100, neginf=-1e100)
                # Errors may be independent or all of one sign, so both sums count.
                share = float(np.square(effect).sum() + effect.sum() ** 2)
                shares.update(dict.fromkeys(_answerable(tensor), min(share, 1e200)))
            self._pass_back(tensor, slope)
        return shares

    def _add(self, tensor: Tensor, slope: np.ndarray) -> None:
        self._slopes[tensor] = self._slopes[tensor] + slope if tensor in self._slopes else slope

    def _own_error(self, tensor: Tensor) -> np.ndarray:
        if not tensor.args:
            return self._found[tensor] - self._exact[tensor]
        if isinstance(tensor.op, ops.Result):
            loop = tensor.args[0]
            assert isinstance(loop.op, ops.Repeat)
            args = [program_value(arg, self._found) for arg in loop.args]
            return self._found[tensor] - real.repeat(loop.op, loop.args, args, _as_stated)[tensor.op.position]
        exact = tensor.op.real(tensor.shape, *(program_value(arg, self._found) for arg in tensor.args))
        return self._found[tensor] - (rounded_as_stated(tensor, exact) if is_stated(tensor) else exact)

    def _pass_back(self, tensor: Tensor, slope: np.ndarray) -> None:
        if isinstance(tensor.op, ops.Result):
            # A loop is taken to pass on every operand's error as it is.
            for arg in tensor.args[0].args:
                if not is_constant(arg):
                    self._add(arg, np.full(arg.shape, np.abs(slope).max()))
            return
        if isinstance(tensor.op, Output):
            self._add(tensor.args[0], slope)
            return
        given = input("slope", tensor.shape)
        for place, arg in enumerate(tensor.args):
            if not is_constant(arg) and has_gradient(tensor, place):
                source, gradient = backward(tensor.op, tensor, place, given, ())
                read = [gradient, *(x for made in ordered([gradient], self._exact) for x in made.args)]
                known = {x: self._exact[x] for x in read if x in self._exact} | {given: slope}
                (found,) = real.evaluate([gradient], known)
                self._add(source, np.nan_to_num(found, posinf=0.0, neginf=0.0))


def _as_stated(tensor: Tensor, values: np.ndarray) -> np.ndarray | None:
    return rounded_as_stated(tensor, values) if is_stated(tensor) else None


def _answerable(tensor: Tensor) -> list[Tensor]:
    """A loop is measured as a whole, so its variables and its body share the blame."""
    if not isinstance(tensor.op, ops.Result):
        return [tensor]
    loop = tensor.args[0]
    assert isinstance(loop.op, ops.Repeat)
    outside = loop.args[len(loop.op.carries) :]
    return list(filter(is_operation, with_bodies([*loop.op.carries, *loop.op.results], outside)))
