"""Targets that a user's Python script defines."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.frontends.network import Input
from accel.host.targets.batch import Batch
from accel.host.targets.pictures.settings import PictureSettings
from accel.host.targets.samples import named_samples, source_of
from accel.host.targets.sources.programs import seeded_inputs
from accel.host.targets.sources.pytorch import import_torch, is_module
from accel.host.targets.target import Target, on_seeded_data, seeded
from accel.ir.program import Program
from accel.quantisation.graph import Graph
from accel.quantisation.structure import stated_format
from accel.scripts import defined


def script_target(
    random: np.random.Generator,
    path: Path,
    name: str,
    input_file: Path | None,
    min_snr: float | None,
    pictures: PictureSettings | None,
) -> Target:
    """A graph or a PyTorch module is calibrated on its inputs. A program or a target keeps its formats."""
    found = defined(path, name, (Graph, Program, Target), "a graph", _is_factory)
    if is_module(found):
        if input_file is None:
            raise InputError(f"{path}: '{name}' is a PyTorch module, which needs --input")
        return import_torch(found, input_file, min_snr=min_snr, pictures=pictures)
    if isinstance(found, Program):
        found = Target(found, seeded_inputs(random, found), seeded=bool(found.named("input")))
    if isinstance(found, Target):
        return found.on(input_file, pictures) if input_file else found
    if not isinstance(found, Graph):
        raise InputError(
            f"{path}: '{name}' gives a {type(found).__name__}, not a Graph, a Program or a Target"
        )
    if not found.inputs:
        return Target.of(found, {})
    if input_file is None:
        ports = {key: (x.shape, stated_format(x)) for key, x in found.inputs.items()}
        return replace(on_seeded_data(found, seeded(random, ports)), guessed=True)
    shapes = {key: x.shape for key, x in found.inputs.items()}
    stacks = named_samples(input_file, {key: Input(shape) for key, shape in shapes.items()}, pictures)
    batch = Batch.of(stacks, shapes, source_of(input_file))
    precision = batch.quantised(found, None, min_snr)
    return Target(precision.program, batch[0], found, batch=batch, precision=precision, pictures=pictures)


def _is_factory(found: object) -> bool:
    return callable(found) and not is_module(found)
