"""Pictures on disk, at the depth that they have."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays import contents
from accel.host.files.video import Clip
from accel.host.files.video.decoders import SUFFIXES
from accel.host.files.video.pixels import Stated

_LOSSY = {".jpeg": "JPEG", ".jpg": "JPEG", ".webp": "WEBP"}
_QUALITY = 95
"""As in OpenCV."""

PICTURES = tuple(sorted(SUFFIXES))

_DEEP_CODECS = {".tif": "tiff", ".tiff": "tiff", ".ppm": "ppm", ".pgm": "ppm", ".pnm": "ppm"}
_DEEP_LAYOUTS = {"tiff": "rgb48le", "ppm": "rgb48be"}


def read_picture(path: Path, value_range: str | None = None) -> np.ndarray:
    """A picture as uint8 or uint16, [y, x] or [y, x, 3]. As in OpenCV's `imread`, transparency is dropped."""
    picture, *others = Clip(path, path.stem, stated=Stated.of("colour", value_range)).read("unsigned", stop=2)
    if others or path.is_dir():
        raise InputError(f"{path}: holds several frames; give one picture")
    if not value_range and path.suffix.lower() == ".npy" and contents(path)[""].dtype.kind == "f":
        raise InputError(
            f"{path}: holds real numbers, which would be rounded; save uint8 or uint16, or add --range"
        )
    return picture


def check_suffix(path: Path, *allowed: str) -> str:
    """An output's suffix in lower case, if it is one of those allowed."""
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path}: cannot hold this result; end the name in {', '.join(allowed)}")
    return path.suffix.lower()


def write_picture(path: Path, picture: np.ndarray) -> None:
    """Write uint8 or uint16, [y, x] or [y, x, 3], in the format that the suffix names."""
    suffix = check_suffix(path, *PICTURES)
    if suffix == ".png":
        path.write_bytes(_png(picture))
        return
    if picture.dtype == np.uint16 and suffix not in _DEEP_CODECS:
        raise InputError(f"a {suffix} file cannot hold 16 bits; write .png, .tif or .npy")
    if picture.dtype == np.uint16 and picture.ndim == 3:
        path.write_bytes(_encoded(picture, _DEEP_CODECS[suffix]))
        return
    from PIL import Image

    # Writing a file itself, Pillow does not notice if the disk fills on the last block.
    encoded = io.BytesIO()
    if suffix in _LOSSY:
        Image.fromarray(picture).save(encoded, _LOSSY[suffix], quality=_QUALITY)
    else:
        Image.fromarray(picture).save(encoded, Image.registered_extensions()[suffix])
    path.write_bytes(encoded.getbuffer())


def _png(picture: np.ndarray) -> bytes | bytearray | memoryview:
    """OpenCV's settings. With libpng's own, writing takes longer than all the rest of a command."""
    from imagecodecs import PNG, png_encode

    return png_encode(
        np.ascontiguousarray(picture), level=1, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.SUB
    )


def _encoded(picture: np.ndarray, codec: str) -> bytes:
    """Pillow cannot write 16 bits a colour, and FFmpeg can."""
    import av

    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = picture.shape[:2]
    encoder.pix_fmt = _DEEP_LAYOUTS[codec]
    frame = av.VideoFrame.from_ndarray(picture, format="rgb48le")
    return b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
