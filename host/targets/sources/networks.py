"""Networks from any front end as targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from accel.errors import GraphError, InputError, PrecisionError
from accel.frontends.formats import read_network
from accel.frontends.network import Network, refuse
from accel.host.targets.batch import Arrays, Batch, named_arrays, source_of
from accel.host.targets.parameters import Listed, parameters
from accel.host.targets.target import Target, seeded
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Program
from accel.ir.validate import LARGEST_TENSOR
from accel.ir.view import Shape
from accel.quantisation.compiling import by_own_scales, check_bits, quantise, unjudged
from accel.quantisation.stated import stated_ranges

if TYPE_CHECKING:
    from accel.frontends.onnx import Model


def import_onnx(
    model: str | Path | Model,
    calibration: str | Arrays | None = None,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    seed: int = 0,
    outputs: str | Sequence[str] | None = None,
) -> Target:
    """Turn an ONNX model into a program that is right on the samples.

    Args:
        model: The `.onnx` file.
        calibration: Real inputs, with the samples on the first axis: an array file, an array, or arrays by
            name. A quantised model needs none. Any other then gets formats from random numbers, which serve
            for counting cycles: it cannot be run or saved until `Target.on` gives it real samples.
        bits: 16, or 8 for eight bits wherever the result survives it.
        min_snr: The floor, in dB above the error against float64. The default is 40, or 20 at 8 bits.
        seed: Seeds the inputs, if there are no samples.
        outputs: The names of tensors at which to cut the model. What follows them need not be supported.

    Returns:
        A target with the program and the samples.

    Raises:
        PrecisionError: If no precision brings the program up to the floor.
        InputError: If the model has unsupported nodes, or the samples do not fit it.
    """
    from accel.frontends.onnx import Model, read_model
    from accel.frontends.onnx.network import OnnxNetwork

    check_bits(bits)
    network = OnnxNetwork(model if isinstance(model, Model) else read_model(model, tensor_names(outputs)))
    return import_network(network, calibration, bits=bits, min_snr=min_snr, seed=seed)


def tensor_names(outputs: str | Sequence[str] | None) -> list[str] | None:
    """One name is not a sequence of letters."""
    return None if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)


def network_target(
    path: Path, settings: str, input_file: Path | None, min_snr: float | None, seed: int
) -> Target:
    """A model file as a TARGET, with the settings after its colon."""

    def make(path: Path, bits: int = OPERAND_BITS, outputs: Listed | None = None) -> Target:
        network = read_network(path, None if outputs is None else outputs.items())
        return import_network(network, input_file, bits=bits, min_snr=min_snr, seed=seed)

    return make(path, **parameters(str(path), make, settings))


def import_network(
    model: Network,
    calibration: str | Arrays | None = None,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    seed: int = 0,
) -> Target:
    """What `import_onnx` does, for a model from any front end."""
    check_bits(bits)
    is_seeded = calibration is None
    arrays = _seeded_inputs(model, np.random.default_rng(seed)) if calibration is None else calibration
    arrays = Path(arrays) if isinstance(arrays, str) else arrays
    batch = _batch(model, named_arrays(arrays, model.inputs), source_of(arrays))
    translation = model.translate({name: values.shape for name, values in batch[0].items()})
    graph, precision = translation.graph, None
    stated = stated_ranges(graph) if graph and is_seeded else None
    try:
        if graph and stated is not None:
            precision = by_own_scales(graph, stated, OPERAND_BITS)
        elif graph:
            samples = batch.for_calibration()
            precision = (
                unjudged(graph, samples, bits) if is_seeded else quantise(graph, samples, bits, min_snr)
            )
    except PrecisionError as error:
        raise PrecisionError(f"{model.name}: {error}") from None
    except (GraphError, OverflowError) as error:
        refuse(model.name, [str(error)])
    program = precision.program if precision else Program({}, ())
    batch = Batch({name: batch.arrays[name] for name in program.named("input")}, batch.runs, batch.rows)
    return Target(
        program,
        batch[0],
        graph,
        batch=batch,
        empty_outputs={name: shape for name, shape in translation.outputs.items() if not all(shape)},
        files=tuple(model.files),
        precision=precision,
        seeded=is_seeded,
        guessed=is_seeded and stated is None and bool(batch.arrays),
    )


def _seeded_inputs(model: Network, random: np.random.Generator) -> dict[str, np.ndarray]:
    inputs = {}
    for name, declared in model.inputs.items():
        if declared.shape is None or None in declared.shape[1:]:
            raise InputError(f"{model.name}: leaves the shape of '{name}' open; give an array with --input")
        shape = tuple(1 if extent is None else extent for extent in declared.shape)
        if math.prod(shape) > LARGEST_TENSOR:
            refuse(model.name, [f"the input '{name}': shape {shape} has over {LARGEST_TENSOR:,} elements"])
        inputs[name] = (shape, declared.format)
    return seeded(random, inputs)


def _batch(model: Network, arrays: dict[str, np.ndarray], source: str) -> Batch:
    """One sample for each run, unless the model mixes the samples along an axis that it leaves open."""
    declared = {name: each.shape for name, each in model.inputs.items()}
    shapes = {name: _shape(shape, arrays[name].shape) for name, shape in declared.items()}
    batch = Batch.of(arrays, shapes, source)
    open_first = [name for name, shape in declared.items() if shape is None or shape[:1] == (None,)]
    if batch.runs > 1 and batch.rows == 1 and open_first and _mixes_samples(model, shapes, open_first):
        whole = {name: (batch.runs, *shapes[name][1:]) for name in open_first}
        return Batch.of(arrays, shapes | whole, source)
    return batch


def _shape(declared: tuple[int | None, ...] | None, given: Shape) -> Shape:
    """The shape for one run: an open first axis has length 1, and other open axes follow the array."""
    declared = (None,) * len(given) if declared is None else declared
    lined_up = ((1,) * len(declared) + given)[len(given) :]
    extents = [other if extent is None else extent for extent, other in zip(declared, lined_up)]
    return (1, *extents[1:]) if declared[:1] == (None,) else tuple(extents)


def _mixes_samples(model: Network, shapes: dict[str, Shape], batched: list[str]) -> bool:
    """Whether two samples together give other results than each alone."""
    doubled = shapes | {name: (2, *shapes[name][1:]) for name in batched}
    try:
        together = model.translate(doubled).graph
    except InputError:
        return False
    try:
        alone = model.translate(shapes).graph
    except InputError:
        return True
    if alone is None or together is None:
        return alone is not together
    pair = seeded(np.random.default_rng(0), {name: (shape, None) for name, shape in doubled.items()})
    with np.errstate(all="ignore"):
        expected = together.evaluate(pair)
        halves = [alone.evaluate(pair | {name: pair[name][[row]] for name in batched}) for row in (0, 1)]
    for name, values in expected.items():
        joined = np.concatenate([np.atleast_1d(half[name]) for half in halves])
        if joined.shape != values.shape or not np.allclose(joined, values, 1e-6, 1e-12, equal_nan=True):
            return True
    return False
