"""Principal components of integer samples. The sums are exact, so no machine's rounding enters them."""

from __future__ import annotations

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

from accel.algorithms.isa.network import LEVELS, Whitening
from accel.ir.format import Format

_BLOCK = 1024
"""So many products of centred bytes are exact in float32, which BLAS multiplies twice as fast."""

_ROUNDING_VARIANCE = 1 / 12
"""Of a number that is rounded to a whole one."""


def moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance of 8- or 16-bit samples, each flattened, in their integers' units."""
    narrow = samples.dtype == np.uint8
    dtype, centre = (np.float32, 128) if narrow else (np.float64, 0)
    size = samples[0].size
    total, products = np.zeros(size), np.zeros((size, size))
    for start in range(0, len(samples), _BLOCK):
        block: np.ndarray = samples[start : start + _BLOCK].reshape(-1, size).astype(dtype)
        block -= centre
        total += block.sum(0)
        products += block.T @ block
    mean = total / len(samples)
    products /= len(samples)
    products -= np.outer(mean, mean)
    return mean + centre, products


def whitening_rows(covariance: np.ndarray, count: int) -> np.ndarray:
    """The leading eigenvectors over their deviations, each with its largest entry positive."""
    size = len(covariance)
    # LAPACK's last bits depend on how many threads share the work.
    with threadpool_limits(1):
        variances, vectors = scipy.linalg.eigh(covariance, subset_by_index=(size - count, size - 1))
    rows = vectors.T[::-1]
    signs = np.sign(rows[np.arange(count), np.abs(rows).argmax(1)])
    # No direction is stretched further than the samples' own rounding noise warrants.
    deviations = np.sqrt(np.maximum(variances[::-1], _ROUNDING_VARIANCE))
    return rows * (signs / deviations)[:, None]


def fit_whitening(windows: np.ndarray, units: int, *, motion_only: bool = False) -> Whitening:
    """Whitening for windows of levels, after each has lost its own mean, or each pixel its mean over time."""
    mean, covariance = moments(windows)
    # Taking a mean from the windows centres the covariance's rows and columns.
    if motion_only:
        frames = windows.shape[1]
        by_frame = covariance.reshape(frames, len(mean) // frames, frames, -1)
        for axis in (0, 2):
            by_frame -= by_frame.mean(axis, keepdims=True)
    else:
        row_means = covariance.mean(1)
        covariance -= row_means[:, None] + row_means - row_means.mean()
    rows = np.ldexp(whitening_rows(covariance, units), LEVELS.fraction)
    format = Format.holding(float(np.abs(rows).max()))
    return Whitening(format.quantize(rows), format.fraction, Whitening.MEAN.quantize(LEVELS.real(mean)))
