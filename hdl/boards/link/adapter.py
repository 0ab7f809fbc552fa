"""The rates that a board's USB adapter can make."""

from __future__ import annotations

import itertools

from accel.errors import InputError

FT231X_PLATFORMS = ("amaranth_boards.ulx3s", "amaranth_boards.icepi_zero")
FT231X_FASTEST = 3_000_000
FT231X_EIGHTHS = (8, 12), range(16, 8 << 14)
"""It divides that by 1, by 1.5, or from 2 on in steps of an eighth."""

TOLERANCE = 0.015
"""With the board's own rounding to whole cycles, a frame of ten bits can stand no more."""


def check_baud(platform: str, baud: int) -> None:
    """An FT231X takes any rate without complaint, and runs at the nearest that it can make."""
    if platform.partition(":")[0] not in FT231X_PLATFORMS:
        return
    rates = (FT231X_FASTEST * 8 / eighths for eighths in itertools.chain(*FT231X_EIGHTHS))
    nearest = min(rates, key=lambda rate: abs(rate - baud))
    if abs(nearest / baud - 1) > TOLERANCE:
        raise InputError(f"the board's FT231X cannot make {baud} baud; the nearest is {round(nearest)}")
