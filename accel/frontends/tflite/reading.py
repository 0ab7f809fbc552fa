"""Reading a TFLite file through LiteRT's own schema.

A flatbuffer is a web of offsets that nothing has checked, and a small one can point at the same long list
any number of times. So only the main graph is read, every index is checked, and the lists are counted.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from accel.errors import InputError
from accel.frontends.tflite.model import Declared, Model, Operation, Quantisation
from accel.ir.validate import LARGEST_TENSOR
from accel.ir.view import Shape

LARGEST_FILE = 2 << 30
"""The limit of a flatbuffer, to which weights that follow one in the file are held too."""

MOST_ITEMS = 100_000
"""Of tensors, and of operations."""

MOST_LISTED = 1 << 24
"""Entries in all names, scales and lists of operands together."""

MOST_WEIGHTS = 1 << 30
MOST_AXES = 8

_NARROW_TYPES = {"BFLOAT16": ml_dtypes.bfloat16, "INT4": ml_dtypes.int4, "INT2": ml_dtypes.int2}
_TYPES = {name: np.dtype(kind) for name, kind in _NARROW_TYPES.items()} | {
    name: np.dtype(name.lower())
    for name in [
        *("BOOL", "FLOAT16", "FLOAT32", "FLOAT64"),
        *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32"),
    ]
}
_PACKED_BITS = {"INT4": 4, "INT2": 2}

_DAMAGE = (struct.error, ValueError, TypeError, LookupError, OverflowError)
"""What the parser raises at an offset outside the file, and what the checks here raise."""


def names_in(enumeration: type) -> dict[int, str]:
    """The names of one of the schema's enumerations, by number."""
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


_TYPE_NAMES, _OPERATOR_NAMES = names_in(schema.TensorType), names_in(schema.BuiltinOperator)


def read_model(path: Path) -> Model:
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path}: is over {LARGEST_FILE >> 30} GiB, the limit for a TFLite model")
    with path.open("rb") as file:
        if not schema.Model.ModelBufferHasIdentifier(file.read(8), 0):
            raise InputError(f"{path}: is not a TFLite model")
    try:
        return _Reader(path).model()
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(f"{path}: is a TFLite model, but is truncated or damaged") from None


def _checked(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise IndexError(index)
    return index


def _unpacked(data: np.ndarray, bits: int, count: int) -> np.ndarray:
    """Signed fields of under a byte. The first is in the lowest bits."""
    to_top = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return ((data[:, None] << to_top).view(np.int8) >> (8 - bits)).ravel()[:count]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._content = path, path.read_bytes()
        self._root = schema.Model.GetRootAs(self._content)
        self._listed = self._weights = 0
        self._tensors: dict[str, Declared] = {}

    def model(self) -> Model:
        graph = self._root.Subgraphs(_checked(0, self._root.SubgraphsLength()))
        if max(graph.TensorsLength(), graph.OperatorsLength()) > MOST_ITEMS:
            raise InputError(f"{self._path}: has over {MOST_ITEMS:,} tensors or operations, or is damaged")
        tensors = [self._tensor(graph.Tensors(index), index) for index in range(graph.TensorsLength())]

        def listed(indices: Any) -> list[Declared]:
            return [tensors[_checked(index, len(tensors))] for index in self._list(indices).tolist()]

        operations = []
        for index in range(graph.OperatorsLength()):
            found = graph.Operators(index)
            inputs = [None if i == -1 else listed([i])[0] for i in self._list(found.InputsAsNumpy())]
            options = schema.BuiltinOptionsCreator(found.BuiltinOptionsType(), found.BuiltinOptions())
            kind, outputs = self._kind(found.OpcodeIndex()), listed(found.OutputsAsNumpy())
            operations.append(Operation(kind, tuple(inputs), tuple(outputs), options))
        return Model(tensors, operations, listed(graph.InputsAsNumpy()), listed(graph.OutputsAsNumpy()))

    def _list(self, found: Any) -> np.ndarray:
        """The parser gives 0 for a list that is absent."""
        values = np.zeros(0, np.int64) if isinstance(found, int) else np.asarray(found)
        self._count(len(values))
        return values

    def _count(self, entries: int) -> None:
        self._listed += entries
        if self._listed > MOST_LISTED:
            raise ValueError("the lists are too long")

    def _text(self, found: bytes | None) -> str:
        self._count(len(found or b""))
        return "".join(filter(str.isprintable, (found or b"").decode(errors="replace")))

    def _kind(self, index: int) -> str:
        code = self._root.OperatorCodes(_checked(index, self._root.OperatorCodesLength()))
        # Numbers under 127 are in a field of one byte, which was once the only one.
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        if number == schema.BuiltinOperator.CUSTOM:
            return f"custom operator {self._text(code.CustomCode())}"
        return _OPERATOR_NAMES.get(number, f"operator {number}")

    def _tensor(self, found: Any, index: int) -> Declared:
        name = self._text(found.Name())
        while not name or name in self._tensors:
            name += f"#{index}"
        shape = self._extents(found.ShapeAsNumpy())
        signature = self._extents(found.ShapeSignatureAsNumpy())
        if min(shape, default=0) < 0:
            raise ValueError("an axis has a negative length")
        open_axes = tuple(axis for axis, extent in enumerate(signature[: len(shape)]) if extent < 0)
        kind = _TYPE_NAMES.get(found.Type(), "an unknown type")
        problem = next(iter(_problems(found, kind, shape)), "")
        dtype = _TYPES.get(kind, np.dtype(np.float32))
        quantisation = None if problem or "INT" not in kind else self._quantisation(found, shape)
        values = None if problem else self._values(found.Buffer(), kind, shape)
        tensor = Declared(name, shape, open_axes, dtype, quantisation, values, found.IsVariable(), problem)
        self._tensors[name] = tensor
        return tensor

    def _extents(self, found: Any) -> Shape:
        if len(extents := self._list(found)) > MOST_AXES:
            raise InputError(f"{self._path}: has a tensor with over {MOST_AXES} axes, or is damaged")
        return tuple(extents.tolist())

    def _quantisation(self, found: Any, shape: Shape) -> Quantisation | None:
        stated = found.Quantization()
        if stated is None or not stated.ScaleLength():
            return None
        step, zero = self._list(stated.ScaleAsNumpy()), self._list(stated.ZeroPointAsNumpy())
        if not (np.isfinite(step).all() and step.min() >= 0):
            raise ValueError("a scale is not a positive number")
        along: Shape = ()
        if len(step) > 1:
            # Old converters give a bias the axis of its filters.
            axis = _checked(stated.QuantizedDimension(), len(shape)) if len(shape) != 1 else 0
            along = (shape[axis], *[1] * (len(shape) - axis - 1))
        zero = np.broadcast_to(zero if len(zero) else 0, step.shape)
        return Quantisation(step.astype(np.float64).reshape(along), zero.astype(np.float64).reshape(along))

    def _values(self, index: int, kind: str, shape: Shape) -> np.ndarray | None:
        buffer, count = self._root.Buffers(_checked(index, self._root.BuffersLength())), math.prod(shape)
        # An offset of 1 is the schema's mark for none.
        if buffer.Offset() > 1:
            data = np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        elif buffer.DataLength():
            data = buffer.DataAsNumpy()
        else:
            return None if count else np.zeros(shape, _TYPES[kind])
        self._weights += count
        if self._weights > MOST_WEIGHTS:
            raise InputError(f"{self._path}: has over {MOST_WEIGHTS:,} weights")
        if bits := _PACKED_BITS.get(kind):
            return _unpacked(data[:count], bits, count).reshape(shape)
        return np.frombuffer(data, _TYPES[kind], count).reshape(shape)


def _problems(found: Any, kind: str, shape: Shape) -> Iterable[str]:
    if kind not in _TYPES:
        yield f"tensors of {kind} are not supported"
    if math.prod(max(extent, 1) for extent in shape) > LARGEST_TENSOR:
        yield f"a tensor of shape {shape} has over {LARGEST_TENSOR:,} elements"
    if found.Sparsity():
        yield "sparse tensors are not supported"
    if found.ExternalBuffer():
        yield "weights in other files are not supported"
    if found.Quantization() and found.Quantization().DetailsType():
        yield "only one scale for a tensor or for each channel is supported"
