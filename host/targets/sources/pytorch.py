"""PyTorch modules as targets."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.errors import InputError
from accel.frontends.network import Input
from accel.host.files.arrays import contents
from accel.host.targets.pictures.samples import picture_files
from accel.host.targets.pictures.settings import PictureSettings, overridden
from accel.host.targets.samples import Stack, named_samples
from accel.host.targets.sources.networks import import_network, tensor_names
from accel.host.targets.target import Target
from accel.ir.format import OPERAND_BITS
from accel.quantisation.compiling import check_bits

if TYPE_CHECKING:
    from accel.frontends.torch import TorchModel

FLOAT32_NOISE = 1e-3
"""Results that differ by less than this share of their size differ only in float32's rounding."""

TRACE_CHECKS = 8
"""On so many samples, a traced module is compared with the module itself."""


def import_torch(
    module: Any,
    samples: Any,
    *,
    bits: int = OPERAND_BITS,
    min_snr: float | None = None,
    outputs: str | Sequence[str] | None = None,
    pictures: PictureSettings | None = None,
    dynamo: bool = True,
) -> Target:
    """Turn a PyTorch module into a program that is right on the samples.

    A copy is exported, in evaluation mode on the CPU. The module itself stays as it is.

    Args:
        module: The `torch.nn.Module`.
        samples: Real inputs with the samples on the first axis, as tensors or as `import_onnx` takes them.
            Several inputs are a tuple in the order of `forward`'s arguments, or a dict by their names.
        bits: 16, or 8 for eight bits wherever the result survives it.
        min_snr: The floor, in dB above the error against float64. The default is 40, or 20 at 8 bits.
        outputs: The results to keep. One tensor is called `output`, a tuple's are `output_0` and so on, and
            those of a dict, a named tuple or a dataclass have their own names.
        pictures: How pictures become the input, if the samples are pictures. It must have their `size`.
        dynamo: Whether to use the exporter that stands on `torch.export`, or the older one that traces.
            TorchScript always takes the older.

    Returns:
        A target with the program and the samples. Its inputs are named as in `forward`.

    Raises:
        PrecisionError: If no precision brings the program up to the floor.
        InputError: If the module fails on the samples, cannot be exported, or has unsupported operations.
        UnavailableError: If the exporter's package, onnxscript, is not installed.
    """
    check_bits(bits)
    if not is_module(module):
        raise InputError(f"import_torch takes a torch.nn.Module, not a {type(module).__name__}")
    from accel.frontends.torch import TorchModel

    named, keywords = _by_name(module, samples)
    channels_first = overridden(PictureSettings(channels="first"), pictures)
    pictures = channels_first if pictures else None
    names = list(contents(named) if isinstance(named, Path) else named)
    arrays = named_samples(named, {name: Input(None) for name in names}, channels_first)
    model = TorchModel(module, names, tensor_names(outputs), keywords=keywords)
    count = _sample_count(model.name, arrays)
    rows = np.arange(count if _mixes_samples(model, arrays, count) else 1)
    dynamo = dynamo and not model.is_script
    network = model.export(_taken(arrays, rows), dynamo=dynamo)
    target = import_network(network, named, bits=bits, min_snr=min_snr, pictures=pictures)
    if not dynamo and len(rows) < count:
        _check_trace(model, target, arrays, count)
    return target


def is_module(thing: object) -> bool:
    """Whoever has a module has imported PyTorch, so nobody else waits for it."""
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def _by_name(module: Any, samples: Any) -> tuple[Path | dict[str, Any], bool]:
    """The samples under the names of `forward`'s arguments, and whether the user gave those names."""
    from accel.frontends.torch import argument_names

    if isinstance(samples, Mapping):
        return dict(samples), True
    are_pictures = picture_files(samples) is not None
    if isinstance(samples, str | os.PathLike) and not are_pictures:
        path = Path(samples)
        if len(contents(path)) != 1:
            return path, True
        samples = named_samples(path, {"samples": Input(None)})["samples"]
    inputs = samples if isinstance(samples, tuple) and not are_pictures else (samples,)
    return dict(zip(argument_names(module, len(inputs)), inputs)), False


def _sample_count(name: str, arrays: Mapping[str, Stack]) -> int:
    """An input with one row, or with no axes, serves every sample."""
    counts = {key: len(array) for key, array in arrays.items() if array.shape}
    if not counts or 0 in counts.values():
        raise InputError(f"{name}: has no samples; they go on the first axis")
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"'{key}' has {count}" for key, count in counts.items())
        raise InputError(
            f"{name}: each input needs the same number of samples on its first axis, but {listed}"
        )
    return max(counts.values())


def _taken(arrays: Mapping[str, Stack], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: np.asarray(array) if not array.shape else array[rows if len(array) > 1 else np.zeros(1, int)]
        for name, array in arrays.items()
    }


def _mixes_samples(model: TorchModel, arrays: Mapping[str, Stack], count: int) -> bool:
    """Whether the first and the last sample together give other results than each alone."""
    if count == 1:
        return False
    ends = np.array([0, count - 1])
    try:
        alone = [model(_taken(arrays, ends[[place]])) for place in (0, 1)]
    except InputError:
        return True
    try:
        together = model(_taken(arrays, ends))
    except InputError:
        return False
    return not all(_is_joined(values, [each[name] for each in alone]) for name, values in together.items())


def _is_joined(together: np.ndarray, alone: list[np.ndarray]) -> bool:
    """Along any axis, as a recurrent layer's last state has the samples on its second."""
    if alone[0].shape != alone[1].shape:
        return False
    return any(_agree(np.concatenate(alone, axis), together) for axis in range(alone[0].ndim))


def _check_trace(model: TorchModel, target: Target, arrays: Mapping[str, Stack], count: int) -> None:
    """A trace keeps the branches and the Python numbers that its one example met."""
    assert target.graph is not None
    for place in np.unique(np.linspace(0, count - 1, TRACE_CHECKS).round().astype(int)):
        sample = _taken(arrays, np.array([place]))
        expected = model(sample)
        for name, values in target.graph.evaluate({x: sample[x] for x in target.graph.inputs}).items():
            if not _agree(values, expected[name]):
                raise InputError(
                    f"{model.name}: its trace does not give its '{name}' for sample {place}. Python code "
                    "that depends on a tensor's values is not traced; use `torch.where` instead"
                )


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape:
        return False
    right = expected.astype(np.float64)
    return bool(np.linalg.norm(found - right) <= FLOAT32_NOISE * np.linalg.norm(right))
