"""One step of learning on a batch of patches: synthesis finds the codes, and analysis improves the atoms."""

from __future__ import annotations

import numpy as np

from accel.algorithms.sparse.descent import CODE, COST, PENALTY, UNIT, descend, residual
from accel.algorithms.sparse.predictor import activation
from accel.graph.elements import ldexp, relu, sign, where
from accel.graph.formulas import reciprocal_parts, rsqrt_parts
from accel.graph.functions import divide
from accel.graph.tensor import Tensor, constant
from accel.graph.variables import input, state
from accel.ir.format import Format
from accel.quantisation.graph import Graph

RATE = Format(15, 14, signed=False)
PARAMETER = Format(24, 20)
FACTOR = Format(16, 12)
"""A parameter as a multiplier's operand."""
SUM = Format(32, 18)
"""Sums over a batch of at most `LARGEST_BATCH` patches."""
LARGEST_BATCH = 2048

MOMENTUM = 0.875
PREDICTOR_STEP = 1 / 64
"""The most that a parameter of the predictor moves in a step, at a rate of 1."""


def analysis(atoms: Tensor, codes: Tensor, residuals: Tensor, rate: Tensor) -> Tensor:
    """Move each atom towards its own least-squares optimum, given the codes, and back to unit length."""
    correlation = (codes @ residuals.T).narrow(SUM)
    energy = (codes * codes).sum(1, keepdims=True)
    # The floor keeps an atom that a batch barely uses from leaping after one patch.
    mantissa, power = reciprocal_parts(energy + energy.mean() / 16 + 2.0**-20)
    move = ldexp(correlation * (mantissa * rate).narrow(UNIT), power, FACTOR)
    moved = (atoms + move).narrow(FACTOR)
    mantissa, power = rsqrt_parts((moved * moved).sum(1, keepdims=True))
    return ldexp(moved * mantissa, power, UNIT)


def dictionary_step(initial: np.ndarray, penalty: float, batch: int, iterations: int) -> Graph:
    """The state `dictionary` learns from the inputs `patches` and `rate`."""
    atoms, patches, rate = _inputs(initial, batch)
    codes = _synthesis(atoms @ atoms.T, atoms @ patches, penalty, iterations)
    return Graph(updates={atoms: analysis(atoms, codes, residual(atoms, patches, codes), rate)})


def predictor_step(
    dictionary: np.ndarray, penalty: float, beta: float, batch: int, iterations: int, *, shrinkage: bool
) -> Graph:
    """The states `weights`, `bias`, and `threshold` or else the tanh's `gain`, learn to predict the codes.

    A positive `beta` adds beta |a - F(x)|^2 / 2 to the objective, and the dictionary then learns too.
    """
    atoms, patches, rate = _inputs(dictionary, batch)
    last, first_value = ("threshold", penalty / 2) if shrinkage else ("gain", 1 / 2)
    initial = {
        "weights": dictionary / 4,
        "bias": np.zeros(len(atoms)),
        last: np.full(len(atoms), first_value),
    }
    parameters = {name: state(name, value, PARAMETER) for name, value in initial.items()}
    weights, bias, shape = (parameter.narrow(FACTOR) for parameter in parameters.values())
    hidden = activation(weights, bias, shape if shrinkage else None, patches)
    predicted = (hidden if shrinkage else hidden * shape[:, None]).narrow(CODE)

    # Dividing the amended objective by 1 + beta gives it the solver's form again.
    gram = ((atoms @ atoms.T).narrow(UNIT) + beta * np.eye(len(atoms))) / (1 + beta)
    gradient = ((atoms @ patches).narrow(UNIT) + beta * predicted) / (1 + beta)
    codes = _synthesis(gram, gradient, penalty / (1 + beta), iterations)

    error = (codes - predicted).narrow(CODE)
    if shrinkage:
        delta, by_last = where(predicted, error, 0), -error * sign(predicted)
    else:
        # The gain's size cancels when a step is normalised, so only its sign goes back through the tanh.
        delta = (error * ((1 - hidden * hidden) * sign(shape)[:, None]).narrow(UNIT)).narrow(CODE)
        by_last = error * hidden
    gradients = {"weights": delta @ patches.T, "bias": delta.sum(1), last: by_last.sum(1)}
    updates = {}
    for name, parameter in parameters.items():
        velocity = state(f"{name}.velocity", np.zeros(parameter.shape), SUM)
        updates[velocity] = (MOMENTUM * velocity + (1 - MOMENTUM) * gradients[name].narrow(SUM)).narrow(SUM)
        # A larger move of a bias or a threshold could silence an atom, which then never learns again.
        most = min(PREDICTOR_STEP, penalty / 32) if shrinkage and parameter.ndim == 1 else PREDICTOR_STEP
        moved = parameter + _normalised(updates[velocity]) * (rate * most)
        updates[parameter] = relu(moved) if name == "threshold" else moved
    if beta:
        updates[atoms] = analysis(atoms, codes, residual(atoms, patches, codes), rate / 4)
    return Graph({"error": (error * error).sum(0).narrow(COST)}, updates)


def _inputs(dictionary: np.ndarray, batch: int) -> tuple[Tensor, Tensor, Tensor]:
    atoms = state("dictionary", dictionary, UNIT)
    return atoms, input("patches", (dictionary.shape[1], batch), UNIT), input("rate", (), RATE)


def _synthesis(gram: Tensor, gradient: Tensor, penalty: float, iterations: int) -> Tensor:
    start, weight = np.zeros(gradient.shape), constant(penalty, PENALTY)
    # The eigenvalues of a Gram matrix of unit atoms sum to their number.
    codes, _, _ = descend(gram.narrow(UNIT), gradient, start, weight, iterations, len(gram))
    return codes.narrow(CODE)


def _normalised(velocity: Tensor) -> Tensor:
    """Each atom's step, scaled so that its largest part is 1. Rare atoms then learn as fast as any."""
    if velocity.ndim == 1:
        return sign(velocity)
    return divide(velocity, abs(velocity).max(1, keepdims=True), UNIT)
