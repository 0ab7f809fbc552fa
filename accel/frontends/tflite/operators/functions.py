"""Functions of one value."""

from __future__ import annotations

from collections.abc import Callable

from accel.frontends.quantised import round_to_even
from accel.frontends.tflite.registry import ACTIVATIONS, Node, operator
from accel.graph.elements import clip, floor, sign
from accel.graph.functions import cos, exp, log, rsqrt, sigmoid, sin, sqrt
from accel.graph.tensor import Tensor
from accel.layers import activations

_LIMITS: dict[str, Callable[[Tensor], Tensor]] = {
    **{kind: ACTIVATIONS[kind] for kind in ("RELU", "RELU6", "RELU_N1_TO_1")},
    "RELU_0_TO_1": lambda x: clip(x, 0, 1),
    "NEG": Tensor.__neg__,
    "LOGICAL_NOT": lambda x: 1 - x,
}
"""These are cheaper than a table."""

_CURVES: dict[str, Callable[[Tensor], Tensor]] = {
    "ABS": abs,
    "SIGN": sign,
    "FLOOR": floor,
    "CEIL": lambda x: -floor(-x),
    "ROUND": round_to_even,
    "SQUARE": lambda x: x * x,
    "SQRT": sqrt,
    "RSQRT": rsqrt,
    "EXP": exp,
    "LOG": log,
    "SIN": sin,
    "COS": cos,
    "TANH": ACTIVATIONS["TANH"],
    "LOGISTIC": sigmoid,
    "ELU": activations.elu,
    "HARD_SWISH": activations.hard_swish,
}


def _register_plain(kind: str, function: Callable[[Tensor], Tensor]) -> None:
    @operator(kind, is_curve=kind in _CURVES)
    def plain(node: Node) -> Tensor:
        return function(node.real(0))


for _kind, _function in (_LIMITS | _CURVES).items():
    _register_plain(_kind, _function)


@operator("LEAKY_RELU", options="LeakyRelu", is_curve=True)
def leaky_relu(node: Node) -> Tensor:
    return activations.leaky_relu(node.real(0), float(node.options.alpha))


@operator("GELU", options="Gelu", is_curve=True)
def gelu(node: Node) -> Tensor:
    return activations.gelu(node.real(0), by_tanh=node.options.approximate)
