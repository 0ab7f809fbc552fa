"""The networks of Dean and Mutch, "Scaling Biologically Inspired Computer Vision Algorithms"."""

from __future__ import annotations

from numpy.typing import ArrayLike

from accel.algorithms.arguments import Size
from accel.algorithms.cortex import attention, cells, filters, scales
from accel.algorithms.cortex.network import FINEST, Network, input
from accel.algorithms.sparse.predictor import Predictor


def gabor_network(size: Size = 256, *, bits: int = FINEST) -> Network:
    """Halve the image, and match four 11 x 11 Gabor filters against it.

    Args:
        size: The input's side, or (rows, columns).
        bits: Of the input's brightness, at most 15. 8 is exact for 8-bit video, and faster on a processor.

    Returns:
        A network with the input `image` and the layer `gabor`.
    """
    image = input("image", size, bits=bits)
    return Network(gabor=cells.normalised_dot(scales.scale(image, 2), filters.gabors()))


def temporal_network(size: Size = 256, bank: ArrayLike | None = None, *, bits: int = FINEST) -> Network:
    """Normalise colour video, convolve it in space and time, and pool.

    Args:
        size: The input's side, or (rows, columns).
        bank: Filters as for `convolve`. By default, four of 5 x 11 x 11 that prefer motion to the right,
            down, left and up.
        bits: Of the input's brightness, at most 15. 8 is exact for 8-bit video, and faster on a processor.

    Returns:
        A network with the input `image`, of three features, and the layers `norm`, `conv` and `max`.
    """
    video = input("image", size, features=3, bits=bits)
    norm = cells.normalise(video, size=7, frames=3, gain=1, threshold=0.15)
    conv = cells.convolve(norm, filters.drifting_gabors() if bank is None else bank, absolute=True)
    return Network(norm=norm, conv=conv, max=cells.max_pool(conv, size=10, frames=2, stride=5, every=2))


def attention_network(
    size: Size,
    predictor: Predictor,
    patch: Size,
    frames: int,
    window: Size = (4, 5),
    threshold: float = 2e-4,
    *,
    bits: int = FINEST,
) -> Network:
    """Find one interest point at most in each tile, and code the video round it.

    Args:
        size: The input's side, or (rows, columns).
        predictor: Gives the code of a patch.
        patch: A patch's side, or (rows, columns).
        frames: A patch's length in time.
        window: A tile's side, or (rows, columns).
        threshold: The least response of an interest point.
        bits: Of the input's brightness, at most 15. 8 is exact for 8-bit video, and faster on a processor.

    Returns:
        A network with the input `image` and the layers `winners` and `codes`.
    """
    video = input("image", size, bits=bits)
    gate = attention.winners(attention.interest(video), window, threshold=threshold)
    return Network(winners=gate, codes=attention.gated_codes(video, predictor, patch, frames, gate=gate))


def dense_network(
    size: Size, predictor: Predictor, patch: Size, frames: int, *, bits: int = FINEST
) -> Network:
    """Code the video round every pixel, which is the work that attention saves.

    Args:
        size: The input's side, or (rows, columns).
        predictor: Gives the code of a patch.
        patch: A patch's side, or (rows, columns).
        frames: A patch's length in time.
        bits: Of the input's brightness, at most 15. 8 is exact for 8-bit video, and faster on a processor.

    Returns:
        A network with the input `image` and the layer `codes`.
    """
    return Network(codes=attention.dense_codes(input("image", size, bits=bits), predictor, patch, frames))
