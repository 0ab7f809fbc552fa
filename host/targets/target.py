"""What `check`, `sim`, `run` and `report` work on."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from accel.errors import InputError, InputWarning
from accel.frontends.network import Input
from accel.host.targets.batch import Batch
from accel.host.targets.pictures.settings import PictureSettings, overridden
from accel.host.targets.samples import Samples, named_samples, source_of
from accel.ir.format import Format
from accel.ir.program import Program, kernels
from accel.ir.validate import LARGEST_TENSOR
from accel.ir.view import Shape

if TYPE_CHECKING:
    from accel.engine.config import EngineConfig
    from accel.graph.computation import Ranges
    from accel.quantisation.graph import Graph
    from accel.quantisation.report import TensorError
    from accel.quantisation.result import Quantised


@dataclass(frozen=True)
class Target:
    """A program, with inputs for one run that exercise it.

    Args:
        program: The integer program.
        inputs: Real values for each input, and for any state that does not start as the program says.
        graph: Its meaning in float64, if that is known.
        useful: By kernel name, the share of multiply-adds that are the layer's own and no inserted zeros.
        ranges: What the graph was compiled with, if it was not measured on samples.
        batch: All of the user's samples, of which `inputs` is the first.
        empty_outputs: A model's outputs that have no elements, and so no port.
        files: What it was read from, which no command may overwrite.
        precision: How the formats were chosen, and how the program compares with float64.
        seeded: Whether `inputs` are random numbers.
        guessed: Whether a user's model was calibrated on those, so that it can give cycles but no results.
        pictures: How pictures become its input.
        integer_inputs: The inputs that the model itself declares as integers.
        separate_rows: Whether the first axis is a fixed batch of separate samples, which need not be full.
    """

    program: Program
    inputs: dict[str, np.ndarray]
    graph: Graph | None = None
    useful: dict[str, float] = field(default_factory=dict)
    ranges: Ranges | None = None
    batch: Batch | None = None
    empty_outputs: dict[str, Shape] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    precision: Quantised | None = None
    seeded: bool = False
    guessed: bool = False
    pictures: PictureSettings | None = None
    integer_inputs: tuple[str, ...] = ()
    separate_rows: bool = False

    @classmethod
    def of(cls, graph: Graph, inputs: dict[str, np.ndarray]) -> Target:
        """Compile a graph on one sample, as `Graph.compile` does.

        Args:
            graph: The graph.
            inputs: The sample.

        Returns:
            A target with that sample as its inputs.

        Raises:
            PrecisionError: If the program cannot be made right on it.
        """
        from accel.quantisation.compiling import quantise

        precision = quantise(graph, inputs)
        return cls(precision.program, inputs, graph, precision=precision)

    @property
    def samples(self) -> Batch:
        """All of its samples."""
        return self.batch or Batch({name: np.asarray(values)[None] for name, values in self.inputs.items()})

    @property
    def sample_count(self) -> int:
        """How many samples it has: one for each run, unless a run takes a batch of separate ones."""
        batch = self.samples
        return batch.runs * (batch.rows or 1) - batch.filling if self.separate_rows else batch.runs

    def on(self, arrays: Samples, pictures: PictureSettings | None = None) -> Target:
        """Give the target other inputs. Its program stays the same, unless its formats were `guessed`.

        Args:
            arrays: An array file or one array, with the samples on the first axis; a picture, a folder or a
                list of pictures; or arrays and pictures by name.
            pictures: Settings for pictures, each of which replaces the one that the target remembers.

        Returns:
            A target with those samples.

        Raises:
            InputError: If an array is missing, has another shape, or holds NaN or infinity.
        """
        ports, pictures = self.program.named("input"), overridden(self.pictures, pictures)
        declared = {
            name: Input(port.shape, port.format if name in self.integer_inputs else None)
            for name, port in ports.items()
        }
        shapes = {name: port.shape for name, port in ports.items()}
        stacks = named_samples(arrays, declared, pictures)
        batch = Batch.of(stacks, shapes, source_of(arrays), fill=self.separate_rows)
        target = replace(self, inputs=self.inputs | batch[0], batch=batch, seeded=False, pictures=pictures)
        return target.calibrated() if self.guessed else target

    def calibrated(self, min_snr: float | None = None) -> Target:
        """Choose its formats afresh from its samples, if calibration chose them at all.

        Args:
            min_snr: The floor, as in `Graph.compile`.

        Returns:
            A target with the new program.

        Raises:
            PrecisionError: If the program cannot be made right on the samples.
        """
        if self.graph is None or not (self.ranges or self.precision):
            return self
        bits = self.precision.design.calibration.bits if self.precision else None
        precision = self.samples.quantised(self.graph, bits, min_snr)
        return replace(self, program=precision.program, ranges=None, precision=precision, guessed=False)

    def for_engine(self, engine: EngineConfig) -> Target:
        """The target as an engine's own multiplier computes it, if there is one.

        Args:
            engine: The engine, as `load_engine` gives it.

        Returns:
            A target whose sums of products use that multiplier, on every backend. A warning counts those that
            are too wide for it.
        """
        own = engine.multiplier
        if own is None:
            return self
        program = own.applied_to(self.program)
        if exact := sum(
            bool(each.reduction and each.reduction.factors) for each, _ in kernels(program.steps)
        ):
            warnings.warn(
                f"{exact} of the program's sums of products have operands of over {own.bits} bits, so they "
                f"do not use the multiplier '{own.name}'; the lanes compute them exactly, and slowly",
                InputWarning,
                stacklevel=2,
            )
        return replace(self, program=program)

    def errors(self, most: int = 1) -> list[TensorError]:
        """Make the error report.

        Args:
            most: On how many evenly spaced samples.

        Returns:
            Its rows, as `error_report` gives them. There are none if the target holds only integers.
        """
        from accel.quantisation.report import design_report, error_report

        samples = (
            [self.inputs | sample for sample in self.samples.spread(most)] if most > 1 else [self.inputs]
        )
        if self.precision:
            return design_report(self.precision.design, samples)
        return error_report(self.graph, samples, self.ranges or {}) if self.graph else []

    def require_real_formats(self, option: str = "--input") -> None:
        """Refuse to go on towards a result with formats that were `guessed`.

        Args:
            option: How the message tells the user to give samples.

        Raises:
            InputError: If they were.
        """
        if self.guessed:
            raise InputError(
                f"{self.files[0] if self.files else 'the model'}: does not state its own scales, so its "
                f"formats need real samples; give them with {option}"
            )


def on_seeded_data(graph: Graph, inputs: dict[str, np.ndarray]) -> Target:
    """A graph that is calibrated on random numbers, and so is not measured against float64."""
    ranges = graph.calibrate(inputs)
    return Target(graph.compile(ranges=ranges), inputs, graph, ranges=ranges, seeded=True)


def check_sizes(workload: str, bits: int, *shapes: tuple[int, ...]) -> None:
    """Refuse a workload's parameters before any array is made."""
    if bits not in (8, 16):
        raise InputError(f"{workload}: bits must be 8 or 16, not {bits}")
    for shape in shapes:
        if min(shape) < 1 or math.prod(shape) > LARGEST_TENSOR:
            raise InputError(
                f"{workload}: a tensor has 1 to {LARGEST_TENSOR:,} elements, unlike shape {shape}"
            )


def seeded(
    random: np.random.Generator, inputs: Mapping[str, tuple[Shape, Format | None]]
) -> dict[str, np.ndarray]:
    """Standard normal values or, given a format, values over the part of it that calibration would fill."""
    values = {}
    for name, (shape, format) in inputs.items():
        if format is None:
            values[name] = random.normal(size=shape)
        else:
            headroom = 2 * (format.bits > 8)
            steps = random.integers(format.low >> headroom, format.high >> headroom, shape, endpoint=True)
            values[name] = format.real(steps)
    return values
