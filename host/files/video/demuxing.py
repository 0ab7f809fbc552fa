"""Opening a video file and decoding its frames, with an eye on what is missing.

FFmpeg ends a truncated file quietly and paints over damage. Here a file that falls short of its own index
or length is refused, and so is one with a packet that cannot be decoded. Transport streams are the
exception: they are made to be joined, entered midway and sent over lossy networks, so they are read as
FFmpeg plays them. Whatever is read in spite of a loss gets a warning.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accel.errors import InputError, InputWarning
from accel.host.files.video.pixels import LARGEST_FRAME

# FFmpeg also plays text files, and playlists that name other files.
_CONTAINERS = (
    "asf,avi,dv,flv,gif,h264,hevc,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,yuv4mpegpipe"
)
_CURE = "copy or record it again"

_TRANSPORT_PACKET_BYTES = (188, 192, 204)
"""Plain, with a time stamp (Blu-ray and camcorders), and with error correction."""

_MOST_DAMAGED_SHARE = 0.25
_FEW_FRAMES = 3
"""A transport stream is refused if more than a few of its frames, and more than that share, are damaged."""

_LENGTH_TOLERANCE = 0.02
"""A file is refused if it ends more than a few frames, and more than this share, before its stated end."""


@contextmanager
def open_video(path: Path) -> Iterator[VideoTrack]:
    """Yield a file's main video track. FFmpeg's errors become messages about the file."""
    import av

    try:
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        # PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8 unless it is told not to.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
        with av.open(str(path.absolute()), container_options=options, **lenient) as container:
            yield VideoTrack(path, container)
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: is not a video, or is truncated or damaged ({error.strerror}); {_CURE}"
        ) from None


class VideoTrack:
    """The video in an open file, to be gone through once."""

    def __init__(self, path: Path, container: Any) -> None:
        self.path, self.container = path, container
        self.stream = container.streams.best("video")
        if self.stream is None or self.stream.codec_context is None:
            raise InputError(f"{path}: has no video track, or is truncated; give a file with pictures")
        # Without these, some decoders round differently from one processor to the next.
        self.stream.codec_context.options = {
            "flags": "+bitexact",
            "idct": "simple",
            "max_pixels": str(LARGEST_FRAME),
        }
        if self.stream.codec_context.name == "h264":
            # With a thread for each slice, this decoder neither conceals nor reports what is missing from a
            # frame, and shows whatever its memory held.
            self.stream.codec_context.thread_count = 1
        self.kind: str = container.format.name.partition(",")[0]
        self.rate = float(self.stream.average_rate or self.stream.guessed_rate or 0)
        # An MP4 or MOV file lists every frame, unless it is written in fragments.
        self._has_full_index = self.kind == "mov" and self.stream.frames > 0
        self._frames_seen = 0
        self._damaged: set[int] = set()

    def stated_frames(self) -> int:
        """The container's claim, less the frames that an edit list hides. 0 if it makes none."""
        if self._has_full_index:
            return sum(not entry.is_discard for entry in self.stream.index_entries)
        return self.stream.frames or round(self._stated_seconds() * self.rate)

    def count_frames(self) -> int:
        """Go through the file without decoding it."""
        for _ in self._packets():
            pass
        return self._frames_seen

    def frames(self) -> Iterator[Any]:
        """The decoded frames, of which there is at least one."""
        import av

        frame = None
        for packet in self._packets():
            try:
                decoded = packet.decode()
            except av.InvalidDataError:
                if self.kind != "mpegts":
                    raise
                self._note_damage()
                continue
            for frame in decoded:
                if frame.is_corrupt:
                    self._note_damage()
                yield frame
        if frame is None:
            raise InputError(f"{self.path}: has no frames, so it is empty or truncated; {_CURE}")

    def _packets(self) -> Iterator[Any]:
        """The track's packets. After the last, the file's length is checked."""
        end_seconds, packets = 0.0, 0
        # A recording that joins a broadcast shows nothing before its first key frame.
        showing = self.kind != "mpegts"
        for packet in self.container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                end_seconds = max(end_seconds, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != self.stream.index:
                continue
            if packet.is_corrupt:
                if self.kind not in ("mpegts", "mpeg"):
                    raise InputError(
                        f"{self.path}: is truncated or damaged after frame {self._frames_seen}; {_CURE}"
                    )
                self._note_damage()
            showing |= packet.is_keyframe
            packets += packet.size > 0
            self._frames_seen += showing and packet.size > 0 and not packet.is_discard
            yield packet
        if self.kind in ("mpegts", "mpeg"):
            self._check_stream()
        elif self._has_full_index:
            self._check_index(packets)
        else:
            self._check_length(end_seconds)

    def _note_damage(self) -> None:
        if not self._damaged:
            self._warn("is damaged, cut short or joined from parts; it is read as FFmpeg plays it")
        self._damaged.add(self._frames_seen)

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.path}: {message}", InputWarning, stacklevel=1)

    def _check_stream(self) -> None:
        """MPEG's streams state no length."""
        size = self.path.stat().st_size
        if self.kind == "mpegts" and all(size % each for each in _TRANSPORT_PACKET_BYTES):
            self._note_damage()
        if len(self._damaged) > max(_FEW_FRAMES, _MOST_DAMAGED_SHARE * self._frames_seen):
            raise InputError(
                f"{self.path}: is damaged in {len(self._damaged)} of its {self._frames_seen} frames; {_CURE}"
            )

    def _check_index(self, packets: int) -> None:
        """An edit list may state any length, so only the index tells what should be there."""
        listed = sum(entry.size > 0 for entry in self.stream.index_entries)
        if packets < listed:
            raise InputError(f"{self.path}: is truncated: it ends at frame {packets} of {listed}; {_CURE}")

    def _check_length(self, end_seconds: float) -> None:
        stated = self._stated_seconds()
        missing, frame_seconds = stated - end_seconds, end_seconds / max(self._frames_seen, 1)
        shortfall = f"it ends at {end_seconds:.2f} s of {stated:.2f} s"
        if missing > max(_FEW_FRAMES * frame_seconds, _LENGTH_TOLERANCE * stated):
            raise InputError(f"{self.path}: is truncated: {shortfall}; {_CURE}")
        # These two state their length exactly, but for the last frame's own. FFmpeg estimates some others'.
        if self.kind in ("avi", "matroska") and missing > 1.5 * frame_seconds:
            self._warn(f"may be truncated: {shortfall}")

    def _stated_seconds(self) -> float:
        if self.kind == "avi":
            return float(self.stream.frames * self.stream.time_base)
        return (self.container.duration or 0) / 1e6
