"""Clips whose frames are stored as plain numbers: pictures, folders of them, and arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from accel.host.files.video.pixels import (
    WORD_RANGE,
    Header,
    Mode,
    Page,
    Range,
    Size,
    Stated,
    is_named_depth,
    resize,
    to_brightness,
    to_depth,
)
from accel.host.files.video.scale import Census


class Layout(NamedTuple):
    """The number and the form of a clip's frames. `name` is that of the array inside its file."""

    frames: int
    height: int
    width: int
    colour: bool
    range: Range | None
    name: str = ""


class Pages(Protocol):
    """An open file or folder, whose frames can be gone through more than once."""

    def layout(self) -> Layout: ...

    def count(self) -> int:
        """The number of frames, once the data is known to be whole."""

    def __iter__(self) -> Iterator[Page]: ...


class StoredSequence:
    """Reads `Pages` as a clip. It opens them for each use, so that a list of clips holds no pixels."""

    def __init__(self, path: Path, stated: Stated, open_pages: Callable[[], Pages]) -> None:
        self.path, self.stated, self._open_pages = path, stated, open_pages
        self._known_census: Census | None = None

    def header(self) -> Header:
        pages = self._open_pages()
        layout = pages.layout()
        mode = self._declared_mode(layout)
        presumed = mode is None and (layout.range or self._census(pages).evident_range()) == WORD_RANGE
        mode = mode or ("depth" if presumed else "grey")
        return Header(mode, layout.height, layout.width, layout.frames, presumed=presumed)

    def _declared_mode(self, layout: Layout) -> Mode | None:
        """What the user, the channels or the names say that the clip is."""
        if self.stated.modality == "depth":
            return "depth"
        if layout.colour:
            return "rgb"
        if self.stated != Stated():
            return "grey"
        # A byte picture in a folder called `depth` is a rendering of depth, not a sensor's values.
        deep = layout.range is None or layout.range[1] > 255
        return "depth" if "depth" in layout.name.lower() or (deep and is_named_depth(self.path)) else None

    def count_frames(self) -> int:
        return self._open_pages().count()

    def frames(self, mode: Mode, size: Size | None) -> Iterator[tuple[float | None, np.ndarray]]:
        pages = self._open_pages()
        for pixels, own_range in pages:
            value_range = self.stated.range or own_range
            if mode == "depth":
                real = pixels.dtype.kind == "f"
                frame = to_depth(self.path, pixels, self._census(pages).millimetres_per_unit() if real else 1)
            elif mode == "own" and value_range is None:
                frame = pixels
            else:
                frame = to_brightness(pixels, mode, value_range or self._census(pages).brightness_range())
            yield None, resize(frame, size, mode)

    def _census(self, pages: Pages) -> Census:
        if self._known_census is None:
            self._known_census = Census(self.path, (page.pixels for page in pages if page.range is None))
        return self._known_census
