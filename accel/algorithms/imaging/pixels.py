"""Pixel formats and borders.

An operator rounds its result to the format that its image declares, as OpenCV's do. A tensor that
declares none is taken as real numbers, and its result keeps all its bits.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from accel.algorithms.imaging.taps import doublings
from accel.errors import GraphError
from accel.graph import ops
from accel.graph.elements import clip, exponent, ldexp
from accel.graph.shapes import Border, pad
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format

UINT8 = Format(8, 0, signed=False)
UINT16 = Format(16, 0, signed=False)

_LUMA = np.array([9798, 19235, 3735]) / 2**15
"""BT.601's 0.299, 0.587 and 0.114, in 15 bits that sum to exactly 1."""


def pixel_format(image: Tensor) -> Format | None:
    """The format of an input, a state or a narrowed tensor, or of a view of one."""
    while isinstance(image.op, ops.Reindex | ops.Reshape | ops.Take | ops.Put):
        image = image.args[0]
    if isinstance(image.op, ops.State) and image.args:
        return pixel_format(image.args[0])
    return getattr(image.op, "format", None)


def declared_format(image: Tensor) -> Format:
    if (format := pixel_format(image)) is None:
        raise GraphError(f"{image} has no declared format; give its input one, or narrow it to one")
    return format


def rounded_to(result: Tensor, format: Format | None) -> Tensor:
    """Round and clip a result, to make it an image again.

    Clipping is part of an operator's meaning, so it does not count as saturation.

    Args:
        result: Any tensor.
        format: The image's format, such as `UINT8`. None leaves the tensor as it is.

    Returns:
        A tensor that declares the format.
    """
    if format is None:
        return result
    return clip(result, format.real(format.low), format.real(format.high)).narrow(format)


def mid_grey(image: Tensor) -> float:
    """What to subtract so that the image is a multiplier's operand: unsigned 16 bits are one too many."""
    format = pixel_format(image)
    if format is None or format.signed or format.bits < OPERAND_BITS:
        return 0.0
    return float(format.real(1 << (format.bits - 1)))


def operand_format(image: Tensor, gain: float = 1.0) -> Format:
    """The most precise 16 signed bits that hold the image's values times `gain`."""
    format = declared_format(image)
    spare = OPERAND_BITS - format.bits - (not format.signed)
    return Format(OPERAND_BITS, format.fraction + spare - doublings(gain))


def full_scale(image: Tensor, sample: Tensor) -> Tensor:
    """Stretch an image's contrast by a power of two.

    Formats are proved for any input, so without this a dark or flat image would use few of their bits.

    Args:
        image: The tensor to shift and scale.
        sample: The tensor whose least and greatest values decide by how much: the image, or a part of it.

    Returns:
        The image in 16 bits from -1 to 1, where the sample is centred on zero and spans a half to one.
    """
    rows = range(sample.ndim - 1)
    low, high = sample.min(rows).min(), sample.max(rows).max()
    scaled = ldexp(image - (low + high) / 2, -1 - exponent(high - low), Format(32, 15))
    return rounded_to(scaled, Format(OPERAND_BITS, 15)).named("full scale")


def stretched(image: Tensor) -> Tensor:
    """An image of up to 8 bits as it is, and any other at `full_scale`: sensors seldom fill 16 bits."""
    format = pixel_format(image)
    return image if format and format.bits <= 8 else full_scale(image, image)


def white(image: Tensor) -> float:
    """The largest value that the image's format holds."""
    format = declared_format(image)
    return float(format.real(format.high))


def bordered(image: Tensor, size: tuple[int, int], border: str | None, value: float = 0.0) -> Tensor:
    """The image with the margin that a window of (rows, columns) needs at every pixel. None adds none."""
    if image.ndim < 2:
        raise GraphError(f"an image has the axes [..., y, x], unlike shape {image.shape}")
    if border is None:
        return image
    widths = [(length // 2, (length - 1) // 2) for length in size]
    return pad(image, widths, cast(Border, border.strip().lower()), value)


def grey(image: Tensor) -> Tensor:
    """Take the luma of a colour image, by ITU-R BT.601.

    Args:
        image: [red, green, blue] planes, with or without a fourth. One plane, or [y, x], is grey already.

    Returns:
        Brightness [y, x], in the image's format.

    Raises:
        GraphError: The image has another shape.
    """
    if image.ndim == 2:
        return image
    if image.ndim != 3 or len(image) not in (1, 3, 4):
        raise GraphError(f"an image is [y, x] or has 1, 3 or 4 planes, unlike shape {image.shape}")
    if len(image) == 1:
        return image[0]
    red, green, blue = _LUMA.tolist()
    return rounded_to(red * image[0] + green * image[1] + blue * image[2], pixel_format(image))
