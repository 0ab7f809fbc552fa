"""A whole graph as real-valued maths: its inputs, states and outputs. `Graph` adds compiling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError, InputError
from accel.graph import ops, real
from accel.graph.rewriting import Rule, rewrite, with_bodies
from accel.graph.tensor import Operand, Tensor, as_tensor, ordered
from accel.ir.program import INDEX_FAULT

Sample = Mapping[str, ArrayLike]
Ranges = dict[Tensor, tuple[float, float]]
"""The least and the greatest value that calibration saw in each tensor."""


def each_sample(samples: Sample | Iterable[Sample]) -> Iterator[Sample]:
    for sample in [samples] if isinstance(samples, Mapping) else samples:
        if not isinstance(sample, Mapping):
            raise InputError('a sample names its arrays, as in {"x": array}; several samples make a list')
        yield sample


class Computation:
    """Named outputs, and the states' next values. All are computed from the states before the run."""

    def __init__(
        self, outputs: Mapping[str, Operand] | None = None, updates: Mapping[Tensor, Operand] | None = None
    ) -> None:
        if not all(isinstance(part, Mapping | None) for part in (outputs, updates)):
            raise GraphError('a graph takes dictionaries, as in Graph({"y": y}, updates={w: new_w})')
        self.outputs = {name: as_tensor(value) for name, value in (outputs or {}).items()}
        self.updates: dict[Tensor, Tensor] = {}
        for target, value in (updates or {}).items():
            if not (isinstance(target, Tensor) and isinstance(target.op, ops.State)):
                raise GraphError(f"only a tensor made by accel.state can be updated, not {target!r}")
            self.updates[target] = as_tensor(value).broadcast_to(target.shape)
        self.roots = [*self.outputs.values(), *self.updates.values()]
        if not self.roots:
            raise GraphError("a graph needs an output or an update")
        self.tensors = ordered([*self.updates, *self.roots])
        ports = [(x.op.name, x) for x in self.tensors if isinstance(x.op, ops.Input | ops.State)]
        names = [name for name, _ in ports] + list(self.outputs)
        if len(set(names)) < len(names):
            repeated = sorted({name for name in names if names.count(name) > 1})
            raise GraphError(f"inputs, states and outputs need distinct names: {', '.join(repeated)}")
        self.inputs = {name: x for name, x in ports if isinstance(x.op, ops.Input)}
        self.states = {name: x for name, x in ports if isinstance(x.op, ops.State)}

    @cached_property
    def all_tensors(self) -> list[Tensor]:
        """`tensors`, and those inside loops."""
        return with_bodies([*self.updates, *self.roots])

    @cached_property
    def readers(self) -> Mapping[Tensor, list[Tensor]]:
        """The operations that read each tensor, each once."""
        found: dict[Tensor, list[Tensor]] = defaultdict(list)
        for tensor in self.all_tensors:
            results = tensor.op.results if isinstance(tensor.op, ops.Repeat) else ()
            for arg in dict.fromkeys([*tensor.args, *results]):
                found[arg].append(tensor)
        return found

    def rewritten(self, rule: Rule, ranges: Ranges | None = None) -> Computation:
        """Pass each tensor through a rule, from the inputs up.

        Args:
            rule: Takes a tensor and its copy on the rewritten operands, and returns what replaces it.
            ranges: Gains the range of each new tensor that replaces one in it.

        Returns:
            The new computation, or this one if nothing changed.
        """
        new = rewrite([*self.updates, *self.roots], rule)
        if all(tensor is old for old, tensor in new.items()):
            return self
        if ranges:
            ranges.update({tensor: ranges[old] for old, tensor in new.items() if old in ranges})
        outputs = {name: new[tensor] for name, tensor in self.outputs.items()}
        return Computation(outputs, {new[state]: new[value] for state, value in self.updates.items()})

    def evaluate(
        self, sample: Sample | None = None, *, observe: real.Observer | None = None
    ) -> dict[str, np.ndarray]:
        """Run once in float64, with none of fixed point's rounding or limits.

        Args:
            sample: An array for each input. A state that it leaves out has its initial value, so
                `sample | result` steps a graph on.
            observe: Is called with each tensor and its value.

        Returns:
            The outputs and the updated states, by name.

        Raises:
            InputError: If an input is missing, or has another shape.
        """
        state_names = {tensor: name for name, tensor in self.states.items()}
        names = [*self.outputs, *(state_names[target] for target in self.updates)]
        results = zip(names, real.evaluate(self.roots, self.check_sample(sample), observe), strict=True)
        return {name: values for name, values in results if not name.startswith(INDEX_FAULT)}

    def check_sample(self, sample: Sample | None) -> dict[Tensor, np.ndarray]:
        """Check a sample against the inputs and states.

        Args:
            sample: Arrays by name.

        Returns:
            The float64 value of each input and state.

        Raises:
            InputError: If an input is missing, or an array has another shape.
        """
        (given,) = each_sample([{} if sample is None else sample])
        known: dict[Tensor, np.ndarray] = {}
        for name, tensor in (self.inputs | self.states).items():
            value = given.get(name, tensor.op.initial if isinstance(tensor.op, ops.State) else None)
            if value is None:
                raise InputError(f"there is no value for the input '{name}' among {list(given)}")
            known[tensor] = np.asarray(value, np.float64)
            if (shape := known[tensor].shape) != tensor.shape:
                cure = "; several samples make a list of dictionaries" if shape[1:] == tensor.shape else ""
                raise InputError(f"'{name}' has shape {tensor.shape}, but the array has shape {shape}{cure}")
        return known

    def __str__(self) -> str:
        """One line for each operation, with its shape, and its name or the line that made it."""
        labels: dict[Tensor, str] = {}
        lines: list[str] = []
        for tensor in self.all_tensors:
            if isinstance(tensor.op, ops.Constant) and tensor.size == 1:
                labels[tensor] = f"{tensor.op.values.item():g}"
                continue
            labels[tensor] = f"t{len(lines)}"
            operands = [labels[arg] for arg in tensor.args]
            if isinstance(tensor.op, ops.Repeat):
                steps = zip(tensor.op.carries, operands, tensor.op.results)
                operands = [f"{labels[x]} from {start} to {labels[new]}" for x, start, new in steps]
            operation = f"{labels[tensor]} = {tensor.op} {', '.join(operands)}"
            lines.append(f"{operation:<44} {tensor.shape!s:<24} # {tensor.name or tensor.source}")
        lines += [f"output {name} = {labels[tensor]}" for name, tensor in self.outputs.items()]
        lines += [f"update {labels[state]} = {labels[tensor]}" for state, tensor in self.updates.items()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        taken, given = ", ".join(self.inputs | self.states), ", ".join(self.outputs)
        return f"<Graph ({taken}) -> ({given}), {len(self.tensors)} tensors>"
