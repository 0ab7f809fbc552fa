"""Targets by name: a file, or a workload from `accel.host.registry`.

A workload is a function of a random generator and keyword parameters of type int, float, str or Path.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from accel.errors import InputError
from accel.frontends.formats import READERS
from accel.host import registry
from accel.host.targets.parameters import parameters
from accel.host.targets.pictures.settings import PictureSettings
from accel.host.targets.target import Target

__all__ = ["Target", "load_target"]


_ENDINGS = [".accel", *READERS, ".py"]
_FILE = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, _ENDINGS))}))(?::(.*))?", re.IGNORECASE | re.DOTALL)


def load_target(
    name: str | Path,
    *,
    seed: int = 0,
    input_file: str | Path | None = None,
    min_snr: float | None = None,
    pictures: PictureSettings | None = None,
) -> Target:
    """Find what the command line calls a TARGET.

    Args:
        name: A `.accel` file, `model.onnx[:bits=8,outputs=a,b]`, `script.py:name`, or a workload with its
            parameters.
        seed: Seeds the inputs, if there is no file of them.
        input_file: Real inputs: an array file, a picture or a folder of pictures. A model, a graph or a
            workload is also calibrated on them.
        min_snr: The floor for that calibration, as in `Graph.compile`.
        pictures: Settings for pictures, each of which replaces the one that the target has.

    Returns:
        The program with its inputs.

    Raises:
        InputError: If there is no such target, or the inputs do not fit it.
        PrecisionError: If it cannot be made right on the inputs.

    Example:
        >>> accel.load_target("matmul:m=4,n=5,k=6").program.macs
        120
    """
    input_file = None if input_file is None else Path(input_file)
    name = str(name)
    workload, _, settings = name.partition(":")
    file = _FILE.fullmatch(name)
    if file and Path(file[1]).expanduser().is_file():
        target = _from_file(
            Path(file[1]).expanduser(), (file[2] or "").strip(), seed, input_file, min_snr, pictures
        )
    elif entry := registry.find(registry.TARGETS, workload.strip().lower()):
        make = entry.load()
        target = make(np.random.default_rng(seed), **parameters(workload, make, settings))
        target = (
            target.on(input_file, pictures).calibrated(min_snr)
            if input_file
            else replace(target, seeded=True)
        )
    elif file:
        raise InputError(f"{file[1]}: no such file")
    elif os.path.isfile(f"{workload}.py"):
        raise InputError(
            f"{name}: a script is named with its ending, as in {workload}.py:{settings or 'NAME'}"
        )
    else:
        known = ", ".join(registry.names(registry.TARGETS))
        endings = f"{', '.join(_ENDINGS[:-1])} or {_ENDINGS[-1]}"
        raise InputError(f"{name}: not a {endings} file, nor one of the workloads {known}")
    return replace(target, files=(*target.files, *([input_file] if input_file else [])))


def _from_file(
    path: Path,
    after: str,
    seed: int,
    input_file: Path | None,
    min_snr: float | None,
    pictures: PictureSettings | None,
) -> Target:
    """Each kind is imported only when it is met, as ONNX takes a while."""
    if path.suffix.lower() in READERS:
        from accel.host.targets.sources.networks import network_target

        return network_target(path, after, input_file, min_snr, seed, pictures)
    if path.suffix.lower() == ".py":
        from accel.host.targets.sources.scripts import script_target

        random = np.random.default_rng(seed)
        return replace(script_target(random, path, after, input_file, min_snr, pictures), files=(path,))
    from accel import store
    from accel.host.targets.sources.programs import KIND, restored, stored_target

    if after:
        raise InputError(f"{path}: takes no parameters, as its formats are fixed")
    stored = store.load(path)
    if stored.kind == KIND:
        target = (
            restored(path, stored) if input_file else stored_target(np.random.default_rng(seed), path, stored)
        )
    elif entry := registry.find(registry.FILE_KINDS, stored.kind):
        target = replace(entry.load()(np.random.default_rng(seed), path), seeded=True)
    else:
        raise InputError(f"{path}: holds '{stored.kind}', which is not a program to run")
    return replace(target.on(input_file, pictures) if input_file else target, files=(path,))
