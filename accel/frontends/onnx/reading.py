"""Reading an ONNX file, and the weights in its own folder."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor, uses_external_data

from accel.errors import InputError
from accel.frontends.onnx.cutting import cut
from accel.frontends.onnx.model import Model

LARGEST_FILE = 2 << 30
"""Protobuf's limit, to which the weights beside a model are held too."""

MOST_NODES = 100_000


def read_model(path: str | Path, outputs: Sequence[str] | None = None) -> Model:
    """Read a model, with any weights that it keeps in files beside it, and cut it at any `outputs`."""
    path = Path(path)
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path}: is over {LARGEST_FILE >> 30} GiB, so it is not an ONNX model")
    content = path.read_bytes()
    try:
        proto = onnx.load_model_from_string(content)
    except Exception:  # Protobuf's errors differ between its implementations.
        raise InputError(f"{path}: is not an ONNX model, or is truncated or damaged") from None
    try:
        if _node_count(proto) > MOST_NODES:
            raise InputError(f"{path}: has over {MOST_NODES:,} nodes, with its functions written out")
        if outputs is not None and proto.graph.output:
            cut(proto.graph, outputs, str(path))
        return Model(proto, str(path), [path, *_load_weights(path, proto)])
    except InputError:
        raise
    except (onnx.checker.ValidationError, ValueError, TypeError, LookupError, RuntimeError) as error:
        raise InputError(f"{path}: is damaged, or its weights cannot be read: {error}") from None


def _within(message: Any, kind: type) -> Iterator[Any]:
    """The messages of a kind, at any depth."""
    if isinstance(message, kind):
        yield message
    if isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _within(inner, kind)


def _node_count(proto: onnx.ModelProto) -> int:
    """Functions that each call the next twice make a small file into any number of nodes."""
    functions = {(each.domain, each.name, each.overload): each for each in proto.functions}

    def count(body: Any) -> int:
        return sum(1 + called(x.domain, x.op_type, x.overload) for x in _within(body, onnx.NodeProto))

    @functools.cache
    def called(*key: Any) -> int:
        return count(functions[key]) if key in functions else 0

    return count(proto.graph)


def _load_weights(path: Path, proto: onnx.ModelProto) -> set[Path]:
    """Load every external tensor, wherever it stands: one left out would be sought in the working folder."""
    files, total = set(), 0
    for tensor in filter(uses_external_data, _within(proto, onnx.TensorProto)):
        place = ExternalDataInfo(tensor)
        file = path.parent / place.location
        if not (file.resolve().is_relative_to(path.parent.resolve()) and file.is_file()):
            raise InputError(f"{path}: its weights cannot be read: '{place.location}' is not in its folder")
        total += place.length or file.stat().st_size - (place.offset or 0)
        if total > LARGEST_FILE:
            raise InputError(f"{path}: has over {LARGEST_FILE >> 30} GiB of weights")
        load_external_data_for_tensor(tensor, str(path.parent))
        files.add(file)
    return files
