"""Networks from any front end as targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from accel.errors import GraphError, InputError, PrecisionError
from accel.frontends.formats import read_network
from accel.frontends.network import Network, refuse
from accel.host.targets.batch import Batch
from accel.host.targets.parameters import Listed, parameters
from accel.host.targets.pictures.preparing import Preparation
from accel.host.targets.pictures.settings import PICTURE_SETTINGS, PictureSettings, overridden
from accel.host.targets.samples import Samples, named_samples, source_of
from accel.host.targets.sources.batch_axis import has_separate_rows, input_shapes, shape_for_a_run
from accel.host.targets.target import Target, seeded
from accel.ir.format import OPERAND_BITS
from accel.ir.program import Program
from accel.ir.validate import LARGEST_TENSOR
from accel.quantisation.compiling import by_own_scales, check_bits, unjudged
from accel.quantisation.stated import is_all_integer, stated_ranges

if TYPE_CHECKING:
    from accel.frontends.onnx import Model


def import_onnx(
    model: str | Path | Model,
    calibration: Samples | None = None,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    seed: int = 0,
    outputs: str | Sequence[str] | None = None,
    pictures: PictureSettings | None = None,
) -> Target:
    """Turn an ONNX model into a program that is right on the samples.

    Args:
        model: The `.onnx` file.
        calibration: Real inputs, with the samples on the first axis: an array file, an array, a picture, a
            folder or a list of pictures, or arrays and pictures by name. A quantised model needs none. Any
            other then gets formats from random numbers, which serve for counting cycles: it cannot be run or
            saved until `Target.on` gives it real samples.
        bits: 16, or 8 for eight bits wherever the result survives it.
        min_snr: The floor, in dB above the error against float64. The default is 40, or 20 at 8 bits.
        seed: Seeds the inputs, if there are no samples.
        outputs: The names of tensors at which to cut the model. What follows them need not be supported.
        pictures: How pictures become the model's input, now or when it is run. `save_program` keeps it.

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
    return import_network(network, calibration, bits=bits, min_snr=min_snr, seed=seed, pictures=pictures)


def tensor_names(outputs: str | Sequence[str] | None) -> list[str] | None:
    """One name is not a sequence of letters."""
    return None if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)


def network_target(
    path: Path,
    settings: str,
    input_file: Path | None,
    min_snr: float | None,
    seed: int,
    pictures: PictureSettings | None,
) -> Target:
    """A model file as a TARGET, with the settings after its colon."""

    def make(path: Path, bits: int = OPERAND_BITS, outputs: Listed | None = None, **own: Listed) -> Target:
        merged = overridden(PictureSettings(**own), pictures)
        network = read_network(path, None if outputs is None else outputs.items())
        return import_network(
            network, input_file, bits=bits, min_snr=min_snr, seed=seed, pictures=merged, always_measure=False
        )

    return make(path, **parameters(str(path), make, settings, PICTURE_SETTINGS))


def import_network(
    model: Network,
    calibration: Samples | None = None,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    seed: int = 0,
    pictures: PictureSettings | None = None,
    always_measure: bool = True,
) -> Target:
    """What `import_onnx` does, for a model from any front end.

    Samples choose nothing in a model that is quantised from end to end, and measuring it on them takes far
    longer than running it. That is done only for `always_measure`, or for a `min_snr`.
    """
    check_bits(bits)
    preparation = _preparation(model, pictures)
    is_seeded = calibration is None
    samples = _seeded_inputs(model, seed, preparation) if calibration is None else calibration
    arrays, source = named_samples(samples, model.inputs, pictures), source_of(samples)
    shapes = input_shapes(model, arrays, source)
    translation = model.translate(shapes)
    separate_rows = has_separate_rows(model, arrays, shapes, translation)
    batch = Batch.of(arrays, shapes, source, fill=separate_rows)
    graph, precision = translation.graph, None
    stated = stated_ranges(graph) if graph and is_seeded else None
    try:
        if graph and not (is_seeded or always_measure) and min_snr is None and is_all_integer(graph):
            stated = stated_ranges(graph)
        if graph and stated is not None:
            precision = by_own_scales(graph, stated, OPERAND_BITS)
        elif graph and is_seeded:
            precision = unjudged(graph, list(batch), bits)
        elif graph:
            precision = batch.quantised(graph, bits, min_snr)
    except PrecisionError as error:
        raise PrecisionError(f"{model.name}: {error}") from None
    except (GraphError, OverflowError) as error:
        refuse(model.name, [str(error)])
    program = precision.program if precision else Program({}, ())
    batch = replace(batch, arrays={name: batch.arrays[name] for name in program.named("input")})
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
        pictures=preparation.settings if preparation else pictures,
        integer_inputs=tuple(name for name in batch.arrays if model.inputs[name].format),
        separate_rows=separate_rows,
    )


def _preparation(model: Network, pictures: PictureSettings | None) -> Preparation | None:
    """Settings for a model's only input are checked at once, even if no picture comes until it is run."""
    if pictures is None or len(model.inputs) != 1:
        return None
    ((name, declared),) = model.inputs.items()
    return Preparation.of(pictures, name, declared.shape, declared.format)


def _seeded_inputs(model: Network, seed: int, preparation: Preparation | None) -> dict[str, np.ndarray]:
    inputs = {}
    for name, declared in model.inputs.items():
        if declared.shape is not None and None not in declared.shape[1:]:
            shape = tuple(1 if extent is None else extent for extent in declared.shape)
        elif preparation:
            shape = shape_for_a_run(declared.shape, (1, *preparation.layout.shape))
        else:
            raise InputError(f"{model.name}: leaves the shape of '{name}' open; give an array with --input")
        if math.prod(max(extent, 1) for extent in shape) > LARGEST_TENSOR:
            refuse(model.name, [f"the input '{name}': shape {shape} has over {LARGEST_TENSOR:,} elements"])
        inputs[name] = (shape, declared.format)
    return seeded(np.random.default_rng(seed), inputs)
