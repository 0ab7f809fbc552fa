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
    """`given` is the sample with the states as the program held them. `values` has real values by tensor,
    and `steps` the distance between neighbouring ones. A state's are those after the run."""

    given: dict[str, np.ndarray]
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
        states = {name: read(name)[0] for name in program.named("state")}
        before = interpreter.saturated
        interpreter.run()
        named = {x: name for name, x in (self._computation.outputs | self._computation.states).items()}
        found = {tensor: read(name) for tensor, name in named.items() if name in program.ports}
        formats = {tensor: program.ports[named[tensor]].format for tensor in found}
        for tensor, reading in self._readings.items():
            found[tensor] = reading.value(*(read(self.ports[part]) for part in reading.parts))
            formats[tensor] = program.ports[self.ports[reading.parts[0]]].format
        steps_of = {tensor: 2.0**-format.fraction for tensor, format in formats.items()}
        saturated = (interpreter.saturated - before) / len(samples)
        for place, sample in enumerate(samples):
            given = {name: np.asarray(values) for name, values in sample.items()} | states
            yield Run(given, {tensor: values[place] for tensor, values in found.items()}, steps_of, saturated)
