"""Backends as users write them: `opencl:1`, a group such as `75%cpu+25%rtl`, or a list of either."""

from __future__ import annotations

import re

from accel.errors import InputError

BACKENDS = (
    "numpy, cpu, opencl, opencl:N, rtl, dataflow, dataflow:BOARD, serial:PORT, litex:HOST or mmap:PATH, "
    "or several joined by +"
)

_PERCENTAGE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*%")

_PLUS = re.compile(
    r"\+(?=\s*(?:[\d.]+\s*%)?\s*(?:numpy|cpu|opencl|rtl|dataflow|serial:|litex:|mmap:))", re.IGNORECASE
)
"""A plus before anything but a backend belongs to a path."""

_COMMA = re.compile(r",(?![^,+:]*=)")
"""A comma before `name=value` belongs to a backend's own settings."""


def group_members(backend: str) -> tuple[list[str], list[float] | None]:
    """The backends that are joined by plus signs, and their percentages if they have any."""
    parts = _PLUS.split(backend)
    percentages = [found for part in parts if (found := _PERCENTAGE.match(part))]
    if len(parts) == 1 or not percentages:
        return parts, None
    if len(percentages) < len(parts):
        raise InputError(f"'{backend}': give every backend a percentage, or none")
    return [found.string[found.end() :] for found in percentages], [float(found[1]) for found in percentages]


def compared_backends(text: str, option: str) -> list[str]:
    """The two or more different backends in a list with commas. `option` names the list in an error."""
    names = list(dict.fromkeys(name.strip() for name in _COMMA.split(text) if name.strip()))
    if len(names) == 1:
        # A lone group has nothing to be compared with, but its members have each other.
        names = list(dict.fromkeys(name.strip() for name in group_members(names[0])[0]))
    if len(names) < 2:
        raise InputError(f"{option} names only '{text}'; a check needs two or more backends")
    return names
