"""The LSTM that Keras's converter writes as one operator."""

from __future__ import annotations

import math

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.quantised import constant_values
from accel.frontends.tflite.registry import Node, operator
from accel.graph.elements import clip
from accel.graph.functions import sigmoid
from accel.graph.tensor import Tensor
from accel.layers.recurrent import lstm_cell, recur

# Where each group of inputs starts. A group has the input gate, forget gate, candidate and output gate.
_INPUT_WEIGHTS, _STATE_WEIGHTS, _BIASES = 1, 5, 12
_CELL_ORDER = 0, 3, 1, 2
_STATES = 18, 19
_VARIANTS = {"peepholes": range(9, 12), "a projection": range(16, 18), "layer normalisation": range(20, 24)}


def _stacked(node: Node, first: int) -> np.ndarray:
    parts = [constant_values(node.real(first + gate)) for gate in _CELL_ORDER]
    if any(part is None for part in parts):
        raise GraphError("its weights must be constants")
    return np.concatenate([part for part in parts if part is not None])


@operator("UNIDIRECTIONAL_SEQUENCE_LSTM", options="UnidirectionalSequenceLSTM", activates=True)
def lstm(node: Node) -> Tensor:
    """Each run starts from states of zero."""
    for variant, positions in _VARIANTS.items():
        if any(map(node.has, positions)):
            raise GraphError(f"a cell with {variant} is not supported")
    squash = node.activation or (lambda x: x)
    limit = node.options.cellClip if node.options.cellClip > 0 else math.inf
    order = (0, 1, 2) if node.options.timeMajor else (1, 0, 2)
    x = node.real(0).transpose(order)

    def limited(memory: Tensor) -> Tensor:
        return clip(memory, -limit, limit) if math.isfinite(limit) else memory

    plain = lstm_cell(
        _stacked(node, _STATE_WEIGHTS), activations=(sigmoid, squash, lambda x: squash(limited(x)))
    )

    def cell(drive: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
        hidden, memory = plain(drive, hidden, memory)
        return [hidden, limited(memory)]

    drives = layers.dense(x, _stacked(node, _INPUT_WEIGHTS), _stacked(node, _BIASES))
    outputs, _ = recur(cell, drives, [node.real(place).reshape(x.shape[1], -1) for place in _STATES])
    assert outputs is not None
    return outputs.transpose(order)
