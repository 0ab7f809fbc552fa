"""Running a design on samples, and reading what it makes of the graph's own tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from accel.graph.computation import Sample
from accel.graph.tensor import Tensor
from accel.ir.batching import batched, is_batchable
from accel.ir.interpreter import Interpreter
from accel.ir.program import Program, kernels
from accel.quantisation.design import Design, Representation

BATCH_ELEMENTS = 1 << 16
"""Small samples run side by side until their largest kernel has this many operations."""


@dataclass(frozen=True)
class Run:
    """One sample's run, in real values.

    `given` is the sample, with the states as the program held them, and `updated` has the states after it.
    `values` has the outputs, the probes and the states before, and `steps` how finely each is held.
    """

    given: dict[str, np.ndarray]
    updated: dict[Tensor, np.ndarray]
    values: dict[Tensor, np.ndarray]
    steps: dict[Tensor, float]
    saturated: float


class Probed:
    """A design's program, with the tensors of `readings` as further outputs."""

    def __init__(
        self, design: Design, readings: Mapping[Tensor, Representation], *, fuse: bool = True
    ) -> None:
        self._computation, self._readings = design.calibration.computation, readings
        parts = list(dict.fromkeys(part for reading in readings.values() for part in reading.parts))
        self.ports = {part: design.probe_name(place) for place, part in enumerate(parts)}
        self.program = design.program(parts, fuse=fuse)
        self.interpreter = Interpreter(self.program)

    def runs(self, samples: Sequence[Sample], *, together: bool = True) -> Iterator[Run]:
        """In turn, the states carrying on."""
        largest = max((kernel.operations for kernel, _ in kernels(self.program.steps)), default=1)
        count = min(len(samples), BATCH_ELEMENTS // largest) if together and is_batchable(self.program) else 1
        if count > 1:
            for first in range(0, len(samples), count):
                some = samples[first : first + count]
                yield from self._run(Interpreter(batched(self.program, len(some))), some)
        else:
            for sample in samples:
                yield from self._run(self.interpreter, [sample])

    def _run(self, interpreter: Interpreter, samples: Sequence[Sample]) -> Iterator[Run]:
        program: Program = interpreter.program

        def read(name: str) -> np.ndarray:
            port = program.ports[name]
            return port.real(interpreter.arrays[port.buffer]).reshape(
                len(samples), *self.program.ports[name].shape
            )

        for name, port in (program.named("input") | program.named("state")).items():
            if name in samples[0]:
                steps = port.steps(np.stack([np.asarray(sample[name]) for sample in samples]))
                interpreter.arrays[port.buffer][:] = port.saturated(steps)[0].ravel()
        ports = {x: name for name, x in self._computation.states.items() if name in program.ports}
        found = {state: read(name) for state, name in ports.items()}
        states = {name: found[state][0] for state, name in ports.items()}
        before = interpreter.saturated
        interpreter.run()
        saturated = (interpreter.saturated - before) / len(samples)
        updated = {state: read(name)[0] for state, name in ports.items()}
        for name, output in self._computation.outputs.items():
            found[output], ports[output] = read(name), name
        for tensor, reading in self._readings.items():
            found[tensor] = reading.value(*(read(self.ports[part]) for part in reading.parts))
            ports[tensor] = self.ports[reading.parts[0]]
        step_sizes = {tensor: 2.0 ** -program.ports[name].format.fraction for tensor, name in ports.items()}
        for place, sample in enumerate(samples):
            given = {name: np.asarray(values) for name, values in sample.items()} | states
            yield Run(
                given, updated, {x: values[place] for x, values in found.items()}, step_sizes, saturated
            )
