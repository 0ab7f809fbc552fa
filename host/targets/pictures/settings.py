"""What the user says about how pictures become a model's input."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.video.pixels import LARGEST_FRAME, Stated

Numbers = float | Sequence[float] | str

_CHOICES = {
    "order": ("rgb", "bgr", "grey"),
    "fit": ("crop", "letterbox", "pad", "stretch"),
    "channels": ("first", "last"),
}


@dataclass(frozen=True)
class PictureSettings:
    """How a picture becomes a model's input: it is fitted to the size, and gives `(pixel - mean) / std`.

    Each setting may also be the text that the command line takes, such as `"0.485,0.456,0.406"`.

    Args:
        size: The side, or (height, width), if the model leaves it open.
        pixels: The number for white, or those for (black, white), before `mean` and `std`: 1, 255 or (-1, 1).
            It may be left out if those two show it, or for an input of 8-bit integers, which it then fills.
        mean: One number, or one for each channel in the model's own order. Default: 0.
        std: The standard deviation, likewise. Default: 1.
        order: `rgb`, the default, or `bgr`. An input of one channel takes `grey`.
        fit: What is done to a picture of other proportions. `crop`, the default, keeps its middle.
            `letterbox` centres it between borders, and `pad` puts it at the top left. `stretch` distorts it.
        crop: The share of each side that `crop` keeps: 0.875 is "resize to 256, crop to 224". Default: 1.
        border: The grey of the borders, from 0 to 255. Default: 114, as in the YOLO family.
        channels: `first` or `last`, if the shape of the model's input does not show it.
        value_range: The stored number for white, or those for (black, white), if the files do not say.

    Raises:
        InputError: If a setting makes no sense.

    Example:
        >>> accel.PictureSettings(size=224, mean="0.485,0.456,0.406", std=0.25).size
        (224, 224)
    """

    size: int | Sequence[int] | str | None = None
    pixels: Numbers | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    order: str | None = None
    fit: str | None = None
    crop: float | str | None = None
    border: float | str | None = None
    channels: str | None = None
    value_range: Numbers | None = None

    def __post_init__(self) -> None:
        for name, value in given(self).items():
            object.__setattr__(self, name, _checked(name, value))


PICTURE_SETTINGS = tuple(field.name for field in fields(PictureSettings))


def given(settings: PictureSettings | None) -> dict[str, Any]:
    """The settings that are not left to their defaults."""
    return {name: x for name, x in asdict(settings).items() if x is not None} if settings else {}


def overridden(settings: PictureSettings | None, newer: PictureSettings | None) -> PictureSettings | None:
    merged = given(settings) | given(newer)
    return PictureSettings(**merged) if merged else None


def _checked(name: str, value: Any) -> object:
    """A setting in its one plain form, which JSON can hold."""

    def refusal(expected: str) -> InputError:
        return InputError(f"the pictures' {name} is {expected}, not '{value}'")

    if name in _CHOICES:
        if (choice := str(value).strip().lower()) not in _CHOICES[name]:
            raise refusal(f"one of {', '.join(_CHOICES[name])}")
        return choice
    if name == "value_range":
        return Stated.of(None, value).range
    numbers = _numbers(value)
    if name == "size":
        sides = numbers * 2 if len(numbers) == 1 else numbers
        if len(sides) != 2 or any(x < 1 or x % 1 for x in sides) or math.prod(sides) > LARGEST_FRAME:
            raise refusal(f"SIDE or HEIGHTxWIDTH, of at most {LARGEST_FRAME:,} pixels")
        return tuple(map(int, sides))
    if name == "pixels":
        ends = (0.0, *numbers) if len(numbers) == 1 else numbers
        if len(ends) != 2 or ends[0] == ends[1]:
            raise refusal("WHITE or BLACK:WHITE, such as 1, 255 or -1:1")
        return ends
    if name in ("mean", "std"):
        if len(numbers) not in (1, 3) or (name == "std" and min(numbers) <= 0):
            raise refusal(f"one {'positive ' if name == 'std' else ''}number, or three with commas between")
        return numbers
    if name == "crop" and not (len(numbers) == 1 and 0 < numbers[0] <= 1):
        raise refusal("a share above 0 and up to 1, such as 0.875")
    if name == "border" and not (len(numbers) == 1 and 0 <= numbers[0] <= 255):
        raise refusal("a grey from 0 to 255")
    return numbers[0]


def _numbers(value: Any) -> tuple[float, ...]:
    """Finite numbers, or none at all. Text may have the brackets of the Python that it was copied from."""
    try:
        is_text = isinstance(value, str)
        parts = re.split(r"[\s,:x]+", value.lower().strip("[]() ")) if is_text else np.ravel(value)
        numbers = tuple(map(float, parts))
    except (TypeError, ValueError):
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()
