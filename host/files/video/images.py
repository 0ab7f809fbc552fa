"""Picture files, and folders of them as the frames of one clip."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from accel.errors import InputError
from accel.host.files.video.decoders import SUFFIXES, count_pages, read_pages
from accel.host.files.video.numbering import in_time_order, natural_order, series_name
from accel.host.files.video.pixels import Page
from accel.host.files.video.sequence import Layout


def visible(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without hidden ones and those that macOS adds to archives."""
    return natural_order(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def numbered_series(folder: Path) -> list[list[Path]]:
    """A folder's images, grouped by the names that differ only in their numbers."""
    series: dict[str, list[Path]] = {}
    for path in visible(folder):
        if path.suffix.lower() in SUFFIXES and path.is_file():
            series.setdefault(series_name(path), []).append(path)
    return list(series.values())


def frame_files(path: Path) -> list[Path]:
    """The frames of a clip, in order. Beside a numbered series, other images are strays, such as a cover."""
    if not path.is_dir():
        return [path]
    series = numbered_series(path)
    long = [files for files in series if len(files) > 1]
    if len(long) > 1:
        raise InputError(
            f"{path}: mixes frames named like {long[0][0].name} and like {long[1][0].name}; "
            "give each series its own folder"
        )
    if not series:
        raise InputError(f"{path}: holds no images; give a video or a folder of frames")
    return in_time_order(long[0]) if long else [files[0] for files in series]


class ImagePages:
    """The pages of one picture file, or of all the frames in a folder."""

    def __init__(self, path: Path) -> None:
        self.files = frame_files(path)

    def layout(self) -> Layout:
        first = self.files[0]
        pixels, value_range = next(read_pages(first))
        height, width = pixels.shape[:2]
        frames = count_pages(first) + len(self.files) - 1
        return Layout(frames, height, width, pixels.ndim == 3, value_range)

    def count(self) -> int:
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[Page]:
        first = None
        for file in self.files:
            for page in read_pages(file):
                size = page.pixels.shape[:2]
                first = first or size
                if size != first:
                    raise InputError(
                        f"{file}: is {size[1]} x {size[0]}, but the frames before it are "
                        f"{first[1]} x {first[0]}; a clip's frames need one size"
                    )
                yield page
