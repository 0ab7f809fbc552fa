"""Predictive sparse decomposition: one product and a shrinkage stand in for the solver."""

from __future__ import annotations

import string
from dataclasses import dataclass, replace

import numpy as np

from accel.errors import GraphError
from accel.graph.elements import clip
from accel.graph.functions import tanh
from accel.graph.reductions import einsum
from accel.graph.tensor import Operand, Tensor, as_tensor, constant


def activation(weights: Tensor, bias: Tensor, threshold: Operand | None, x: Tensor) -> Tensor:
    """M x + B, shrunk or under a tanh. The first axes of x match a row of M, and others count patches."""
    patch = string.ascii_uppercase[: weights.ndim - 1]
    sums = einsum(f"k{patch},{patch}...->k...", weights, x)
    along_atoms = (-1, *[1] * (sums.ndim - 1))
    potential = sums + bias.reshape(along_atoms)
    if threshold is None:
        return tanh(potential)
    limit = as_tensor(threshold).reshape(along_atoms)
    return potential - clip(potential, -limit, limit)


@dataclass(frozen=True, eq=False)
class Predictor:
    """The function F(x) = G shrink(M x + B), which guesses a patch's sparse code with one product.

    Args:
        weights: M, as [atom, input].
        bias: B, as [atom].
        gain: G, as [atom].
        threshold: As [atom]: shrinking takes this much off a magnitude, and leaves zero of a smaller one.
            Without it, a tanh takes the place of shrinking, and the codes are not sparse.

    Raises:
        GraphError: The shapes disagree, or a threshold is negative.
    """

    weights: np.ndarray
    bias: np.ndarray
    gain: np.ndarray
    threshold: np.ndarray | None = None

    def __post_init__(self) -> None:
        shapes = [np.shape(part) for part in (self.weights, self.bias, self.gain)]
        if len(shapes[0]) != 2 or shapes[1:] != [shapes[0][:1]] * 2:
            raise GraphError(f"a predictor's shapes are [atom, input], [atom] and [atom], unlike {shapes}")
        if self.threshold is not None and (
            np.shape(self.threshold) != shapes[1] or np.min(self.threshold) < 0
        ):
            raise GraphError("a predictor's threshold has a value for each atom, and none is negative")

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def __call__(self, patch: Tensor) -> Tensor:
        """Predict the code of one patch, in a graph.

        Args:
            patch: A tensor of any shape, with one element for each input.

        Returns:
            The code [atom].

        Raises:
            GraphError: The patch has another size.
        """
        atoms, inputs = self.weights.shape
        if patch.size != inputs:
            raise GraphError(f"the predictor takes {inputs} inputs, not a patch of shape {patch.shape}")
        weights = constant(self.weights.reshape(atoms, *patch.shape))
        return activation(weights, constant(self.bias), self.threshold, patch) * self.gain

    def columns(self, patches: Tensor) -> Tensor:
        """Predict the codes of many patches, in a graph.

        Args:
            patches: [input, patch].

        Returns:
            The codes [atom, patch].
        """
        weights, bias = constant(self.weights), constant(self.bias)
        return activation(weights, bias, self.threshold, patches) * self.gain[:, None]

    def centred(self) -> Predictor:
        """Take the mean out of each atom's weights.

        Returns:
            A predictor that is the same on patches of zero mean, and blind to the mean of any others.
        """
        return replace(self, weights=self.weights - self.weights.mean(axis=1, keepdims=True))
