"""Picture files as upright pages of numbers. Each kind of file has one library, which reads all of it.

TIFF has tifffile, PNM netpbmfile, still PNG libpng, and the rest Pillow, which would cut the first three to
8 bits a colour or rescale them.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.video.orientation import EXIF_ORIENTATION, Orientation
from accel.host.files.video.pixels import Page, check_size
from accel.host.files.video.tiff import count_tiff_pages, tiff_pages

_TIFF = (".tif", ".tiff")
_PNM = (".pbm", ".pgm", ".pnm", ".ppm")
SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".webp", *_TIFF, *_PNM})

_WEB_FORMATS = ("BMP", "JPEG", "PNG", "GIF", "WEBP")
"""Downloads often have one of these under another's suffix. For the last, Pillow loads all its plug-ins."""

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HEADER = struct.Struct(f">{len(_PNG_START)}sII")


def read_pages(path: Path) -> Iterator[Page]:
    """A picture, or the pages of a stack or an animation."""
    suffix = path.suffix.lower()
    with _blaming(path):
        if suffix in _TIFF:
            yield from tiff_pages(path)
        elif suffix in _PNM:
            yield from _pnm_pages(path)
        elif content := _plain_png(path):
            yield _still_png(content)
        else:
            yield from _web_pages(path)


def count_pages(path: Path) -> int:
    """How many `read_pages` gives, without decoding them."""
    with _blaming(path):
        if path.suffix.lower() in _TIFF:
            return count_tiff_pages(path)
        if path.suffix.lower() in _PNM:
            from netpbmfile import NetpbmFile

            with NetpbmFile(path) as file:
                return file.frames
        if _plain_png(path):
            return 1
        with _opened(path) as image:
            return _animation_length(image)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Decoders raise errors of many types.
        raise InputError(
            f"{path}: is not a {path.suffix} image, or is truncated or damaged ({error})"
        ) from None


def _pnm_pages(path: Path) -> Iterator[Page]:
    from netpbmfile import NetpbmFile

    with NetpbmFile(path) as file:
        check_size(path, file.height, file.width)
        for pixels in file.asarray().reshape(-1, file.height, file.width, file.depth):
            # In a bitmap, 1 is ink.
            yield Page.of(~pixels) if pixels.dtype == bool else Page.of(pixels, file.maxval)


def _animation_length(image: Any) -> int:
    """The further pictures in a camera's JPEG are previews, not frames."""
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _plain_png(path: Path) -> bytes | None:
    """The content of a PNG that is surely no animation, and so needs no Pillow."""
    with path.open("rb") as file:
        start, width, height = _PNG_HEADER.unpack(file.read(_PNG_HEADER.size).ljust(_PNG_HEADER.size))
    if start != _PNG_START:
        return None
    check_size(path, height, width)
    content = path.read_bytes()
    return None if b"acTL" in content else content


def _opened(source: Path | io.BytesIO) -> Any:
    from PIL import Image

    Image.preinit()
    return Image.open(source, formats=_WEB_FORMATS)


def _web_pages(path: Path) -> Iterator[Page]:
    with _opened(path) as image:
        check_size(path, image.height, image.width)
        length = _animation_length(image)
        if image.format == "PNG" and length == 1:
            yield _still_png(path.read_bytes())
            return
        orientation = Orientation.from_exif(image.getexif().get(EXIF_ORIENTATION))
        for number in range(length):
            image.seek(number)
            plain = image if image.mode in ("1", "L", "LA", "I;16", "RGB") else image.convert("RGB")
            yield Page.of(orientation.upright(np.asarray(plain)))


def _still_png(content: bytes) -> Page:
    from imagecodecs import png_decode

    # EXIF may follow the pixels, and Pillow decodes them to get there, so it is asked only if there is any.
    has_exif = any(mark in content for mark in (b"eXIf", b"Raw profile type exif", b"tiff:Orientation"))
    code = _opened(io.BytesIO(content)).getexif().get(EXIF_ORIENTATION) if has_exif else None
    return Page.of(Orientation.from_exif(code).upright(png_decode(content)))
