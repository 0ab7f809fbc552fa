"""Video files, through FFmpeg."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from accel.errors import InputError
from accel.host.files.video.pixels import (
    LARGEST_FRAME,
    Header,
    Mode,
    Size,
    check_size,
    convert,
    own_mode,
    resize,
    value_peak,
)

SUFFIXES = frozenset(
    ".3gp .asf .avi .dv .flv .gif .h264 .hevc .m2ts .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut "  # noqa: SIM905
    ".ogv .ts .vob .webm .wmv .y4m".split()
)

# FFmpeg also plays text files, and playlists that name other files.
_CONTAINERS = (
    "asf,avi,dv,flv,gif,h264,hevc,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,yuv4mpegpipe"
)
_CURE = "copy or record it again"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        # PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 unless it is told not to.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
        with av.open(str(path.absolute()), container_options=options, **lenient) as container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{path}: has no video track, or is truncated; give a file with pictures")
            # Without these, some decoders round differently from one processor to the next.
            stream.codec_context.options = {
                "flags": "+bitexact",
                "idct": "simple",
                "max_pixels": str(LARGEST_FRAME),
            }
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: is not a video, or is truncated or damaged ({error.strerror}); {_CURE}"
        ) from None


def _packets(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    """The packets of a stream. FFmpeg ends a truncated file quietly, so its length is checked here."""
    end, count = 0.0, 0
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            raise InputError(f"{path}: is truncated or damaged after frame {count}; {_CURE}")
        count += bool(packet.size and not packet.is_discard)
        yield packet
    declared = (container.duration or 0) / 1e6
    if container.format.name == "avi":
        declared = float(stream.frames * stream.time_base)
    if declared - end > max(3 * end / max(count, 1), 0.02 * declared):
        raise InputError(f"{path}: is truncated: it ends at {end:.1f} s of {declared:.1f} s; {_CURE}")


def _decoded(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    frame = None
    for packet in _packets(path, container, stream):
        for frame in packet.decode():
            yield frame
    if frame is None:
        raise InputError(f"{path}: has no frames, so it is empty or truncated; {_CURE}")


def _stored_mode(frame: Any) -> Mode:
    if frame.format.name.startswith("gray"):
        return "depth" if frame.format.components[0].bits >= 16 else "grey"
    return "rgb"


class _Orientation(NamedTuple):
    """How a player shows the frames: transposed or not, then with a step of 1 or -1 along each axis."""

    transposed: bool = False
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, frame: Any) -> _Orientation:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
        transposed = abs(b) > abs(a)
        return cls(transposed, *(-1 if each < 0 else 1 for each in ((b, c) if transposed else (d, a))))

    def size(self, height: int, width: int) -> Size:
        """From a stored size to the upright one, or back."""
        return (width, height) if self.transposed else (height, width)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.down, :: self.across]


def header(path: Path) -> Header:
    with _opened(path) as (container, stream):
        frame = next(_decoded(path, container, stream))
        check_size(path, frame.height, frame.width)
        height, width = _Orientation.of(frame).size(frame.height, frame.width)
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        frames = stream.frames or round((container.duration or 0) / 1e6 * rate)
        return Header(_stored_mode(frame), height, width, frames, rate or None)


def count_frames(path: Path) -> int:
    with _opened(path) as (container, stream):
        return sum(bool(x.size and not x.is_discard) for x in _packets(path, container, stream))


def frames(path: Path, mode: Mode, size: Size | None) -> Iterator[tuple[float | None, np.ndarray]]:
    """Upright frames with their times in seconds, all of `size` or else of the first one's."""
    with _opened(path) as (container, stream):
        from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

        exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
        decoded, reformatter = _decoded(path, container, stream), VideoReformatter()
        first = next(decoded)
        orientation = _Orientation.of(first)
        if mode == "own":
            mode = own_mode(colour=_stored_mode(first) == "rgb", deep=first.format.components[0].bits > 8)
        read = _stored_mode(first) if mode == "depth" else mode
        # Scaled before its colours are converted, a phone's frame takes a tenth of the time.
        height, width = orientation.size(*size) if size and mode != "depth" else (first.height, first.width)
        for frame in itertools.chain([first], decoded):
            pixels = reformatter.reformat(
                frame,
                width,
                height,
                {"grey": "gray", "rgb": "rgb24", "rgb16": "rgb48le"}.get(read, "gray16le"),
                interpolation=exact | Interpolation.FULL_CHR_H_INT,
                src_color_range=ColorRange.JPEG if _stored_mode(frame) != "rgb" else frame.color_range,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            ).to_ndarray()
            converted = convert(path, orientation.upright(pixels), mode, value_peak(pixels))
            yield frame.time, resize(converted, size, mode)
