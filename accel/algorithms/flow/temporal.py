"""Stage 1: a Gaussian in the logarithm of a frame's age, and its first two derivatives in time."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.imaging.pixels import operand_format, rounded_to
from accel.algorithms.imaging.taps import on_grid
from accel.errors import GraphError
from accel.graph.reductions import einsum
from accel.graph.tensor import Operand, Tensor, as_tensor
from accel.ir.format import Format

TAPS, ALPHA, TAU = 23, 10.0, 0.25
"""The model's usual length, its delay in frames, and its width in the logarithm of age."""

TAP_FORMAT = Format(16, 13)


def shape_for(frames: int) -> tuple[float, float]:
    """The (alpha, tau) of filters that die away within so many frames."""
    lengths = (8, 15, TAPS)
    alpha, tau = np.interp(frames, lengths, (4, 7, ALPHA)), np.interp(frames, lengths, (0.3, TAU, TAU))
    return float(alpha), float(tau)


def temporal_filters(times: ArrayLike, alpha: float = ALPHA, tau: float = TAU) -> np.ndarray:
    """Make the filters that give brightness and its first two derivatives at time 0.

    However short the run of frames, the channels stay each other's derivatives for brightness that is
    quadratic in time. In particular a still scene gives exactly no response in the second and third.

    Args:
        times: When each frame was taken, in frames.
        alpha: The filters' delay: the age at which they peak. A frame's age is alpha less its time.
        tau: Their width, in the logarithm of age.

    Returns:
        Taps [3, frame].

    Raises:
        GraphError: Alpha or tau is not positive, or under two frames have a positive age.
    """
    time = np.asarray(times, np.float64)
    if not (alpha > 0 and tau > 0) or np.count_nonzero(time < alpha) < 2:
        raise GraphError("temporal filters need a positive alpha and tau, and two frames of positive age")
    age = np.maximum(alpha - time, 1e-9)
    log_age = np.log(age / alpha)
    low_pass = np.exp(-((log_age / tau) ** 2))
    low_pass /= low_pass.sum()
    slope = -2 * log_age / (tau**2 * age)
    curvature = slope**2 + 2 * (log_age - 1) / (tau * age) ** 2
    derivatives = [
        _matched(low_pass * factor, low_pass, time, n) for n, factor in ((1, slope), (2, curvature))
    ]
    return on_grid([low_pass, *derivatives], TAP_FORMAT)


def _matched(taps: np.ndarray, low_pass: np.ndarray, time: np.ndarray, order: int) -> np.ndarray:
    """Add a polynomial times the low pass, so that the taps differentiate 1, t and t^2 as they should."""
    degrees = range(min(3, len(time)))
    powers = np.array([time**degree for degree in degrees])
    wanted = [math.perm(degree, order) * low_pass @ time ** max(degree - order, 0) for degree in degrees]
    polynomial = np.linalg.lstsq((powers * low_pass) @ powers.T, wanted - powers @ taps)[0]
    return taps + low_pass * (polynomial @ powers)


def causal_filters(frames: int = TAPS) -> np.ndarray:
    """Make temporal filters for a stream's last frames.

    Args:
        frames: How many. Fewer give a shorter delay: 10 frames for 23, 7 for 15 and 4 for 8.

    Returns:
        Taps [3, frames], oldest frame first.

    Raises:
        GraphError: There are under two frames.
    """
    alpha, tau = shape_for(frames)
    alpha = min(alpha, (frames + 1) / 2)
    return temporal_filters(alpha - np.arange(frames, 0, -1), alpha, tau)


def temporal_channels(frames: Tensor, filters: Operand) -> Tensor:
    """Filter frames in time.

    Args:
        frames: [time, y, x], with a declared format.
        filters: Taps [channel, time], as an array or a tensor.

    Returns:
        [channel, y, x], in 16 bits over the frames' range.

    Raises:
        GraphError: The frames declare no format, or their number is not the filters' length.
    """
    channels = einsum("ct,tyx->cyx", as_tensor(filters).narrow(TAP_FORMAT), frames)
    return rounded_to(channels, operand_format(frames)).named("temporal")
