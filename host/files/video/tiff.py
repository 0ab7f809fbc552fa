"""TIFF files, through tifffile.

The library gives each page's samples as they are stored, however they are tiled, interleaved or compressed.
This module applies the tags that say what they mean, and refuses the damage that the library passes over.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays.reading import LARGEST_ARRAY
from accel.host.files.video.orientation import EXIF_ORIENTATION, Orientation
from accel.host.files.video.pixels import Page, check_size

_MOST_SAMPLES = 5
"""Of a pixel: CMYK with transparency."""

_JPEG_COMPRESSIONS = ("JPEG", "OJPEG", "ALT_JPEG", "JPEG_LOSSY")
"""Their decoder turns YCbCr into RGB itself."""


def tiff_pages(path: Path) -> Iterator[Page]:
    """The frames of a TIFF file, without its thumbnails and masks."""
    from tifffile import TiffFile

    with TiffFile(path) as file:
        pages = _frame_pages(path, file)
        if _is_headless_stack(file):
            for samples in file.series[0].asarray(out="memmap").reshape(-1, *pages[0].shaped[2:]):
                yield _interpreted(path, pages[0], np.array(samples))
            return
        for page in pages:
            # The axes are (planes of samples, slices of a volume, y, x, interleaved samples).
            stored = page.asarray(squeeze=False, maxworkers=1).reshape(page.keyframe.shaped)
            for samples in np.moveaxis(stored, 0, -1):
                yield _interpreted(path, page.keyframe, samples.reshape(*samples.shape[:2], -1))


def count_tiff_pages(path: Path) -> int:
    from tifffile import TiffFile

    with TiffFile(path) as file:
        pages = _frame_pages(path, file)
        if _is_headless_stack(file):
            return file.series[0].size // pages[0].size
        return sum(page.keyframe.imagedepth for page in pages)


def _is_headless_stack(file: Any) -> bool:
    """ImageJ past 4 GiB, and MetaMorph always, describe only the first frame. The others follow its data."""
    has_stack_metadata = file.is_imagej or file.is_stk or file.is_shaped
    return len(file.pages) == 1 and has_stack_metadata and file.series[0].is_truncated


def _frame_pages(path: Path, file: Any) -> list[Any]:
    """The pages that are frames, once they are known to be whole and of a sane size."""
    pages = [page for page in file.pages if not page.keyframe.is_mask]
    pages = [page for page in pages if not page.keyframe.is_reduced] or pages
    largest = max((page.keyframe for page in pages), key=lambda page: page.imagewidth)
    pages = [page for page in pages if not _is_thumbnail(page.keyframe, largest)]
    for page in pages:
        tags = page.keyframe
        check_size(path, tags.imagelength, tags.imagewidth)
        if tags.samplesperpixel > _MOST_SAMPLES or max(tags.size, math.prod(tags.chunks)) > LARGEST_ARRAY:
            raise InputError(
                f"{path}: has a page of shape {tags.shape}; save each channel or slice as a page"
            )
    if not _is_whole(file, pages):
        raise InputError(f"{path}: is truncated or damaged; copy it again")
    if len(pages) > 1 and (file.is_imagej or file.is_ome or file.is_lsm):
        axes = file.series[0].axes
        if len(set(axes) - set("YXS")) > 1:
            raise InputError(
                f"{path}: its pages run along several axes ({axes}), so they are not one clip; "
                "save each channel and slice as a stack of its own"
            )
    return pages


def _is_thumbnail(page: Any, largest: Any) -> bool:
    """Not every writer marks them: a page of the same proportions, at half the size or less."""
    height, width = page.imagelength, page.imagewidth
    full_height, full_width = largest.imagelength, largest.imagewidth
    # Each of its sides may have been rounded by a pixel.
    same_proportions = abs(height * full_width - width * full_height) <= max(full_height, full_width)
    return same_proportions and width < full_width and width <= math.ceil(full_width / 2)


def _is_whole(file: Any, pages: list[Any]) -> bool:
    """tifffile only logs a list of pages that breaks off, and fills in missing strips with black."""
    file.filehandle.seek(file.pages.next_page_offset)
    list_ends = file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)
    promised = (file.imagej_metadata or {}).get("images", 1) if file.is_imagej else 1
    return (
        list_ends
        and (promised <= len(pages) or _is_headless_stack(file))
        and all(len(page.dataoffsets) >= math.prod(page.keyframe.chunked) for page in pages)
        and all(
            start + length <= file.filehandle.size
            for page in pages
            for start, length in zip(page.dataoffsets, page.databytecounts)
        )
    )


def _interpreted(path: Path, tags: Any, samples: np.ndarray) -> Page:
    """Samples, (y, x, sample), as an upright grey or RGB page."""
    if samples.dtype.kind not in "buif":
        raise InputError(f"{path}: holds {samples.dtype}, not real numbers")
    samples = Orientation.from_exif(tags.tags.valueof(EXIF_ORIENTATION)).upright(samples)
    meaning, compression = (getattr(x, "name", str(x)) for x in (tags.photometric, tags.compression))
    # tifffile stretches colours of unequal widths, such as RGB565, to whole bytes.
    bits = tags.bitspersample if isinstance(tags.bitspersample, int) else 8
    white = (1 << bits) - 1 if samples.dtype.kind in "bu" and bits <= 16 else None
    count = samples.shape[2]

    if meaning == "MINISBLACK" and count <= 2:
        return Page.of(samples, white)
    if meaning == "MINISWHITE" and count <= 2:
        return Page.of(_inverted(samples, white), white)
    if meaning == "RGB" or (meaning == "YCBCR" and compression in _JPEG_COMPRESSIONS):
        return Page.of(samples, white)
    if meaning == "PALETTE":
        return Page.of(_palette(tags.colormap).take(samples[..., 0], axis=0))
    if meaning == "SEPARATED" and count >= 4 and white:
        # Without a profile, each ink and the black one simply take their share of the light.
        light = white - samples.astype(np.uint32)
        return Page.of(
            ((light[..., :3] * light[..., 3:4] + white // 2) // white).astype(samples.dtype), white
        )
    if meaning in ("YCBCR", "CIELAB") and count == 3 and bits == 8:
        from PIL import Image

        space = "YCbCr" if meaning == "YCBCR" else "LAB"
        picture = Image.frombytes(space, samples.shape[1::-1], samples.tobytes())
        return Page.of(np.asarray(picture.convert("RGB")))
    raise InputError(
        f"{path}: has {count} channel(s) marked {meaning}, which is neither grey nor a known colour; "
        "save it as grey or RGB"
    )


def _inverted(samples: np.ndarray, white: int | None) -> np.ndarray:
    if samples.dtype.kind == "f":
        return 1 - samples
    return white - samples if white and samples.dtype.kind == "u" else ~samples


def _palette(colormap: np.ndarray) -> np.ndarray:
    """(index, channel) in bytes. TIFF gives 16 bits a colour, but some writers fill in only the low eight."""
    return (colormap.T if colormap.max() < 256 else colormap.T >> 8).astype(np.uint8)
