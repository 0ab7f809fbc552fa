"""Operators on each pixel."""

from __future__ import annotations

from accel.algorithms.imaging.filters import gradient
from accel.algorithms.imaging.pixels import declared_format, operand_format, pixel_format, rounded_to
from accel.errors import GraphError
from accel.graph.elements import clip, floor
from accel.graph.functions import divide, sqrt
from accel.graph.tensor import Tensor
from accel.ir.format import Format


def _common_format(first: Tensor, second: Tensor) -> Format | None:
    formats = pixel_format(first), pixel_format(second)
    if first.shape != second.shape:
        raise GraphError(f"the images have the shapes {first.shape} and {second.shape}, which must be equal")
    if all(formats) and formats[0] != formats[1]:
        raise GraphError(f"the images have the formats {formats[0]} and {formats[1]}, which must be equal")
    return formats[0] or formats[1]


def add(first: Tensor, second: Tensor) -> Tensor:
    """Add two images. The sum stops at white.

    Args:
        first: An image.
        second: Another of the same shape and format.

    Returns:
        The sum, in their format.

    Raises:
        GraphError: Their shapes or formats differ.
    """
    format = _common_format(first, second)
    return rounded_to(first + second, format)


def blend(first: Tensor, second: Tensor, alpha: float = 0.5) -> Tensor:
    """Mix two images: `alpha * first + (1 - alpha) * second`.

    Args:
        first: An image.
        second: Another of the same shape and format.
        alpha: The first one's weight, from 0 to 1.

    Returns:
        The mixture, rounded to their format.

    Raises:
        GraphError: Their shapes or formats differ, or alpha is out of range.
    """
    format = _common_format(first, second)
    if not 0 <= alpha <= 1:
        raise GraphError(f"alpha lies from 0 to 1, unlike {alpha}")
    # The smaller weight is the more precise in 16 bits.
    if alpha > 0.5:
        first, second, alpha = second, first, 1 - alpha
    return rounded_to(second + round(alpha * 2**16) / 2**16 * (first - second), format)


def gradient_magnitude(image: Tensor, kernel: str = "sobel", *, border: str | None = "reflect") -> Tensor:
    """The length of the gradient, `sqrt(Dx^2 + Dy^2)`.

    Args:
        image: A tensor [..., y, x] with a declared format.
        kernel: sobel, central or backward.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The length, to a sixteenth of a level. It can exceed white.

    Raises:
        GraphError: The image declares no format, or the kernel or border is unknown.
    """
    format = declared_format(image)
    dx, dy = gradient(image, kernel, border=border)
    result = Format(format.bits + 8, format.fraction + 4)
    if format.bits <= 12:
        return sqrt(dx * dx + dy * dy, result)
    # A table's root is good to 13 bits, and a step of Newton's method doubles that.
    squared = _square(dx, format.fraction) + _square(dy, format.fraction)
    guess = sqrt(squared, Format(format.bits + 4, format.fraction))
    step = operand_format(image, 2.0**-8)
    return rounded_to(guess + divide(squared - _square(guess, format.fraction), 2 * guess, step), result)


def _square(x: Tensor, fraction: int) -> Tensor:
    """The exact square of a value wider than a multiplier's operand, from its low byte and the rest."""
    byte = 2.0 ** (8 - fraction)
    high = floor(x / byte) * byte
    return x * high + x * clip(x - high, 0, byte)
