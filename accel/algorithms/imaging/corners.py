"""Corners: places where the structure tensor has two large eigenvalues."""

from __future__ import annotations

import functools

from accel.algorithms.imaging.filters import gradient, running_sum
from accel.algorithms.imaging.morphology import dilate
from accel.algorithms.imaging.pixels import bordered, full_scale, grey, stretched, white
from accel.algorithms.imaging.taps import check_size
from accel.errors import GraphError
from accel.graph.elements import exponent, ldexp, maximum, where
from accel.graph.functions import divide, sqrt
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor
from accel.ir.format import Format

SOBEL_GAIN = 4

_MANTISSA = Format(16, 13)


def structure_tensor(image: Tensor, size: int = 3, *, border: str = "reflect") -> tuple[Tensor, ...]:
    """Sum the products of Sobel's differences over a window.

    Args:
        image: A tensor [..., y, x].
        size: The window's side.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).

    Returns:
        The sums of `Dx^2`, `Dx Dy` and `Dy^2`, each in the image's shape.

    Raises:
        GraphError: The size is not from 1 to 255.
    """
    padded = (bordered(d.narrow(), (check_size(size), size), border) for d in gradient(image, border=border))
    dx, dy = (windows(d, (size,), axes=-2) for d in padded)
    return tuple(running_sum((a * b).sum(-1), size, -1) for a, b in ((dx, dx), (dx, dy), (dy, dy)))


def smaller_eigenvalue(xx: Tensor, xy: Tensor, yy: Tensor) -> Tensor:
    """Of a positive symmetric matrix of 16-bit entries under 2. The determinant keeps it exact on edges."""
    spread = sqrt((xx - yy).narrow(_MANTISSA) ** 2 + 4 * (xy * xy), Format(16, 12))
    return divide(2 * maximum(xx * yy - xy * xy, 0), xx + yy + spread, Format(24, 21))


def corner_response(
    image: Tensor, size: int = 3, *, harris: float | None = None, border: str = "reflect"
) -> Tensor:
    """Measure how much each pixel looks like a corner.

    The unit is that of OpenCV's `cornerMinEigenVal` and `cornerHarris`, in which white is 1, but a 16-bit
    image is put at `full_scale` first, and so is any image for Harris's fourth powers.

    Args:
        image: Grey [y, x] or colour [plane, y, x], with a declared format.
        size: The side of the structure tensor's window.
        harris: The constant k of Harris's measure, `det - k * trace^2`, usually 0.04. None takes the smaller
            eigenvalue, as Shi and Tomasi do.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).

    Returns:
        The response [y, x].

    Raises:
        GraphError: Harris's constant is not from 0 to under 0.25, or the size is not from 1 to 255.
    """
    if harris is not None and not 0 <= harris < 0.25:
        raise GraphError(f"Harris's constant lies from 0 to 0.25, unlike {harris}")
    picture = grey(image)
    picture = stretched(picture) if harris is None else full_scale(picture, picture)
    entries = structure_tensor(picture, size, border=border)
    unit = 1 / (SOBEL_GAIN * size * white(picture)) ** 2
    power = exponent(maximum(entries[0], entries[2]))
    xx, xy, yy = (ldexp(entry, -power, _MANTISSA) for entry in entries)
    if harris is None:
        return ldexp(smaller_eigenvalue(xx, xy, yy) * unit, power, Format(32, 31))
    trace = xx + yy
    measure = xx * yy - xy * xy - harris * (trace * trace)
    return ldexp(measure * unit**2, 2 * power, Format(32, 31))


def corner_peaks(
    image: Tensor, size: int = 3, *, harris: float | None = None, border: str = "reflect"
) -> Tensor:
    """Keep the local maxima of `corner_response`, for `strongest_corners`.

    Args:
        image: Grey [y, x] or colour [plane, y, x], with a declared format.
        size: The side of the structure tensor's window.
        harris: The constant of Harris's measure. None takes the smaller eigenvalue.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).

    Returns:
        [y, x]: the response where none of the eight neighbours has a greater one, and 0 elsewhere.

    Raises:
        GraphError: As for `corner_response`.
    """
    response = corner_response(image, size, harris=harris, border=border)
    return where(response < dilate(response), 0, response).named("corners")


def local_maxima(x: Tensor, size: int = 3) -> Tensor:
    """Mark the values that are above all the others of the window around them.

    Args:
        x: A tensor [..., y, x].
        size: The window's side: odd, and at least 3.

    Returns:
        1 at such a value and 0 elsewhere. Only windows that fit count, so each side is `size - 1` shorter.

    Raises:
        GraphError: The size is even or out of range.
    """
    if check_size(size, odd=True) < 3:
        raise GraphError("a maximum needs a window of at least 3")
    near, half = windows(x, (size, size)), size // 2
    parts = (
        near[..., :half, :],
        near[..., half + 1 :, :],
        near[..., half, :half],
        near[..., half, half + 1 :],
    )
    others = functools.reduce(maximum, (part.max(range(x.ndim, part.ndim)) for part in parts))
    return near[..., half, half] > others
