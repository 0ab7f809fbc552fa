"""The network. Every layer reads bytes, so no format needs calibration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel.errors import InputError
from accel.graph.elements import floor, table
from accel.graph.tensor import Tensor
from accel.graph.variables import input
from accel.ir.format import OPERAND_BITS, Format
from accel.layers import conv
from accel.quantisation.graph import Graph

FIELD = 32
"""The side of the square of pixels that one output sees."""

STEP = 4
"""The pixels between neighbouring outputs."""

UNIT = 256
"""A potential of this much is 1 to the logistic function."""

CONNECTIONS = [
    [int(digit) for digit in sources]
    for sources in "012 123 234 345 045 015 0123 1234 2345 0345 0145 0125 0134 1245 0235 012345".split()  # noqa: SIM905
]
"""The maps of layer 1 that each map of layer 2 reads: LeNet-5's table."""

REAL_SHARE = {"layer2": sum(map(len, CONNECTIONS)) / (16 * 6)}
"""Of a kernel's multiply-adds, those that are not on the zero weights of a missing connection."""

WEIGHT_SHAPES = [((6, 1, 6, 6), 6), ((60, 6, 6), 16), ((80, 8, 5, 5), 80), ((8, 80, 1, 1), 8)]
"""For each layer, the shape of its weights and the number of its biases."""


class Layer(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray


def logistic(potential: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(potential / (2 * UNIT))


def _table_point(potential: np.ndarray) -> np.ndarray:
    """`255.999 * logistic`, moved so that the table's errors average zero.

    A bias would tip the truncation the same way all over a map, and later layers add that up.
    """
    segment, step = UNIT / 16, 2.0**-7
    before, here, after = (255.999 * logistic(potential + offset) for offset in (-segment, 0, segment))
    mean_of_chord = (before - 2 * here + after) / 12
    return here - mean_of_chord - step / 2


def _activation(potential: Tensor) -> Tensor:
    # The byte reaches 0 and 255 at 5.55 units, so nothing changes outside the domain.
    return floor(table(potential, _table_point, (-6.0 * UNIT, 6.0 * UNIT)))


def network(
    layers: Sequence[Layer], height: int, width: int, *, bits: int = OPERAND_BITS, every_layer: bool = False
) -> Graph:
    """From `image` to eight maps of `potentials`. `every_layer` adds the outputs `layer1` to `layer3`."""
    if min(height, width) < FIELD:
        raise InputError(f"a picture of {width} x {height} is smaller than a sign's {FIELD} x {FIELD} pixels")
    (w1, b1), (w2, b2), (w3, b3), (w4, b4) = ((layer.weights, UNIT * layer.bias) for layer in layers)
    image = input("image", (height, width), Format(8, signed=False))
    y1 = _activation(conv(image[None], w1, b1, stride=2, bits=bits)).named("layer1")
    y2 = _activation(conv(y1, w2, b2, stride=2, connections=CONNECTIONS, bits=bits)).named("layer2")
    y3 = _activation(conv(y2, w3, b3, groups=2, bits=bits)).named("layer3")
    potentials = conv(y3, w4, b4, bits=bits).narrow().named("layer4")
    hidden = {"layer1": y1, "layer2": y2, "layer3": y3} if every_layer else {}
    return Graph({**hidden, "potentials": potentials})
