"""Losses. Each takes a network's outputs and the targets, and gives their mean as a scalar."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import equal, minimum
from accel.graph.rewriting import substituted
from accel.graph.tensor import Tensor
from accel.layers.activations import softplus
from accel.layers.normalisation import log_softmax
from accel.learning.layers import behind

Loss = Callable[[Tensor, Tensor], Tensor]


def _like(targets: Tensor, outputs: Tensor) -> Tensor:
    """Broadcasting a column against a row would train without complaint, and learn nothing."""
    if [n for n in targets.shape if n > 1] != [n for n in outputs.shape if n > 1]:
        raise GraphError(f"outputs of shape {outputs.shape} do not match targets of shape {targets.shape}")
    return targets.reshape(outputs.shape)


def _before(function: str, outputs: Tensor) -> Tensor:
    """Imported classifiers end in a softmax or a sigmoid, which the cross entropies include."""
    last = behind(outputs)
    if last.op.label != function:
        return outputs
    is_by_row = not isinstance(last.op, ops.RowFunction) or last.op.axes == (last.ndim - 1,)
    if len(last.args) > 1 or not is_by_row:
        raise GraphError(f"the network's last {function} is masked, or along another axis; end before it")
    return substituted([outputs], {last: last.args[0]})[0]


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """The negative logarithm of the probability that a softmax gives the right class.

    Args:
        scores: (..., classes). If they end in a softmax, what that reads is taken.
        targets: Each row's class, counted from 0, or probabilities in the shape of `scores`.

    Returns:
        The mean over the rows.

    Raises:
        GraphError: If the shapes do not match.
    """
    scores = _before("softmax", scores)
    if targets.size != scores.size:
        targets = equal(_like(targets, scores[..., :1]), np.arange(scores.shape[-1]))
    return -(_like(targets, scores) * log_softmax(scores)).sum(-1).mean()


def binary_cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """The cross entropy of a sigmoid, for answers of yes or no.

    Args:
        scores: If they end in a sigmoid, what that reads is taken.
        targets: From 0 to 1, in the same shape.

    Returns:
        The mean over all elements.

    Raises:
        GraphError: If the shapes do not match.
    """
    scores = _before("sigmoid", scores)
    return (softplus(scores) - scores * _like(targets, scores)).mean()


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """The squared difference.

    Args:
        outputs: The network's.
        targets: In the same shape.

    Returns:
        The mean over all elements.

    Raises:
        GraphError: If the shapes do not match.
    """
    return ((outputs - _like(targets, outputs)) ** 2).mean()


def absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """The absolute difference.

    Args:
        outputs: The network's.
        targets: In the same shape.

    Returns:
        The mean over all elements.

    Raises:
        GraphError: If the shapes do not match.
    """
    return abs(outputs - _like(targets, outputs)).mean()


def huber(outputs: Tensor, targets: Tensor, delta: float = 1.0) -> Tensor:
    """Half the squared difference, which goes on as a straight line where the difference is large.

    Args:
        outputs: The network's.
        targets: In the same shape.
        delta: Where the line begins.

    Returns:
        The mean over all elements.

    Raises:
        GraphError: If the shapes do not match.
    """
    distance = abs(outputs - _like(targets, outputs))
    near = minimum(distance, delta)
    return (near * near * 0.5 + (distance - near) * delta).mean()


LOSSES: dict[str, Loss] = {
    loss.__name__: loss
    for loss in (cross_entropy, binary_cross_entropy, squared_error, absolute_error, huber)
}
