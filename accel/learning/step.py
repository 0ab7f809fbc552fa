"""One training step as a program, whose formats come from float64 runs of it.

Activations grow as a network learns. So each range has room to spare, and where a value saturates all the
same, the step is calibrated again. Ranges are powers of two that only grow, which a checkpoint keeps.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.computation import Computation, Ranges
from accel.graph.gradients import grad
from accel.graph.lower import lower
from accel.graph.tensor import Tensor, ordered
from accel.graph.variables import input, state
from accel.ir.format import OPERAND_BITS, Format
from accel.ir.program import Program
from accel.learning.losses import Loss
from accel.learning.optimisers import SHARE, Optimiser
from accel.learning.pooling import pooling_first
from accel.learning.scope import Network, Scope
from accel.learning.storage import narrowed, sharing_borders, stored
from accel.quantisation.exact import exact
from accel.quantisation.graph import Graph
from accel.quantisation.structure import behind_views, is_open_narrow, is_view

LOSS = Format(44, 24)

_ROOM = 2
"""Octaves above the largest value seen. A 16-bit format adds another."""

_ASLEEP = -24
"""The octave of a tensor that has only been zero. It saturates as it wakes, and is then calibrated."""

_NOISE_OCTAVES = 12
"""Under its range, a rounded tensor gets noise that exceeds its rounding. Terms that cancel in float64, as
in the gradient by an attention key's bias, then get room for what fixed point leaves of them."""

_CALIBRATION_STEPS = 2
"""The second sees what the first woke: all that lies behind a parameter which starts at zero."""


class TrainingStep:
    """`graph` takes the inputs `x`, `y` and `share`, updates the states, and gives the `loss`.

    `octaves` has, for each calibrated tensor, the powers of two that bound it below and above.
    """

    def __init__(
        self,
        network: Network,
        x: Tensor,
        y: Tensor,
        loss: Loss,
        optimiser: Optimiser,
        seed: int = 0,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        counter = state("step", 0, Format(32))
        scope = Scope(seed, counter, values)
        self.outputs = network(x, scope)
        if not isinstance(self.outputs, Tensor):
            raise GraphError(f"a network returns one tensor, not {self.outputs!r}")
        if not scope.parameters:
            raise GraphError("the network has no parameters; make its layers with the scope that it is given")
        objective, parameters = loss(pooling_first(self.outputs), y), list(scope.parameters.values())
        gradients = [stored(gradient) for gradient in grad(objective, parameters)]
        updates = optimiser.updates(parameters, gradients, input("share", (), SHARE))
        self.learned = [*scope.parameters, *(x.op.name for x in scope.statistics)]  # type: ignore[attr-defined]
        """The names of the states that inference needs."""

        wide = Computation(
            {"loss": objective.narrow(LOSS)}, updates | scope.statistics | {counter: counter + 1}
        )
        narrow = narrowed(wide, objective, parameters)
        shared = sharing_borders(_graph(wide, narrow))
        new = {old: shared[x] for old, x in narrow.items() if x in shared}
        self.graph = _graph(wide, new)
        # The optimiser states its own formats, so calibration ends at the gradients.
        measured = ordered(new[x] for x in (objective, *gradients, *scope.statistics.values()) if x in new)
        self._views = [x for x in measured if is_view(x)]
        self._calibrated = [x for x in measured if not is_view(x) and not isinstance(x.op, ops.Constant)]
        self.octaves = np.full((len(self._calibrated), 2), _ASLEEP)

    def calibrate(self, sample: Mapping[str, ArrayLike]) -> bool:
        """Widen the ranges for a batch and the states that it meets. Returns whether any grew."""
        places, octaves = {x: place for place, x in enumerate(self._calibrated)}, self.octaves.copy()

        random = np.random.default_rng(0)

        def observe(tensor: Tensor, values: np.ndarray) -> np.ndarray:
            if tensor not in places:
                return values
            ends = octaves[places[tensor]]
            for side, peak in enumerate((-values.min(), values.max())):
                if 0 < peak < math.inf:
                    ends[side] = max(ends[side], math.frexp(peak)[1] + _ROOM)
            if is_open_narrow(tensor) and getattr(tensor.op, "bits", 0) == OPERAND_BITS:
                noise = np.ldexp(random.random(values.shape) - 0.5, ends.max() - _NOISE_OCTAVES)
                return np.where(values != 0, values + noise, 0)
            return values

        for _ in range(_CALIBRATION_STEPS):
            sample = {**sample, **self.graph.evaluate(sample, observe=observe)}
        grew, self.octaves = not np.array_equal(octaves, self.octaves), octaves
        return grew

    def program(self) -> Program:
        """The step in integers, for the ranges so far."""
        # Just under a power of two, a range fills its format.
        ends = np.ldexp([-0.999, 0.999], self.octaves).tolist()
        ranges: Ranges = {x: (low, high) for x, (low, high) in zip(self._calibrated, ends)}
        ranges |= {x: ranges[source] for x in self._views if (source := behind_views(x)[0]) in ranges}
        return lower(exact(self.graph, ranges=ranges), ranges)


def _graph(step: Computation, new: Mapping[Tensor, Tensor]) -> Graph:
    return Graph({"loss": new[step.outputs["loss"]]}, {x: new[value] for x, value in step.updates.items()})
