"""Whatever users give as samples, as an array for each input."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from accel.errors import InputError
from accel.frontends.network import Input
from accel.host.files.arrays import contents, read_array
from accel.host.targets.pictures.preparing import Preparation
from accel.host.targets.pictures.samples import PictureArray, picture_files
from accel.host.targets.pictures.settings import PictureSettings

OneInput = str | Path | Sequence[str | Path] | ArrayLike
Samples = OneInput | Mapping[str, OneInput]
"""An array, an array file, a picture, a folder or a list of pictures, or arrays and pictures by name."""

Stack = np.ndarray | PictureArray
"""One input's samples, on the first axis."""


def source_of(given: object) -> str:
    """The start of a message about these samples."""
    return f"{given}: " if isinstance(given, str | os.PathLike) else ""


def named_samples(
    given: Samples, inputs: Mapping[str, Input], pictures: PictureSettings | None = None
) -> dict[str, Stack]:
    """Finite real numbers for each input. The one array for one input may be called anything."""
    source = source_of(given)
    found: dict[str, object]
    if isinstance(given, Mapping):
        found = {name: _found_pictures(each) for name, each in given.items()}
    elif (files := picture_files(given)) is not None:
        found = {"": _Files(files)}
    else:
        found = _read(Path(given), inputs) if isinstance(given, str | os.PathLike) else {"": given}
    if len(found) == len(inputs) == 1:
        found = dict(zip(inputs, found.values()))
    if not found.keys() >= inputs.keys():
        one = "only pictures" if isinstance(found.get(""), _Files) else "one array"
        held = one if "" in found else ", ".join(f"'{name}'" for name in found) or "nothing"
        wanted = ", ".join(f"'{name}'" for name in inputs)
        raise InputError(f"{source}holds {held}; give a .npz with the inputs under their names: {wanted}")
    stacks: dict[str, Stack] = {}
    for name, declared in inputs.items():
        if isinstance(each := found[name], _Files):
            stacks[name] = PictureArray(each, Preparation.of(pictures, name, declared.shape, declared.format))
        else:
            stacks[name] = _checked(f"{source}'{name}'", as_array(each))
            if declared.format and _has_fractions(np.asarray(stacks[name])):
                raise InputError(
                    f"{source}'{name}' holds fractions, but the model takes integers there; quantise them "
                    "with the model's own scale and zero point, as round(x / scale) + zero"
                )
    return stacks


def _has_fractions(array: np.ndarray) -> bool:
    """Row by row, as the array may be a large file's."""
    return array.dtype.kind == "f" and any((row % 1).any() for row in np.atleast_2d(array))


class _Files(list[Path]):
    """Pictures that have been found, as opposed to a list of numbers."""


def _found_pictures(given: object) -> object:
    files = picture_files(given)
    return given if files is None else _Files(files)


def _read(path: Path, names: Collection[str]) -> dict[str, object]:
    held = contents(path)
    return {key: read_array(path, key) if key in names or len(held) == 1 else None for key in held}


def as_array(values: object) -> np.ndarray:
    """NumPy cannot take a PyTorch tensor that has a gradient, lies on a GPU or is of bfloat16."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    elif isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_array(each) for each in values]
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("the samples differ in shape; give several inputs by their names") from None


def _checked(what: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} holds {array.dtype}, not real numbers")
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{what} holds NaN or infinity, which fixed point cannot")
    return array
