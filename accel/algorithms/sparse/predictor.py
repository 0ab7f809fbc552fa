"""Predictive sparse decomposition: G tanh(M x + B) stands in for the solver."""

from __future__ import annotations

import string
from dataclasses import dataclass

import numpy as np

from accel.errors import GraphError
from accel.graph.functions import tanh
from accel.graph.reductions import einsum
from accel.graph.tensor import Tensor, constant


def activation(weights: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    """tanh(M x + B). The first axes of x match a row of M, and any others count patches."""
    patch = string.ascii_uppercase[: weights.ndim - 1]
    potential = einsum(f"k{patch},{patch}...->k...", weights, x)
    return tanh(potential + bias.reshape(-1, *[1] * (potential.ndim - 1)))


@dataclass(frozen=True, eq=False)
class Predictor:
    """The function F(x) = G tanh(M x + B), which guesses a patch's sparse code with one product.

    Args:
        weights: M, as [atom, input].
        bias: B, as [atom].
        gain: G, as [atom].

    Raises:
        GraphError: The shapes disagree.
    """

    weights: np.ndarray
    bias: np.ndarray
    gain: np.ndarray

    def __post_init__(self) -> None:
        shapes = [np.shape(part) for part in (self.weights, self.bias, self.gain)]
        if len(shapes[0]) != 2 or shapes[1:] != [shapes[0][:1]] * 2:
            raise GraphError(f"a predictor's shapes are [atom, input], [atom] and [atom], unlike {shapes}")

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
        return activation(weights, constant(self.bias), patch) * self.gain

    def columns(self, patches: Tensor) -> Tensor:
        """Predict the codes of many patches, in a graph.

        Args:
            patches: [input, patch].

        Returns:
            The codes [atom, patch].
        """
        weights, bias = constant(self.weights), constant(self.bias)
        return activation(weights, bias, patches) * self.gain[:, None]

    def centred(self) -> Predictor:
        """Take the mean out of each atom's weights.

        Returns:
            A predictor that is the same on patches of zero mean, and blind to the mean of any others.
        """
        return Predictor(self.weights - self.weights.mean(axis=1, keepdims=True), self.bias, self.gain)
