"""Banks of filters, as arrays."""

from __future__ import annotations

import math

import numpy as np

from accel.algorithms.arguments import count, positive
from accel.errors import GraphError


def gabors(
    size: int = 11,
    orientations: int = 4,
    aspect: float = 0.3,
    wavelength: float = 5.641,
    sigma: float = 4.5128,
) -> np.ndarray:
    """Make even Gabor filters on a disc, with zero mean and unit length.

    Args:
        size: Their side, in pixels.
        orientations: How many in a half turn. The first prefers vertical bars, and the others turn clockwise
            on the screen.
        aspect: The envelope's width across the bars over its length along them.
        wavelength: The pixels from one bar to the next.
        sigma: The envelope's standard deviation across the bars, in pixels.

    Returns:
        The filters [orientation, y, x].

    Raises:
        GraphError: A setting is not positive, or a filter comes out constant.
    """
    turn = np.pi / count(orientations, "orientations")
    across, envelope = _oriented(size, turn, orientations, aspect, sigma)
    return normalised(envelope * np.cos(2 * np.pi * across / positive(wavelength, "a wavelength")))


def drifting_gabors(
    size: int = 11, frames: int = 5, directions: int = 4, speed: float = 1.0, wavelength: float = 8.0
) -> np.ndarray:
    """Make Gabor filters that prefer motion, with zero mean and unit length.

    Args:
        size: Their side, in pixels.
        frames: Their length in time.
        directions: How many in a whole turn. The first is rightwards, and the others turn clockwise on the
            screen.
        speed: The pixels a frame that their bars move.
        wavelength: The pixels from one bar to the next.

    Returns:
        The filters [direction, frame, y, x].

    Raises:
        GraphError: A size, count or wavelength is not positive, or a filter comes out constant.
    """
    turn = 2 * np.pi / count(directions, "directions")
    across, envelope = _oriented(size, turn, directions, 0.6, size / 4)
    t = _centred(count(frames, "frames"))[:, None, None]
    carrier = np.sin(2 * np.pi * (across[:, None] - speed * t) / positive(wavelength, "a wavelength"))
    return normalised(envelope[:, None] * np.exp(-((t / frames * 3) ** 2) / 2) * carrier)


def quadrature_pair(tau: float) -> np.ndarray:
    """[even and odd, frame]: Dollár's Gabor filters of period 2 tau. Each sums to 0, and its sizes to 1."""
    if not 1 < tau < math.inf:
        raise GraphError(f"tau must be over 1 frame, or the filters alias; it is {tau}")
    t = _centred(2 * math.ceil(2 * tau) + 1)
    pair = np.stack([np.cos(np.pi * t / tau), np.sin(np.pi * t / tau)]) * np.exp(-((t / (2 * tau)) ** 2))
    pair -= pair.mean(axis=1, keepdims=True)
    return pair / np.abs(pair).sum(axis=1, keepdims=True)


def normalised(filters: np.ndarray) -> np.ndarray:
    """Each filter with zero mean and unit length."""
    flat = filters.reshape(len(filters), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(flat, axis=1, keepdims=True)
    if lengths.min() < 1e-12:
        raise GraphError("a filter is constant, so nothing is left of it without its mean")
    return (flat / lengths).reshape(filters.shape)


def _oriented(
    size: int, turn: float, number: int, aspect: float, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """For angles `turn` apart: the distance across the bars, and the envelope."""
    x = _centred(count(size, "a filter's size"))
    y, angle = x[:, None], turn * np.arange(number)[:, None, None]
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    envelope = np.exp(-(across**2 + (aspect * along) ** 2) / (2 * positive(sigma, "sigma") ** 2))
    return across, envelope * (np.hypot(x, y) <= size / 2)


def _centred(length: int) -> np.ndarray:
    return np.arange(length) - (length - 1) / 2
