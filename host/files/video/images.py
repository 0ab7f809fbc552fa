"""Image files, and folders of them as the frames of one clip."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.video.pixels import (
    Header,
    Mode,
    Size,
    check_size,
    convert,
    resize,
    stored_mode,
    value_peak,
)

SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
_FORMATS = ("BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP", "GIF")
_GREY_MODES = ("L", "LA", "1", "F")
_ORIENTATION = 0x0112

# Pillow remarks on odd metadata and on large pictures, whose size is checked here.
warnings.filterwarnings("ignore", module=r"PIL\.")


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted as people count: `frame2` before `frame10`, and the time `1.25` before `1.5`."""

    def key(path: Path) -> tuple[list[str | float], str]:
        parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.name.casefold())
        return [float(part) if place % 2 else part for place, part in enumerate(parts)], path.name

    return sorted(paths, key=key)


def visible(folder: Path) -> list[Path]:
    return natural_order(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def numbered_series(folder: Path) -> list[list[Path]]:
    """A folder's images, grouped by the names that differ only in their numbers."""
    series: dict[str, list[Path]] = {}
    for path in visible(folder):
        if path.suffix.lower() in SUFFIXES and path.is_file():
            series.setdefault(re.sub(r"[0-9]+(\.[0-9]+)?", "#", path.stem.casefold()), []).append(path)
    return list(series.values())


def frame_files(path: Path) -> list[Path]:
    """The frames of a clip. Beside a numbered series, other images are strays, such as a cover."""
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
    return long[0] if long else [files[0] for files in series]


def _pages(path: Path) -> Iterator[np.ndarray]:
    """An image, upright. Only a TIFF stack has more than one page."""
    from PIL import Image, ImageSequence

    try:
        with Image.open(path, formats=_FORMATS) as image:
            for page in ImageSequence.Iterator(image) if image.format == "TIFF" else [image]:
                check_size(path, page.height, page.width)
                yield _deep_colour(path, page) if _has_deep_colour(page) else _pixels(page)
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types.
        raise InputError(f"{path}: is not an image, or is truncated or damaged ({error})") from None


def _pixels(page: Any) -> np.ndarray:
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(page)
    if upright.mode.startswith("I"):
        return np.asarray(upright).clip(0, 65535).astype(np.uint16)
    return np.asarray(upright if upright.mode in _GREY_MODES else upright.convert("RGB"))


def _has_deep_colour(page: Any) -> bool:
    """Whether a single picture's header gives its colours more than the 8 bits that Pillow keeps."""
    if not page.mode.startswith("RGB") or page.format not in ("PNG", "PPM", "TIFF") or not page.tile:
        return False
    decoder, _, _, layout = page.tile[0]
    deep = layout[-1] > 255 if decoder.startswith("ppm") else ";16" in str(layout)
    return deep and not getattr(page, "is_animated", False)


def _deep_colour(path: Path, page: Any) -> np.ndarray:
    import av
    from PIL import Image

    decoder: Any = av.CodecContext.create(page.format.lower(), "r")
    (frame,) = decoder.decode(av.Packet(path.read_bytes())) + decoder.decode(None)
    planes = [Image.fromarray(plane) for plane in np.moveaxis(frame.to_ndarray(format="rgb48le"), 2, 0)]
    for plane in planes:
        plane.getexif()[_ORIENTATION] = page.getexif().get(_ORIENTATION, 1)
    return np.dstack([_pixels(plane) for plane in planes])


def header(path: Path) -> Header:
    files = frame_files(path)
    pages = _pages(files[0])
    first = next(pages)
    count = len(files) + sum(1 for _ in pages)
    height, width, channels = np.atleast_3d(first).shape
    return Header(stored_mode(channels, value_peak(first)), height, width, count)


def count_frames(path: Path) -> int:
    return sum(1 for _ in frames(path, header(path).mode, None))


def frames(path: Path, mode: Mode, size: Size | None) -> Iterator[tuple[float | None, np.ndarray]]:
    first, peak = None, 0.0
    for file in frame_files(path):
        for pixels in _pages(file):
            first = first or pixels.shape[:2]
            peak = max(peak if pixels.dtype.kind == "f" else 0, value_peak(pixels))
            if pixels.shape[:2] != first:
                raise InputError(
                    f"{file}: is {pixels.shape[1]} x {pixels.shape[0]}, but the frames before it are "
                    f"{first[1]} x {first[0]}; a clip's frames need one size"
                )
            yield None, resize(convert(file, pixels, mode, peak), size, mode)
