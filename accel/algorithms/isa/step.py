"""One step of minibatch momentum on the ISA objective, with the rows of W kept orthonormal.

The units respond `u = W x` to a whitened patch, and a subspace of them `p = sqrt(eps + sum of u^2)`. The
objective is the mean of p, so its gradient is `G = (u / p) x^T`. A step takes from G the part that would
spoil `W W^T = I`, which leaves `G - (W G^T) W`, moves W against that with momentum, and restores the
constraint with one Newton-Schulz step. All of it is matrix products, which is what the engine does best.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from accel.graph.elements import ldexp, table
from accel.graph.formulas import rsqrt_parts
from accel.graph.reductions import einsum
from accel.graph.shapes import stack
from accel.graph.tensor import Operand, Tensor
from accel.graph.variables import state
from accel.ir.format import Format

EPSILON = 1e-4
"""Under the square root, where it keeps the slope finite at zero."""

WEIGHTS = Format(16, 15)
DATA = {16: Format(16, 9), 8: Format(8, 2)}
"""Whitened patches by their bits. Their variance is 1, but video has long tails."""
RATE = Format(16, 15)

_RESPONSE = {16: Format(16, 8), 8: Format(16, 9)}
"""By the bits of the products. Sums of bytes have that fraction already, and need no rounding."""
_UNIT = Format(16, 14)
_VELOCITY = Format(16, 13)


@dataclass(frozen=True)
class Step:
    """What a learning rule returns for one minibatch.

    Args:
        updates: Each state's next value: the weights', and those of any state that the rule makes.
        objective: A scalar, the objective on the minibatch before the step. It is drawn as the loss curve.
    """

    updates: dict[Tensor, Tensor]
    objective: Tensor


def subspace_members(u: Tensor, subspace: int) -> list[Tensor]:
    """The first, second and later rows of every group of `subspace` rows."""
    return [u[member::subspace] for member in range(subspace)]


def energy(members: list[Tensor]) -> Tensor:
    """The square of a subspace's response: `p^2 = eps + sum of u^2`."""
    return sum((u * u for u in members[1:]), start=members[0] * members[0]) + EPSILON


def slope(u: Tensor, subspace: int, format: Format) -> Tensor:
    """`u / p`, the derivative of a subspace's response by each of its members."""
    if subspace == 1:
        # One table does it, and beyond this domain the slope is within 2e-4 of its limit.
        return table(u, lambda value: value / np.sqrt(EPSILON + value**2), (-0.5, 0.5), format)
    members = subspace_members(u, subspace)
    mantissa, power = rsqrt_parts(energy(members).named("pool"), coarse=format.bits <= 8)
    slopes = [ldexp(member * mantissa, power, format).named("pool") for member in members]
    return stack(slopes, axis=1).reshape(u.shape)


def orthonormalise(w: Tensor) -> Tensor:
    """Take one Newton-Schulz step, `1.5 W - 0.5 W W^T W`, towards orthonormal rows.

    It squares the error of rows that are nearly orthonormal, so one after each small move keeps them so.

    Args:
        w: (units, inputs), with rows of about unit length.

    Returns:
        The corrected rows, in the weights' 16-bit format.

    Example:
        >>> w = accel.input("w", (2, 2), accel.Format(16, 15))
        >>> graph = accel.Graph({"better": accel.orthonormalise(w)})
        >>> round(float(graph.evaluate({"w": 0.9 * np.eye(2)})["better"][0, 0]), 4)
        0.9855
    """
    gram = (w @ w.T).narrow(_UNIT).named("gram")
    return (1.5 * w - 0.5 * (gram @ w)).narrow(WEIGHTS).named("orthonormalise")


def isa_step(
    w: Tensor, x: Tensor, rate: Operand, *, subspace: int = 2, momentum: float = 0.9, bits: int = 16
) -> Step:
    """Move the state `w` (units, inputs) downhill on the whitened patches `x` (batch, inputs).

    `bits` is the width of the weights and slopes in the two large products.
    """
    units, batch = len(w), len(x)
    velocity = state("velocity", np.zeros(w.shape), _VELOCITY)

    u = einsum("fk,nk->fn", w.narrow(Format(bits, bits - 1)), x).narrow(_RESPONSE[bits]).named("respond")
    gradient = (slope(u, subspace, Format(bits, bits - 2)) @ x) / batch
    # Projection doubles what is tangent already, if W is square. Half the momentum can then join the
    # gradient before it, which spares the busiest kernel an operand.
    square = w.shape[0] == w.shape[1]
    push = (gradient + momentum / 2 * velocity if square else gradient).narrow(_UNIT).named("gradient")
    overlap = (w @ push.T).narrow(_UNIT).named("overlap")
    tangent = push - overlap @ w
    new_velocity = (tangent if square else tangent + momentum * velocity).narrow(_VELOCITY).named("descend")
    moved = (w - rate * new_velocity).narrow(WEIGHTS)

    # The trace of W G^T sums u^2 / p, which is p but for eps: the objective needs no pass over the batch.
    trace = overlap.reshape(-1)[:: units + 1].sum()
    if square:
        trace -= momentum / 2 * (w * velocity).sum()
    return Step({w: orthonormalise(moved), velocity: new_velocity}, trace * (subspace / units))
