"""Changing an image's size."""

from __future__ import annotations

import numpy as np

from accel.algorithms.imaging.filters import separable
from accel.algorithms.imaging.pixels import pixel_format, rounded_to
from accel.errors import GraphError
from accel.graph.tensor import Tensor, constant
from accel.ir.format import Format

BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16

_WEIGHT = Format(16, 14)


def pyramid_down(image: Tensor, *, border: str = "reflect") -> Tensor:
    """Halve an image, as OpenCV's `pyrDown` does.

    Args:
        image: A tensor [..., y, x].
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).

    Returns:
        The even rows and columns of the blurred image, in its format.
    """
    return rounded_to(separable(image, BINOMIAL, BINOMIAL, border=border, stride=2), pixel_format(image))


def pyramid(image: Tensor, levels: int, *, border: str = "reflect") -> list[Tensor]:
    """Build a Gaussian pyramid.

    Args:
        image: A tensor [..., y, x].
        levels: How many images, counting the first.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).

    Returns:
        The image and then the others, each half the size of the last.
    """
    images = [image]
    while len(images) < levels:
        images.append(pyramid_down(images[-1], border=border))
    return images


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample bilinearly, as OpenCV's `INTER_LINEAR` does. There is no blur first.

    Args:
        image: A tensor [..., y, x].
        size: The new (rows, columns).

    Returns:
        The image at that size, in its format.

    Raises:
        GraphError: The image has fewer than two axes, or the size is empty.
    """
    if image.ndim < 2 or min(size) < 1:
        raise GraphError(f"an image of shape {image.shape} cannot be resized to {size}")
    # Both passes gather whole rows, which costs the engine a command for each row and not for each pixel.
    flipped = (*range(image.ndim - 2), image.ndim - 1, image.ndim - 2)
    turned = _resized_rows(image, size[0]).transpose(*flipped)
    return rounded_to(_resized_rows(turned, size[1]).transpose(*flipped), pixel_format(image))


def _resized_rows(image: Tensor, rows: int) -> Tensor:
    old = image.shape[-2]
    if rows == old:
        return image
    position = np.clip((np.arange(rows) + 0.5) * old / rows - 0.5, 0, old - 1)
    above = np.floor(position).astype(int)
    weight = _WEIGHT.real(_WEIGHT.quantize(position - above))[:, None]
    upper, lower = image.take(above, -2), image.take(np.minimum(above + 1, old - 1), -2)
    # Two products keep the proved range closer to the image's own than `upper + weight * difference`.
    return upper * constant(1 - weight) + lower * constant(weight)
