"""Targets that a user's Python script defines."""

from __future__ import annotations

import contextlib
import difflib
import inspect
import runpy
import sys
import traceback
from collections.abc import Mapping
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


def script_target(
    random: np.random.Generator,
    path: Path,
    name: str,
    input_file: Path | None,
    min_snr: float | None,
    pictures: PictureSettings | None,
) -> Target:
    """A graph or a PyTorch module is calibrated on its inputs. A program or a target keeps its formats."""
    found = _defined(path, name)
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


def _defined(path: Path, name: str) -> object:
    """What the script calls `name`, or returns from it. As under `python`, it can import its neighbours."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path))
            found = names.get(name)
            found = found() if callable(found) and not is_module(found) else found
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
    if name not in names:
        cause = (
            f"defines no '{name}'" if name else "needs the name of a graph, or of a function that returns one"
        )
        choices = _choices(path, names)
        nearest, *_ = [*difflib.get_close_matches(name, choices), *choices, "NAME"]
        others = f"; it has {', '.join(choices)}" if len(choices) > 1 else ""
        raise InputError(f"{path}: {cause}, as in {path}:{nearest}{others}")
    return found


def _choices(path: Path, names: Mapping[str, object]) -> list[str]:
    """The script's graphs, programs and targets, then its own functions, which may return one."""
    made = [key for key, value in names.items() if isinstance(value, Graph | Program | Target)]
    functions = {key: value for key, value in names.items() if inspect.isfunction(value)}
    return made + [key for key, value in functions.items() if value.__code__.co_filename == str(path)]
