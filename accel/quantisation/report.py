"""What fixed point costs: for each named tensor, the noise added and the values saturated."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from accel.errors import PrecisionError
from accel.graph import ops
from accel.graph.computation import Computation, Ranges, Sample, each_sample
from accel.graph.tensor import Tensor
from accel.ir.port import Port
from accel.ir.program import kernels
from accel.quantisation.calibration import Calibration
from accel.quantisation.compiling import marked, quantise, unjudged
from accel.quantisation.design import Design, Representation
from accel.quantisation.floating import Floating
from accel.quantisation.running import Probed
from accel.quantisation.scores import decibels
from accel.quantisation.storage import StoringDesign
from accel.quantisation.structure import behind_views, is_constant


@dataclass
class TensorError:
    """Sums of squares over all samples. The noise includes what earlier tensors passed on."""

    name: str
    format: str = ""
    signal: float = 0.0
    noise: float = 0.0
    saturated: int = 0

    @property
    def snr_db(self) -> float:
        return decibels(math.sqrt(self.signal), math.sqrt(self.noise))

    def add(self, real: np.ndarray, fixed: np.ndarray) -> None:
        finite = np.isfinite(real)
        self.signal += float(np.square(real, where=finite, out=np.zeros(real.shape)).sum())
        self.noise += float(np.square(fixed - real, where=finite, out=np.zeros(real.shape)).sum())


def error_report(
    graph: Computation, samples: Sample | Iterable[Sample], ranges: Ranges | None = None
) -> list[TensorError]:
    """Compare a graph's integers with float64, for its inputs, named tensors, outputs and updated states.

    Args:
        graph: The graph.
        samples: One sample or a list of them, which run in turn.
        ranges: What `Graph.calibrate` found earlier. Without them, the program is that which
            `graph.compile(samples)` gives or, if that is refused, its first attempt.

    Returns:
        A row for each tensor, with its `name`, `format`, `snr_db` and the count of values `saturated` in it
        or in unnamed tensors since the row before.

    Example:
        >>> x = accel.input("x", 3)
        >>> rows = accel.error_report(accel.Graph({"y": accel.tanh(x)}), {"x": [0.3, -1, 2]})
        >>> [(row.name, row.snr_db > 60) for row in rows]
        [('x', True), ('y', True)]
    """
    runs = list(each_sample(samples))
    if ranges is not None:
        return design_report(Design(Calibration(marked(graph), [], None, ranges), {}), runs)
    try:
        return design_report(quantise(graph, runs).design, runs)
    except PrecisionError:
        return design_report(unjudged(graph, runs, None).design, runs)


def _rows(design: Design) -> dict[str, tuple[Tensor, Representation | None]]:
    """Each row's tensor, and how the program holds it if not in a port of its own."""
    computation = design.calibration.computation
    ends = design.layer_ends if isinstance(design, StoringDesign) else {}
    by_tensor = {tensor: (name, value) for name, (tensor, value) in ends.items()}
    rows: dict[str, tuple[Tensor, Representation | None]] = {}
    for tensor in computation.tensors:
        if isinstance(tensor.op, ops.Input):
            rows[tensor.op.name] = tensor, design.values[tensor]
        elif tensor in by_tensor:
            rows[by_tensor[tensor][0]] = tensor, by_tensor[tensor][1]
        elif tensor.name and not (is_constant(tensor) or isinstance(tensor.op, ops.State)):
            rows[tensor.name] = tensor, design.values.get(tensor) or design.affine(tensor)
    shown = {tensor for tensor, _ in rows.values() if not isinstance(tensor.op, ops.Input)}
    for name, output in computation.outputs.items():
        if behind_views(output.args[0])[0] not in shown and output.args[0] not in shown:
            rows[name] = output, None
    return rows | {name: (x, None) for name, x in computation.states.items() if x in computation.updates}


def _format(port: Port, value: Representation | None) -> str:
    if port.floating or isinstance(value, Floating):
        return "floating"
    # A tensor with steps of its own has no binary point.
    return str(port.format) if value is None or value.is_plain else str(port.format).partition(".")[0]


def design_report(design: Design, samples: Sequence[Sample]) -> list[TensorError]:
    computation, watched = design.calibration.computation, _rows(design)
    # Unfused, each named tensor has a kernel of its own, and the interpreter counts by kernel.
    probed = Probed(design, {x: value for x, value in watched.values() if value is not None}, fuse=False)
    ports = probed.program.ports
    rows = {}
    for name, (_, value) in watched.items():
        port = ports[name if value is None or name in computation.inputs else probed.ports[value.parts[0]]]
        rows[name] = TensorError(name, _format(port, value))
    tensors = {tensor for tensor, _ in watched.values()}
    states: dict[str, np.ndarray] = {}
    exact: dict[Tensor, np.ndarray] = {}

    def keep(tensor: Tensor, values: np.ndarray) -> None:
        if tensor in tensors:
            exact[tensor] = values

    for sample, run in zip(samples, probed.runs(samples, together=False)):
        result = computation.evaluate({**states, **sample}, observe=keep)
        states = {name: result[name] for name in computation.states if name in result}
        for name, (tensor, _) in watched.items():
            rows[name].add(
                states[name] if name in states else exact[tensor],
                (run.updated if name in states else run.values)[tensor],
            )
            if name in computation.inputs:
                rows[name].saturated += ports[name].saturated(ports[name].steps(sample[name]))[1]
        pending = 0
        for kernel, _ in kernels(probed.program.steps):
            pending += probed.interpreter.saturated_in[kernel]
            if kernel.name in rows and kernel.name not in computation.inputs:
                rows[kernel.name].saturated += pending
                pending = 0
        rows[list(rows)[-1]].saturated += pending
    return list(rows.values())
