"""The sizes of tiles and chunks that are worth trying."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from accel.ir.placement import ceil_div, round_up


def balanced(extent: int, most: int, unit: int = 1) -> int:
    """The least multiple of `unit` that cuts `extent` into as few spans as `most` does."""
    return round_up(ceil_div(extent, ceil_div(extent, most)), unit)


@functools.cache
def sizes(extent: int, unit: int = 1, growth: float = 1.0) -> tuple[int, ...]:
    """Tile extents worth trying, ascending: balanced ones, at least `growth` times apart."""
    found = [round_up(extent, unit)]
    while found[-1] > unit:
        most = min(found[-1] - unit, int(found[-1] / growth) // unit * unit)
        found.append(balanced(extent, max(most, unit), unit))
    return tuple(min(size, extent) for size in reversed(found))


def chunks(extents: Sequence[int], order: Sequence[int], levels: int, unit: int = 1) -> list[dict[int, int]]:
    """Ever larger chunks of a sum: axes early in `order` whole, one in part, and at most `levels` of them.

    Parts that are multiples of `unit` are among them, since their rows load in whole port words.
    """
    found: list[dict[int, int]] = [{}]
    for place, axis in enumerate(order[:levels]):
        whole = {inner: extents[inner] for inner in order[:place]}
        parts = sorted({*sizes(extents[axis]), *sizes(extents[axis], unit)} - {1})
        found += [whole | {axis: size} for size in parts]
    return found
