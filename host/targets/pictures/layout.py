"""Where a model's input has a picture's rows, columns and channels."""

from __future__ import annotations

from dataclasses import dataclass

from accel.errors import InputError
from accel.host.files.video.pixels import Size
from accel.ir.view import Shape

Declared = tuple[int | None, ...] | None
"""A shape with None for an axis, or for the whole of it, that is left open."""


@dataclass(frozen=True)
class Layout:
    """`shape` is one picture's in the input. `channels` says whether their axis comes `first` or `last`."""

    shape: Shape
    size: Size
    is_colour: bool
    channels: str


def layout_of(
    name: str, declared: Declared, size: Size | None, channels: str | None, order: str | None
) -> Layout:
    """The one way in which a picture fits an input. The other arguments settle what it leaves open."""
    shape = (None,) * 4 if declared is None else declared
    what = f"'{name}', of shape ({', '.join('?' if x is None else str(x) for x in shape)}),"
    readings = _readings(shape)
    if not readings:
        raise InputError(f"{what} does not take a picture of 1 or 3 channels; give arrays")
    if channels is None and len(readings) > 1:
        raise InputError(f"{what} could have its channels first or last; say which with --channels")
    channels = channels or next(iter(readings))
    if channels not in readings:
        raise InputError(f"{what} does not have its channels {channels}")
    count, height, width = readings[channels]
    if size is None:
        if height is None or width is None:
            raise InputError(f"{what} leaves the pictures' size open; give it with --size")
        size = height, width
    if height not in (None, size[0]) or width not in (None, size[1]):
        raise InputError(f"{what} does not take pictures {size[0]} high and {size[1]} wide")
    count = count or (1 if order == "grey" else 3)
    if order == "grey" and count != 1:
        raise InputError(f"{what} takes colour pictures, in the order rgb or bgr")
    return Layout((count, *size) if channels == "first" else (*size, count), size, count == 3, channels)


def _readings(shape: tuple[int | None, ...]) -> dict[str, tuple[int | None, ...]]:
    """(channels, height, width) for each end at which the channels may be."""
    if len(shape) == 3 and shape[0] is None and shape[2] not in (1, 3, None):
        return {"first": (1, *shape[1:])}  # A batch of grey pictures, with no axis for their channel.
    if len(shape) not in (3, 4):
        return {}
    first, middle, last = shape[-3:]
    both = {"first": (first, middle, last), "last": (last, first, middle)}
    stated = {end: axes for end, axes in both.items() if axes[0] in (1, 3)}
    return dict(stated or {end: axes for end, axes in both.items() if axes[0] is None})
