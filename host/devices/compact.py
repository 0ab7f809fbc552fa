"""Results as real values in the smallest NumPy type that holds them."""

from __future__ import annotations

import numpy as np

from accel.host.devices.session import Session
from accel.ir.format import Format


def compactly(integers: np.ndarray, format: Format) -> np.ndarray:
    """The real values, in the smallest type that holds them exactly."""
    if format.fraction == 0:
        return integers
    values = integers.astype(np.float32 if format.bits <= 24 else np.float64)
    return np.multiply(values, float(format.real(1)), out=values)


def read_compactly(session: Session, name: str) -> np.ndarray:
    return compactly(session.download(name), session.program.ports[name].format)
