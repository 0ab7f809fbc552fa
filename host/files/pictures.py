"""Pictures on disk, at the depth that they have."""

from __future__ import annotations

import io
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from accel.errors import InputError
from accel.host.files.arrays import contents
from accel.host.files.video import Clip
from accel.host.files.video.decoders import SUFFIXES
from accel.host.files.video.pixels import Stated

_ENCODING: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95},
    "WEBP": {"quality": 95},
    "PNG": {"compress_level": 1, "compress_type": zlib.Z_RLE},
}
"""OpenCV's settings. With Pillow's, writing a PNG takes longer than all the rest of a command."""

PICTURES = tuple(sorted(SUFFIXES))

_DEEP_CODECS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".ppm": "ppm", ".pgm": "ppm", ".pnm": "ppm"}
_DEEP_LAYOUTS = {"png": "rgb48be", "tiff": "rgb48le", "ppm": "rgb48be"}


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
    if picture.dtype == np.uint16 and suffix not in _DEEP_CODECS:
        raise InputError(f"a {suffix} file cannot hold 16 bits; write .png, .tif or .npy")
    if picture.dtype == np.uint16 and picture.ndim == 3:
        path.write_bytes(_encoded(picture, _DEEP_CODECS[suffix]))
        return
    from PIL import Image

    # Writing a file itself, Pillow does not notice if the disk fills on the last block.
    encoded = io.BytesIO()
    format = Image.registered_extensions()[suffix]
    Image.fromarray(picture).save(encoded, format, **_ENCODING.get(format, {}))
    path.write_bytes(encoded.getbuffer())


def _encoded(picture: np.ndarray, codec: str) -> bytes:
    """Pillow cannot write 16 bits a colour, and FFmpeg can."""
    import av

    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = picture.shape[:2]
    encoder.pix_fmt = _DEEP_LAYOUTS[codec]
    frame = av.VideoFrame.from_ndarray(picture, format="rgb48le")
    return b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
