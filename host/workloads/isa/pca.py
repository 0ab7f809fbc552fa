"""Principal components of integer samples. The sums are exact, so no machine's rounding enters them."""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

import accel
from accel.algorithms.isa.network import LEVELS, Whitening
from accel.host.devices import Device
from accel.ir.format import Format
from accel.quantisation.graph import Graph

_BLOCK = 1024
"""So many products of centred bytes are exact in float32, which BLAS multiplies twice as fast."""

_BYTE_CENTRE = 128

_WORTH_COMPILING = 10**10
"""Multiply-adds."""

_DEVICE_BLOCK, _BAND = 8192, 384
"""The samples that a device takes at once, and the rows of the products that one kernel gives."""

_ROUNDING_VARIANCE = 1 / 12
"""Of a number that is rounded to a whole one."""


def moments(samples: np.ndarray, device: Device | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance of 8- or 16-bit samples, each flattened, in their integers' units.

    A processor or a graphics card, as `device`, gives the same numbers sooner.
    """
    centre = _BYTE_CENTRE if samples.dtype == np.uint8 else 0
    is_large = centre and len(samples) * samples[0].size ** 2 >= _WORTH_COMPILING
    if device and is_large and (device.prefers_batches or device.is_gpu):
        total, products = _sums_on(device, samples)
    else:
        total, products = _sums(samples, centre)
    mean = total / len(samples)
    products /= len(samples)
    products -= np.outer(mean, mean)
    return mean + centre, products


def _sums(samples: np.ndarray, centre: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the samples less `centre`, and of their outer products."""
    size, dtype = samples[0].size, np.float32 if centre else np.float64
    total, products = np.zeros(size), np.zeros((size, size))
    for start in range(0, len(samples), _BLOCK):
        block: np.ndarray = samples[start : start + _BLOCK].reshape(-1, size).astype(dtype)
        block -= centre
        total += block.sum(0)
        products += block.T @ block
    return total, products


def _sums_on(device: Device, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_sums`, for bytes. The products are symmetric, so each band of them stops at the diagonal."""
    size = samples[0].size
    batch = math.ceil(len(samples) / math.ceil(len(samples) / _DEVICE_BLOCK))
    x = accel.input("samples", (batch, size), Format(8))
    bands = {
        f"from {start}": np.s_[start : start + _BAND, : start + _BAND] for start in range(0, size, _BAND)
    }
    outputs = {name: x[:, rows].T @ x[:, columns] for name, (rows, columns) in bands.items()}
    total, products = np.zeros(size), np.zeros((size, size))
    block = np.empty((batch, *samples.shape[1:]), np.uint8)
    program = Graph({"total": x.sum(0), **outputs}).compile()
    sums = {name: np.empty(port.shape, port.buffer.dtype) for name, port in program.results.items()}
    with device.load(program) as session:
        for start in range(0, len(samples), batch):
            part = samples[start : start + batch]
            # Turning the top bit over takes the centre from a byte.
            block[: len(part)], block[len(part) :] = part, _BYTE_CENTRE
            block ^= _BYTE_CENTRE
            session.exchange({"samples": block.view(np.int8).reshape(batch, size)}, sums)
            total += sums["total"]
            for name, band in bands.items():
                products[band] += sums[name]
    return total, np.where(np.tri(size, dtype=bool), products, products.T)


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


def fit_whitening(
    windows: np.ndarray, units: int, *, motion_only: bool = False, device: Device | None = None
) -> Whitening:
    """Whitening for windows of levels, after each has lost its own mean, or each pixel its mean over time."""
    mean, covariance = moments(windows, device)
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
