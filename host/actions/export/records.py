"""One clip's dense descriptors as a `.npy` file of records."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from accel.algorithms.isa.network import DESCRIPTOR, LEVELS
from accel.algorithms.isa.recipe import Recipe
from accel.errors import InputError
from accel.files import replacing
from accel.host.actions.describing import Describer
from accel.host.devices import Device
from accel.host.devices.spreading import leave_if_abandoned
from accel.host.files.video import Clip
from accel.host.workloads.isa.model import IsaModel
from accel.host.workloads.isa.patches import volumes


def record_type(recipe: Recipe) -> np.dtype:
    """A row of a file: where its patch is, its norm and its descriptor."""
    places = [(name, "<i4") for name in ("frame", "y", "x", "is_depth")]
    return np.dtype([*places, ("norm", "<f4"), ("descriptor", "<f4", (recipe.descriptor_length,))])


def _records(describers: dict[str, Describer], clip: Clip) -> Iterator[np.ndarray]:
    """A clip's descriptors as real numbers, a volume at a time, each with its first frame, row and column."""
    for modality, describer in describers.items():
        recipe = describer.recipe
        for volume in volumes.volumes(clip, modality, recipe):
            leave_if_abandoned()
            levels = volume.levels
            if len(levels) < recipe.reach[0] and volume.start:
                continue
            dense = describer.dense(levels)
            norm = dense["norm"]
            rows = np.empty(norm.shape, record_type(recipe))
            t, rows["y"], rows["x"] = np.indices(norm.shape) * np.reshape(recipe.stride, (3, 1, 1, 1))
            rows["frame"] = volume.start + t * (volume.stop - volume.start) // len(levels)
            rows["is_depth"], rows["norm"] = modality == "depth", LEVELS.real(norm)
            step = np.float32(DESCRIPTOR.real(1))
            np.multiply(dense["descriptors"], step, out=rows["descriptor"])
            yield rows.ravel()


def file_size(clip: Clip, model: IsaModel) -> int:
    """About the bytes of a clip's file."""
    recipe, total = model.recipe, 0
    for modality in model.modalities:
        source, frames = volumes.recording(clip, modality), clip.frame_count
        volumes.check_size(source, recipe)
        if recipe.focus:
            segments = max(round(frames / volumes.segment_length(clip)), 1)
            own = frames * volumes.USUAL_RATE / (clip.header.rate or volumes.USUAL_RATE) / segments
            shape = recipe.focus if recipe.has_fixed_length else (round(own), *recipe.focus[1:])
            total += segments * math.prod((n - 1) // stride + 1 for n, stride in zip(shape, recipe.stride))
        else:
            extents = zip((frames, *volumes.frame_size(source, recipe)), recipe.reach, recipe.stride)
            total += math.prod(max(n - reach, 0) // stride + 1 for n, reach, stride in extents)
    return total * record_type(recipe).itemsize


@contextmanager
def writing(
    model: IsaModel, skip_bad: bool, device: Device
) -> Iterator[Callable[[tuple[Clip, Path]], str | InputError]]:
    """The job that writes a clip's file and gives its digest or, for a clip to skip, the error."""
    with ExitStack() as stack:
        describers = {x: stack.enter_context(Describer(device, model, x)) for x in model.modalities}

        def write(order: tuple[Clip, Path]) -> str | InputError:
            clip, path = order
            try:
                return _write(path, _records(describers, clip), record_type(model.recipe))
            except InputError as error:
                if not skip_bad:
                    raise
                return error

        yield write


def _write(path: Path, batches: Iterator[np.ndarray], dtype: np.dtype) -> str:
    """Stream rows into a `.npy` file, whose header has room for any count, and return their SHA-256."""
    header: dict[str, Any] = {"descr": dtype.descr, "fortran_order": False, "shape": (0,)}
    digest, count = hashlib.sha256(), 0
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in batches:
            file.write(rows.view(np.uint8).data)
            digest.update(rows.view(np.uint8).data)
            count += len(rows)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
    return digest.hexdigest()
