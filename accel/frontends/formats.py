"""The kinds of model file, by their endings."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from accel.errors import InputError

if TYPE_CHECKING:
    from accel.frontends.network import Network

READERS = {".onnx": "accel.frontends.onnx.network", ".tflite": "accel.frontends.tflite.network"}
"""Modules with a `read_network(path, outputs)`. Each takes a while, so is imported when needed."""


def read_network(path: str | Path, outputs: Sequence[str] | None = None) -> Network:
    """Read a model, cut at the tensors named in `outputs`. A file with an unknown ending is read as ONNX."""
    if Path(path).suffix.lower() in (".pt", ".pth"):
        raise InputError(
            f"{path}: PyTorch's files can hold code, so they are not read; build the module in Python, and "
            "call accel.import_torch(module, samples)"
        )
    reader = importlib.import_module(READERS.get(Path(path).suffix.lower(), READERS[".onnx"]))
    network: Network = reader.read_network(Path(path), outputs)
    return network
