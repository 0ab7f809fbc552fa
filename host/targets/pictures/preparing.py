"""One picture as the numbers that a model takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from accel.errors import InputError
from accel.host.files.video.pixels import Range, Size, resize, to_brightness, unsigned_mode
from accel.host.targets.pictures.layout import Declared, Layout, layout_of
from accel.host.targets.pictures.settings import PictureSettings, given
from accel.ir.format import Format

BORDER = 114
"""The grey with which the YOLO family is trained."""

FEWEST_LEVELS = 16
"""Settings that leave an input of integers fewer levels than this were meant for a model of real numbers."""


class Box(NamedTuple):
    """Rows and columns of a picture."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


@dataclass(frozen=True)
class Preparation:
    """`PictureSettings` for one input, with nothing left open."""

    layout: Layout
    pixels: Range
    is_integer: bool
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    order: str = "rgb"
    fit: str = "crop"
    crop: float = 1.0
    border: float = BORDER
    value_range: Range | None = None

    @classmethod
    def of(
        cls, settings: PictureSettings | None, name: str, shape: Declared, format: Format | None
    ) -> Preparation:
        """For an input of this shape. It has a `format` if it takes integers."""
        stated = given(settings)
        layout = layout_of(
            name, shape, stated.pop("size", None), stated.pop("channels", None), stated.get("order")
        )
        mean, std = stated.get("mean", ()), stated.get("std", ())
        if not layout.is_colour and max(len(mean), len(std)) > 1:
            raise InputError(f"'{name}' takes grey pictures, so --mean and --std are one number each")
        if stated.get("crop", 1) != 1 and stated.get("fit", "crop") != "crop":
            raise InputError(f"--crop does not go with --fit {stated['fit']}, which keeps the whole picture")
        pixels = stated.pop("pixels", None) or _evident_pixels(name, mean, std, format)
        preparation = cls(layout, pixels, format is not None, **stated)
        if format is not None:
            preparation._check_integers(name, format)
        return preparation

    @property
    def settings(self) -> PictureSettings:
        """What a file remembers, so that no later default changes its results."""
        return PictureSettings(
            pixels=self.pixels,
            mean=self.mean,
            std=self.std,
            order=self.order,
            fit=self.fit,
            crop=self.crop,
            border=self.border,
            channels=self.layout.channels,
            value_range=self.value_range,
        )

    def __str__(self) -> str:
        height, width = self.layout.size
        fitted = {
            "crop": "cropped" if self.crop == 1 else f"cropped to the middle {self.crop:.1%}, and scaled",
            "letterbox": "letterboxed",
            "pad": "padded",
            "stretch": "stretched",
        }
        parts = [
            f"{fitted[self.fit]} to {height} x {width}",
            f"{self.order.upper() if self.layout.is_colour else 'grey'} from {self.pixels[0]:g} to "
            f"{self.pixels[1]:g}",
        ]
        for words, numbers, neutral in (("less", self.mean, 0), ("divided by", self.std, 1)):
            if any(number != neutral for number in numbers):
                parts.append(f"{words} ({', '.join(f'{number:g}' for number in numbers)})")
        return ", ".join(parts)

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """From uint8 or uint16, grey or RGB, of any size."""
        white = np.iinfo(picture.dtype).max
        mode = unsigned_mode(colour=self.layout.is_colour, deep=picture.dtype == np.uint16)
        source, place = self._boxes((picture.shape[0], picture.shape[1]))
        part = to_brightness(picture[source.slices], mode, (0, white))
        canvas = np.full((*self.layout.size, 3 if self.layout.is_colour else 1), self.border / 255)
        canvas[place.slices] = np.atleast_3d(resize(part, (place.height, place.width), mode)) / white
        values = self._numbers(canvas[..., ::-1] if self.order == "bgr" else canvas)
        values = values.transpose(2, 0, 1) if self.layout.channels == "first" else values
        return np.ascontiguousarray(values, np.float32)

    @property
    def ends(self) -> np.ndarray:
        """The model's numbers for black, and below them for white, in each channel."""
        return self._numbers(np.array([[0.0], [1.0]]))

    def _numbers(self, brightness: np.ndarray) -> np.ndarray:
        """The model's numbers for brightness from 0 to 1, with the channels last."""
        black, white = self.pixels
        values = (black + brightness * (white - black) - self.mean) / self.std
        return np.rint(values) if self.is_integer else values

    def _boxes(self, size: Size) -> tuple[Box, Box]:
        """The part of a picture that is used, and the part of the input that it fills."""
        target = self.layout.size
        if self.fit == "crop":
            return _centred(_largest_within(size, target, self.crop), size), Box(0, 0, *target)
        scaled = target if self.fit == "stretch" else _largest_within(target, size)
        return Box(0, 0, *size), _centred(scaled, target) if self.fit == "letterbox" else Box(0, 0, *scaled)

    def _check_integers(self, name: str, format: Format) -> None:
        ends = self.ends
        if ends.min() < format.low or ends.max() > format.high or np.ptp(ends, axis=0).min() < FEWEST_LEVELS:
            raise InputError(
                f"'{name}' takes whole numbers from {format.low} to {format.high}, but these settings give "
                f"{ends.min():g} to {ends.max():g}. They must lead to the integers themselves, as "
                f"--pixels {format.low}:{format.high} does"
            )


def _largest_within(frame: Size, proportions: Size, share: float = 1.0) -> Size:
    scale = share * min(frame[0] / proportions[0], frame[1] / proportions[1])
    return max(round(proportions[0] * scale), 1), max(round(proportions[1] * scale), 1)


def _centred(size: Size, frame: Size) -> Box:
    return Box((frame[0] - size[0]) // 2, (frame[1] - size[1]) // 2, *size)


def _evident_pixels(
    name: str, mean: tuple[float, ...], std: tuple[float, ...], format: Format | None
) -> Range:
    """Black and white, if the rest leaves no doubt: a mean or a deviation has the units of the pixels."""
    telling = [number for number in mean if number != 0] + [number for number in std if number != 1]
    if not telling and format is not None and format.bits == 8:
        return format.low, format.high
    if telling and all(1 < number < 256 for number in telling):
        return 0, 255
    if telling and all(0 < number < 1 for number in telling):
        return 0, 1
    raise InputError(
        f"nothing says which numbers '{name}' takes for black and white; add --pixels 0:1, --pixels 0:255 or "
        "--pixels -1:1, as the model was trained (in Python, `pictures=accel.PictureSettings(pixels=...)`)"
    )
