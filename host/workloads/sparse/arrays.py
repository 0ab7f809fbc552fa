"""Patches on their way to a device."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from accel.algorithms.sparse.descent import UNIT
from accel.errors import InputError

LARGEST_SIDE = 4096
"""Atoms in a dictionary, and inputs in a patch."""


def matrix(values: ArrayLike, what: str, inputs: int | None = None) -> np.ndarray:
    """Rows of real numbers, not copied if they are an array already."""
    rows = np.asarray(values)
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise InputError(f"{what} are rows of real numbers, not {rows.dtype} of shape {rows.shape}")
    if inputs is not None and rows.shape[1] != inputs:
        raise InputError(f"{what} have {rows.shape[1]} inputs each, but the atoms have {inputs}")
    if not 1 <= rows.shape[1] <= LARGEST_SIDE:
        raise InputError(f"{what} have 1 to {LARGEST_SIDE} inputs each, not {rows.shape[1]}")
    return rows


def lengths(rows: np.ndarray, what: str) -> np.ndarray:
    found = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    if not np.isfinite(found).all():
        raise InputError(f"{what} hold values that are not finite")
    return found


def unit_scale(length: ArrayLike) -> np.ndarray:
    """The power of two that brings a length to between 1/2 and 1."""
    return np.ldexp(1.0, -np.frexp(np.multiply(length, 1 - 2.0**-16))[1])


def columns(patches: np.ndarray, scale: ArrayLike, batch: int) -> np.ndarray:
    """Scaled patches as the integer columns of a batch. Any columns to spare are zero."""
    result = np.zeros((patches.shape[1], batch), UNIT.dtype)
    steps = patches * np.ldexp(scale, UNIT.fraction).reshape(-1, 1)
    result[:, : len(patches)] = np.rint(steps, out=steps).astype(UNIT.dtype).T
    return result
