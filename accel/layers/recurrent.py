"""Recurrent layers: a cell, applied to each step of a sequence by one loop on the device.

The inputs' share of every gate is one large product before the loop, so a cell takes that `drive` and holds
only the product with its own state. Its weights are stored once, however long the sequence is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from accel.graph.elements import where
from accel.graph.functions import sigmoid, tanh
from accel.graph.shapes import put
from accel.graph.tensor import Operand, Tensor, as_tensor
from accel.graph.variables import repeat
from accel.ir.format import Format, signed_bits
from accel.layers.linear import dense

Activation: TypeAlias = Callable[[Tensor], Tensor]
Cell: TypeAlias = Callable[..., list[Tensor]]
"""From a step's drive and the states, each (batch, width), to the next states. The first is the output."""


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[-1] // count
    return [x[..., gate * width : (gate + 1) * width] for gate in range(count)]


def simple_cell(weights: np.ndarray, activation: Activation = tanh) -> Cell:
    """Elman's cell."""
    return lambda drive, hidden: [activation(drive + dense(hidden, weights))]


def gru_cell(
    weights: np.ndarray,
    candidate_bias: np.ndarray,
    *,
    resets_product: bool,
    activations: Sequence[Activation] = (sigmoid, tanh),
) -> Cell:
    """The rows of `weights` are those of the update gate, the reset gate and the candidate.

    The reset gate scales the state before the candidate's product, or that product if `resets_product`.
    """
    gate, squash = activations
    gate_weights, candidate_weights = np.split(weights, [2 * weights.shape[1]])

    def cell(drive: Tensor, hidden: Tensor) -> list[Tensor]:
        sums = _gates(drive[:, : len(gate_weights)] + dense(hidden, gate_weights), 2)
        update, reset = map(gate, sums)
        # A gate that is nearly open leaves too few digits in `1 - update`.
        renewed = sigmoid(-sums[0]) if update.op.label == "sigmoid" else 1 - update
        if resets_product:
            recalled = reset * dense(hidden, candidate_weights, candidate_bias)
        else:
            recalled = dense(reset * hidden, candidate_weights, candidate_bias)
        candidate = squash(drive[:, len(gate_weights) :] + recalled)
        return [renewed * candidate + update * hidden]

    return cell


def lstm_cell(
    weights: np.ndarray,
    peepholes: np.ndarray | None = None,
    *,
    activations: Sequence[Activation] = (sigmoid, tanh, tanh),
) -> Cell:
    """The rows of `weights` are those of the input, output and forget gates, and of the candidate.

    `peepholes` has a row for each of the three gates. The states are the output and the memory.
    """
    gate, squash, squash_memory = activations

    def opened(place: int, total: Tensor, memory: Tensor) -> Tensor:
        return gate(total if peepholes is None else total + memory * peepholes[place])

    def cell(drive: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
        write, read, keep, candidate = _gates(drive + dense(hidden, weights), 4)
        memory = opened(2, keep, memory) * memory + opened(0, write, memory) * squash(candidate)
        return [opened(1, read, memory) * squash_memory(memory), memory]

    return cell


def recur(
    cell: Cell,
    drives: Tensor,
    states: Sequence[Operand],
    *,
    lengths: Tensor | None = None,
    backwards: bool = False,
    keeps_outputs: bool = True,
) -> tuple[Tensor | None, list[Tensor]]:
    """Run a cell over a sequence.

    Args:
        cell: One step.
        drives: The inputs' share of the gates, (steps, batch, gates).
        states: Their first values.
        lengths: Of each sequence in the batch. Past its end, the states stay and the output is 0.
        backwards: Go from the last step to the first.
        keeps_outputs: Whether every step's output is wanted.

    Returns:
        The outputs, (steps, batch, width), if they are kept, and the last states.
    """
    steps, count = len(drives), len(states)

    def advance(step: Tensor, *variables: Tensor) -> list[Tensor]:
        before, kept = variables[:count], variables[count:]
        after = cell(drives.take(step), *before)
        output = after[0]
        if lengths is not None:
            is_running = step < lengths[:, None]
            after = [where(is_running, new, old) for new, old in zip(after, before)]
            output = where(is_running, output, 0)
        return [step + (-1 if backwards else 1), *after, *(put(each, step, output) for each in kept)]

    blank = [np.zeros((steps, *as_tensor(states[0]).shape))] if keeps_outputs else []
    formats = [Format(signed_bits(-1, steps)), *[None] * (count + len(blank))]
    _, *last = repeat(steps, advance, steps - 1 if backwards else 0, *states, *blank, formats=formats)
    return last[count] if keeps_outputs else None, last[:count]
