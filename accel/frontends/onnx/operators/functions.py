"""Functions of one value."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np

from accel.errors import GraphError
from accel.frontends.onnx.exact import quotient
from accel.frontends.onnx.registry import OPERATORS, Node, Value, operator
from accel.frontends.quantised import round_to_even
from accel.graph import formulas, ops
from accel.graph.elements import floor, sign, table, where
from accel.graph.functions import atan, atan2, cos, exp, log, sigmoid, sin, sqrt, tanh
from accel.graph.tensor import Tensor, as_tensor, elementwise
from accel.layers import activations


def _root_of_difference(x: Tensor) -> Tensor:
    return sqrt(abs((1 - x) * (1 + x)))


_PLAIN: dict[str, Callable[[Tensor], Tensor]] = {
    "Floor": floor,
    "Ceil": lambda x: -floor(-x),
    "Round": round_to_even,
    "Sigmoid": sigmoid,
    "Tanh": tanh,
    "Erf": activations.erf,
    # Unlike in a graph that is written by hand, a negative number has no root.
    "Sqrt": lambda x: elementwise(ops.Function("sqrt", np.sqrt, formulas.sqrt), x),
    "Reciprocal": lambda x: quotient(as_tensor(1), x),
    "Exp": exp,
    "Expm1": activations.expm1,
    "Log": log,
    "Log1p": activations.log1p,
    "Sin": sin,
    "Cos": cos,
    "Tan": lambda x: sin(x) / cos(x),
    "Asin": lambda x: atan2(x, _root_of_difference(x)),
    "Acos": lambda x: atan2(_root_of_difference(x), x),
    "Atan": atan,
    "Sinh": lambda x: table(x, np.sinh),
    "Cosh": lambda x: table(x, np.cosh),
    "Asinh": lambda x: sign(x) * log(abs(x) + sqrt(x * x + 1)),
    "Acosh": lambda x: log(x + _root_of_difference(x)),
    "Atanh": lambda x: (log(1 + x) - log(1 - x)) / 2,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Softplus": activations.softplus,
    "Mish": activations.mish,
    "HardSwish": activations.hard_swish,
}


def _register_plain(name: str, function: Callable[[Tensor], Tensor]) -> None:
    @operator(name)
    def plain(node: Node, x: Tensor) -> Tensor:
        return function(x)


for _name, _function in _PLAIN.items():
    _register_plain(_name, _function)


@operator("LeakyRelu")
def leaky_relu(node: Node, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return activations.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    if node.opset < 7 and slope.ndim == 1:
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    return activations.leaky_relu(x, slope)


@operator("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * (x > alpha)


@operator("Shrink")
def shrink(node: Node, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))


@operator("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return activations.hard_sigmoid(x, alpha, beta)


@operator("Elu")
def elu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activations.elu(x, alpha)


@operator("Selu")
def selu(
    node: Node, x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return gamma * activations.elu(x, alpha)


@operator("Celu")
def celu(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activations.elu(x, alpha, alpha)


@operator("Swish")
def swish(node: Node, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activations.swish(x, alpha)


@operator("Gelu")
def gelu(node: Node, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return activations.gelu(x, by_tanh=approximate == "tanh")


@operator("Pow")
def power(node: Node, x: Tensor, exponent: Value) -> Tensor:
    if isinstance(exponent, np.ndarray) and exponent.size == 1:
        result = activations.raised(x, float(exponent.item()))
        return result.broadcast_to(np.broadcast_shapes(x.shape, exponent.shape))
    return activations.power(x, as_tensor(exponent))


_ACTIVATION_SETTINGS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSwish"], ()),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


def activation(name: str, *settings: Iterator[float]) -> Callable[[Tensor], Tensor]:
    """The operator that a recurrent or fused node names in an attribute.

    Each setting that it has takes the next value of the matching iterator, if any is left.
    """
    known = next((each for each in _ACTIVATION_SETTINGS if each.lower() == name.lower()), None)
    if known is None:
        raise GraphError(f"the activation '{name}' is not supported")
    given = {
        key: value
        for key, values in zip(_ACTIVATION_SETTINGS[known], settings)
        for value in islice(values, 1)
    }
    # These operators ask nothing of their node.
    return partial(OPERATORS[known].function, None, **given)
