"""The table of operators. A function's signature says what it supports, so nothing can be ignored.

Its first parameter is the `Node`. The node's inputs follow in order, and its attributes by name. An input
annotated `Tensor` or `Value` may be computed, and any other must be constant. An attribute annotated
`Literal` may have only those values.
"""

from __future__ import annotations

import inspect
import math
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import onnx

from accel.errors import GraphError
from accel.frontends.onnx.padding import Padding
from accel.graph.tensor import Tensor, as_tensor
from accel.ir.validate import LARGEST_RANK, LARGEST_TENSOR

Value: TypeAlias = Tensor | np.ndarray
Ints: TypeAlias = np.ndarray | Sequence[int]
Number: TypeAlias = np.ndarray | float
_Function = TypeVar("_Function", bound=Callable[..., Any])

MEMORY_HINT = "consumed_inputs"
"""An attribute of the first opsets that says which buffers may be reused, and changes no value."""


class Typed(NamedTuple):
    """A result whose element type is not that of the node's first computed input."""

    value: Value
    dtype: np.dtype


@dataclass(frozen=True)
class Notes:
    """What operators tell the conversion, and each other, beside their results."""

    overshoots: list[Tensor] = field(default_factory=list)
    """How far the current node's computed indices are out of range."""
    undefined: dict[Tensor, Tensor] = field(default_factory=dict)
    """For a tensor that floating point would make NaN in places, a 1 in those."""
    padding: Padding = field(default_factory=Padding)


@dataclass(frozen=True)
class Node:
    """What an operator knows beside its operands.

    For each input, `types` has its element type and, if it is a dequantised constant, `steps` its scales.
    `is_read` says for each output whether anything needs it.
    """

    opset: int
    outputs: Sequence[str]
    types: Sequence[np.dtype | None]
    steps: Sequence[np.ndarray | None]
    is_read: Sequence[bool]
    notes: Notes


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    outputs: int | None
    integers: bool

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    def _input(self, position: int) -> inspect.Parameter | None:
        positional = [each for each in self._parameters if each.kind is not each.KEYWORD_ONLY]
        if position < len(positional):
            return positional[position]
        return next((each for each in positional if each.kind is each.VAR_POSITIONAL), None)

    def _may_be_computed(self, parameter: inspect.Parameter) -> bool:
        hint = self._hints[parameter.name]
        return Tensor in (hint, *typing.get_args(hint))

    def problems(self, node: onnx.NodeProto, computed: Collection[str]) -> Iterator[str]:
        """What is unsupported in a node, as far as that shows without shapes or values."""
        for position, name in enumerate(node.input):
            parameter = self._input(position)
            if parameter is None:
                yield f"input {position + 1} is not supported"
            elif name in computed and not self._may_be_computed(parameter):
                yield f"its input '{parameter.name}' must be a constant"
        known = {each.name for each in self._parameters if not self._may_be_computed(each)}
        for name, value in attributes(node).items():
            if name not in known:
                yield f"the attribute '{name}' is not supported"
            elif typing.get_origin(self._hints[name]) is Literal:
                choices = typing.get_args(self._hints[name])
                if value not in choices:
                    yield f"{name}={value} is not supported, only {' or '.join(map(str, choices))}"
        if self.outputs and any(node.output[self.outputs :]):
            yield f"only {self.outputs} of its outputs can be computed"

    def _input_name(self, position: int) -> str:
        parameter = self._input(position)
        assert parameter is not None
        return parameter.name

    def operands(self, inputs: Sequence[Value | None], settings: dict[str, Any]) -> list[Value | None]:
        """A node's inputs up to the last that it has, if they and its attributes are all that is needed."""
        operands = list(inputs)
        while operands and operands[-1] is None:
            operands.pop()
        for position, value in enumerate(operands):
            name = self._input_name(position)
            if value is None and type(None) not in typing.get_args(self._hints[name]):
                raise GraphError(f"it lacks its input '{name}'")
        try:
            inspect.signature(self.function).bind(None, *operands, **settings)
        except TypeError as error:
            raise GraphError(f"its inputs and attributes do not fit the operator: {error}") from None
        return operands

    def __call__(
        self, node: Node, inputs: Sequence[Value | None], settings: dict[str, Any]
    ) -> list[Value | Typed]:
        operands = self.operands(inputs, settings)
        for position, (value, dtype) in enumerate(zip(operands, node.types)):
            if value is not None and self._hints[self._input_name(position)] in (Tensor, Tensor | None):
                operands[position] = as_tensor(value)
            if isinstance(value, Tensor) and is_integer(dtype) and not self.integers:
                raise GraphError(f"it cannot take {dtype} values; cast them to float first")
        result = self.function(node, *operands, **settings)
        return result if isinstance(result, list) else [result]


OPERATORS: dict[str, Operator] = {}
"""By `kind`."""

QUANTISED_CONSTANTS: dict[str, Callable[..., tuple[np.ndarray, np.ndarray | None]]] = {}
"""By `kind`: from a node's constant inputs and its attributes, real values and the step of each."""

STANDARD = ("", "ai.onnx")


def kind(node: onnx.NodeProto) -> str:
    """The operator's name, after its domain unless that is the standard one."""
    return str(node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}")


def operator(
    *names: str, outputs: int | None = 1, integers: bool = False
) -> Callable[[_Function], _Function]:
    """Register a function. `integers` says that it is also right for computed tensors of integer types."""

    def register(function: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, Operator(function, outputs, integers)))
        return function

    return register


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    values.pop(MEMORY_HINT, None)
    return {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in values.items()
    }


def check_size(shape: Iterable[int]) -> None:
    """Operators that make arrays as large as a model's numbers say ask this first."""
    extents = tuple(int(extent) for extent in shape)
    if len(extents) > LARGEST_RANK:
        raise GraphError(f"a tensor has {len(extents)} axes, over {LARGEST_RANK}")
    if math.prod(max(abs(extent), 1) for extent in extents) > LARGEST_TENSOR:
        raise GraphError(f"a tensor of shape {extents} has over {LARGEST_TENSOR:,} elements")


def is_integer(dtype: np.dtype | None) -> bool:
    """By name, which also serves the types narrower than a byte."""
    return dtype is not None and "int" in dtype.name


def integers(values: Ints) -> list[int]:
    return [int(value) for value in np.ravel(values)]
