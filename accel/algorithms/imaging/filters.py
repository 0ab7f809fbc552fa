"""Linear filters. `border` is a mode of `accel.pad`, or None to keep only the windows that fit."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.imaging.pixels import bordered, mid_grey, pixel_format, rounded_to
from accel.algorithms.imaging.taps import LONGEST, check_size, doublings, gaussian_taps, on_grid
from accel.errors import GraphError
from accel.graph.reductions import einsum
from accel.graph.shapes import windows
from accel.graph.tensor import Tensor
from accel.ir.format import OPERAND_BITS, Format

_SHORT_RUN = 5

_SMALL_GAUSSIANS = {
    3: (1, 2, 1),
    5: (1, 4, 6, 4, 1),
    7: (2, 7, 14, 18, 14, 7, 2),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
"""What OpenCV uses for these sizes when it is given no sigma."""


def correlate(x: Tensor, taps: ArrayLike, axis: int = -1, stride: int = 1) -> Tensor:
    """Slide a filter along one axis, without a border. A bank of shape [filter, tap] adds a first axis."""
    bank = on_grid(taps)
    filters = "f" if bank.ndim > 1 else ""
    spans = windows(x, bank.shape[-1:], stride=stride, axes=axis)
    return einsum(f"{filters}k,...k->{filters}...", bank, spans)


def separable(
    image: Tensor, down: ArrayLike, across: ArrayLike, *, border: str | None = "reflect", stride: int = 1
) -> Tensor:
    """Correlate with the outer product of two filters.

    Args:
        image: A tensor [..., y, x].
        down: The taps along y, or a bank [filter, tap].
        across: The taps along x, or a bank.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.
        stride: Keep every n-th row and column.

    Returns:
        The sums, not rounded. Banks add first axes: [across, down, ..., y, x].

    Raises:
        GraphError: A filter is empty or not finite.
    """
    first, second = np.asarray(down, np.float64), np.asarray(across, np.float64)
    size = (first.shape[-1], second.shape[-1])
    format, middle = pixel_format(image), mid_grey(image)
    if not (format and middle):
        return correlate(correlate(bordered(image, size, border), first, -2, stride), second, -1, stride)
    # Unsigned 16 bits do not fit a multiplier, so mid-grey is taken out, and its response added back.
    columns = _correlate_finely(bordered(image - middle, size, border, -middle), first, -2, stride)
    growth = doublings(np.abs(first).sum(-1).max())
    columns = rounded_to(columns, Format(OPERAND_BITS, format.fraction - growth))
    level = np.round(middle * np.multiply.outer(second.sum(-1), first.sum(-1)), 6)
    return _correlate_finely(columns, second, -1, stride) + level.reshape(level.shape + (1,) * image.ndim)


def _correlate_finely(x: Tensor, taps: np.ndarray, axis: int, stride: int) -> Tensor:
    """16-bit taps would miss by levels of a 16-bit image, so a second filter adds what they leave."""
    rest = np.round(np.ldexp(taps - on_grid(taps), 26)) / 2**26
    result = correlate(x, taps, axis, stride)
    return result + correlate(x, rest, axis, stride) if rest.any() else result


def gaussian(
    image: Tensor, sigma: float | None = None, size: int | None = None, *, border: str | None = "reflect"
) -> Tensor:
    """Blur with a Gaussian.

    Args:
        image: A tensor [..., y, x].
        sigma: The standard deviation in pixels. By default OpenCV's for the size, or 1 without a size.
        size: The window's side, an odd number. By default OpenCV's for the sigma.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The blurred image, rounded to its format.

    Raises:
        GraphError: Sigma is not positive, or the window is even or over 255 pixels.

    Example:
        >>> device = accel.open_device("numpy")
        >>> with accel.imaging.Pipeline(lambda x: accel.imaging.gaussian(x, size=3), device) as blur:
        ...     blur(np.array([[0, 0, 80, 0, 0]] * 3, np.uint8))[1].tolist()
        [0, 20, 40, 20, 0]
    """
    if sigma is None and size is not None:
        # OpenCV's rule for `getGaussianKernel`.
        fitting = 0.3 * ((check_size(size, odd=True) - 1) / 2 - 1) + 0.8
        taps = _SMALL_GAUSSIANS.get(size) or gaussian_taps(fitting, size)
    else:
        sigma = 1.0 if sigma is None else sigma
        if size is None and 0 < sigma < LONGEST:
            # OpenCV reaches three standard deviations each way at 8 bits, and four at 16.
            size = round((8 if mid_grey(image) else 6) * sigma + 1) | 1
        taps = gaussian_taps(sigma, size)
    weights = np.divide(taps, sum(taps))
    return rounded_to(separable(image, weights, weights, border=border), pixel_format(image))


def gaussian_derivative(
    image: Tensor,
    sigma: float,
    order: tuple[int, int],
    size: int | None = None,
    *,
    border: str | None = "reflect",
) -> Tensor:
    """Differentiate the blurred image.

    Args:
        image: A tensor [..., y, x].
        sigma: The blur's standard deviation, in pixels.
        order: How often to differentiate (down, across).
        size: The window's side, an odd number. By default it grows with sigma and the order.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The derivative, not rounded.

    Raises:
        GraphError: Sigma is not positive, or the window is even or over 255 pixels.
    """
    down, across = (gaussian_taps(sigma, size, count) for count in order)
    return separable(image, down, across, border=border)


def mean(image: Tensor, size: int = 3, *, border: str | None = "reflect") -> Tensor:
    """Average over a square window.

    Args:
        image: A tensor [..., y, x].
        size: The window's side.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The means, rounded to the image's format.

    Raises:
        GraphError: The size is not from 1 to 255.
    """
    # The factor has 16 bits, and its error is half as large around mid-grey.
    middle, area = mid_grey(image), check_size(size) ** 2
    return rounded_to(
        (box_sum(image, size, border=border) - middle * area) / area + middle, pixel_format(image)
    )


def box_sum(image: Tensor, size: int, *, border: str | None = "reflect") -> Tensor:
    """Sum over a square window.

    Args:
        image: A tensor [..., y, x], whose values may have any width.
        size: The window's side.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The exact sums.

    Raises:
        GraphError: The size is not from 1 to 255.
    """
    padded = bordered(image, (check_size(size), size), border)
    return running_sum(running_sum(padded, size, -2), size, -1)


def running_sum(x: Tensor, size: int, axis: int) -> Tensor:
    """The exact sum of each run along an axis. Short runs are written out, to join their user's kernel."""
    runs = windows(x, (size,), axes=axis)
    if size > _SHORT_RUN:
        return runs.sum(-1)
    return sum((runs[..., place] for place in range(1, size)), runs[..., 0])


def stencil(image: Tensor, weights: ArrayLike, *, border: str | None = "reflect") -> Tensor:
    """Correlate with a small matrix, as a sum of shifted images.

    Args:
        image: A tensor [..., y, x].
        weights: The matrix [row, column]. Its zeros cost nothing.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The sums, not rounded. With whole weights they are exact at any depth.

    Raises:
        GraphError: The weights are not a matrix, or are all zero.
    """
    matrix = np.asarray(weights, np.float64)
    if matrix.ndim != 2 or not matrix.any():
        raise GraphError("a stencil is a matrix that is not all zero")
    size = (matrix.shape[0], matrix.shape[1])
    shifted = windows(bordered(image, size, border), size)
    first, *others = (shifted[..., i, j] * matrix[i, j] for i, j in np.argwhere(matrix).tolist())
    return sum(others, first)


def laplacian(image: Tensor, *, border: str | None = "reflect") -> Tensor:
    """The five-point Laplacian.

    Args:
        image: A tensor [..., y, x].
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The sum of each pixel's four neighbours less four times itself: signed and exact.
    """
    return stencil(image, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], border=border)


_ACROSS = {
    "sobel": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "central": [[0, 0, 0], [-1, 0, 1], [0, 0, 0]],
    "backward": [[0, 0, 0], [-1, 1, 0], [0, 0, 0]],
}


def gradient(
    image: Tensor, kernel: str = "sobel", *, border: str | None = "reflect"
) -> tuple[Tensor, Tensor]:
    """Take differences along both axes.

    Args:
        image: A tensor [..., y, x].
        kernel: sobel, central or backward.
        border: How the image goes on past its edges: reflect, symmetric, replicate, wrap or constant (black).
            None keeps only the windows that fit.

    Returns:
        The differences (across, down): signed, exact and not scaled.

    Raises:
        GraphError: The kernel is unknown.
    """
    if kernel not in _ACROSS:
        raise GraphError(f"there is no gradient kernel '{kernel}'; use {', '.join(_ACROSS)}")
    padded, weights = bordered(image, (3, 3), border), np.array(_ACROSS[kernel])
    return stencil(padded, weights, border=None), stencil(padded, weights.T, border=None)
