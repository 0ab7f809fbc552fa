"""Whole units of memory, and temporaries that share their place when they are never live together."""

from __future__ import annotations

from collections.abc import Iterable

from accel.ir.view import Buffer


def ceil_div(value: int, unit: int) -> int:
    return -(-value // unit)


def round_up(value: int, unit: int) -> int:
    return value + -value % unit


def first_fit(buffers: Iterable[tuple[Buffer, int, int, int]], floor: int) -> tuple[dict[Buffer, int], int]:
    """Each buffer's address, the lowest from `floor` that is free when it is born, and the end of them all.

    They come as (buffer, bytes, first step, last step), in order of their first step.
    """
    addresses, end = {}, floor
    live: list[tuple[int, int, int]] = []
    for buffer, size, first, last in buffers:
        live = sorted(block for block in live if block[2] >= first)
        address = floor
        for start, stop, _ in live:
            if address + size <= start:
                break
            address = stop
        addresses[buffer], end = address, max(end, address + size)
        live.append((address, address + size, last))
    return addresses, end
