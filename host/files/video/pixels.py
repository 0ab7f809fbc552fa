"""Frames as they are stored, and their exact conversion to the form that a caller asks for."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from accel.errors import InputError

Mode = Literal["grey", "grey16", "rgb", "rgb16", "own", "depth"]
"""Grey is (y, x) and colour (y, x, 3), over the range of uint8 or uint16. Depth is uint16 with holes at 0.

`own` is whichever of the first four loses least of a clip.
"""

Size = tuple[int, int]
"""Height and width."""

LARGEST_FRAME = 1 << 26

_LUMA = np.array([19595, 38470, 7471], np.uint32)
"""BT.601's weights of red, green and blue, in 65536ths."""

WHITE = {"bool": 1.0, "uint8": 255.0, "uint16": 65535.0}
"""By pixel type. In other types only the values can tell."""

_WHITEST_BYTE = 300
"""Filtered pictures overshoot their range a little."""


@dataclass(frozen=True)
class Header:
    """What is known before decoding. `frames` is a video container's own claim, or 0 if it makes none."""

    mode: Mode
    height: int
    width: int
    frames: int
    rate: float | None = None


def check_size(path: Path, height: int, width: int) -> None:
    if not 0 < height * width <= LARGEST_FRAME:
        raise InputError(f"{path}: a frame has 1 to {LARGEST_FRAME:,} pixels, not {width} x {height}")


def stored_mode(channels: int, peak: float) -> Mode:
    """One channel with values past 8 bits is depth."""
    if channels >= 3:
        return "rgb"
    return "depth" if peak > _WHITEST_BYTE else "grey"


def own_mode(*, colour: bool, deep: bool) -> Mode:
    if colour:
        return "rgb16" if deep else "rgb"
    return "grey16" if deep else "grey"


def value_peak(frame: np.ndarray) -> float:
    return WHITE.get(frame.dtype.name) or float(np.max(frame, initial=0, where=np.isfinite(frame)))


def convert(path: Path, frame: np.ndarray, mode: Mode, peak: float) -> np.ndarray:
    """A frame of any pixel type in `mode`. `peak` is the clip's largest value, which tells its scale."""
    if frame.ndim == 3:
        frame = frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0]
    if mode == "depth":
        return _depth(path, frame, peak)
    mode = own_mode(colour=frame.ndim == 3, deep=peak > _WHITEST_BYTE) if mode == "own" else mode
    dtype = np.uint16 if mode.endswith("16") else np.uint8
    if frame.dtype != np.uint8:
        frame = _levels(path, frame, peak, dtype)
    if mode.startswith("rgb") and frame.ndim == 2:
        frame = np.repeat(frame[..., None], 3, axis=2)
    elif mode.startswith("grey") and frame.ndim == 3:
        weighted = sum(frame[..., channel] * weight for channel, weight in enumerate(_LUMA))
        frame = ((weighted + np.uint32(1 << 15)) >> 16).astype(frame.dtype)
    return frame if frame.dtype == dtype else frame * np.uint16(257)


def _levels(path: Path, frame: np.ndarray, peak: float, dtype: type[np.integer]) -> np.ndarray:
    white = 1 if peak <= 1.5 else 255 if peak <= _WHITEST_BYTE else 65535
    if not np.isfinite(frame).all() or float(frame.min()) < -0.2 * white or peak > 65535:
        raise InputError(f"{path}: pixels must be finite and run from 0 to 1, 255 or 65535; rescale them")
    top = np.iinfo(dtype).max
    return np.clip(np.rint(frame.astype(np.float64) * (top / white)), 0, top).astype(dtype)


def _depth(path: Path, frame: np.ndarray, peak: float) -> np.ndarray:
    if frame.ndim == 3:
        if np.ptp(frame, axis=2).max() > 8:
            raise InputError(f"{path}: is in colour, but depth has one channel; give the sensor's values")
        frame = frame[..., 1]
    if frame.dtype.kind == "f":
        in_metres = peak < 100
        frame = np.rint(frame.astype(np.float64) * (1000 if in_metres else 1))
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
    if frame.ndim == 3 and frame.dtype == np.uint16:
        return np.dstack([resize(frame[..., channel], size, "grey16") for channel in range(3)])
    from PIL import Image

    image = Image.fromarray(frame.astype(np.int32) if frame.dtype == np.uint16 else frame)
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=2), frame.dtype)
