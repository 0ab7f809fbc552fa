"""A hash of all that a graph is, under which what is made from it can be kept on disk."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import partial
from types import FunctionType

import numpy as np

from accel.graph.computation import Computation
from accel.graph.tensor import Tensor
from accel.host import cache

_PACKAGES = (*cache.GRAPH_PACKAGES, "algorithms")
_PLAIN = (type(None), bool, int, float, str, np.generic)


class _UnknownError(Exception):
    """Something whose meaning the key cannot cover."""


def graph_key(graph: Computation, *others: object) -> str | None:
    """A key for a graph and arrays or plain values. None if they hold any code but accel's and NumPy's."""
    places: dict[Tensor, int] = {}

    def described(value: object) -> object:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, Tensor) and value in places:
            return "tensor", places[value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        if isinstance(value, np.ufunc) and vars(np).get(name := value.__name__) is value:
            return "NumPy", name
        return type(value).__qualname__, [described(part) for part in _parts(value)]

    try:
        tensors = []
        for tensor in graph.all_tensors:
            tensors.append(described(vars(tensor)))
            places[tensor] = len(places)
        ends = described((graph.outputs, graph.updates, others))
    except (_UnknownError, RecursionError):
        return None
    return cache.key_of(tensors, ends, np.__version__, cache.source_digest(*_PACKAGES))


def _parts(value: object) -> list[object]:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType) and _is_ours(value.__globals__.get("__name__", "")):
        code, enclosed = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        # Several lambdas may start on one line, so the key has every place that the code comes from.
        place = value.__globals__["__name__"], repr(list(code.co_positions()))
        return [place, enclosed, value.__defaults__, value.__kwdefaults__]
    if dataclasses.is_dataclass(value) and _is_ours(type(value).__module__):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    raise _UnknownError


def _is_ours(module: str) -> bool:
    """Whether the key covers a module's source."""
    return module.startswith(tuple(f"accel.{package}." for package in _PACKAGES))
