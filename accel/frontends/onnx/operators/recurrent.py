"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from accel import layers
from accel.errors import GraphError
from accel.frontends.onnx.operators.functions import activation
from accel.frontends.onnx.operators.indexing import checked
from accel.frontends.onnx.registry import Node, Value, operator
from accel.graph import elements
from accel.graph.shapes import stack
from accel.graph.tensor import Tensor, as_tensor
from accel.layers import recurrent
from accel.layers.recurrent import Activation, Cell

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]


def _activations(
    names: Sequence[bytes] | None,
    defaults: Sequence[str],
    directions: int,
    limit: float | None,
    *settings: Sequence[float],
) -> list[list[Activation]]:
    """For each direction. `limit` bounds what each one is given."""
    chosen = [name.decode(errors="replace") for name in names] if names else [*defaults] * directions
    if len(chosen) < len(defaults) * directions:
        raise GraphError(f"it needs {len(defaults) * directions} activations, not {len(chosen)}")

    def limited(function: Activation) -> Activation:
        return function if limit is None else lambda x: function(elements.clip(x, -limit, limit))

    remaining = [iter(values) for values in settings]
    functions = [limited(activation(name, *remaining)) for name in chosen]
    return [functions[way * len(defaults) :][: len(defaults)] for way in range(directions)]


def _layer(
    node: Node,
    x: Tensor,
    weights: np.ndarray,
    biases: np.ndarray,
    lengths: Tensor | None,
    initial: Sequence[Value | None],
    cell_of: Callable[[int], Cell],
    direction: Direction,
    layout: int,
    width: int,
) -> list[Value]:
    """The node's outputs: every step's, and then each last state. With `layout`, the batch comes first."""
    x = x.transpose(1, 0, 2) if layout else x
    shape = (len(weights), x.shape[1], width)
    starts = [as_tensor(np.zeros(shape) if each is None else each) for each in initial]
    starts = [
        y.transpose(1, 0, 2) if layout and given is not None else y for y, given in zip(starts, initial)
    ]
    if any(start.shape != shape for start in starts):
        raise GraphError(f"its first states are not (directions, batch, width), which is {shape}")
    if lengths is not None:
        lengths = checked(node, lengths.reshape(x.shape[1]), len(x) + 1)
    outputs, states = [], []
    for way in range(len(weights)):
        every, last = recurrent.recur(
            cell_of(way),
            layers.dense(x, weights[way], biases[way]),
            [start[way] for start in starts],
            lengths=lengths,
            backwards=direction == "reverse" or way == 1,
            keeps_outputs=node.is_read[0],
        )
        outputs.append(np.zeros((len(x), *shape[1:])) if every is None else every)
        states.append(last)
    sequence = stack(outputs, 1)
    finals = [stack(each, 1 if layout else 0) for each in zip(*states)]
    return [sequence.transpose(2, 0, 1, 3) if layout else sequence, *finals]


def _biases(
    x: Tensor, w: np.ndarray, r: np.ndarray, b: np.ndarray | None, gates: int, direction: Direction
) -> list[np.ndarray]:
    """Those of the input's product and of the state's, once the shapes are checked."""
    rows = (1 + (direction == "bidirectional"), gates * r.shape[-1])
    b = np.zeros((rows[0], 2 * rows[1])) if b is None else b.astype(np.float64)
    if x.ndim != 3 or (w.shape, r.shape[:-1], b.shape) != ((*rows, x.shape[2]), rows, (rows[0], 2 * rows[1])):
        raise GraphError(f"weights of shapes {w.shape}, {r.shape}, {b.shape} do not fit its input {x.shape}")
    return np.split(b, 2, axis=1)


@operator("RNN", outputs=2, integers=True)
def rnn(
    node: Node,
    x: Tensor,
    w: np.ndarray,
    r: np.ndarray,
    b: np.ndarray | None = None,
    lengths: Tensor | None = None,
    hidden: Value | None = None,
    *,
    activations: Sequence[bytes] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    outer, inner = _biases(x, w, r, b, 1, direction)
    functions = _activations(activations, ["Tanh"], len(w), clip, activation_alpha, activation_beta)

    def cell_of(way: int) -> Cell:
        return recurrent.simple_cell(r[way], *functions[way])

    return _layer(node, x, w, outer + inner, lengths, [hidden], cell_of, direction, layout, r.shape[2])


@operator("GRU", outputs=2, integers=True)
def gru(
    node: Node,
    x: Tensor,
    w: np.ndarray,
    r: np.ndarray,
    b: np.ndarray | None = None,
    lengths: Tensor | None = None,
    hidden: Value | None = None,
    *,
    activations: Sequence[bytes] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    outer, inner = _biases(x, w, r, b, 3, direction)
    functions = _activations(
        activations, ["Sigmoid", "Tanh"], len(w), clip, activation_alpha, activation_beta
    )
    width = r.shape[2]

    def cell_of(way: int) -> Cell:
        return recurrent.gru_cell(
            r[way], inner[way, -width:], resets_product=bool(linear_before_reset), activations=functions[way]
        )

    # The candidate's own bias stays in the cell, where the reset gate may scale it.
    biases = outer + np.pad(inner[:, :-width], [(0, 0), (0, width)])
    return _layer(node, x, w, biases, lengths, [hidden], cell_of, direction, layout, width)


@operator("LSTM", outputs=3, integers=True)
def lstm(
    node: Node,
    x: Tensor,
    w: np.ndarray,
    r: np.ndarray,
    b: np.ndarray | None = None,
    lengths: Tensor | None = None,
    hidden: Value | None = None,
    memory: Value | None = None,
    peepholes: np.ndarray | None = None,
    *,
    activations: Sequence[bytes] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    input_forget: Literal[0] = 0,
    layout: int = 0,
) -> list[Value]:
    outer, inner = _biases(x, w, r, b, 4, direction)
    names, width = ["Sigmoid", "Tanh", "Tanh"], r.shape[2]
    limited, plain = (
        _activations(activations, names, len(w), limit, activation_alpha, activation_beta)
        for limit in (clip, None)
    )

    def cell_of(way: int) -> Cell:
        own = None if peepholes is None else peepholes.reshape(len(w), 3, width)[way]
        # As in onnxruntime, `clip` bounds the gates' sums and leaves the memory alone.
        return recurrent.lstm_cell(r[way], own, activations=[*limited[way][:2], plain[way][2]])

    return _layer(node, x, w, outer + inner, lengths, [hidden, memory], cell_of, direction, layout, width)
