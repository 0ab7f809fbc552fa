"""What is compared with float64, and the float64 run that it is compared with.

Outputs and updated states are compared. A floor, a comparison or an argmax is discontinuous, so the least
error may change its result, and a stated format rounds on purpose. The float64 run therefore follows the
program's result at each of those, and they are checked on their own: a discontinuous operation at its
operand, and a stated format for what its result is off by beyond its rounding.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from accel.graph import ops, real
from accel.graph.tensor import Tensor
from accel.ir.format import Format
from accel.quantisation.running import Run
from accel.quantisation.structure import (
    Structure,
    behind_views,
    is_constant,
    is_map,
    is_stated,
    is_view,
    stated_format,
    values_of,
)

Kind = Literal["output", "state", "stated", "floor", "operand"]


@dataclass(frozen=True, eq=False)
class Check:
    """The sum of `terms`, each a tensor with a sign, is checked on behalf of `owner`.

    Of a state that changes in only one `row`, as a ring of frames does, that row alone is checked.
    """

    kind: Kind
    owner: Tensor
    terms: tuple[tuple[Tensor, float], ...]
    name: str
    row: Tensor | None = None


@dataclass(frozen=True)
class Comparison:
    """For one sample. `slack` is the error that is allowed however small the values are."""

    exact: np.ndarray
    error: np.ndarray
    slack: float = 0.0
    missed_ties: np.ndarray | None = None


def _is_discontinuous(tensor: Tensor) -> bool:
    return isinstance(tensor.op, ops.Argmax | ops.Selection | ops.Custom) or is_map(
        tensor, "floor", "floor_divide", "less", "exponent"
    )


class Checks:
    def __init__(self, structure: Structure) -> None:
        self._structure, self.computation = structure, structure.computation
        self.all = [
            Check("output", x, ((x, 1.0),), f"the output '{name}'")
            for name, x in self.computation.outputs.items()
        ]
        for name, state in self.computation.states.items():
            if state in self.computation.updates:
                written, row = self._written(state)
                self.all.append(Check("state", state, ((written, 1.0),), f"the state '{name}'", row))
        self.followed: set[Tensor] = set()
        for tensor in self.computation.tensors:
            if tensor in structure.computed and not isinstance(tensor.op, ops.State):
                self._add(tensor)
        self._outside_loops = set(self.computation.tensors)
        self._terms = {term for check in self.all for term, _ in check.terms}
        self._terms.update(check.row for check in self.all if check.row is not None)
        inner = [
            term for check in self.all if check.kind not in ("output", "state") for term, _ in check.terms
        ]
        watched = [
            *(behind_views(term)[0] for term in inner),
            *(x for x in self.computation.tensors if x in self.followed),
        ]
        self.probed = [x for x in dict.fromkeys(watched) if not isinstance(x.op, ops.Constant | ops.State)]

    def _written(self, state: Tensor) -> tuple[Tensor, Tensor | None]:
        """A row and its index, if the update only puts that row into the state. Otherwise the update."""
        update = earlier = self.computation.updates[state]
        while isinstance(earlier.op, ops.Put) and earlier.args[2] is update.args[2]:
            earlier = earlier.args[0]
        is_one_row = earlier is state and update is not state and update.args[2] in self._structure.computed
        return (update.args[2], update.args[1]) if is_one_row else (update, None)

    def _add(self, tensor: Tensor) -> None:
        name = f"{tensor.op.label} at {tensor.name or tensor.source}"
        operand = f"the operand of {name}"
        if _is_discontinuous(tensor):
            self.followed.add(tensor)
            if is_map(tensor, "less"):
                self.all.append(
                    Check("operand", tensor, ((tensor.args[0], 1.0), (tensor.args[1], -1.0)), operand)
                )
            elif is_map(tensor, "floor", "floor_divide"):
                divisor = values_of(tensor.args[-1]) if len(tensor.args) > 1 else None
                self.all.append(Check("floor", tensor, ((tensor.args[0], 1 / float(divisor or 1)),), operand))
            else:
                self.all += [
                    Check("operand", tensor, ((x, 1.0),), operand) for x in tensor.args if not is_constant(x)
                ]
        elif is_stated(tensor):
            self.followed.add(tensor)
            if tensor.args:
                self.all.append(Check("stated", tensor, ((tensor, 1.0),), name))
        elif is_map(tensor, "softmax") and self._structure.is_in_head(tensor):
            # A confident classifier's probabilities say little about the precision of its scores.
            self.all.append(Check("operand", tensor, ((tensor.args[0], 1.0),), operand))

    def reference(self, run: Run, keep: real.Observer | None = None) -> dict[Tensor, np.ndarray]:
        """The float64 values that the checks need. For a followed tensor, those before following."""
        found: dict[Tensor, np.ndarray] = {}

        def observe(tensor: Tensor, values: np.ndarray) -> np.ndarray | None:
            if tensor in self._terms or tensor in self.followed:
                found[tensor] = values
            if tensor in self.followed:
                values = run.values[tensor]
            elif is_stated(tensor) and (
                tensor not in self._outside_loops or tensor not in self._structure.computed
            ):
                values = rounded_as_stated(tensor, values)
            if keep:
                keep(tensor, values)
            return values

        self.computation.evaluate(run.given, observe=observe)
        return found

    def compare(self, check: Check, run: Run, reference: dict[Tensor, np.ndarray]) -> Comparison:
        if check.kind in ("state", "stated"):
            ((term, _),) = check.terms
            held = (run.updated if check.kind == "state" else run.values)[check.owner]
            if check.row is None:
                return _beyond_rounding(check, run, held, reference[term])
            row = ops.positions(self._as_read(check.row, run, reference), len(held))
            return _beyond_rounding(check, run, held[row], self._as_read(term, run, reference))
        exact: np.ndarray = np.zeros(())
        found: np.ndarray = np.zeros(())
        for term, sign in check.terms:
            exact = exact + sign * self._as_read(term, run, reference)
            found = found + sign * program_value(term, run.values)
        missed = None
        if check.kind == "floor" or is_map(check.owner, "less"):
            is_tie = exact % 1 == 0 if check.kind == "floor" else exact == 0
            missed = is_tie & (reference[check.owner] != run.values[check.owner])
        if check.kind != "output":
            # Against an infinite constant, a comparison is right whatever its other operand is.
            found, exact = (np.where(np.isinf(exact), 0, x) for x in (found, exact))
        return Comparison(exact, found - exact, missed_ties=missed)

    def _as_read(self, tensor: Tensor, run: Run, reference: dict[Tensor, np.ndarray]) -> np.ndarray:
        """What the float64 run goes on with."""
        return run.values[tensor] if tensor in self.followed else reference[tensor]


def program_value(tensor: Tensor, values: dict[Tensor, np.ndarray]) -> np.ndarray:
    """What the program makes of a tensor, given the values of those that are not views."""
    if is_view(tensor):
        return np.asarray(tensor.op.real(tensor.shape, program_value(tensor.args[0], values)))
    return values[tensor] if (constant := values_of(tensor)) is None else constant


def rounded_as_stated(tensor: Tensor, values: np.ndarray) -> np.ndarray:
    format = stated_format(tensor)
    if format is None and isinstance(tensor.op, ops.Narrow) and is_constant(tensor.args[0]):
        format = Format.holding(float(np.abs(values).max()), tensor.op.bits)
    return format.real(format.quantize(np.nan_to_num(values))) if format else values


def _beyond_rounding(check: Check, run: Run, held: np.ndarray, exact: np.ndarray) -> Comparison:
    step, format = run.steps[check.owner], stated_format(check.owner)
    if format:
        step = 2.0**-format.fraction
        exact = np.clip(exact, format.low * step, format.high * step)
    error = held - exact
    # A quantised model's reference is itself rounded, so it is a whole step away where the two differ.
    excess = np.maximum(np.abs(error) - (1 if isinstance(check.owner.op, ops.Quantise) else 0.5) * step, 0)
    return Comparison(exact, np.copysign(excess, error), slack=step / 4)
