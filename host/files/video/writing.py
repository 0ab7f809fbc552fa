"""Writing video."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

VIDEOS = (".mp4", ".mkv", ".mov", ".avi")

_LARGEST_WITH_LOOKAHEAD = 1920 * 1088
"""Pixels in a frame. x264 keeps some 40 frames to plan ahead, which at 4K take 1.3 GiB."""


@contextmanager
def video_writer(path: Path, size: tuple[int, int], rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends a uint8 picture of `size`, grey or colour, to an H.264 video."""
    import av

    # Players want colour at half resolution, which needs even sides.
    extra = [(0, extent % 2) for extent in size]
    options = {"crf": "18"}
    if size[0] * size[1] > _LARGEST_WITH_LOOKAHEAD:
        options["tune"] = "zerolatency"
    with path.open("wb") as file, av.open(file, "w") as container:
        stream: Any = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        encoder = stream.codec_context
        encoder.height, encoder.width = (extent + extent % 2 for extent in size)
        encoder.pix_fmt = "yuv420p"

        def append(picture: np.ndarray) -> None:
            even = np.pad(picture, [*extra, (0, 0)][: picture.ndim], "edge")
            frame = av.VideoFrame.from_ndarray(even, format="rgb24" if picture.ndim == 3 else "gray")
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode(None))
