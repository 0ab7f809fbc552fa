"""Diffusion: the f that minimises `sum (f - g)^2 + strength * sum over neighbours (f - f')^2`."""

from __future__ import annotations

import math

import numpy as np

from accel.algorithms.imaging.filters import running_sum, stencil
from accel.algorithms.imaging.pixels import declared_format, rounded_to
from accel.errors import GraphError
from accel.graph.shapes import pad, stack
from accel.graph.tensor import Tensor
from accel.graph.variables import repeat
from accel.ir.format import Format

SOLVERS = ("gauss-seidel", "jacobi")
STRONGEST = 1000
MOST_ITERATIONS = 100_000

_NEIGHBOURS = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
_RED_THEN_BLACK = ((0, 0), (1, 1), (0, 1), (1, 0))


def diffuse(
    image: Tensor, strength: float = 1.0, iterations: int | None = None, solver: str = "gauss-seidel"
) -> Tensor:
    """Smooth an image g by iterating `f = (g + strength * sum of neighbours) / (1 + strength * their
    number)`.

    Args:
        image: A tensor [..., y, x] with a declared format. It is also the first f.
        strength: The weight of smoothness against closeness to the image: above 0, and up to 1,000.
        iterations: Up to 100,000. By default, enough to come within a quarter of a level.
        solver: jacobi updates all pixels at once. gauss-seidel updates the red squares of a chessboard and
            then the black, and needs half the iterations.

    Returns:
        The last f, in the image's format.

    Raises:
        GraphError: The image declares no format, or a setting is out of range.
    """
    if solver not in SOLVERS:
        raise GraphError(f"there is no solver '{solver}'; use {' or '.join(SOLVERS)}")
    if not 0 < strength <= STRONGEST:
        raise GraphError(f"the strength lies above 0 and up to {STRONGEST}, unlike {strength}")
    format = declared_format(image)
    if iterations is None:
        # Each of Jacobi's sweeps divides the error by at least 1 + 1 / (4 * strength).
        jacobi = (format.bits + 2) / math.log2(1 + 1 / (4 * strength))
        iterations = math.ceil(jacobi if solver == "jacobi" else jacobi / 2) + 1
    if not 1 <= iterations <= MOST_ITERATIONS:
        raise GraphError(f"the iterations number 1 to {MOST_ITERATIONS:,}, not {iterations}")
    # A step is the error over 1 + 4 * strength, and must not round to nothing while the error matters.
    spare = 4 + math.ceil(math.log2(1 + 4 * strength))
    working = Format(format.bits + spare, format.fraction + spare, format.signed)
    height, width = image.shape[-2:]
    neighbours = np.full((height, width), 4, np.int8)
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        neighbours[edge] -= 1
    rate_for = 1 / (1 + strength * np.arange(5))

    def relaxed(f: Tensor, g: Tensor, around: Tensor, count: np.ndarray, rate: np.ndarray) -> Tensor:
        # As a correction, the update converges to the same place however its rate is rounded.
        residual = g - f + strength * (around - count * f)
        step = residual.narrow(Format(working.bits + 15, working.fraction)) * rate
        return rounded_to(f + step, working).named("diffusion")

    def jacobi_sweep(f: Tensor) -> Tensor:
        return relaxed(f, image, stencil(f, _NEIGHBOURS, border="constant"), neighbours, rate_for[neighbours])

    if solver == "jacobi":
        return rounded_to(repeat(iterations, jacobi_sweep, image, formats=[working])[0], format)

    # Each colour is two lattices of every other row and column. Pixels that even out the size stay 0.
    extra = [(0, height % 2), (0, width % 2)]
    picture, counts, is_inside = pad(image, extra), np.pad(neighbours, extra), np.pad(neighbours >= 0, extra)
    places = {(row, column): np.s_[..., row::2, column::2] for row, column in _RED_THEN_BLACK}
    pictures = {at: picture[place] for at, place in places.items()}

    def red_black_sweep(*lattices: Tensor) -> list[Tensor]:
        f = dict(zip(_RED_THEN_BLACK, lattices))
        for at in _RED_THEN_BLACK:
            row, column = at
            vertical = running_sum(pad(f[1 - row, column], [(1 - row, row), (0, 0)]), 2, -2)
            horizontal = running_sum(pad(f[row, 1 - column], [(1 - column, column)]), 2, -1)
            count = counts[places[at]]
            rate = rate_for[count] * is_inside[places[at]]
            f[at] = relaxed(f[at], pictures[at], vertical + horizontal, count, rate)
        return list(f.values())

    settled = repeat(iterations, red_black_sweep, *pictures.values(), formats=[working] * 4)
    f = {at: rounded_to(lattice, format) for at, lattice in zip(_RED_THEN_BLACK, settled)}
    rows = [stack([f[row, 0], f[row, 1]], -1) for row in (0, 1)]
    woven = stack(rows, -3).reshape(*image.shape[:-2], height + height % 2, -1)
    return woven[..., :height, :width].narrow(format)
