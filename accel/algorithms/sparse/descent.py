"""Sparse codes by parallel coordinate descent.

For atoms B of unit length (rows) and a patch x, the codes a minimise |x - B'a|^2 / 2 + penalty |a|_1.
Patches are columns, no longer than 1, which bounds every value here but the codes.

With the Gram matrix G = B B' and g = B (x - B'a), one iteration is

    d     = soft_threshold(a + g, penalty) - a
    alpha = the step size with the least  alpha (alpha d'G d / 2 - d'g) + penalty |a + alpha d|_1
    a, g  = a + alpha d,  g - alpha G d
"""

from __future__ import annotations

import math

import numpy as np

from accel.graph.elements import clip, minimum, where
from accel.graph.tensor import Operand, Tensor, constant
from accel.graph.variables import input, repeat, state
from accel.ir.format import Format
from accel.quantisation.graph import Graph

UNIT = Format(16, 14)
"""Atoms, their products, patches and residuals."""
CODE = Format(16, 13)
FINE_CODE = Format(22, 19)
"""Codes while they descend. Among similar atoms, steps are far shorter than `CODE` can tell."""
GRADIENT = Format(15, 13)
PENALTY = Format(13, 13, signed=False)
COST = Format(32, 26)

STEPS = (1, 0.3, 0.1, 0.03, 0.01)
"""The step sizes that Dean and Mutch's line search tries."""


def step_sizes(largest_eigenvalue: int) -> np.ndarray:
    """No step, then `STEPS`, then as many smaller ones as it takes for one of them to be sure to descend."""
    steps = [0.0, *STEPS]
    while steps[-1] * largest_eigenvalue > 1:
        steps.append(steps[-2] / 10)
    format = Format(16, min(max(largest_eigenvalue, 32).bit_length() + 1, 14))
    return format.real(format.quantize(steps))


def l1_term(penalty: Tensor, codes: Tensor) -> Tensor:
    """penalty |a|_1 of [..., atom, patch]. The penalty is [patch] or [atom, patch]."""
    return (penalty * abs(codes)).sum(-2) if penalty.ndim > 1 else penalty * abs(codes).sum(-2)


def direction(a: Tensor, g: Tensor, penalty: Tensor) -> Tensor:
    """From each code to its optimum with the others held, which is the soft threshold of a + g."""
    return (g - clip(a + g, -penalty, penalty)).narrow(CODE)


def descend(
    gram: Tensor, gradient: Tensor, codes: Operand, penalty: Tensor, iterations: int, largest_eigenvalue: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Better codes, the gradient there, and what the objective fell by.

    `gram` is G, `largest_eigenvalue` a bound on its eigenvalues, and `gradient` is g at the first codes.
    """
    sizes = step_sizes(largest_eigenvalue)
    alpha = sizes[:, None]

    def step(a: Tensor, g: Tensor, decrease: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        d = direction(a, g, penalty)
        gram_d = (gram @ d).narrow(Format(CODE.fraction + 2 + largest_eigenvalue.bit_length(), CODE.fraction))
        curvature = (d * gram_d).sum(0).narrow(Format.holding(largest_eigenvalue**2, 32))
        slope = (d * g).sum(0).narrow(Format.holding(largest_eigenvalue, 32))
        # The minimum only touches steps that lose anyway, and saves bits for those that do not.
        quadratic = minimum(alpha / 2 * curvature - slope, 4 * largest_eigenvalue)
        quadratic = quadratic.narrow(Format.holding(4 * largest_eigenvalue, 32))
        cost = alpha * quadratic + l1_term(penalty, a + (alpha[..., None] * d).narrow(FINE_CODE))
        gain = cost[0] - cost
        best = constant(sizes).take(gain.argmax(0))
        return a + best * d, g - best * gram_d, decrease + gain.max(0)

    zeros = np.zeros(gradient.shape[1])
    a, g, decrease = repeat(iterations, step, codes, gradient, zeros, formats=[FINE_CODE, GRADIENT, COST])
    return a, g, decrease


def residual(atoms: Tensor, patches: Tensor, codes: Tensor) -> Tensor:
    return (patches - atoms.T @ codes.narrow(CODE)).narrow(UNIT)


def solver(
    atoms: int, inputs: int, batch: int, iterations: int, largest_eigenvalue: int, *, weighted: bool
) -> Graph:
    """Each run takes `iterations` more steps from the state `codes`.

    The outputs give each patch's `objective`, its `fall` in this run, and the `pull` |direction|^2 that is
    left. With `weighted`, each atom has its own penalty.
    """
    dictionary = input("dictionary", (atoms, inputs), UNIT)
    gram = input("gram", (atoms, atoms), UNIT)
    patches = input("patches", (inputs, batch), UNIT)
    penalty = input("penalty", (atoms, batch) if weighted else (batch,), PENALTY)
    codes = state("codes", np.zeros((atoms, batch)), FINE_CODE)

    def objective(residuals: Tensor, a: Tensor) -> Tensor:
        return ((residuals * residuals).sum(0) / 2 + l1_term(penalty, a)).narrow(COST)

    residuals = residual(dictionary, patches, codes)
    a, g, decrease = descend(gram, dictionary @ residuals, codes, penalty, iterations, largest_eigenvalue)
    reached = objective(residuals, codes) - decrease
    d = direction(a, g, penalty)

    # Short steps only shrink a code whose optimum is zero, so it would never get there. Dropping all such
    # codes at once can overshoot, as any long step can, so it has to keep most of what the run gained.
    pruned = where(abs(a + g) > penalty, a, 0)
    harmless = objective(residual(dictionary, patches, pruned), pruned) <= reached + decrease / 4
    outputs = {"objective": reached, "fall": decrease, "pull": (d * d).sum(0)}
    return Graph(outputs, {codes: where(harmless, pruned, a)})


def eigenvalue_bound(gram: np.ndarray) -> int:
    """A power of two that no eigenvalue exceeds. Few values arise, so dictionaries share their kernels."""
    return max(1 << math.ceil(math.log2(max(np.linalg.eigvalsh(gram)[-1], 1))), 64)
