"""The turns and mirrorings that cameras record beside their pixels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from accel.host.files.video.pixels import Size

EXIF_ORIENTATION = 274
"""The number of the tag, in EXIF and in TIFF."""

_BY_EXIF_CODE: dict[object, tuple[bool, int, int]] = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Orientation(NamedTuple):
    """How a viewer shows stored pixels: transposed or not, then with a step of 1 or -1 along each axis."""

    transposed: bool = False
    down: int = 1
    across: int = 1

    @classmethod
    def from_exif(cls, code: object) -> Orientation:
        """No code, or one that EXIF does not define, leaves the pixels as they are."""
        return cls(*_BY_EXIF_CODE.get(code, (False, 1, 1)))

    @classmethod
    def from_video(cls, frame: Any) -> Orientation:
        """From FFmpeg's display matrix, which takes a stored (x, y) to (a x + c y, b x + d y)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
        transposed = abs(b) > abs(a)
        down, across = (b, c) if transposed else (d, a)
        return cls(transposed, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def size(self, height: int, width: int) -> Size:
        """From a stored size to the upright one, or back."""
        return (width, height) if self.transposed else (height, width)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.down, :: self.across]
