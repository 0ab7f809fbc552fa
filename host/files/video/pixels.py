"""Frames as they are stored, and their exact conversion to the form that a caller asks for.

Each frame is converted by itself, with a range or a unit that is fixed for the whole clip. So no pixel has
any say in how another is read. `scale.py` finds that range where a file does not state one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from accel.errors import InputError

Mode = Literal["grey", "grey16", "rgb", "rgb16", "unsigned", "own", "depth"]
"""Grey is (y, x) and colour (y, x, 3), over the range of uint8 or uint16. Depth is uint16 with holes at 0.

`unsigned` is whichever of the first four loses least of a clip. So is `own`, except that numbers with no
known range, such as floating-point or signed ones, stay as they are stored.
"""

Size = tuple[int, int]
"""Height and width."""

Range = tuple[float, float]
"""The stored numbers that stand for black and for white."""

UNIT_RANGE, BYTE_RANGE, WORD_RANGE = (0, 1), (0, 255), (0, 65535)

LARGEST_FRAME = 1 << 26

_LUMA = np.array([19595, 38470, 7471], np.uint32)
"""BT.601's weights of red, green and blue, in 65536ths."""

_GREY_TOLERANCE = 8
"""Lossy codecs part the red, green and blue of a grey pixel by up to so many levels."""

_MODALITIES = {"grey": "grey", "gray": "grey", "colour": "colour", "color": "colour", "depth": "depth"}


@dataclass(frozen=True)
class Header:
    """What is known of a clip before its frames are read.

    Attributes:
        mode: `grey`, `rgb` or `depth`.
        height: The rows of a frame, as a player shows it.
        width: Its columns.
        frames: Their number. For a video it is the container's own claim, or 0 if that makes none.
        rate: Frames a second, which only video files state.
        presumed: Whether it counts as depth only because it is one channel of 16 bits.
    """

    mode: Mode
    height: int
    width: int
    frames: int
    rate: float | None = None
    presumed: bool = False


@dataclass(frozen=True)
class Stated:
    """What the user says of a clip, because its file cannot: `--modality` and `--range`."""

    modality: str | None = None
    range: Range | None = None

    @classmethod
    def of(cls, modality: str | None, value_range: str | float | Range | None) -> Stated:
        """Check a modality, and a range given as white, as (black, white) or as the text `BLACK:WHITE`."""
        known = modality and _MODALITIES.get(modality.strip().lower())
        if modality is not None and not known:
            raise InputError(f"there is no modality '{modality}'; choose grey, colour or depth")
        if known == "depth" and value_range is not None:
            raise InputError("a range says what is black and what is white, so it does not go with depth")
        return cls(known, None if value_range is None else _parsed_range(value_range))


def _parsed_range(given: str | float | Range) -> Range:
    parts = given.split(":") if isinstance(given, str) else np.atleast_1d(given).tolist()
    try:
        black, white = map(float, [0, *parts] if len(parts) == 1 else parts)
    except (TypeError, ValueError):
        black = white = math.nan
    if not -math.inf < black < white < math.inf:
        raise InputError(f"a range is WHITE or BLACK:WHITE, such as 4095 or -1:1, not '{given}'")
    return black, white


class Page(NamedTuple):
    """One upright frame, (y, x) or (y, x, channel), with its range if its type or its file gives one."""

    pixels: np.ndarray
    range: Range | None

    @classmethod
    def of(cls, pixels: np.ndarray, white: int | None = None) -> Page:
        """A page without its transparency, which is dropped as in OpenCV's `imread`."""
        if pixels.ndim == 3:
            pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        return cls(pixels, (0, white) if white else range_of_type(pixels.dtype))


def range_of_type(dtype: np.dtype) -> Range | None:
    """The types that pictures fill from end to end. Any other may hold any range."""
    return {"bool": UNIT_RANGE, "uint8": BYTE_RANGE, "uint16": WORD_RANGE}.get(dtype.name)


def check_size(path: Path, height: int, width: int) -> None:
    if not 0 < height * width <= LARGEST_FRAME:
        raise InputError(f"{path}: a frame has 1 to {LARGEST_FRAME:,} pixels, not {width} x {height}")


def is_named_depth(path: Path) -> bool:
    """Whether a clip's name, or the folder that it lies in, says that it is depth."""
    # An array in memory lies in no folder.
    in_depth_folder = path.exists() and path.absolute().parent.name.lower() == "depth"
    return in_depth_folder or "depth" in path.name.lower()


def unsigned_mode(*, colour: bool, deep: bool) -> Mode:
    """The mode that holds a clip, which is `deep` if 8 bits are too few for it."""
    if colour:
        return "rgb16" if deep else "rgb"
    return "grey16" if deep else "grey"


def to_brightness(frame: np.ndarray, mode: Mode, value_range: Range) -> np.ndarray:
    """A grey or colour frame of any type in `mode`. What lies outside the range is black or white."""
    if mode in ("own", "unsigned"):
        black, white = value_range
        deep = frame.dtype.kind == "f" or white - black > 255
        mode = unsigned_mode(colour=frame.ndim == 3, deep=deep)
    dtype = np.uint16 if mode.endswith("16") else np.uint8
    is_ready = frame.dtype in (np.uint8, dtype) and value_range == range_of_type(frame.dtype)
    if not is_ready:
        frame = _stretched(frame, value_range, dtype)
    if mode.startswith("rgb") and frame.ndim == 2:
        frame = np.repeat(frame[..., None], 3, axis=2)
    elif mode.startswith("grey") and frame.ndim == 3:
        weighted = sum(frame[..., channel] * weight for channel, weight in enumerate(_LUMA))
        frame = ((weighted + np.uint32(1 << 15)) >> 16).astype(frame.dtype)
    # 257 takes 255 to 65535.
    return frame if frame.dtype == dtype else frame * np.uint16(257)


def _stretched(frame: np.ndarray, value_range: Range, dtype: type[np.integer]) -> np.ndarray:
    (black, white), top = value_range, np.iinfo(dtype).max
    levels = frame.astype(np.float64)
    # Unlike `clip`, these turn NaN into black.
    np.fmin(np.fmax(levels, black, out=levels), white, out=levels)
    levels -= black
    levels *= top / (white - black)
    return np.rint(levels, out=levels).astype(dtype)


def to_depth(path: Path, frame: np.ndarray, millimetres: float = 1) -> np.ndarray:
    """A frame as uint16 with holes at 0. One unit of a floating-point frame is so many `millimetres`."""
    if frame.ndim == 3:
        if np.ptp(frame, axis=2).max() > _GREY_TOLERANCE:
            raise InputError(f"{path}: is in colour, but depth has one channel; give the sensor's values")
        frame = frame[..., 1]
    if frame.dtype.kind == "f":
        frame = np.rint(frame.astype(np.float64) * millimetres)
    if frame.dtype == np.uint16 and frame.max() < 65535:
        return frame
    return np.where((frame > 0) & (frame < 65535), frame, 0).astype(np.uint16)


def resize(frame: np.ndarray, size: Size | None, mode: Mode) -> np.ndarray:
    """A frame at `size`, if any. Depth takes the nearest pixel, so holes never mix with distances."""
    if size is None or frame.shape[:2] == size:
        return frame
    if mode == "depth":
        rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(frame.shape, size))
        return frame[rows[:, None], columns]
    if frame.ndim == 3 and frame.dtype != np.uint8:
        return np.dstack([resize(frame[..., channel], size, mode) for channel in range(3)])
    from PIL import Image

    # Beside bytes, Pillow scales single channels of these two types.
    wide = np.int32 if frame.dtype == np.uint16 else np.float32
    image = Image.fromarray(frame if frame.dtype == np.uint8 else frame.astype(wide))
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=2), frame.dtype)
