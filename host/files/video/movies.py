"""Video files as clips: decoded frames turned upright, given square pixels, and converted."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.video.demuxing import VideoTrack, open_video
from accel.host.files.video.orientation import Orientation
from accel.host.files.video.pixels import (
    WORD_RANGE,
    Header,
    Mode,
    Range,
    Size,
    Stated,
    check_size,
    is_named_depth,
    resize,
    to_brightness,
    to_depth,
    unsigned_mode,
)

SUFFIXES = frozenset(
    ".3gp .asf .avi .dv .flv .gif .h264 .hevc .m2ts .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut "  # noqa: SIM905
    ".ogv .ts .vob .webm .wmv .y4m".split()
)

_PIXEL_FORMATS = {"grey": "gray", "grey16": "gray16le", "rgb": "rgb24", "rgb16": "rgb48le"}

# FFmpeg's numbers for the two ranges, and H.273's for the matrices from RGB.
_LIMITED, _FULL = 1, 2
_UNSPECIFIED, _RESERVED, _YCGCO, _BT2020, _BT2020_CONSTANT_LUMINANCE = 2, 3, 8, 9, 10

_NEAREST_MATRIX = {_RESERVED: _UNSPECIFIED, _YCGCO: _UNSPECIFIED, _BT2020_CONSTANT_LUMINANCE: _BT2020}
"""What FFmpeg's scaler is told in place of a matrix that it refuses. YCgCo's colours are converted here."""

_STUDIO_LEVELS = (16, 235)
"""Black and white in a limited range of 8 bits."""

_NEUTRAL_TOLERANCE = 8 / 256
"""How far from the middle of its range the chroma of a grey picture may lie."""


class Movie:
    """Reads a video file as a clip."""

    def __init__(self, path: Path, stated: Stated) -> None:
        self.path, self.stated = path, stated

    def header(self) -> Header:
        with open_video(self.path) as track:
            first = next(track.frames())
            height, width = Orientation.from_video(first).size(*_square_pixel_size(track, first))
            mode = self._declared_mode(first)
            frames, rate = track.stated_frames(), track.rate or None
            return Header(mode or "depth", height, width, frames, rate, presumed=mode is None)

    def _declared_mode(self, frame: Any) -> Mode | None:
        """What the user, the pixel format or the name says. None for an unexplained channel of 16 bits."""
        if self.stated.modality == "depth":
            return "depth"
        if not _is_grey(frame):
            return "rgb"
        if self.stated == Stated() and _bits(frame) > 8 and is_named_depth(self.path):
            return "depth"
        return None if self.stated == Stated() and _bits(frame) >= 16 else "grey"

    def count_frames(self) -> int:
        with open_video(self.path) as track:
            return track.count_frames()

    def frames(self, mode: Mode, size: Size | None) -> Iterator[tuple[float | None, np.ndarray]]:
        """Upright frames with their times in seconds, all of `size` or else of the first one's."""
        with open_video(self.path) as track:
            decoded = track.frames()
            first = next(decoded)
            orientation, converter = Orientation.from_video(first), _Converter(self.path, self.stated)
            if mode in ("own", "unsigned"):
                mode = unsigned_mode(colour=not _is_grey(first), deep=_bits(first) > 8)
            size = size or orientation.size(*_square_pixel_size(track, first))
            for time, frame in _timed(itertools.chain([first], decoded), track):
                if mode == "depth":
                    yield time, resize(orientation.upright(converter.depth(frame)), size, mode)
                else:
                    # Scaled before its colours are converted, a phone's frame takes a tenth of the time.
                    pixels = converter.brightness(frame, mode, orientation.size(*size))
                    yield time, orientation.upright(pixels)


def _is_grey(frame: Any) -> bool:
    return frame.format.name.startswith(("gray", "ya"))


def _bits(frame: Any) -> int:
    return min(frame.format.components[0].bits, 16)


def _square_pixel_size(track: VideoTrack, frame: Any) -> Size:
    """A frame's size once its width makes up for pixels that are not square, as on DVD and DV."""
    width = round(frame.width * (track.stream.sample_aspect_ratio or 1))
    check_size(track.path, frame.height, width)
    return frame.height, width


def _timed(frames: Iterator[Any], track: VideoTrack) -> Iterator[tuple[float | None, Any]]:
    """Each frame with its time. Where a joined stream's clock starts again, the times go on."""
    offset, latest = 0.0, None
    for frame in frames:
        if frame.time is None or track.kind not in ("mpegts", "mpeg"):
            yield frame.time, frame
            continue
        if latest is not None and frame.time + offset <= latest:
            offset = latest + 1 / (track.rate or 25) - frame.time
        latest = frame.time + offset
        yield latest, frame


class _Converter:
    """FFmpeg's scaler in its bit-exact mode, and the conversions that it lacks."""

    def __init__(self, path: Path, stated: Stated) -> None:
        from av.video.reformatter import Interpolation, VideoReformatter

        self.path, self.stated, self._scaler = path, stated, VideoReformatter()
        exact = Interpolation.ACCURATE_RND | Interpolation.BITEXACT | Interpolation.FULL_CHR_H_INT
        self._flags = Interpolation.BILINEAR | exact

    def brightness(self, frame: Any, mode: Mode, size: Size) -> np.ndarray:
        if self.stated.range and not _is_grey(frame):
            raise InputError(f"{self.path}: is colour video, which states its own range; leave out --range")
        if _is_grey(frame) and (self.stated.range or frame.color_range == _LIMITED):
            # The scaler takes all grey for full range, whatever its tag says.
            value_range = _widened(self.stated.range or _studio_range(frame), frame)
            return to_brightness(self._scaled(frame, "gray16le", size).to_ndarray(), mode, value_range)
        if frame.colorspace == _YCGCO and frame.format.name.startswith("yuv"):
            return self._from_ycgco(frame, mode, size)
        return self._scaled(frame, _PIXEL_FORMATS[mode], size).to_ndarray()

    def depth(self, frame: Any) -> np.ndarray:
        """A sensor's numbers as they are stored, in grey video or in the luma of deep colourless video."""
        size, bits = (frame.height, frame.width), _bits(frame)
        if _is_grey(frame):
            # The scaler widens a number by repeating its bits, so the upper ones are the number itself.
            return to_depth(self.path, self._scaled(frame, "gray16le", size).to_ndarray() >> (16 - bits))
        if bits > 8 and frame.format.name.startswith("yuv") and frame.format.name.endswith("le"):
            luma, *chroma = (_plane(plane) for plane in frame.planes[:3])
            if all(np.abs(plane / (1 << bits) - 0.5).max() <= _NEUTRAL_TOLERANCE for plane in chroma):
                return to_depth(self.path, luma.copy())
        return to_depth(self.path, self.brightness(frame, "rgb16" if bits > 8 else "rgb", size))

    def _from_ycgco(self, frame: Any, mode: Mode, size: Size) -> np.ndarray:
        """H.273's equations for YCgCo, on planes that the scaler has only brought to one size and width."""
        limited = frame.color_range != _FULL and "yuvj" not in frame.format.name
        # Told that they are limited, the scaler widens numbers by a plain shift.
        frame.color_range = _LIMITED
        planes = self._scaled(frame, "yuv444p16le", size, _LIMITED).planes
        luma, green, orange = (_plane(plane).astype(np.int32) for plane in planes)
        green, orange = green - (1 << 15), orange - (1 << 15)
        rgb = np.dstack([luma - green + orange, luma + green, luma - green - orange])
        step = 1 << (16 - _bits(frame))
        black, white = _studio_range(frame) if limited else (0, (1 << _bits(frame)) - 1)
        return to_brightness(rgb, mode, (black * step, white * step))

    def _scaled(self, frame: Any, pixel_format: str, size: Size, target_range: int = _FULL) -> Any:
        frame.colorspace = _NEAREST_MATRIX.get(frame.colorspace, frame.colorspace)
        if frame.colorspace > _BT2020:
            if frame.format.name.startswith("yuv"):
                raise InputError(
                    f"{self.path}: has colour matrix {frame.colorspace} of H.273, which FFmpeg cannot turn "
                    "into RGB; convert it to BT.709 or BT.2020"
                )
            frame.colorspace = _UNSPECIFIED
        return self._scaler.reformat(
            frame,
            size[1],
            size[0],
            pixel_format,
            interpolation=self._flags,
            src_color_range=_FULL if _is_grey(frame) else frame.color_range,
            dst_color_range=target_range,
            threads=1,
        )


def _studio_range(frame: Any) -> Range:
    black, white = (level << (_bits(frame) - 8) for level in _STUDIO_LEVELS)
    return black, white


def _widened(value_range: Range, frame: Any) -> Range:
    """A range of a grey frame's own numbers, once the scaler has widened them to 16 bits."""
    gain = WORD_RANGE[1] / ((1 << _bits(frame)) - 1)
    return value_range[0] * gain, value_range[1] * gain


def _plane(plane: Any) -> np.ndarray:
    """A plane of 16-bit numbers, without the padding at the end of each row."""
    return np.frombuffer(plane, "<u2").reshape(-1, plane.line_size // 2)[: plane.height, : plane.width]
